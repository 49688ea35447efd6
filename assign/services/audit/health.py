"""Is an experiment healthy? Everything here is read from counters."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from typing import Any, Literal

from assign.audit import SrmResult, srm_test
from assign.audit.manifest import day_date
from assign.errors import NotFound
from assign.services import catalog
from assign.services.clients import SeenClient, clients_seen
from assign.services.fields import Model, Time
from assign.services.records import Experiment, Phase
from assign.services.worker import Worker
from assign.store.audit import health, streams

_REMOVALS = ("erased_exposures", "pruned_exposures", "late_users")


class HealthSummary(Model):
    phase: int
    users: dict[str, int]
    """Distinct exposed users in each group."""
    shares: dict[str, float]
    """What each group should have of them, from 0 to 1."""
    srm: SrmResult
    mismatches: int
    users_in_several_groups: int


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
    source: Literal["event", "exposure"]
    user_id: str
    served: str
    expected: str | None
    """Null for a user whom the central salt keeps out of the experiment."""
    time: Time
    config_version: int | None
    event_id: str | None
    token_id: str
    token_name: str


class Health(HealthSummary):
    days: list[Day]
    mismatch_senders: list[MismatchSender]
    """Those with the most mismatches first."""
    mismatch_examples: list[MismatchExample]
    """The first few of each sender."""
    unfiled_events: int
    """Of any phase: events that named the experiment and no group, from users not in it then."""
    clients: list[SeenClient]
    dropped_exposures: int
    """By all SDK processes, over the experiment's life."""
    dropped_events: int
    erased_exposures: int = 0
    """Gone on request. Like those that retention has pruned, they stay in the counts."""
    pruned_exposures: int = 0
    late_users: int = 0
    """Exposed after retention forgot the users of this phase, which had ended. They are in no
    other count, as they may have been counted before."""


def read_health(worker: Worker, key: str, phase: int | None = None) -> Health:
    """Of the current phase, unless another is named."""
    worker.exposures.flush()
    with worker.database.read() as connection:
        experiment = catalog.get(connection, Experiment, key)
        number = experiment.phase if phase is None else phase
        if not 1 <= number <= experiment.phase:
            raise NotFound(f"{key!r} has no phase {number}", field="phase", code="unknown_phase")
        counters = health.counters(connection, [key]).get((key, number))
        days, senders, examples = (
            health.details(connection, table, key, number)
            for table in (health.days, health.senders, health.examples)
        )
        unfiled = streams.unfiled(connection, key)
    summary = _summary(experiment.phases[number - 1], counters)
    senders.sort(key=lambda row: -row.mismatches)
    return Health(
        **dict(summary),
        **dict(clients_seen(worker.database, key)),
        days=_days(days, summary.users),
        mismatch_senders=[MismatchSender(**_fields(MismatchSender, row)) for row in senders],
        mismatch_examples=[
            MismatchExample(
                source="event" if row.event_id else "exposure", **_fields(MismatchExample, row)
            )
            for row in examples
        ],
        unfiled_events=unfiled,
        **{name: getattr(counters, name) for name in _REMOVALS if counters},
    )


def summarise_health(worker: Worker, experiments: Sequence[Experiment]) -> dict[str, HealthSummary]:
    """Each one's current phase, in one query."""
    worker.exposures.flush()
    with worker.database.read() as connection:
        counters = health.counters(connection, [experiment.key for experiment in experiments])
    return {e.key: _summary(e.phases[-1], counters.get((e.key, e.phase))) for e in experiments}


def _summary(phase: Phase, counters: Any) -> HealthSummary:
    shares = phase.shares
    users = dict.fromkeys(shares, 0) | (counters.users if counters else {})
    shares = {group: shares.get(group, 0.0) for group in users}
    return HealthSummary(
        phase=phase.number,
        users=users,
        shares=shares,
        srm=srm_test(list(users.values()), list(shares.values())),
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
