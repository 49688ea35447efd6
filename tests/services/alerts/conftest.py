from contextlib import closing
from ipaddress import ip_network

import pytest

from assign.services.alerts import deliveries, webhooks
from assign.services.alerts.watcher import Watcher
from assign.services.alerts.webhook_sender import Sender
from assign.services.config import experiments
from tests.support.events import moment
from tests.support.receivers import LOOPBACK, Receiver
from tests.support.stores import Store


class Scene(Store):
    """A store whose background work is done by hand."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        update = {"webhook_networks": (ip_network(LOOPBACK),), "public_url": "https://assign.test"}
        self.settings = self.worker.settings = self.settings.model_copy(update=update)
        self.watcher = Watcher(self.worker)

    def hook(self, receiver, **settings):
        new = webhooks.NewWebhook(url=receiver.url, **settings)
        return webhooks.create_webhook(self.database, "admin", new, self.settings.webhook_networks)

    def deliver(self):
        self.watcher.look()
        for webhook in webhooks.list_webhooks(self.database):
            Sender(self.database, self.settings.webhook_networks).send_due(webhook.id)

    def deliveries(self, webhook):
        query = deliveries.DeliveryQuery()
        return deliveries.list_deliveries(self.database, webhook.id, query).deliveries

    def get(self, key="checkout"):
        return experiments.get_experiment(self.database, key)

    def metric(self, key, role, better):
        self.create_metric(key, better=better)
        return {"key": key, "role": role}

    def enrol(self, count, key="checkout"):
        """Exposes those of so many users who are in it, and gives them by group."""
        groups = {"control": [], "treatment": [], None: []}
        for user in (f"person-{n}" for n in range(count)):
            groups[self.decide(user, key).group].append(user)
        self.expose(groups["control"] + groups["treatment"], moment(), key)
        return groups

    def track(self, name, users, key="checkout"):
        """The results are then computed, as a server would soon do."""
        self.send(
            [{"id": f"{name}-{u}", "user_id": u, "name": name, "time": moment()} for u in users]
        )
        self.results(key)


@pytest.fixture
def scene(database_url, tmp_path, monkeypatch):
    monkeypatch.setattr("assign.services.alerts.webhook_sender.REST_SECONDS", 0)
    with closing(Scene(tmp_path, database_url)) as made:
        yield made


@pytest.fixture
def receiver():
    with Receiver() as started:
        yield started
