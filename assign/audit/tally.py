"""Sums over a sample's independent units: its events, or its users with all their events."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from assign.audit.sample import Sample


@dataclass(frozen=True, slots=True)
class Tally:
    """`spreads` holds each unit's share of the standard deviation."""

    observed: float
    estimate: float
    spreads: list[float]

    @property
    def deviation(self) -> float:
        return math.hypot(*self.spreads)


def tally(sample: Sample[Any], amounts: Sequence[float]) -> Tally:
    """Σ x/p and its variance, for one amount x per sampled event."""
    units: dict[str, tuple[float, float, float]] = {}
    for event, amount in zip(sample.events, amounts, strict=True):
        if amount:
            total, capping, _ = units.get(event.unit, (0.0, 0.0, 0.0))
            within = event.history_probability
            capping += (amount / within) ** 2 * (1 - within)
            units[event.unit] = (total + amount / within, capping, event.unit_probability)
    return Tally(
        observed=math.fsum(amounts),
        estimate=math.fsum(total / p for total, _, p in units.values()),
        spreads=[
            math.hypot(total * math.sqrt(1 - p) / p, math.sqrt(capping / p))
            for total, capping, p in units.values()
        ],
    )


def missed_unit(sample: Sample[Any], sizes: Sequence[float], *, counting: bool) -> float:
    """The most that one more sampled unit is likely to have added to an estimate.

    Intervals allow for such a unit, which keeps them honest when a subset has few sampled events or
    none. `sizes` are the absolute amounts of all sampled events, in the subset or not.
    """
    candidates = [0.0, *tally(sample, sizes).spreads]
    if sample.threshold is None or sample.kind == "uniform" or not sizes:
        return max(candidates)
    if sample.kind != "users":
        # A light event has p ≈ exp(threshold + ln w), even if all that were kept had p near 1.
        light = sorted(
            size * math.exp(-sample.threshold - event.log_weight)
            for event, size in zip(sample.events, sizes, strict=True)
        )
        candidates.append(light[len(light) // 2])
    if counting or sample.kind != "weighted":
        # Only the counter shows old events, tiny values and a few very busy users. An interval
        # reaches about three missed units above its estimate, so a third is enough.
        unaccounted = sample.received - sum(1 / event.probability for event in sample.events)
        # Recent events say little about the amounts of old ones, so those get the largest.
        size = max(sizes) if sample.kind == "recent" else sum(sizes) / len(sizes)
        candidates.append(unaccounted / 3 * size)
    return max(candidates)
