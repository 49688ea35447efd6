import math

import numpy as np
import pytest
from scipy import stats

from assign.errors import Invalid
from assign.stats.sample_size import Goal, users_needed


def t_test_power(goal, first, second, significance):
    freedom = first + second - 2
    shift = abs(goal.baseline * goal.change) / goal.deviation / math.sqrt(1 / first + 1 / second)
    return stats.nct.sf(stats.t.isf(significance / 2, freedom), freedom, shift)


def rate_test_power(goal, first, second):
    """Exact: the chance of each pair of counts on which the pooled z-test rejects."""
    rates = goal.baseline, goal.baseline * (1 + goal.change)
    laws = [stats.binom(n, rate) for n, rate in zip((first, second), rates, strict=True)]
    a, b = np.meshgrid(*(np.arange(law.ppf(1e-9), law.isf(1e-9) + 1) for law in laws), sparse=True)
    pooled = (a + b) / (first + second)
    z = (a / first - b / second) / np.sqrt(pooled * (1 - pooled) * (1 / first + 1 / second))
    rejects = abs(z) > stats.norm.isf(goal.significance / 2)
    return (laws[0].pmf(a) * laws[1].pmf(b) * rejects).sum()


@pytest.mark.parametrize("weights", [[1, 1], [90, 10], [1, 3]])
@pytest.mark.parametrize(
    "goal",
    [Goal(0.05, 0.1), Goal(0.5, -0.1), Goal(0.2, 0.15, significance=0.01, power=0.95)],
)
def test_rates_reach_the_power_and_no_more(goal, weights):
    first, second = users_needed(goal, weights)
    assert rate_test_power(goal, first, second) == pytest.approx(goal.power, abs=0.006)
    # The formula for a one-sided test gives about this many, and falls short.
    assert rate_test_power(goal, int(first * 0.8), int(second * 0.8)) < goal.power - 0.03


@pytest.mark.parametrize("change", [0.01, -0.1, 0.8])
@pytest.mark.parametrize("weights", [[1, 1], [2, 1], [1, 1, 1, 1], [0, 5, 2, 3]])
def test_means_match_the_t_test_of_the_weakest_comparison(change, weights):
    goal = Goal(40, change, deviation=50)
    first, *others = filter(None, users_needed(goal, weights))
    level = goal.significance / len(others)
    assert t_test_power(goal, first, min(others), level) >= goal.power - 0.001
    assert t_test_power(goal, first - 3, min(others) - 2, level) < goal.power


@pytest.mark.parametrize(
    ("goal", "weights", "field"),
    [
        (Goal(0, 0.1), [1, 1], "baseline"),
        (Goal(0.95, 0.1), [1, 1], "change"),
        (Goal(0.5, 0), [1, 1], "change"),
        (Goal(1e-300, 1e-300, 1e300), [1, 0, 1], "change"),
        (Goal(5, 0.1, 0), [1, 1], "deviation"),
        (Goal(0.5, 0.1, power=1), [1, 1], "power"),
        (Goal(0.5, 0.1, significance=0), [1, 1], "significance"),
        (Goal(0.5, 0.1), [1, 0], "weights"),
        (Goal(0.5, 0.1), [1, -1], "weights"),
        (Goal(0.5, 0.1), [1e-300, 1e300], "weights"),
    ],
)
def test_an_impossible_goal_names_its_field(goal, weights, field):
    with pytest.raises(Invalid) as refusal:
        users_needed(goal, weights)
    assert refusal.value.field == field
