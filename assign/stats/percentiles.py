"""Percentiles with 95% intervals.

A cut is a place between two neighbouring values of the sample. The share of all events that lies
below each cut has bounds, and a percentile's interval ends at the first cut on either side whose
bounds rule its percent out. So ties need no special care, and each end is a value that was seen.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

from assign.errors import Invalid
from assign.stats.estimates import (
    Estimate,
    Tally,
    Value,
    Where,
    beta_bound,
    estimate_count,
    gamma_estimate,
    missed_unit,
)
from assign.stats.sample import Sample, Sampled, T, finite, inclusion_probability

# Rounding must not push an exact share to the next value.
_SLACK = 1 - 1e-12
_LEAST_SHARE = 1e-300

_ByValue = dict[float, list[Sampled[Any]]]


class _Cuts(NamedTuple):
    """Cut i has the first i of `values` below it."""

    values: list[float]
    shares: list[float]
    bounds: Callable[[int], tuple[float, float]]


def percentile_intervals(
    sample: Sample[T], value: Value[T], percents: Sequence[float], where: Where[T] | None = None
) -> list[Estimate] | None:
    """For each percent, the least value with that share of events at or below it.

    Events without a value are left out. An end that the sample cannot bound is infinite. None if no
    sampled event has a value, or if zeros that a `weighted` sample cannot see could move the
    answers. In such a sample, `value` must be the one by which it was drawn.
    """
    if not all(0 <= percent <= 100 for percent in percents):
        raise Invalid("must be from 0 to 100", field="percents")
    by_value: _ByValue = defaultdict(list)
    for event in sample.events:
        if (where is None or where(event.item)) and (amount := value(event.item)) is not None:
            by_value[finite(amount, "value")].append(event)
    if sample.kind == "weighted":
        cuts = _weighted_cuts(sample, by_value, where)
    else:
        cuts = _plain_cuts(sample, by_value)
    if cuts is None:
        return None
    cuts = cuts._replace(bounds=cache(cuts.bounds))
    return [_percentile(cuts, max(percent / 100 * _SLACK, _LEAST_SHARE)) for percent in percents]


def _percentile(cuts: _Cuts, share: float) -> Estimate:
    values, cut = cuts.values, bisect_left(cuts.shares, share)
    lows = (values[i] for i in reversed(range(cut)) if cuts.bounds(i)[1] < share)
    highs = (values[i - 1] for i in range(cut, len(values) + 1) if cuts.bounds(i)[0] >= share)
    return Estimate(values[cut - 1], next(lows, -math.inf), next(highs, math.inf))


def _plain_cuts(sample: Sample[Any], by_value: _ByValue) -> _Cuts | None:
    """Each cut has the bounds of `estimate_rate`, from sums that one pass brings up to date."""
    if not by_value:
        return None
    values = sorted(by_value)
    sizes: dict[str, float] = defaultdict(float)
    for event in (event for own in by_value.values() for event in own):
        sizes[event.unit] += 1 / event.history_probability
    # With h of a unit's w events below the cut: the count, and the weighted sums of h² and of hw.
    sums, parts = [(0.0, 0.0, 0.0)], dict.fromkeys(sizes, 0.0)
    for amount in values:
        count, squares, products = sums[-1]
        for event in by_value[amount]:
            p, step = event.unit_probability, 1 / event.history_probability
            doubt, capping = (1 - p) / p**2, step * (step - 1) / p
            count += step / p
            squares += doubt * step * (2 * parts[event.unit] + step) + capping
            products += doubt * step * sizes[event.unit] + capping
            parts[event.unit] += step
        sums.append((count, squares, products))
    whole, whole_squares, _ = sums[-1]
    missed = missed_unit(sample, [1.0] * len(sample.events), counting=True)

    def bounds(cut: int) -> tuple[float, float]:
        count, squares, products = sums[cut]

        def variance(share: float, missed_share: float) -> float:
            residuals = max(squares - 2 * share * products + share**2 * whole_squares, 0)
            return (residuals + (missed * missed_share) ** 2) / (whole + missed) ** 2

        low, high = count / (whole + missed), (count + missed) / (whole + missed)
        most_above = beta_bound(1 - low, variance(low, low))
        return 1 - most_above, beta_bound(high, variance(high, 1 - high))

    return _Cuts(values, [count / whole for count, _, _ in sums], bounds)


def _weighted_cuts(sample: Sample[T], by_value: _ByValue, where: Where[T] | None) -> _Cuts | None:
    """Such a sample knows large values best, so a cut goes by the tail that leads away from 0."""
    counted = _weighted_counts(sample, where)
    if counted is None:
        return None
    others, zeros, possible_zeros = counted
    if not (by_value or (zeros and not others.value)):
        return None
    values = sorted({0.0, *by_value})
    # The smallest values are the least sure, so they make up the known number of events.
    weights, left = {0.0: float(zeros)}, others.value
    for place, amount in enumerate(sorted(by_value, key=abs, reverse=True), 1):
        weight = sum(1 / event.probability for event in by_value[amount])
        weights[amount] = left if place == len(by_value) else min(weight, left)
        left -= weights[amount]
    reached = list(accumulate((weights[amount] for amount in values), initial=0.0))
    zero_at = values.index(0.0)
    losses = _tails(by_value, values[:zero_at])
    gains = _tails(by_value, values[:zero_at:-1])
    least, most = others.low + zeros, others.high + zeros + possible_zeros
    limit = others.high / (others.high + zeros)

    def bounds(cut: int) -> tuple[float, float]:
        is_loss = cut <= zero_at
        found = losses[cut] if is_loss else gains[len(values) - cut]
        # No event of the tail is less likely to be sampled than one at its edge.
        edge = abs(values[cut if is_loss else cut - 1])
        p = inclusion_probability(sample.threshold, math.log(edge) if edge else -math.inf)
        is_blind = p * most < 1e-3
        tail = gamma_estimate(found, 0 if is_blind else math.sqrt(1 - p) / p)
        low = min(tail.low / most, others.low / least)
        high = limit if is_blind else min(tail.high / least, limit)
        return (low, high) if is_loss else (1 - high, 1 - low)

    return _Cuts(values, [each / reached[-1] for each in reached], bounds)


def _weighted_counts(
    sample: Sample[T], where: Where[T] | None
) -> tuple[Estimate, int, float] | None:
    """How many values are not 0, how many surely are, and how many more may be."""
    seen = len(sample.events)
    zeros: float
    if sample.valued is None or sample.zeros is None:
        # Only what the sample cannot account for shows that there may be zeros.
        unbounded = replace(sample, received=seen, has_repeats=True)
        zeros = max(sample.received - estimate_count(unbounded).high, 0)
    else:
        others = seen if sample.threshold is None else max(sample.valued - sample.zeros, seen)
        zeros = counted = sample.zeros
        sample = replace(sample, received=others)
        if where is None:
            doubt = estimate_count(sample) if sample.has_repeats else None
            return Estimate(others, others, others).widened(doubt), counted, 0
    count = estimate_count(sample, where)
    return None if zeros > count.value - count.low else (count, 0, zeros)


def _tails(by_value: _ByValue, values: list[float]) -> list[Tally]:
    """The number of events with any of the first 0, 1, 2... of these values."""
    tails = [Tally(0, 0, [0])]
    for amount in values:
        last, chances = tails[-1], [event.probability for event in by_value[amount]]
        deviation = math.hypot(last.deviation, *(math.sqrt(1 - p) / p for p in chances))
        estimate = last.estimate + sum(1 / p for p in chances)
        tails.append(Tally(last.observed + len(chances), estimate, [deviation]))
    return tails
