"""What was planned when a phase began, and how that has changed since.

Whoever picks a goal or an end after seeing the figures can make chance look like a win, so results
show each such change.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import pairwise
from typing import Any, NamedTuple

from assign.engine.exposures import HELD_OUT, INCLUDED
from assign.services.config import catalog
from assign.services.config.history import differences
from assign.services.config.records import Experiment, Holdout, Metric
from assign.services.config.settings.metric_settings import MEASURE_SETTINGS
from assign.services.fields import Model, Time
from assign.stats.plan import DEFAULT_PLANNED_UNITS, Plan, Role
from assign.store.config import history
from assign.store.database import Connection

_DEFINING = ("kind", "better", *MEASURE_SETTINGS)
_MAX_EDITS = 1_000


class PlanChange(Model):
    time: Time
    actor: str
    metric: str | None = None
    field: str
    """`planned_units`, `control` or `end_at`. With `metric`, it is `role` or a setting of that
    metric. A role of null means that the experiment did not name it."""
    before: Any
    after: Any


class PhasePlan(Model):
    began_at: Time | None
    """When the phase could first serve a unit. None if it has not yet."""
    end_at: Time | None
    """The end time that the phase has, or last had."""
    control: str
    treatments: list[str]
    """The phase's other groups that have a share of its units."""
    plan: Plan
    changes: list[PlanChange]
    """Since it began, oldest first. Every phase is judged by today's metrics, so for an earlier
    phase they go on past its end."""


class _Revision(NamedTuple):
    time: datetime
    actor: str
    record: Experiment


def phase_plan(
    connection: Connection, experiment: Experiment, phase: int, now: datetime
) -> PhasePlan:
    """It reads the experiment's whole history, so keep it off the way of frequent requests."""
    revisions = list(_revisions(connection, experiment))
    own = [each.record for each in revisions if each.record.phase == phase]
    end_at = (own[-1] if own else experiment).end_at
    began_at, since = _beginning(revisions, phase, now)
    changes = [change for pair in pairwise(since) for change in _changes(*pair, phase)]
    if began_at:
        changes += _redefinitions(connection, experiment, began_at)
    has_planned_end = bool(end_at) and all(change.field != "end_at" for change in changes)

    shares = experiment.phases[phase - 1].shares
    groups = [key for key, share in shares.items() if share] or list(shares)
    named = [each.control_group for each in (experiment, *reversed(own))]
    control = next((key for key in named if key in groups), groups[0])
    treatments = [key for key in groups if key != control]
    roles = [metric.role for metric in experiment.metrics]
    return PhasePlan(
        began_at=began_at,
        end_at=end_at,
        control=control,
        treatments=treatments,
        plan=Plan(
            planned_units=experiment.planned_units,
            goals=roles.count("goal"),
            guardrails=roles.count("guardrail"),
            treatments=len(treatments),
            has_planned_end=has_planned_end,
            is_at_end=has_planned_end and _ran_until(end_at, since, phase, now),
        ),
        changes=sorted(changes, key=lambda change: change.time),
    )


def holdout_plan(
    connection: Connection, key: str, members: Sequence[Experiment], roles: Sequence[Role]
) -> tuple[PhasePlan, dict[str, float] | None]:
    """With the shares of its two sides, if they have always been the same."""
    holdout = catalog.get(connection, Holdout, key)
    rows = history.page(
        connection, kind=Holdout.kind, key=key, before_id=None, limit=_MAX_EDITS, without_kinds=()
    )
    sides = (row["after"] or {} for row in rows)
    is_resized = any(
        s.get("salt") == holdout.salt and s["traffic"] != holdout.traffic for s in sides
    )
    planned_units = max((each.planned_units for each in members), default=DEFAULT_PLANNED_UNITS)
    plan = PhasePlan(
        began_at=holdout.created_at,
        end_at=None,
        control=HELD_OUT,
        treatments=[INCLUDED],
        plan=Plan(planned_units, roles.count("goal"), roles.count("guardrail")),
        changes=[],
    )
    return plan, None if is_resized else {
        HELD_OUT: holdout.traffic,
        INCLUDED: 100 - holdout.traffic,
    }


def _revisions(connection: Connection, experiment: Experiment) -> Iterator[_Revision]:
    for key, _, time, actor, document in history.revisions(connection, [experiment.key]):
        record = catalog.parse(Experiment, key, document | {"overrides": [], "targeting": []})
        if isinstance(record, Experiment) and record.revision <= experiment.revision:
            yield _Revision(time, actor, record)


def _beginning(
    revisions: list[_Revision], phase: int, now: datetime
) -> tuple[datetime | None, list[_Revision]]:
    """The time, and the revisions from the one that was in force then."""
    for index, (time, _, record) in enumerate(revisions):
        start = max(time, record.start_at or time)
        until = revisions[index + 1].time if index + 1 < len(revisions) else max(now, time)
        if (record.phase, record.status) == (phase, "running") and start <= until:
            return start, revisions[index:]
    return None, []


def _ran_until(end_at: datetime | None, since: list[_Revision], phase: int, now: datetime) -> bool:
    """One that was paused or stopped on a good day has no claim to the ordinary test."""
    if not end_at or not since or now < end_at:
        return False
    then = next((each for each in reversed(since) if each.time <= end_at), since[0]).record
    return (then.phase, then.status) == (phase, "running")


def _changes(earlier: _Revision, later: _Revision, phase: int) -> Iterator[PlanChange]:
    old, new = earlier.record, later.record
    sides: list[tuple[str | None, str, object, object]] = [
        (None, "planned_units", old.planned_units, new.planned_units),
        (None, "control", old.control_group, new.control_group),
    ]
    if new.phase == phase:
        sides.append((None, "end_at", old.end_at, new.end_at))
    was, now = ({metric.key: metric.role for metric in each.metrics} for each in (old, new))
    for key in was | now:
        if {was.get(key), now.get(key)} & {"goal", "guardrail"}:
            sides.append((key, "role", was.get(key), now.get(key)))
    who: dict[str, Any] = {"time": later.time, "actor": later.actor}
    for metric, field, before, after in sides:
        if before != after:
            yield PlanChange(**who, metric=metric, field=field, before=before, after=after)


def _redefinitions(
    connection: Connection, experiment: Experiment, began_at: datetime
) -> Iterator[PlanChange]:
    """Of the goals and guardrails, and of the parts of those that are ratios."""
    deciding = [metric.key for metric in experiment.metrics if metric.role != "secondary"]
    stored = (catalog.stored(connection, Metric, key) for key in deciding)
    parts = [key for metric in stored if isinstance(metric, Metric) for key in metric.parts]
    for key in dict.fromkeys(deciding + parts):
        rows = history.page(
            connection,
            kind=Metric.kind,
            key=key,
            before_id=None,
            limit=_MAX_EDITS,
            without_kinds=(),
        )
        for row in rows:
            if row["time"] > began_at and row["before"] and row["after"]:
                for each in differences(row["before"], row["after"]):
                    if each.field in _DEFINING and (each.field != "better" or key in deciding):
                        yield PlanChange(
                            time=row["time"], actor=row["actor"], metric=key, **dict(each)
                        )
