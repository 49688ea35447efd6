"""What has results: a phase of an experiment, or a holdout. And when they are out of date."""

import hashlib
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial
from typing import Literal, NamedTuple

from assign.audit.events.event import DAY_SECONDS, MICROSECONDS, to_microseconds
from assign.engine.hashing import fingerprint
from assign.engine.units import USER_ID
from assign.services.config import catalog
from assign.services.config.records import Experiment, Holdout, Metric
from assign.services.ingest.timelines import load_audited
from assign.stats.plan import Role
from assign.store.database import Connection
from assign.store.ingest.exposures import holdout_name
from assign.store.results import changes
from assign.store.results.changes import Changes, Input
from assign.store.results.figures import Basis, Key
from assign.store.results.sums_question import Measured, Part, Question

FindMetric = Callable[[str], Metric]
Kind = Literal["experiment", "holdout"]

_MOST_DECIDING_LAST: tuple[Role, ...] = ("secondary", "guardrail", "goal")


class Address(NamedTuple):
    kind: Kind
    key: str
    phase: int | None = None
    """The current one, if None."""


@dataclass(frozen=True)
class Subject:
    address: Address
    key: Key
    """In the store."""
    experiments: Sequence[Experiment]
    """The one, or all of a holdout's."""
    roles: dict[str, Role]
    metrics: dict[str, Metric]
    """With the parts of ratios."""

    @property
    def is_holdout(self) -> bool:
        return self.address.kind == "holdout"

    @property
    def unit(self) -> str:
        return self.experiments[0].unit if self.experiments else USER_ID

    @property
    def segments(self) -> list[str]:
        return [] if self.is_holdout else self.experiments[0].segments

    @cached_property
    def config(self) -> str:
        records = [*self.experiments, *self.metrics.values()]
        return _digest([(each.key, each.updated_at.isoformat()) for each in records])

    @cached_property
    def events(self) -> set[str]:
        return {metric.event for metric in self.metrics.values() if metric.event}

    @cached_property
    def inputs(self) -> list[Input]:
        name, phase = self.key
        own: list[Input] = [("phase", changes.phase_name(name, n + 1)) for n in range(phase)]
        return [*own, ("unit", self.unit), *(("event", event) for event in self.events)]

    def has_changed(self, basis: Basis, changed: Changes) -> bool:
        last_day = basis.ends_at.timestamp() // DAY_SECONDS if basis.ends_at else math.inf
        return basis.config != self.config or any(
            version > basis.version and day <= last_day
            for each in self.inputs
            for day, version in changed.get(each, ())
        )

    def has_changed_in(self, connection: Connection, basis: Basis) -> bool:
        names = [name for _, name in self.inputs]
        return self.has_changed(basis, changes.since(connection, basis.version, names))

    def question(self, connection: Connection, now: datetime | None) -> Question:
        name, phase = self.key
        gaps, end = [], None
        if not self.is_holdout:
            closed = load_audited(connection, [name])[name].timeline.closed_spans(phase)
            gaps = [
                (to_microseconds(since), to_microseconds(until))
                for since, until in closed
                if until < math.inf
            ]
            end = next(
                (to_microseconds(since) for since, until in closed if until == math.inf), None
            )
        metrics = [measured(self.metrics[key], self.metrics.__getitem__) for key in self.roles]
        moment = None if now is None else to_microseconds(now.timestamp())
        return Question(
            name, phase, self.unit, metrics, self.segments, gaps, end, moment, self.is_holdout
        )


def find_subject(connection: Connection, address: Address) -> Subject:
    find_metric = partial(catalog.get, connection, Metric)
    if address.kind == "holdout":
        holdout = catalog.get(connection, Holdout, address.key)
        members = catalog.every(connection, Experiment, holdout=holdout.key)
        return of_holdout(holdout.key, holdout.salt, members, find_metric)
    experiment = catalog.get(connection, Experiment, address.key)
    return of_phase(experiment, experiment.phase_numbered(address.phase).number, find_metric)


def of_phase(experiment: Experiment, phase: int, find_metric: FindMetric) -> Subject:
    roles = {metric.key: metric.role for metric in experiment.metrics}
    address, key = Address("experiment", experiment.key, phase), (experiment.key, phase)
    return Subject(address, key, [experiment], roles, _with_parts(roles, find_metric))


def of_holdout(
    key: str, salt: str, members: Sequence[Experiment], find_metric: FindMetric
) -> Subject:
    """Each metric of its experiments, in the role that decides the most."""
    roles: dict[str, Role] = {}
    for metric in (metric for member in members for metric in member.metrics):
        other = roles.get(metric.key, metric.role)
        roles[metric.key] = max(metric.role, other, key=_MOST_DECIDING_LAST.index)
    name = holdout_name(key, fingerprint(salt))
    metrics = _with_parts(roles, find_metric)
    return Subject(Address("holdout", key, 1), (name, 1), members, roles, metrics)


def measured(metric: Metric, find_metric: FindMetric) -> Measured:
    parts = [
        Part(
            each.measure,
            each.event or "",
            each.filters,
            each.delay_seconds * MICROSECONDS,
            each.window_seconds and each.window_seconds * MICROSECONDS,
            each.cap_value,
            each.cap_percentile,
        )
        for each in (map(find_metric, metric.parts) if metric.is_ratio else [metric])
    ]
    return Measured(metric.key, _digest(parts), parts)


def _with_parts(roles: dict[str, Role], find_metric: FindMetric) -> dict[str, Metric]:
    named = {key: find_metric(key) for key in roles}
    return named | {key: find_metric(key) for metric in named.values() for key in metric.parts}


def _digest(value: object) -> str:
    """It starts with a letter, or a spreadsheet could take it for a number."""
    return "m" + hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]
