"""A sampler's sample in each group, live or drawn, and how the API gives it."""

from dataclasses import dataclass
from datetime import date
from typing import Any, Self

from pydantic import Field

from assign.audit import Sample, Sampled
from assign.audit.events.sampler_scope import (
    SamplerScope,
)
from assign.audit.reservoirs.base import Json
from assign.services.fields import Model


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
    only_in: list[str] | None = Field(default=None, exclude_if=lambda keys: keys is None)

    @classmethod
    def of(cls, event: Sampled[Json]) -> Self:
        return cls(probability=event.probability, rank=event.rank, **event.item)


class GroupSample(Model):
    received: int
    """The events that the sampler covered, eligible or not."""
    total: float | None
    """Of their values. Null if it is too large, or if some were counted by 0.1.0."""
    has_repeats: bool
    """Events came again after their hold, so `received` and `total` are estimates."""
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
    phase: int | None
    """The one that was asked for."""
    phases: list[int] | None
    """Those whose events it covers. If there are several, users may have changed group between
    them, so compare the groups within one. Null for a draw that 0.1.0 froze."""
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
    phase: int | None = None
    phases: list[int] | None = None

    def answer(self) -> SamplesAnswer:
        groups = {
            group: GroupSample(
                received=sample.received,
                total=sample.total,
                has_repeats=sample.has_repeats,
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
            phase=self.phase,
            phases=self.phases,
            groups=groups,
            pruned_before=self.pruned_before,
        )
