"""Corrects a group's counters for events that came again after their hold.

A counter cannot tell those from new ones. A sample can, for the events in it, and so it shows what
share of all that was counted came for the first time.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from assign.audit import Kind, Sample, Sampler, inclusion_probability
from assign.audit.events.sampler_scope import SamplerScope
from assign.audit.reservoirs.base import Json
from assign.audit.reservoirs.packed import Reference
from assign.store.database import Connection
from assign.store.ingest import events


class Counted(NamedTuple):
    """A sampled event."""

    value: float | None
    probability: float
    times: int


class Repeats(NamedTuple):
    """The samples by which to judge counts and totals. Each is empty if it shows no repeat."""

    for_counts: list[Counted]
    for_total: list[Counted]
    in_own_sample: bool


def witness(samplers: Mapping[str, tuple[SamplerScope, Sampler]], own: str, kind: Kind) -> str:
    """The largest sampler of this kind that covers the same events, or else `own`.

    A `weighted` sample is blind to repeats without a value, `recent` to old ones, and `uniform`
    easily misses a large one.
    """

    def reach(scope: SamplerScope) -> object:
        return set(scope.event_names or ()), scope.covers_after, scope.covers_until

    alike = [
        scope
        for scope, _ in samplers.values()
        if scope.kind == kind and reach(scope) == reach(samplers[own][0])
    ]
    return max(alike, key=lambda scope: scope.size).key if alike else own


def counted_in(
    connection: Connection, sampler: Sampler, kept: list[Reference], threshold: float | None
) -> list[Counted]:
    if all(each.times_counted <= 1 for each in kept):
        return []
    stored, found = events.load(connection, [each.number for each in kept]), []
    for each in kept:
        if each.number in stored:
            event = stored[each.number].event
            log_weight = sampler.log_weight(event.value, event.time) or 0.0
            probability = inclusion_probability(threshold, log_weight)
            found.append(Counted(event.value, probability, max(each.times_counted, 1)))
    return found


def without_repeats(sample: Sample[Json], repeats: Repeats) -> Sample[Json]:
    if not any(repeats):
        return sample

    def count(counter: int | None, counts: Callable[[float | None], bool]) -> int | None:
        return counter and round(counter * _first_share(repeats.for_counts, counts))

    zeros = count(sample.zeros, lambda value: value == 0)
    others = count(sample.valued and sample.valued - (sample.zeros or 0), bool)
    share = _first_share(repeats.for_total, lambda value: abs(value or 0))
    return replace(
        sample,
        received=max(count(sample.received, lambda _: True) or 0, len(sample.events)),
        total=None if sample.total is None or not math.isfinite(share) else sample.total * share,
        valued=None if others is None else others + (zeros or 0),
        zeros=zeros,
        has_repeats=True,
    )


def _first_share(counted: list[Counted], size: Callable[[float | None], float]) -> float:
    """If the sample has no event with a size, those are taken to repeat as often as the rest."""
    weights = [size(each.value) / each.probability for each in counted]
    if not any(weights):
        weights = [1 / each.probability for each in counted]
    every = sum(weight * each.times for weight, each in zip(weights, counted, strict=True))
    return sum(weights) / every if every else 1.0
