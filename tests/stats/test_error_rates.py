"""With a look after every step, an interval misses the true lift in at most 5% of experiments."""

from dataclasses import replace

import pytest

from assign.stats.lifts import analyse
from assign.stats.plan import Plan
from assign.stats.sums import Sums
from tests.support.simulations import SCENARIOS, interval, ordinary, without_logarithm

STEPS = 20


def users_as_units(control, treatment, plan, is_ratio):
    a, b = (Sums(each.d, each.y, each.y, each.y) for each in (control, treatment))
    return interval(a, b, plan, False)


def days_as_units(control, treatment, plan, is_ratio):
    """As if each event were independent of its unit's others: a Poisson count's variance."""
    a, b = (each._replace(yy=each.y + each.y**2 / each.units) for each in (control, treatment))
    return interval(a, b, plan, False)


def fixed_denominator(control, treatment, plan, is_ratio):
    a, b = (
        each._replace(dd=each.d**2 / each.units, yd=each.y * each.d / each.units)
        for each in (control, treatment)
    )
    return interval(a, b, plan, True)


def unadjusted_means(control, treatment, plan, is_ratio):
    """CUPED's narrower interval, around the lift as it was observed."""
    analysis = analyse({"a": control, "b": treatment}, "a", plan)
    lift = analysis.comparisons["b"].lift
    shift = analysis.groups["b"].mean / analysis.groups["a"].mean / (1 + lift.value)
    return (1 + lift.low) * shift - 1, (1 + lift.high) * shift - 1


WRONG = {
    "rare conversions": ordinary,
    "conversions, 90/10": ordinary,
    "heavy tails": ordinary,
    "heavy tails, 90/10": without_logarithm,
    "values that keep growing": days_as_units,
    "accounts as units": users_as_units,
    "accounts, planned end": users_as_units,
    "ratios": fixed_denominator,
    "CUPED": unadjusted_means,
    "planned end": ordinary,
}


@pytest.mark.parametrize("lift", [0, 0.2], ids=["false alarms", "a planted lift"])
@pytest.mark.parametrize("name", SCENARIOS)
def test_intervals_hold_at_every_look_and_a_wrong_version_does_not(name, lift):
    scenario = SCENARIOS[name]
    # Its rate is near 4%, and fewer runs could not tell that from 5%.
    runs = 2_000 if name == "accounts, planned end" else 400
    assert scenario.share_excluding(lift, lift, runs, STEPS) <= 0.05
    assert scenario.share_excluding(lift, lift, 150, STEPS, WRONG[name]) > 0.05


def test_the_test_at_a_planned_end_spends_half_of_alpha():
    scenario = SCENARIOS["planned end"]
    assert scenario.share_excluding(0, 0, 5_000, 1) == pytest.approx(0.025, abs=0.007)
    assert scenario.share_excluding(0, 0, 5_000, 1, ordinary) > 0.04


def test_several_goals_share_their_chance_of_a_false_alarm():
    def among(goals):
        def method(control, treatment, plan, is_ratio):
            return interval(control, treatment, replace(plan, goals=goals), is_ratio)

        one = SCENARIOS["planned end"].share_excluding(0, 0, 5_000, 1, method)
        return 1 - (1 - one) ** 5

    assert among(5) <= 0.05 < among(1)


def test_cuped_finds_a_lift_that_the_plain_means_miss():
    def plain(control, treatment, plan, is_ratio):
        return interval(Sums(*control[:4]), Sums(*treatment[:4]), Plan(5_000), False)

    scenario = SCENARIOS["CUPED"]
    found = [scenario.share_excluding(0, 0.18, 200, 1, method) for method in (plain, interval)]
    assert found[0] < 0.6 < 0.8 < found[1]
