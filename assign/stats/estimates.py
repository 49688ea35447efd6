"""What a keyed sample says about the whole stream or a subset of it, with 95% intervals.

`where` chooses the subset and `value` reads an amount; both are given an event's item.
SciPy is imported where it is used: it is slow to load, and most processes never need it.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from statistics import NormalDist
from typing import Any

from assign.errors import Invalid
from assign.stats.sample import Sample, T, finite

Where = Callable[[T], bool]
Value = Callable[[T], float | None]

_TAIL = 0.025


@dataclass(frozen=True, slots=True)
class Tally:
    """`spreads` holds each unit's share of the standard deviation."""

    observed: float
    estimate: float
    spreads: list[float]

    @property
    def deviation(self) -> float:
        return math.hypot(*self.spreads)


def _tally(sample: Sample[Any], amounts: Sequence[float]) -> Tally:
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
    candidates = [0.0, *_tally(sample, sizes).spreads]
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


@dataclass(frozen=True, slots=True)
class Estimate:
    value: float
    low: float
    high: float

    def widened(self, other: "Estimate | None") -> "Estimate":
        """So that it takes in the other's interval."""
        other = other or self
        return Estimate(self.value, min(self.low, other.low), max(self.high, other.high))


def estimate_count(sample: Sample[T], where: Where[T] | None = None) -> Estimate:
    """The number of distinct events."""
    ones = [1.0] * len(sample.events)
    found = _tally(sample, _within(sample, ones, where))
    if sample.received < len(sample.events):
        raise Invalid("is less than the number of sampled events", field="received")
    if not sample.events:
        return Estimate(0.0, 0.0, 0.0 if sample.threshold is None else float(sample.received))
    count = gamma_estimate(found, missed_unit(sample, ones, counting=True))
    if sample.has_repeats:
        return count
    # The counter bounds the truth, but the estimate is left alone so that it stays unbiased.
    high = max(min(math.ceil(count.high), sample.received), count.value)
    return Estimate(count.value, float(min(math.floor(count.low), sample.received)), float(high))


def estimate_total(
    sample: Sample[T],
    value: Value[T],
    where: Where[T] | None = None,
    *,
    signed: bool = True,
    whole: float | None = None,
) -> Estimate | None:
    """The sum of `value`, or None if events were left out and no sampled one has an amount.

    The interval allows for negative amounts that the sample missed, unless `signed` is false. Given
    the known sum over all events as `whole`, it also allows for what the sample lacks of that.
    """
    amounts, scale = _scaled_amounts(sample, value)
    if not any(amounts) and (sample.threshold is not None or sample.capped_users):
        return None
    missed = missed_unit(sample, [abs(amount) for amount in amounts], counting=False)
    if whole is not None and sample.kind != "weighted" and sample.threshold is not None:
        mean = _tally(sample, amounts).estimate / _tally(sample, [1.0] * len(amounts)).estimate
        missed = max(missed, abs(whole / scale - mean * sample.received) / 3)
    chosen = _within(sample, amounts, where)
    gains = _tally(sample, [max(amount, 0.0) for amount in chosen])
    losses = _tally(sample, [max(-amount, 0.0) for amount in chosen])
    total = gamma_estimate(gains, missed)
    if signed or losses.observed:
        total = difference(total, gamma_estimate(losses, missed))
    return Estimate(total.value * scale, total.low * scale, total.high * scale)


def estimate_rate(
    sample: Sample[T],
    hit: Where[T],
    where: Where[T] | None = None,
    *,
    value: Value[T] | None = None,
) -> Estimate | None:
    """The share of events that are hits or, given `value`, their share of its absolute amount.

    None if the sample has nothing to take a share of. Only a `weighted` or a complete sample bounds
    a share of an amount. Any other may have missed the few events that carry it, and gives 0 to 1.
    """
    sizes = [1.0] * len(sample.events)
    if value is not None:
        sizes = [abs(amount) for amount in _scaled_amounts(sample, value)[0]]
    chosen = _within(sample, sizes, where)
    if not any(chosen):
        return None
    hits = [
        size if size and hit(event.item) else 0.0
        for event, size in zip(sample.events, chosen, strict=True)
    ]
    others = [size - part for size, part in zip(chosen, hits, strict=True)]
    rate = _tally(sample, hits).estimate / _tally(sample, chosen).estimate
    if (
        value
        and sample.kind != "weighted"
        and (sample.threshold is not None or sample.capped_users)
    ):
        return Estimate(rate, 0.0, 1.0)
    missed = missed_unit(sample, sizes, counting=value is None)
    low = 1 - _upper_share(sample, others, chosen, missed)
    high = _upper_share(sample, hits, chosen, missed)
    return Estimate(rate, min(low, rate), max(high, rate))


def difference(first: Estimate, second: Estimate) -> Estimate:
    """`first` minus `second`, for estimates from different events, such as two groups' rates."""
    value = first.value - second.value
    below = math.hypot(first.value - first.low, second.high - second.value)
    above = math.hypot(first.high - first.value, second.value - second.low)
    return Estimate(value, value - below, value + above)


def estimate_percentiles(
    sample: Sample[T], value: Value[T], percents: Sequence[float], where: Where[T] | None = None
) -> list[float] | None:
    """For each percent, the least value with that share of the eligible events at or below it.

    Events without a value are left out. None if no sampled event has one.
    """
    if not all(0 <= percent <= 100 for percent in percents):
        raise Invalid("must be from 0 to 100", field="percents")
    points = sorted(
        (finite(amount, "value"), 1 / event.probability)
        for event in sample.events
        if (where is None or where(event.item)) and (amount := value(event.item)) is not None
    )
    if not points:
        return None
    reached = list(accumulate(weight for _, weight in points))
    whole = reached[-1] * (1 - 1e-12)  # rounding must not push an exact share to the next value
    return [points[bisect_left(reached, whole * percent / 100)][0] for percent in percents]


def _scaled_amounts(sample: Sample[T], value: Value[T]) -> tuple[list[float], float]:
    """Amounts divided by a power of two, so that their squares neither overflow nor vanish."""
    amounts = [finite(value(event.item) or 0.0, "value") for event in sample.events]
    scale = math.ldexp(0.5, math.frexp(max(map(abs, amounts), default=0.0))[1])
    return [amount / scale for amount in amounts], scale


def _within(sample: Sample[T], amounts: list[float], where: Where[T] | None) -> list[float]:
    if where is None:
        return amounts
    pairs = zip(sample.events, amounts, strict=True)
    return [amount if where(event.item) else 0.0 for event, amount in pairs]


def gamma_estimate(found: Tally, missed: float) -> Estimate:
    """Fay and Feuer's gamma interval, applied to the part of the total that was not observed."""
    unseen = max(found.estimate - found.observed, 0.0)
    low = _gamma_bound(_TAIL, unseen, found.deviation)
    high = _gamma_bound(1 - _TAIL, unseen + missed, math.hypot(found.deviation, missed))
    return Estimate(
        found.estimate,
        min(found.observed + low, found.estimate),
        max(found.observed + high, found.estimate),
    )


def _gamma_bound(probability: float, mean: float, deviation: float) -> float:
    from scipy.special import gammaincinv

    if not mean or not deviation:
        return mean
    shape = (mean / deviation) ** 2
    return float(gammaincinv(shape, probability)) * mean / shape if shape > 1e-300 else 0.0


def _upper_share(sample: Sample[T], part: list[float], whole: list[float], missed: float) -> float:
    """A beta bound on Σ part / Σ whole after one more hit: Clopper-Pearson's at equal weights."""
    total = _tally(sample, whole).estimate + missed
    share = min((_tally(sample, part).estimate + missed) / total, 1.0)
    residuals = _tally(sample, [hit - share * size for hit, size in zip(part, whole, strict=True)])
    return beta_bound(share, (math.hypot(residuals.deviation, missed * (1 - share)) / total) ** 2)


def beta_bound(share: float, variance: float) -> float:
    """The upper one."""
    from scipy.special import betaincinv

    if variance < 1e-30 or not 0 < share < 1:
        return share
    effective_size = share * (1 - share) / variance
    hits, others = share * effective_size, (1 - share) * effective_size
    if min(hits, others) > 1e12:  # It is a normal curve by now, and SciPy gives NaN further on.
        return NormalDist(share, math.sqrt(variance)).inv_cdf(1 - _TAIL)
    return float(betaincinv(hits, others, 1 - _TAIL))
