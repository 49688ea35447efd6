"""An experiment's sampler as the service and replay use it: its formula, and what it covers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

from assign.audit.events.event import Event, read_time
from assign.audit.reservoirs.base import Json
from assign.audit.reservoirs.keyed import KeyedReservoir
from assign.audit.reservoirs.ranks import DEFAULT_HISTORY_CAP, Sampler, rank_of
from assign.audit.reservoirs.users import UserReservoir
from assign.stats.sample import Kind

EventReservoir = KeyedReservoir[Json] | UserReservoir[Json]

# Up to this many events, ranking each is quicker than discarding most of them with NumPy.
_FEW = 150


@dataclass(frozen=True)
class SamplerScope:
    """Covers the events dated after `covers_after` and up to `covers_until`; None is no limit.

    Both are times of events, not of arrival, so a log alone tells which events were covered.
    """

    key: str
    kind: Kind
    size: int
    event_names: list[str] | None = None
    half_life_seconds: int | None = None
    history_cap: int = DEFAULT_HISTORY_CAP
    covers_after: str | None = None
    covers_until: str | None = None

    @property
    def covers_all(self) -> bool:
        return not (self.event_names or self.covers_after or self.covers_until)

    def covers(self, event: Event) -> bool:
        after, until = self._limits
        is_named = self.event_names is None or event.name in self.event_names
        return is_named and after < event.time <= until

    def formula(self, seed: str, size: int | None = None) -> Sampler:
        return Sampler(self.kind, size or self.size, seed, self.half_life_seconds, self.history_cap)

    @cached_property
    def _limits(self) -> tuple[float, float]:
        return (
            read_time(self.covers_after) if self.covers_after else -math.inf,
            read_time(self.covers_until) if self.covers_until else math.inf,
        )


def new_reservoir(sampler: Sampler) -> EventReservoir:
    return UserReservoir(sampler) if sampler.kind == "users" else KeyedReservoir(sampler)


def add_events(reservoir: EventReservoir, events: Sequence[Event]) -> None:
    ids, contents = [event.id for event in events], cast(Sequence[Json], _Contents(events))
    if isinstance(reservoir, UserReservoir):
        reservoir.add(ids, contents, user_ids=[event.user_id for event in events])
    else:
        reservoir.add(ids, contents, **_weights(reservoir.sampler, events))


def kept_contents(reservoir: EventReservoir) -> list[Json]:
    """The sampled events, and those beyond them that set a threshold."""
    if isinstance(reservoir, UserReservoir):
        return [entry.item for _, entry in reservoir.entries()]
    return [entry.item for entry in reservoir.entries()]


def ranked_within(
    sampler: Sampler, events: Sequence[Event], threshold: float | None
) -> list[tuple[int, float]]:
    """The index and rank of each eligible event whose rank is at most `threshold`."""
    from assign.audit.reservoirs.batch_ranks import contenders, unit_hashes

    if sampler.kind == "users":
        keys = [event.user_id for event in events]
    else:
        keys = [event.id for event in events]
    if threshold is not None and len(events) > _FEW:
        found = contenders(sampler, keys, lambda: threshold, **_weights(sampler, events))
        return [(index, rank) for index, rank, _ in found]
    limit = math.inf if threshold is None else threshold
    if sampler.kind in ("uniform", "users"):
        log_weights = [sampler.log_weight()] * len(events)
    else:
        log_weights = [sampler.log_weight(event.value, event.time) for event in events]
    hashed = zip(unit_hashes(sampler.seed, keys).tolist(), log_weights, strict=True)
    return [
        (index, rank)
        for index, (u, log_weight) in enumerate(hashed)
        if log_weight is not None and (rank := rank_of(u, log_weight)) <= limit
    ]


def _weights(sampler: Sampler, events: Sequence[Event]) -> dict[str, Any]:
    if sampler.kind == "weighted":
        return {"values": [event.value or 0.0 for event in events]}
    return {"times": [event.time for event in events]} if sampler.kind == "recent" else {}


@dataclass(frozen=True)
class _Contents:
    """Spells out only the few events that a reservoir asks for."""

    events: Sequence[Event]

    def __len__(self) -> int:
        return len(self.events)

    def __getitem__(self, index: int) -> Json:
        return self.events[index].content()
