"""A store used from this process, as a worker with no threads would use it."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property
from ipaddress import ip_network
from pathlib import Path

from assign.server.worker import Worker
from assign.services.access import identities, invitations, sessions
from assign.services.access.tokens import NewToken, create_token
from assign.services.alerts import deliveries, messages, outbox, webhooks
from assign.services.config import experiments, metrics, store_settings
from assign.services.config.settings.experiment_settings import ExperimentChange, NewExperiment
from assign.services.config.transaction import Proposed
from assign.services.data.erasures import NewErasure, erase_user
from assign.services.data.retention import Pruner
from assign.services.health import checks as health
from assign.services.health.clients import ClientReport
from assign.services.ingest import events as event_ingest
from assign.services.ingest import exposure_exports, exposures, spool_files
from assign.services.ingest.exposure_exports import ExportRange
from assign.services.ingest.held_events import Holder
from assign.services.installation import open_store
from assign.services.receipts import Once
from assign.services.results import reading, report
from assign.services.reviews import queue, route_guard, standing, verdicts
from assign.services.samples import draws, live_samples
from assign.settings import Settings
from assign.store.access.sessions import add_attempt
from assign.store.data import transfer
from assign.store.ingest import spools
from assign.store.results import figures, lease
from assign.store.reviews import rulings
from tests.support.events import LONG_AGO, backfill, moment, samplers
from tests.support.exposures import answer_decision
from tests.support.servers import HALVES

PASSWORD = "correct horse battery staple"


def documented(start):
    """The block of commands in docs/data.md that starts so."""
    page = (Path(__file__).parents[2] / "docs" / "data.md").read_text()
    [block] = [b for b in re.findall(r"```sh\n(.*?)```", page, re.DOTALL) if b.startswith(start)]
    return block


def contents(database):
    """Every row of every table."""
    with database.read() as connection:
        return {
            table.name: sorted(repr(tuple(row)) for row in connection.execute(table.select()))
            for table in transfer.every_table()
        }


class Store:
    def __init__(self, data_dir, database_url=None):
        self.settings = Settings(data_dir=data_dir, database_url=database_url)
        open_store(self.settings).close()
        self.worker = Worker(self.settings)
        self.database = self.worker.database

    def close(self):
        self.database.close()

    @cached_property
    def sender(self):
        return create_token(self.database, "test", NewToken(name="sender", role="service"))

    def create(self, key="checkout", **settings):
        new = NewExperiment(**{"key": key, "status": "running", "groups": HALVES} | settings)
        return experiments.create_experiment(self.database, "test", new)

    def change(self, key="checkout", **changes):
        revision = experiments.get_experiment(self.database, key).revision
        change = ExperimentChange(revision=revision, **changes)
        return experiments.change_experiment(self.database, "test", key, change)

    def decide(self, user_id, key="checkout"):
        return self.worker.config.current.snapshot.decide(key, user_id, {}, 0)

    def answer(self, user_id, now, key="checkout", **attributes):
        """As `/v1/assign` does."""
        return answer_decision(self.worker, key, user_id, now, attributes)

    def send(self, events):
        return event_ingest.ingest_events(self.worker, self.sender, events)

    def expose(self, user_ids, time, key="checkout", *, wrongly=False):
        other = {"control": "treatment", "treatment": "control"}
        groups = {user: self.decide(user, key).group for user in user_ids}
        reports = [
            {"experiment": key, "user_id": user, "time": time}
            | {"group": other[group] if wrongly else group}
            for user, group in groups.items()
        ]
        self.report(reports)

    def report(self, reports):
        assert not exposures.report_exposures(self.worker, self.sender, reports).rejected

    def exposed(self, key="checkout"):
        return {row["unit_id"] for row in self.exported(key)}

    def exported(self, key="checkout", **wanted):
        export = exposure_exports.export_experiment(self.worker, key, ExportRange(**wanted))
        return [row for page in export.pages() for row in page]

    def health(self, key="checkout", phase=None):
        return health.read_health(self.worker, key, phase)

    def sample(self, sampler="uniform", key="checkout", **days):
        return live_samples.read_samples(self.database, key, sampler, live_samples.DayRange(**days))

    def draw(self, sampler="uniform", key="checkout", **settings):
        new = draws.NewDraw(sampler=sampler, **settings)
        return draws.create_draw(self.database, "test", key, new)

    def review(self, draw_id, limit=None, note=""):
        done = 0
        while done != limit and (item := queue.claim(self.database, "reviewer", draw_id)):
            verdict = verdicts.NewVerdict(verdict="OK", note=note)
            verdicts.give_verdict(self.database, "reviewer", draw_id, item, verdict)
            done += 1

    def fill(self):
        """Rows in every table, with text that COPY must escape. Returns a draw under review."""
        awkward = 'tab\t new\nline \\N back\\slash "quoted" \\. 用户 🙂'
        groups = [HALVES[0] | {"payload": {"z": 1e-300, "a": [True, awkward]}}, HALVES[1]]
        self.create(samplers=samplers(5), groups=groups, hypothesis=awkward)
        self.expose(["stray"], moment(), wrongly=True)
        events = [event | {"payload": awkward} for event in backfill("checkout", 60)]
        self.send([*events, events[0] | {"id": "early", "time": moment(3_600)}])
        self.expose(map(str, range(20)), LONG_AGO.isoformat())
        for seconds in (0, -1):
            self.expose([awkward, "\\N"], moment(seconds))
        manifest = self.draw()
        self.review(manifest.id, limit=3, note=awkward)
        queue.claim(self.database, "reviewer", manifest.id)
        self._add_ruling_and_look(manifest.id, awkward)
        self._add_standing_review(awkward)
        self._add_webhook()
        self._add_results(awkward)
        self._add_people()
        self._add_identity(awkward)
        self._add_spool_records()
        erase_user(self.worker, "test", NewErasure(user_id="0"))
        self._add_held_events()
        days = {"keep_exposures_days": 30}
        Pruner(self.database, self.settings.model_copy(update=days)).prune("test")
        about = dict.fromkeys(("id", "name", "host", "version"), "shop")
        report = ClientReport(**about, sequence=1, dropped_events={"checkout": 2})
        self.worker.clients.note(report)
        self.worker.clients.asks.note({"key": "gone", "status": "stopped"})
        self.worker.clients.asks.save()
        Once(self.database, "secret", "key", b"").run(lambda: self.change(owner="x").key.encode())
        self._add_proposal(awkward)
        experiment = experiments.get_experiment(self.database, "checkout")
        self.worker.browser_tally.add(experiment, self.sender, "events")
        self.worker.browser_tally.saver.run()
        return manifest

    def create_metric(self, key, kind="conversion", **settings):
        named = {} if kind == "ratio" else {"event": key}
        new = metrics.NewMetric(key=key, kind=kind, **named | settings)
        return metrics.create_metric(self.database, "test", new)

    def results(self, key="checkout", **query):
        wanted = report.ResultsQuery(**{"fresh": True} | query)
        return reading.read_results(self.worker, key, wanted)

    def _add_results(self, text):
        self.create_metric("paid", "sum")
        self.create("measured", metrics=[{"key": "paid"}], segments=["plan"], samplers=[])
        about = {"user_id": "payer", "time": moment(), "attributes": {"plan": text}}
        self.report([about | {"experiment": "measured", "group": "control"}])
        self.send([about | {"id": "payment", "name": "paid", "value": 0.1}])
        assert self.results("measured").units == {"control": 1, "treatment": 0}
        self.change("measured", status="stopped")
        with self.database.write() as connection:
            figures.set_sums(connection, ("measured", 2), "[]")
            lease.take(connection, "gone", LONG_AGO, LONG_AGO)

    def _add_proposal(self, reason):
        def require(approval):
            change = store_settings.StoreSettingsChange(require_approval=approval)
            store_settings.change_settings(self.database, "test", change)

        require(True)
        with suppress(Proposed):
            self.change(traffic=7, reason=reason)
        require(False)

    def _add_ruling_and_look(self, draw_id, note):
        given = verdicts.list_verdicts(self.database, "reviewer", draw_id)
        ruling = {"verdict": "OK", "note": note, "ruled_by": "editor", "time": LONG_AGO}
        with self.database.write() as connection:
            for verdict in given:
                rulings.put(connection, draw_id, verdict.item, ruling)
        route_guard.record_look(self.database, "editor", "/admin/lookup", ["checkout"])

    def _add_standing_review(self, instructions):
        start = datetime.now(UTC).date() - timedelta(days=7)
        schedule = {"weekday": standing.WEEKDAYS[start.weekday()], "starts_on": start}
        new = standing.NewStanding(
            sampler="weighted", size=1, instructions=instructions, **schedule
        )
        made = standing.create_standing(self.database, "test", "checkout", new)
        standing.end_standing(self.database, "test", made.id)

    def _add_webhook(self):
        """Nothing is ever sent to it: loopback is not among the allowed networks."""
        new = webhooks.NewWebhook(url="http://127.0.0.1/", events=["ramp_halted"])
        webhook = webhooks.create_webhook(self.database, "test", new, [ip_network("127.0.0.1")])
        assert deliveries.send_test(self.database, self.settings, "test", webhook.id).problem
        with self.database.write() as connection:
            outbox.announce(connection, None, [messages.Alert("change", "1", "", "", {})])

    def _add_held_events(self):
        self.create("by-device", unit="device_id", samplers=[])
        now, device = moment(), {"attributes": {"device_id": "phone"}}
        self.send([{"id": "gone", "user_id": "guest", "time": now}])
        Holder(self.database, self.worker.config, self.worker.filing, -5).let_go()
        held = [{"id": user, "user_id": user, "time": now} for user in ("guest", "0", "other")]
        self.send([held[0] | device, *held[1:]])
        exposure = {"experiment": "by-device", "user_id": "guest", "group": "control", "time": now}
        self.report([exposure | device])

    def _add_spool_records(self):
        with self.database.write() as connection:
            spool_files.set_aside(connection, b'["checkout",1,"cont', "damaged")
            times = dict.fromkeys(("stored_until", "reported_at"), LONG_AGO)
            connection.execute(spools.progress.insert().values(id="gone", host="old", **times))

    def _add_identity(self, subject):
        groups = frozenset(["staff"])
        claims = identities.Claims(
            "https://id.example", subject, "sso@example.com", True, "", groups
        )
        settings = self.settings.model_copy(update={"oidc_reviewer_groups": groups})
        identities.sign_in(self.database, settings, claims)

    def _add_people(self):
        email = "owner@example.com"
        joining = invitations.Joining(email=email, name="Owner", password=PASSWORD)
        invitations.join(self.database, invitations.setup_link(self.database).code, joining)
        invitation = invitations.Invitation(email="editor@example.com", role="editor")
        invitations.invite(self.database, "test", invitation)
        with self.database.write() as connection:
            add_attempt(connection, subject=email, address="127.0.0.1", time=LONG_AGO)

    def sign_in(self):
        credentials = sessions.Credentials(email="owner@example.com", password=PASSWORD)
        return sessions.sign_in(self.database, credentials, sessions.Browser("127.0.0.1"))
