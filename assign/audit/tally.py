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


def missed_unit(sample: Sample[Any], amounts: Sequence[float], subset: Tally) -> float:
    """What one more sampled unit of the subset could have added to its estimate.

    Intervals allow for such a unit, which is what keeps them honest when few or none were found.
    `amounts` are the absolute amounts of all the sampled events, in the subset or not.
    """
    spreads = tally(sample, amounts).spreads
    # Weighting each spread by itself leans towards the tail without resting on one outlier.
    typical = math.hypot(*spreads) ** 2 / sum(spreads) if any(spreads) else 0.0
    candidates = [typical, *subset.spreads]
    if sample.threshold is not None and sample.kind in ("weighted", "recent") and amounts:
        # An event of small weight has p ≈ exp(threshold + ln w), even if all that were kept had 1.
        light = sorted(
            amount * math.exp(-sample.threshold - event.log_weight)
            for event, amount in zip(sample.events, amounts, strict=True)
        )
        candidates.append(light[len(light) // 2])
        # Very old or very small events are all but never sampled; only the counter shows them.
        unaccounted = sample.received - sum(1 / event.probability for event in sample.events)
        scale = min(amounts) if sample.kind == "weighted" else sum(amounts) / len(amounts)
        if sample.kind == "recent" or scale == max(amounts):
            candidates.append(unaccounted * scale)
    return max(candidates)
