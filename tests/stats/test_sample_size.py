from dataclasses import replace

import pytest

from assign.errors import Invalid
from assign.stats.sample_size import Baseline, units_needed
from tests.support.simulations import Scenario, accounts, converting, interval


def per_account(lift):
    population = accounts(0)
    population.terms[:, 2:4] *= [1 + lift, (1 + lift) ** 2]
    return population


ACCOUNTS = accounts(0).expected


@pytest.mark.parametrize("has_planned_end", [False, True])
@pytest.mark.parametrize(
    ("population", "baseline", "lift", "weights", "goals"),
    [
        (converting(0.05), Baseline(0.05), 0.1, [1, 1], 1),
        (converting(0.5), Baseline(0.5), -0.1, [90, 10], 1),
        (converting(0.2), Baseline(0.2), 0.15, [1, 3], 4),
        (per_account, Baseline(ACCOUNTS.y, ACCOUNTS.yy - ACCOUNTS.y**2), 0.2, [2, 1], 1),
    ],
)
def test_the_real_test_reaches_the_power_and_no_more(
    population, baseline, lift, weights, goals, has_planned_end
):
    def power(units):
        def method(control, treatment, plan, is_ratio):
            return interval(control, treatment, replace(plan, goals=goals), is_ratio)

        scenario = Scenario(population, units, weights[1] / sum(weights), False, has_planned_end)
        return scenario.share_excluding(0, lift, 1_500, 1, method)

    units = sum(units_needed(baseline, lift, weights, goals=goals, has_planned_end=has_planned_end))
    assert power(units) == pytest.approx(0.8, abs=0.03)
    # A plan for one ordinary test at 5% has at most this many, and falls short.
    assert power(int(units / 1.2)) < 0.76


def test_the_price_of_looking_is_as_documented():
    ordinary = 2 * 2 * 2.8016**2 * 0.95 / 0.05 / 0.001**2
    for has_planned_end, price in ((False, 1.9), (True, 1.2)):
        units = units_needed(Baseline(0.05), 0.001, [1, 1], has_planned_end=has_planned_end)
        assert sum(units) / ordinary == pytest.approx(price, abs=0.02)


def test_more_groups_share_alpha_as_more_goals_do():
    baseline, ending = Baseline(40, 2_500), {"has_planned_end": True}
    each, _ = units_needed(baseline, 0.1, [1, 1], goals=2, **ending)
    assert units_needed(baseline, 0.1, [1, 0, 1, 1], **ending) == [each, 0, each, each]


def test_a_negative_mean_is_planned_by_its_difference():
    below, above = (units_needed(Baseline(mean, 2_500), 0.001, [1, 1]) for mean in (-40, 40))
    assert below == pytest.approx(above, rel=0.01)


def test_a_huge_lift_still_needs_enough_conversions_for_an_interval():
    assert units_needed(Baseline(0.001), 50, [1, 1])[0] * 0.001 >= 20


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"baseline": Baseline(0)}, "baseline"),
        ({"baseline": Baseline(0.95)}, "change"),
        ({"lift": 0}, "change"),
        ({"baseline": Baseline(1e-300, 1e300), "lift": 1e-300, "weights": [1, 0, 1]}, "change"),
        ({"baseline": Baseline(5, 0)}, "deviation"),
        ({"power": 1}, "power"),
        ({"goals": 0}, "goals"),
        ({"weights": [1, 0]}, "weights"),
        ({"weights": [1, -1]}, "weights"),
        ({"weights": [1e-300, 1e300]}, "weights"),
        ({"weights": [1e308, 1e308]}, "weights"),
    ],
)
def test_an_impossible_plan_names_its_field(changes, field):
    with pytest.raises(Invalid) as refusal:
        units_needed(**{"baseline": Baseline(0.5), "lift": 0.1, "weights": [1, 1]} | changes)
    assert refusal.value.field == field
