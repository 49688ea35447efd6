"""Sums that add over units, and each group's mean and variance from them.

A plain mean, a ratio by the delta method and either one after CUPED are all, to first order, the
mean of a weighted sum of a unit's four numbers. So one covariance formula serves them all.
"""

import math
import sys
from collections.abc import Iterable, Mapping
from typing import NamedTuple

# Of y, x, d and w.
_Weights = tuple[float, float, float, float]


class Sums(NamedTuple):
    """Of one metric, over the units of one group.

    `y` is a unit's number, and `x` the same before its exposure. For a ratio they are the
    numerator's, and `d` and `w` are the denominator's. A field of two letters sums their product.
    """

    units: int = 0
    nonzero: int = 0
    """The units whose `y` is not 0."""
    y: float = 0
    yy: float = 0
    x: float = 0
    xx: float = 0
    yx: float = 0
    d: float = 0
    dd: float = 0
    yd: float = 0
    w: float = 0
    ww: float = 0
    yw: float = 0
    xd: float = 0
    xw: float = 0
    dw: float = 0


class Estimate(NamedTuple):
    units: int
    support: int
    """The units that count towards an interval: those whose number is not 0. A ratio may have
    fewer."""
    mean: float | None
    """As observed. None with no units, or a denominator of 0."""
    adjusted_mean: float | None = None
    """After CUPED. Groups are compared by this."""
    variance: float | None = None
    """Between units, after CUPED. It is never below what rounding in the sums could hide."""
    varies: bool = False
    """Whether the variance is more than that rounding."""


class Estimates(NamedTuple):
    groups: dict[str, Estimate]
    cuped_gain: float
    """The share of the variance that CUPED removed, from 0 to 1."""


class _Figure(NamedTuple):
    mean: float
    weights: _Weights


def total(parts: Iterable[Sums]) -> Sums:
    """Of sets of units that do not overlap, such as days of first exposure."""
    return Sums(*map(sum, zip(*parts, strict=True)))


def estimate(groups: Mapping[str, Sums], *, is_ratio: bool = False) -> Estimates:
    """Give it all of the experiment's groups, as they share one CUPED coefficient."""
    figures = {key: _during(sums, is_ratio) for key, sums in groups.items()}
    adjusted = _with_cuped(groups, figures, is_ratio)
    estimates, plain_spread, spread = {}, 0.0, 0.0
    for key, sums in groups.items():
        support = _ratio_support(sums) if is_ratio else sums.nonzero
        plain = figures[key]
        if plain is None:
            estimates[key] = Estimate(sums.units, support, None)
            continue
        mean, weights = adjusted.get(key, plain)
        variance, varies = _variance(sums, weights)
        estimates[key] = Estimate(sums.units, support, plain.mean, mean, variance, varies)
        if adjusted and variance is not None:
            spread += sums.units * variance
            plain_spread += sums.units * (_variance(sums, plain.weights)[0] or 0)
    return Estimates(estimates, 1 - spread / plain_spread if spread < plain_spread else 0.0)


def _ratio_support(sums: Sums) -> int:
    """A unit that holds much of the denominator pulls the ratio to itself, hiding its own variance.

    So it counts the equal units that would spread the denominator as evenly. Where sizes are very
    uneven, simulations need three times as many of those to keep false alarms under 5%.
    """
    effective = round(sums.d / sums.dd * sums.d) if 0 < sums.dd < math.inf else 0
    return min(sums.nonzero, effective) if 2 * effective >= sums.nonzero else effective // 3


def _with_cuped(
    groups: Mapping[str, Sums], figures: Mapping[str, _Figure | None], is_ratio: bool
) -> dict[str, _Figure]:
    """Empty where the time before exposure tells nothing."""
    if not any(sums.xx for sums in groups.values()):
        return {}
    everyone = total(groups.values())
    outcome, covariate = _during(everyone, is_ratio), _before(everyone, is_ratio)
    if outcome is None or covariate is None:
        return {}
    variance, varies = _variance(everyone, covariate.weights)
    if not variance or not varies:
        return {}
    theta = _covariance(everyone, outcome.weights, covariate.weights) / variance
    adjusted = {}
    for key, figure in figures.items():
        if figure is None:
            continue
        before = _before(groups[key], is_ratio)
        if before is None or not math.isfinite(theta):
            return {}  # Groups must be adjusted alike, or not at all.
        (y, _, d, _), (_, x, _, w) = figure.weights, before.weights
        mean = figure.mean - theta * (before.mean - covariate.mean)
        adjusted[key] = _Figure(mean, (y, -theta * x, d, -theta * w))
    return adjusted


def _during(sums: Sums, is_ratio: bool) -> _Figure | None:
    found = _quotient(sums.y, sums.d if is_ratio else None, sums.units)
    return found and _Figure(found[0], (found[1], 0, found[2], 0))


def _before(sums: Sums, is_ratio: bool) -> _Figure | None:
    found = _quotient(sums.x, sums.w if is_ratio else None, sums.units)
    return found and _Figure(found[0], (0, found[1], 0, found[2]))


def _quotient(top: float, bottom: float | None, units: int) -> tuple[float, float, float] | None:
    """The figure, and its slopes in the two means. With no `bottom`, it is per unit."""
    if not units or bottom == 0:
        return None
    figure = top / (bottom or units)
    if not math.isfinite(figure):
        return None
    return (figure, units / bottom, -figure * units / bottom) if bottom else (figure, 1, 0)


def _variance(sums: Sums, weights: _Weights) -> tuple[float | None, bool]:
    """Squares of large, close numbers cancel, and what is left of them must not pass for precision.

    Adding n numbers can be off by n roundings of their total, which sets the floor.
    """
    if sums.units < 2:
        return None, False
    y, x, d, w = weights
    squares = y * y * sums.yy + x * x * sums.xx + d * d * sums.dd + w * w * sums.ww
    floor = 4 * sys.float_info.epsilon * squares
    variance = _covariance(sums, weights, weights)
    if not math.isfinite(variance + floor):
        return None, False
    return max(variance, floor), variance > floor


def _covariance(sums: Sums, first: _Weights, second: _Weights) -> float:
    y, x, d, w = second
    products = (
        first[0] * (y * sums.yy + x * sums.yx + d * sums.yd + w * sums.yw)
        + first[1] * (y * sums.yx + x * sums.xx + d * sums.xd + w * sums.xw)
        + first[2] * (y * sums.yd + x * sums.xd + d * sums.dd + w * sums.dw)
        + first[3] * (y * sums.yw + x * sums.xw + d * sums.dw + w * sums.ww)
    )
    return (products - _sum(sums, first) * _sum(sums, second) / sums.units) / (sums.units - 1)


def _sum(sums: Sums, weights: _Weights) -> float:
    y, x, d, w = weights
    return y * sums.y + x * sums.x + d * sums.d + w * sums.w
