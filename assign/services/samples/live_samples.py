"""Reading a sampler's sample over a range of days, in one phase or in all."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import date
from typing import Annotated, NamedTuple, Self

from pydantic import ConfigDict, Field, model_validator

from assign.audit import Sample, Sampler
from assign.audit.events.event import Event
from assign.audit.events.legacy import is_in_phase, phases_of
from assign.audit.events.manifest import day_date, day_numbers
from assign.audit.events.sampler_scope import (
    EventReservoir,
    SamplerScope,
    add_events,
    new_reservoir,
)
from assign.audit.reservoirs.base import Json
from assign.audit.reservoirs.packed import Reference
from assign.errors import Invalid, NotFound
from assign.services.config import catalog
from assign.services.config.records import Experiment
from assign.services.fields import Model
from assign.services.ingest import attribution, reservoir_updates
from assign.services.ingest.timelines import Audited, load_audited
from assign.services.samples.answers import Samples
from assign.services.samples.repeats import Repeats, counted_in, without_repeats, witness
from assign.store.data import retention
from assign.store.database import Connection, Database, let_writers_in
from assign.store.ingest import events, progress
from assign.store.ingest.events import StoredEvent
from assign.store.samples import reservoirs
from assign.store.samples.reservoirs import Key, Reservoir

RESERVOIRS_PER_MERGE = 30


class DayRange(Model):
    model_config = ConfigDict(validate_by_name=True)

    first: Annotated[date | None, Field(alias="from")] = None
    """The first UTC day; the earliest, by default."""
    last: Annotated[date | None, Field(alias="to")] = None
    """The last UTC day, which is included; the latest, by default."""
    phase: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    """Only the events of this phase; those of all, by default."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.first and self.last and self.last < self.first:
            raise ValueError("`to` must not be before `from`")
        return self


class StoredGroup(NamedTuple):
    received: int
    total: float | None
    valued: int | None
    zeros: int | None
    repeats: Repeats
    threshold: float | None
    events: list[Event]
    erased_ranks: set[float]
    erased_users: set[str]

    def sample(self, reservoir: EventReservoir) -> Sample[Json]:
        sample = reservoir.sample(received=max(self.received, len(self.events)))
        if self.erased_ranks:
            limit = math.inf if self.threshold is None else self.threshold
            erased = sum(rank < limit for rank in self.erased_ranks)
            sample = replace(sample.below(self.threshold), erased=erased)
        sample = replace(sample, total=self.total, valued=self.valued, zeros=self.zeros)
        sample = without_repeats(sample, self.repeats)
        if sample.threshold is not None or sample.capped_users:
            return sample
        # Every event with a value is here, and unless it is `weighted` so is every other.
        total = _total([event.item.get("value", 0.0) for event in sample.events])
        if sample.kind == "weighted":
            return replace(sample, total=total)
        return replace(sample, received=len(sample.events), total=total, has_repeats=False)


@dataclass(frozen=True)
class Stored:
    """The events behind a sample. They are ranked again after the transaction."""

    audited: Audited
    scope: SamplerScope
    seed: str
    size: int
    groups: dict[str, StoredGroup]
    pruned_before: date | None
    phase: int | None
    phases: list[int]
    newest_event: float
    """Negative if the experiment has none."""
    cursors: attribution.Cursors

    def reservoirs(self) -> dict[str, EventReservoir]:
        merged = {}
        for key, group in self.groups.items():
            merged[key] = new_reservoir(self.scope.formula(self.seed, self.size))
            add_events(merged[key], group.events)
        return merged

    def samples(self, merged: dict[str, EventReservoir]) -> Samples:
        groups = {key: group.sample(merged[key]) for key, group in self.groups.items()}
        about = self.audited.timeline.key, self.scope, self.seed
        return Samples(*about, groups, self.pruned_before, self.phase, self.phases)


def read_samples(
    database: Database, key: str, sampler: str, days: DayRange, *, needs_counters: bool = True
) -> Samples:
    with database.long_read() as connection:
        stored = read_stored(connection, key, sampler, days, needs_counters=needs_counters)
    return stored.samples(stored.reservoirs())


def read_stored(
    connection: Connection,
    key: str,
    sampler: str,
    days: DayRange,
    size: int | None = None,
    *,
    needs_counters: bool = True,
) -> Stored:
    """It includes the events that are not filed yet, where they belong as things stand.

    That can take long, so it lets writers into the `long_read` that it is given. Unless it
    `needs_counters`, no other sampler is read to correct them for repeats.
    """
    experiment = catalog.get(connection, Experiment, key)
    audited = load_audited(connection, [key])[key]
    if sampler not in audited.samplers:
        problem = f"{key!r} has no sampler {sampler[:200]!r}"
        raise NotFound(problem, field="sampler", code="unknown_sampler")
    asked = experiment.phase_numbered(days.phase)
    scope, formula = audited.samplers[sampler]
    size = size or scope.size
    if size > scope.size:
        raise Invalid(f"must be at most the sampler's size, {scope.size:,}", field="size")
    wanted, pruned_before = day_numbers(days.first, days.last), None
    # Until the pruning has got through them, older days are partly there.
    if (kept_from := retention.first_day(connection, "samples")) > max(wanted.start, 0):
        wanted, pruned_before = range(kept_from, wanted.stop), day_date(kept_from)

    def is_wanted(phase: int, day: int) -> bool:
        return day in wanted and is_in_phase(audited.timeline, days.phase, phase, day)

    judges = sampler, sampler
    if needs_counters:
        by_count = witness(audited.samplers, sampler, "uniform")
        judges = by_count, witness(audited.samplers, by_count, "weighted")
    phases: set[int] = set()
    formulas = {name: audited.samplers[name][1] for name in (sampler, *judges)}
    filed: dict[tuple[str, str], list[Reservoir]] = defaultdict(list)
    for each in reservoirs.in_days(connection, key, formulas, wanted):
        if is_wanted(each.key.phase, each.key.day):
            filed[each.key.group, each.key.sampler].append(each)
            phases.update(phases_of(audited.timeline, each.key.phase, each.key.day))
    merged: dict[tuple[str, str], _Merged] = defaultdict(_Merged)
    for (group, name), days_of_group in filed.items():
        merged[group, name].add_filed(connection, formulas[name], days_of_group)
    newest, cursors = progress.newest(connection, key), attribution.cursors(connection)
    unfiled = attribution.unfiled_cells(connection, audited.timeline, cursors)
    let_writers_in(connection)
    for (_, phase, group, day), own in unfiled:
        newest = max(newest, *[each.event.time for each in own])
        if is_wanted(phase, day) and (covered := reservoir_updates.covered_by(scope, own)):
            for name, own_formula in formulas.items():
                merged[group, name].add_unfiled(connection, own_formula, covered)
            phases.update(phases_of(audited.timeline, phase, day))

    def read_group(group: str, size: int) -> StoredGroup:
        shown = [(formulas[name], merged[group, name]) for name in judges]
        for_counts, for_total = (
            counted_in(connection, judge, each.kept, each.threshold) for judge, each in shown
        )
        own = merged[group, sampler]
        own.merge(connection, replace(formula, size=size), [])
        in_own = any(each.times_counted > 1 for each in own.kept)
        return _read_group(connection, own, Repeats(for_counts, for_total, in_own))

    planned = asked.allocation if asked.number < experiment.phase else experiment.weights
    names = dict.fromkeys([*planned, *sorted({group for group, _ in merged})])
    groups = {group: read_group(group, size) for group in names}
    about = audited, scope, formula.seed, size
    return Stored(*about, groups, pruned_before, days.phase, sorted(phases), newest, cursors)


class _Merged:
    """One group's reservoirs in one sampler, and the events that have yet to reach them."""

    def __init__(self) -> None:
        self._unfiled = Reservoir(0, Key("", 0, "", 0, ""))
        self.counters = [self._unfiled]
        self.kept: list[Reference] = []
        self.threshold: float | None = None

    def add_filed(self, connection: Connection, sampler: Sampler, filed: list[Reservoir]) -> None:
        self.counters += filed
        for start in range(0, len(filed), RESERVOIRS_PER_MERGE):
            ids = [each.id for each in filed[start : start + RESERVOIRS_PER_MERGE]]
            parts = reservoirs.parts_of(connection, ids)
            self.kept, self.threshold = reservoir_updates.merge(
                connection, sampler, self.kept, parts
            )

    def add_unfiled(self, connection: Connection, sampler: Sampler, own: list[StoredEvent]) -> None:
        self._unfiled.threshold = self.threshold
        if found := reservoir_updates.offer(self._unfiled, sampler, own):
            self.merge(connection, sampler, found)

    def merge(self, connection: Connection, sampler: Sampler, more: list[Reference]) -> None:
        self.kept, self.threshold = reservoir_updates.merge(connection, sampler, self.kept + more)


def _read_group(connection: Connection, merged: _Merged, repeats: Repeats) -> StoredGroup:
    counters, kept, threshold = merged.counters, merged.kept, merged.threshold
    found = events.load(connection, [each.number for each in kept])
    erased = [each for each in kept if each.number not in found]
    return StoredGroup(
        received=sum(each.received for each in counters),
        total=_total([part for each in counters for part in (each.total, each.total_rest)]),
        valued=_count([each.valued for each in counters]),
        zeros=_count([each.zeros for each in counters]),
        repeats=repeats,
        threshold=threshold,
        events=[each.event for each in found.values()],
        erased_ranks={each.rank for each in erased},
        erased_users=events.owners(connection, [each.number for each in erased]),
    )


def _count(parts: list[int | None]) -> int | None:
    return None if None in parts else sum(filter(None, parts))


def _total(parts: list[float | None]) -> float | None:
    try:
        return None if None in parts else math.fsum(filter(None, parts))
    except OverflowError:
        return None
