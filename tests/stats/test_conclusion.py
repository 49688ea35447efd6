import pytest

from assign.stats.conclusion import Progress, conclude
from assign.stats.lifts import analyse
from assign.stats.plan import Plan
from tests.support.simulations import conversions

DAILY = Progress(units_per_day=1_000)


def metric(*converted, role="goal", better="higher", units=5_000):
    groups = {key: conversions(units, n) for key, n in zip("abc", converted, strict=False)}
    return analyse(groups, "a", Plan(guardrails=1), role=role, better=better)


def crashes(*counts):
    return metric(*counts, role="guardrail", better="lower")


def test_a_better_goal_ships_whatever_a_secondary_metric_says():
    metrics = {"buy": metric(500, 800), "crash": crashes(3, 4)}
    found = conclude(metrics | {"other": metric(800, 500, role="secondary")}, Plan(), DAILY)
    assert (found.outcome, found.group, found.wins) == ("ship", "b", (("buy", "b"),))


@pytest.mark.parametrize("other", [crashes(500, 800), metric(800, 500)])
def test_a_worse_guardrail_or_goal_outweighs_a_win(other):
    found = conclude({"buy": metric(500, 800), "other": other}, Plan(), DAILY)
    assert (found.outcome, found.harms) == ("harm", (("other", "b"),))


def test_a_better_guardrail_is_no_win():
    metrics = {"buy": metric(500, 500), "crash": crashes(800, 500)}
    assert conclude(metrics, Plan(), DAILY).outcome == "keep_going"


@pytest.mark.parametrize("guardrail", [crashes(2, 500), metric(500, 0, role="guardrail")])
def test_a_lopsided_guardrail_with_no_interval_holds_a_win_up(guardrail):
    metrics = {"buy": metric(500, 800), "guard": guardrail}
    found = conclude(metrics, Plan(1_000), DAILY)
    assert (found.outcome, found.doubts) == ("keep_going", (("guard", "b"),))
    assert conclude(metrics, Plan(), Progress(is_over=True)).outcome == "too_little_data"


def test_the_best_group_that_does_no_harm_is_shipped():
    goal = metric(500, 800, 900)
    assert conclude({"buy": goal}, Plan(), DAILY).group == "c"
    assert conclude({"wait": metric(900, 500, 600, better="lower")}, Plan(), DAILY).group == "b"
    found = conclude({"buy": goal, "crash": crashes(500, 500, 900)}, Plan(), DAILY)
    assert (found.group, found.harms) == ("b", (("crash", "c"),))


@pytest.mark.parametrize(
    ("plan", "progress"),
    [
        (Plan(10_000), DAILY),
        (Plan(), Progress(is_over=True)),
        (Plan(has_planned_end=True, is_at_end=True), DAILY),
    ],
)
def test_no_effect_is_bounded_by_the_widest_goal(plan, progress):
    metrics = {"common": metric(2_000, 2_000), "rare": metric(100, 90), "crash": crashes(20, 20)}
    found, lift = conclude(metrics, plan, progress), metrics["rare"].comparisons["b"].lift
    assert found.outcome == "no_effect"
    assert found.bound == (("rare", "b"), max(-lift.low, lift.high), True)


@pytest.mark.parametrize(
    ("converted", "plan", "progress", "days"),
    [
        (500, Plan(), DAILY, 10),
        (500, Plan(), Progress(), None),
        (500, Plan(), Progress(1_000, days_left=2.5), 3),
        (500, Plan(1_000, has_planned_end=True), Progress(1_000, days_left=30), 30),
        (2, Plan(), DAILY, 40),
        (0, Plan(), DAILY, None),
    ],
)
def test_keep_going_says_for_how_long(converted, plan, progress, days):
    found = conclude({"buy": metric(converted, converted)}, plan, progress)
    assert (found.outcome, found.days) == ("keep_going", days)


def test_without_a_goal_only_harm_is_concluded():
    assert conclude({}, Plan(), DAILY).outcome == "no_goal"
    assert conclude({"alone": metric(500)}, Plan(), DAILY).outcome == "no_goal"
    assert conclude({"crash": crashes(500, 800)}, Plan(), DAILY).outcome == "harm"
