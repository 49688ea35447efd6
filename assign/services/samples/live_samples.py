"""Reading a sampler's sample over a range of days."""

from dataclasses import dataclass, replace
from datetime import date
from typing import Annotated, Any, NamedTuple, Self

from pydantic import ConfigDict, Field, model_validator

from assign.audit import Sample, Sampled
from assign.audit.events.event import read_event
from assign.audit.events.manifest import day_date, day_numbers
from assign.audit.events.sampler_scope import (
    EventReservoir,
    SamplerScope,
    add_events,
    new_reservoir,
)
from assign.audit.reservoirs.base import Json
from assign.errors import Invalid, NotFound
from assign.services.config import catalog
from assign.services.config.records import Experiment
from assign.services.fields import Model
from assign.services.ingest.timelines import Audited, load_audited
from assign.store.data import retention
from assign.store.database import Connection, Database
from assign.store.samples import reservoirs


class DayRange(Model):
    model_config = ConfigDict(validate_by_name=True)

    first: Annotated[date | None, Field(alias="from")] = None
    """The first UTC day; the earliest, by default."""
    last: Annotated[date | None, Field(alias="to")] = None
    """The last UTC day, which is included; the latest, by default."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.first and self.last and self.last < self.first:
            raise ValueError("`to` must not be before `from`")
        return self


class SampledEvent(Model):
    id: str
    probability: float
    """That it had of being in this sample."""
    rank: float
    user_id: str
    time: str
    name: str | None = None
    value: float | None = None
    experiment: str | None = None
    group: str | None = None
    """Only if the sender gave it."""
    config_version: int | None = None
    attributes: dict[str, Any] | None = None
    payload: Any = None

    @classmethod
    def of(cls, event: Sampled[Json]) -> Self:
        return cls(probability=event.probability, rank=event.rank, **event.item)


class GroupSample(Model):
    received: int
    """The events that the sampler covered, eligible or not."""
    threshold: float | None
    capped_users: list[str]
    """Users with more events than `history_cap`, of which a sample is kept."""
    erased: int
    """Sampled events, or users, that were erased. The others are a fair sample of the rest."""
    events: list[SampledEvent]
    """In rank order."""


class SamplesAnswer(Model):
    experiment: str
    sampler: SamplerScope
    seed: str
    groups: dict[str, GroupSample]
    pruned_before: date | None
    """Set if retention has cut the range short: the sample covers no earlier day."""


@dataclass(frozen=True)
class Samples:
    experiment: str
    sampler: SamplerScope
    seed: str
    groups: dict[str, Sample[Json]]
    pruned_before: date | None = None

    def answer(self) -> SamplesAnswer:
        groups = {
            group: GroupSample(
                received=sample.received,
                threshold=sample.threshold,
                capped_users=sample.capped_users,
                erased=sample.erased,
                events=list(map(SampledEvent.of, sample.events)),
            )
            for group, sample in self.groups.items()
        }
        return SamplesAnswer(
            experiment=self.experiment,
            sampler=self.sampler,
            seed=self.seed,
            groups=groups,
            pruned_before=self.pruned_before,
        )


class StoredGroup(NamedTuple):
    received: int
    threshold: float | None
    contents: list[Json]
    erased: list[Any]


@dataclass(frozen=True)
class Stored:
    """The rows behind a sample. They are ranked after the transaction, which stays short."""

    audited: Audited
    scope: SamplerScope
    seed: str
    size: int
    groups: dict[str, StoredGroup]
    pruned_before: date | None

    def reservoirs(self) -> dict[str, EventReservoir]:
        merged = {}
        for group, (_, _, contents, _) in self.groups.items():
            merged[group] = new_reservoir(self.scope.formula(self.seed, self.size))
            add_events(merged[group], list(map(read_event, contents)))
        return merged

    def samples(self, merged: dict[str, EventReservoir]) -> Samples:
        groups = {}
        for group, (received, threshold, contents, erased) in self.groups.items():
            sample = merged[group].sample(received=max(received, len(contents)))
            if erased:
                units = {row.unit for row in erased if threshold is None or row.rank < threshold}
                sample = replace(sample.below(threshold), erased=len(units))
            is_whole = sample.threshold is None and not sample.capped_users
            if is_whole and self.scope.kind != "weighted":
                # Every event is here, so even repeats in other batches can be left out.
                sample = replace(sample, received=len(sample.events))
            groups[group] = sample
        return Samples(self.audited.timeline.key, self.scope, self.seed, groups, self.pruned_before)


def read_samples(database: Database, key: str, sampler: str, days: DayRange) -> Samples:
    with database.read() as connection:
        stored = read_stored(connection, key, sampler, days)
    return stored.samples(stored.reservoirs())


def read_stored(
    connection: Connection, key: str, sampler: str, days: DayRange, size: int | None = None
) -> Stored:
    experiment = catalog.get(connection, Experiment, key)
    audited = load_audited(connection, [key])[key]
    if sampler not in audited.samplers:
        problem = f"{key!r} has no sampler {sampler[:200]!r}"
        raise NotFound(problem, field="sampler", code="unknown_sampler")
    scope, formula = audited.samplers[sampler]
    size = size or scope.size
    if size > scope.size:
        raise Invalid(f"must be at most the sampler's size, {scope.size:,}", field="size")
    wanted, pruned_before = day_numbers(days.first, days.last), None
    # Until the pruning has got through them, older days are partly there.
    if (kept_from := retention.first_day(connection, "samples")) > max(wanted.start, 0):
        wanted, pruned_before = range(kept_from, wanted.stop), day_date(kept_from)
    ids, received = reservoirs.in_days(connection, key, sampler, wanted)
    groups = {}
    for group in dict.fromkeys([*experiment.weights, *sorted(ids)]):
        own = ids.get(group, [])
        limit = reservoirs.threshold_of(connection, own, size)
        groups[group] = StoredGroup(
            received[group], limit, *reservoirs.events(connection, own, limit)
        )
    return Stored(audited, scope, formula.seed, size, groups, pruned_before)
