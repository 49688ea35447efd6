"""Is an experiment healthy? Everything here is read from counters."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime
from typing import Any, NamedTuple, Self

from assign.audit import SrmResult, srm_test
from assign.audit.events.manifest import day_date
from assign.engine.meanings import KNOWN, Meanings
from assign.server.worker import Worker
from assign.services.config import catalog
from assign.services.config.records import Experiment, Phase
from assign.services.fields import Model, Time
from assign.services.health.backlog import Completeness
from assign.services.health.browser_senders import BrowserSender
from assign.services.health.clients import SeenClient, clients_seen, meanings_of_live_clients
from assign.services.health.findings import Source
from assign.stats.srm import unseen_loss
from assign.store.database import Connection
from assign.store.health import browser_senders, clients, counts, refusals
from assign.store.ingest import exposures, progress, spools

WAIT_SECONDS = 5
SUMMARY_WAIT_SECONDS = 1

_REMOVALS = ("erased_exposures", "pruned_exposures", "late_users")


class HealthSummary(Completeness):
    phase: int
    users: dict[str, int]
    """Distinct exposed users in each group."""
    shares: dict[str, float]
    """What each group should have of them, from 0 to 1."""
    srm: SrmResult
    unseen_loss: float
    """A group could have lost up to this part of its users, from 0 to 1, with no alarm yet."""
    mismatches: int
    refused_reports: int
    """Exposures and events that named the experiment, and were refused during this phase."""
    refused_from_browsers: int
    """Those of them that came with a browser token, which anyone can use."""
    set_aside_exposures: int
    """Lines of a server's spool that could not be stored, since this phase began."""
    users_in_several_groups: int
    dropped_exposures: int
    """By all SDK processes, over the experiment's life."""
    dropped_exposures_in_phase: int
    """Those of them that were reported during this phase."""
    has_too_old_clients: bool
    """A live SDK process is of a release that cannot decide this experiment."""

    @property
    def refused_from_services(self) -> int:
        return self.refused_reports - self.refused_from_browsers


class Day(Model):
    day: date
    users: dict[str, int]
    """Those who were first exposed on this UTC day."""


class MismatchSender(Model):
    token_id: str
    token_name: str
    mismatches: int
    last_at: Time


class MismatchExample(Model):
    source: Source
    user_id: str
    served: str
    expected: str | None
    """Null for a user whom the central salt keeps out of the experiment."""
    time: Time
    config_version: int | None
    event_id: str | None
    token_id: str
    token_name: str


class RefusalSender(Model):
    token_id: str
    token_name: str
    code: str
    refused_reports: int
    last_at: Time


class RefusalExample(Model):
    source: Source
    user_id: str | None
    """Null where the report had no valid one."""
    code: str
    message: str
    refused_at: Time
    token_id: str
    token_name: str


class Health(HealthSummary):
    days: list[Day]
    mismatch_senders: list[MismatchSender]
    """Those with the most mismatches first."""
    mismatch_examples: list[MismatchExample]
    """The first few of each sender."""
    refusal_senders: list[RefusalSender]
    """One for each token and error code, with the most refusals first."""
    refusal_examples: list[RefusalExample]
    """The first few of each of those."""
    browser_senders: list[BrowserSender]
    """What came from each browser token in this phase."""
    unfiled_events: int
    """Of any phase: events that named the experiment and no group, from users not in it then."""
    late_exposures: int
    """They came after some of their units' events had been let go, so samples lack those events."""
    clients: list[SeenClient]
    dropped_events: int
    erased_exposures: int = 0
    """Gone on request. Like those that retention has pruned, they stay in the counts."""
    pruned_exposures: int = 0
    late_users: int = 0
    """Exposed after retention forgot the users of this phase, which had ended. They are in no
    other count, as they may have been counted before."""


def read_health(worker: Worker, key: str, phase: int | None = None) -> Health:
    """Of the current phase, unless another is named."""
    completeness = worker.backlog.catch_up(WAIT_SECONDS)
    worker.browser_tally.saver.run()
    with worker.database.read() as connection:
        experiment = catalog.get(connection, Experiment, key)
        number = experiment.phase_numbered(phase).number
        counters = counts.counters(connection, [key]).get((key, number))
        days, senders, examples, refusal_senders, refusal_examples = (
            counts.details(connection, table, key, number)
            for table in (
                counts.days,
                counts.senders,
                counts.examples,
                refusals.senders,
                refusals.examples,
            )
        )
        browsers = counts.details(connection, browser_senders.senders, key, number)
        unfiled = progress.unfiled(connection, key)
        late_exposures = exposures.count_late(connection, key, number)
        shared = _Shared.read(connection, [key], completeness)
    summary = _summary(experiment, experiment.phases[number - 1], counters, shared)
    refusal_senders.sort(key=lambda row: -row.refused_reports)
    senders.sort(key=lambda row: -row.mismatches)
    seen = clients_seen(worker.database, key, needed=experiment.meanings_in_use())
    return Health(
        **dict(summary) | dict(seen),
        days=_days(days, summary.users),
        mismatch_senders=[MismatchSender(**_fields(MismatchSender, row)) for row in senders],
        mismatch_examples=[
            MismatchExample(
                source="event" if row.event_id else "exposure", **_fields(MismatchExample, row)
            )
            for row in examples
        ],
        refusal_senders=[RefusalSender(**_fields(RefusalSender, row)) for row in refusal_senders],
        refusal_examples=[
            RefusalExample(**_fields(RefusalExample, row)) for row in refusal_examples
        ],
        browser_senders=[BrowserSender(**_fields(BrowserSender, row)) for row in browsers],
        unfiled_events=unfiled,
        late_exposures=late_exposures,
        **{name: getattr(counters, name) for name in _REMOVALS if counters},
    )


def summarise_health(worker: Worker, experiments: Sequence[Experiment]) -> dict[str, HealthSummary]:
    """Each one's current phase."""
    completeness = worker.backlog.glance(SUMMARY_WAIT_SECONDS)
    keys = [experiment.key for experiment in experiments]
    with worker.database.read() as connection:
        counters = counts.counters(connection, keys)
        shared = _Shared.read(connection, keys, completeness)
    return {
        e.key: _summary(e, e.phases[-1], counters.get((e.key, e.phase)), shared)
        for e in experiments
    }


class _Shared(NamedTuple):
    """What is read once for all the experiments."""

    completeness: Completeness
    set_aside_times: dict[str, list[datetime]]
    dropped_exposures: dict[str, int]
    client_meanings: Meanings

    @classmethod
    def read(cls, connection: Connection, keys: list[str], completeness: Completeness) -> Self:
        return cls(
            completeness,
            spools.set_aside_times(connection, keys),
            clients.dropped_exposures(connection),
            meanings_of_live_clients(connection),
        )


def _summary(experiment: Experiment, phase: Phase, counters: Any, shared: _Shared) -> HealthSummary:
    set_aside = shared.set_aside_times.get(experiment.key, [])
    # Working out what an experiment needs takes time, and is seldom called for.
    lacking = KNOWN - shared.client_meanings
    # 0.1.0 kept only the total.
    drops_name = (
        experiment.key if experiment.phase == 1 else clients.in_phase(experiment.key, phase.number)
    )
    shares = phase.shares
    users = dict.fromkeys(shares, 0) | (counters.users if counters else {})
    shares = {group: shares.get(group, 0.0) for group in users}
    from_browsers = counters.refused_from_browsers if counters else 0
    return HealthSummary(
        **dict(shared.completeness),
        phase=phase.number,
        users=users,
        shares=shares,
        srm=srm_test(list(users.values()), list(shares.values())),
        unseen_loss=unseen_loss(sum(users.values()), list(shares.values())),
        refused_reports=from_browsers + (counters.refused_reports if counters else 0),
        refused_from_browsers=from_browsers,
        set_aside_exposures=sum(time >= phase.started_at for time in set_aside),
        dropped_exposures=shared.dropped_exposures.get(experiment.key, 0),
        dropped_exposures_in_phase=shared.dropped_exposures.get(drops_name, 0),
        has_too_old_clients=bool(lacking and lacking & experiment.meanings_in_use()),
        mismatches=counters.mismatches if counters else 0,
        users_in_several_groups=counters.users_in_several_groups if counters else 0,
    )


def _days(rows: list[Any], groups: dict[str, int]) -> list[Day]:
    days: dict[int, dict[str, int]] = defaultdict(lambda: dict.fromkeys(groups, 0))
    for row in rows:
        if row.users:
            days[row.day][row.group_key] = row.users
    return [Day(day=day_date(day), users=users) for day, users in days.items()]


def _fields(model: type[Model], row: Any) -> dict[str, Any]:
    return {name: value for name, value in row._asdict().items() if name in model.model_fields}
