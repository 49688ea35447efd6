"""Looks for causes every few seconds. Every worker does, and writes only if one is new."""

from collections import defaultdict
from datetime import timedelta

from assign.server.worker import Worker
from assign.services.alerts import safeguards
from assign.services.alerts.change_alerts import CAUSE_PREFIX, change_alerts
from assign.services.alerts.messages import Alert
from assign.services.alerts.open_alerts import open_alerts
from assign.services.alerts.outbox import RETRIED_FOR, announce
from assign.services.alerts.ramp_steps import ramping_task
from assign.services.alerts.webhook_sender import Sender
from assign.services.config.snapshots import LoadedConfig
from assign.services.periodic import PeriodicTask, for_each
from assign.store.alerts import causes, deliveries, webhooks
from assign.store.config import history, records
from assign.store.database import Connection

WATCH_SECONDS = 5
PRUNE_SECONDS = 3_600
KEPT_FOR = timedelta(days=30)


def alert_tasks(worker: Worker) -> list[PeriodicTask]:
    watcher = Watcher(worker)
    return [
        PeriodicTask("alerts", WATCH_SECONDS, watcher.look, at_start=True, stop_seconds=0.5),
        PeriodicTask("alerts_prune", PRUNE_SECONDS, watcher.prune, stop_seconds=0.5),
        Sender(worker.database, worker.settings.webhook_networks).task,
        ramping_task(worker),
    ]


class Watcher:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        # The store's lineage, and the config version up to which changes are announced.
        self._announced: tuple[int, int] | None = None

    def look(self) -> None:
        worker = self._worker
        config = worker.config.current
        alerts = open_alerts(worker.database, config)
        alarms: dict[str, list[Alert]] = defaultdict(list)
        for alarm in safeguards.alarms(alerts):
            alarms[alarm.data["experiment"]].append(alarm)
        with worker.database.read() as connection:
            endangered = [
                experiment
                for experiment in map(config.experiments.__getitem__, alarms)
                if safeguards.must_act(connection, experiment, alarms[experiment.key])
            ]
            new = causes.unknown(connection, [alert.cause for alert in alerts])
            changes = self._changes(connection, config)
        # These are announced along with what is done about them.
        new -= {alarm.cause for experiment in endangered for alarm in alarms[experiment.key]}
        if untold := changes + [alert for alert in alerts if alert.cause in new]:
            with worker.database.write() as connection:
                announce(connection, worker.settings.public_url, untold)
        self._announced = config.lineage, config.snapshot.config_version
        for_each(endangered, lambda each: safeguards.act(worker, each, alarms[each.key]))

    def prune(self) -> None:
        """Other causes stay, as they may still hold. There are a few for each phase."""
        with self._worker.database.write() as connection:
            before = records.clock(connection) - KEPT_FOR
            deliveries.remove_expired(connection, before + RETRIED_FOR)
            causes.remove_before(connection, CAUSE_PREFIX, before)

    def _changes(self, connection: Connection, config: LoadedConfig) -> list[Alert]:
        """After a start or a restore, it looks back for those that no server saw."""
        lineage, version = self._announced or (None, 0)
        is_current = (lineage, version) == (config.lineage, config.snapshot.config_version)
        if is_current or not webhooks.every(connection):
            return []
        if lineage != config.lineage:
            version = history.version_at(connection, records.clock(connection) - RETRIED_FOR)
        return change_alerts(connection, version)
