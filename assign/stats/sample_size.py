"""How many users an experiment needs, for two-sided tests of each group against the first."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

from assign.errors import Invalid

MAX_USERS = 10**12


@dataclass(frozen=True, slots=True)
class Goal:
    baseline: float
    """The first group's mean, or its rate from 0 to 1."""
    change: float
    """The smallest change worth finding, relative to the baseline: 0.05 is a rise of 5%."""
    deviation: float | None = None
    """The standard deviation between users, or None for a rate."""
    significance: float = 0.05
    """Split evenly between the comparisons (Bonferroni)."""
    power: float = 0.8


def users_needed(goal: Goal, weights: Sequence[float]) -> list[int]:
    """For each group, so that every comparison reaches the power. A weight of 0 needs nobody."""
    _check(goal, weights)
    control, *others = (weight for weight in weights if weight)
    z_alpha = -NormalDist().inv_cdf(goal.significance / 2 / len(others))
    z_beta = NormalDist().inv_cdf(goal.power)
    in_control = max(_control_size(goal, other / control, z_alpha, z_beta) for other in others)
    sizes = [in_control * (weight / control) for weight in weights]
    if not sum(sizes) <= MAX_USERS:
        raise Invalid("is too small to find with a trillion users", field="change")
    return [math.ceil(size) for size in sizes]


def _control_size(goal: Goal, ratio: float, z_alpha: float, z_beta: float) -> float:
    """`ratio` is the other group's size over the control's."""
    if goal.deviation is None:
        first, second = goal.baseline, goal.baseline * (1 + goal.change)
        pooled = (first + ratio * second) / (1 + ratio)
        if_same = math.sqrt(pooled * (1 - pooled) * (1 + 1 / ratio))
        if_changed = math.sqrt(first * (1 - first) + second * (1 - second) / ratio)
        spread, extra = z_alpha * if_same + z_beta * if_changed, 0.0
    else:
        spread = (z_alpha + z_beta) * goal.deviation * math.sqrt(1 + 1 / ratio)
        extra = z_alpha**2 / (2 * (1 + ratio))  # A t-test needs a little more than a z-test.
    root = spread / goal.baseline / goal.change
    return root * root + extra


def _check(goal: Goal, weights: Sequence[float]) -> None:
    is_rate = goal.deviation is None
    used = [weight for weight in weights if weight]
    changed = goal.baseline * (1 + goal.change)
    rules = [
        ("baseline", not is_rate or 0 < goal.baseline < 1, "must be above 0% and below 100%"),
        ("baseline", goal.baseline != 0, "must not be 0"),
        ("change", goal.change != 0, "must not be 0"),
        ("change", not is_rate or 0 < changed < 1, "must keep the rate between 0% and 100%"),
        ("deviation", goal.deviation is None or goal.deviation > 0, "must be above 0"),
        ("significance", 1e-9 <= goal.significance <= 0.5, "must be above 0% and at most 50%"),
        ("power", 0.5 <= goal.power < 1, "must be at least 50% and below 100%"),
        ("weights", len(used) > 1 and min(used) > 0, "two or more groups need a weight above 0"),
    ]
    for field, holds, message in rules:
        if not holds:
            raise Invalid(message, field=field)
    if not max(used) / min(used) <= 10**6:
        raise Invalid("no weight may be over a million times another", field="weights")
