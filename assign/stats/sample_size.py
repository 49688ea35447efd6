"""How many units an experiment needs, for the test that its results will use."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

from assign.errors import Invalid
from assign.stats.lifts import MIN_NONZERO, variance_of_difference
from assign.stats.plan import Plan

MAX_UNITS = 10**12


class Baseline(NamedTuple):
    mean: float
    """The control's mean, or its rate from 0 to 1."""
    variance: float | None = None
    """Between units. None for a conversion, whose rate settles it."""


def units_needed(
    baseline: Baseline,
    lift: float,
    weights: Sequence[float],
    *,
    goals: int = 1,
    has_planned_end: bool = False,
    power: float = 0.8,
) -> list[int]:
    """For each group, the control first, so that every comparison finds `lift` with that power.

    Their sum is the experiment's `planned_units`. A weight of 0 needs nobody.
    """
    _check(baseline, lift, weights, goals, power)
    shares = [weight / sum(weights) for weight in weights]
    control, *others = filter(None, shares)
    # Only the ratio of units to planned units matters to the test, so any large size will do.
    plan = Plan(MAX_UNITS, goals, 0, len(others), has_planned_end, is_at_end=True)
    units = max(_total(baseline, lift, control, other, plan, power) for other in others)
    if not units + len(weights) <= MAX_UNITS:
        raise Invalid("is too small to find with a trillion users", field="change")
    return [math.ceil(units * share) for share in shares]


def _total(
    baseline: Baseline, lift: float, share_a: float, share_b: float, plan: Plan, power: float
) -> float:
    m_a, m_b = baseline.mean, baseline.mean * (1 + lift)
    if baseline.variance is None:
        v_a, v_b = m_a * (1 - m_a), m_b * (1 - m_b)
        # Twice the conversions that an interval needs, so that chance rarely leaves too few.
        least = 2 * MIN_NONZERO / min(m_a, m_b) / min(share_a, share_b)
    else:
        # The spread may stay, or grow with the mean. This allows for the worse of the two.
        v_a, v_b = baseline.variance, baseline.variance * max(1, (1 + lift) * (1 + lift))
        least = MIN_NONZERO / min(share_a, share_b)
    if m_a > 0 and m_b > 0:
        effect, v_a, v_b = math.log1p(lift), v_a / m_a / m_a, v_b / m_b / m_b
    else:
        effect = m_a * lift
    n_a, n_b = share_a * plan.planned_units, share_b * plan.planned_units
    z = plan.critical_value("goal", n_a + n_b)
    margin = z * math.sqrt(variance_of_difference(n_a, v_a, n_b, v_b))
    chance = NormalDist().inv_cdf(power) * math.sqrt(v_a / n_a + v_b / n_b)
    root = (margin + chance) / effect if effect else math.inf
    return max(plan.planned_units * root * root, least)


def _check(
    baseline: Baseline, lift: float, weights: Sequence[float], goals: int, power: float
) -> None:
    mean, variance = baseline
    used = [weight for weight in weights if weight]
    is_mean = variance is not None
    rules = [
        ("baseline", is_mean or 0 < mean < 1, "must be above 0% and below 100%"),
        ("baseline", mean != 0, "must not be 0"),
        ("change", lift != 0, "must not be 0"),
        ("change", is_mean or 0 < mean * (1 + lift) < 1, "must keep the rate between 0% and 100%"),
        ("deviation", variance is None or variance > 0, "must be above 0"),
        ("goals", 1 <= goals <= 1_000, "must be from 1 to 1,000"),
        ("power", 0.5 <= power < 1, "must be at least 50% and below 100%"),
        ("weights", len(used) > 1 and min(used) > 0, "two or more groups need a weight above 0"),
        ("weights", math.isfinite(sum(used)), "are too large to add up"),
    ]
    for field, holds, message in rules:
        if not holds:
            raise Invalid(message, field=field)
    if not max(used) / min(used) <= 10**6:
        raise Invalid("no weight may be over a million times another", field="weights")
