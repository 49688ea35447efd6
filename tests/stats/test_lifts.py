import math

import numpy as np
import pyarrow as pa
import pytest
import tea_tasting
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from assign.stats.conclusion import Progress, conclude
from assign.stats.lifts import analyse
from assign.stats.plan import Plan
from assign.stats.sums import Sums, estimate, total
from tests.support.simulations import conversions, sums_of

AT_END = Plan(has_planned_end=True, is_at_end=True)


def compare(control, treatment, plan=None, **options):
    return analyse({"a": control, "b": treatment}, "a", plan or Plan(), **options).comparisons["b"]


def test_cookie_cats_day_seven_retention_fell():
    found = compare(conversions(44_700, 8_502), conversions(45_489, 8_279))
    assert [f"{each:.2%}" for each in found.lift] == ["-4.31%", "-8.41%", "-0.03%"]
    assert found.verdict == "worse"
    assert compare(conversions(44_700, 8_502), conversions(45_489, 8_279), better="lower") == (
        found._replace(verdict="better")
    )


@pytest.mark.parametrize("spreads", [(1, 3), (3, 1)], ids=["unpooled", "pooled"])
@pytest.mark.parametrize("centre", [10, -10])
@pytest.mark.parametrize(
    ("plan", "role", "alpha"),
    [
        (Plan(5_000, goals=2, guardrails=5, treatments=3), "goal", 0.05 / 6),
        (Plan(5_000, goals=2, guardrails=5, treatments=3), "guardrail", 0.05 / 15),
        (Plan(5_000, goals=2, guardrails=5, treatments=3), "secondary", 0.05),
        (Plan(5_000, goals=2, has_planned_end=True), "goal", 0.05 / 4),
    ],
)
def test_intervals_follow_the_documented_formulas(plan, role, alpha, centre, spreads):
    rng = np.random.default_rng(1)
    a, b = rng.normal(centre, spreads[0], 900), rng.normal(centre + 1, spreads[1], 100)
    t = 1_000 * (-2 * math.log(alpha) + math.log(1 - 2 * math.log(alpha))) / 5_000
    z = math.sqrt((1 + t) / t * math.log((1 + t) / alpha**2)) * np.array([0, -1, 1])

    def error(c_a, c_b):
        pooled = (899 * c_a + 99 * c_b) / 998 * (1 / 900 + 1 / 100)
        return math.sqrt(max(c_a / 900 + c_b / 100, pooled))

    found = compare(sums_of(a), sums_of(b), plan, role=role)
    difference = b.mean() - a.mean() + z * error(a.var(ddof=1), b.var(ddof=1))
    assert found.difference == pytest.approx(difference)
    if centre > 0:
        relative = error(*(each.var(ddof=1) / each.mean() ** 2 for each in (a, b)))
        assert found.lift == pytest.approx(b.mean() / a.mean() * np.exp(z * relative) - 1)
    else:
        assert found.lift is None
        assert found.verdict == ("better" if difference[1] > 0 else "undecided")


@pytest.mark.parametrize("is_ratio", [False, True])
@pytest.mark.parametrize("has_covariate", [False, True])
def test_means_variances_and_cuped_agree_with_tea_tasting(is_ratio, has_covariate):
    rng = np.random.default_rng(2)
    rate, size = rng.gamma(2, 2, 4_000), rng.lognormal(0, 0.7, 4_000)
    variant = rng.random(4_000) < 0.3
    d, w = rng.poisson(rate), rng.poisson(rate)
    columns = {"y": d * size * (1 + variant / 10), "x": w * size * rng.lognormal(0, 0.3, 4_000)}
    columns |= {"d": d, "w": w}
    names = ["y", "d" if is_ratio else None]
    names += ["x", "w" if is_ratio else None] if has_covariate else []
    peer = tea_tasting.RatioOfMeans(*names, use_t=False, equal_var=False).analyze(
        pa.table(columns | {"variant": variant.astype(int)}), 0, 1, "variant"
    )

    groups = {
        key: sums_of(**{name: columns[name][members] for name in filter(None, names)})
        for key, members in (("a", ~variant), ("b", variant))
    }
    (a, b), gain = (found := estimate(groups, is_ratio=is_ratio)).groups.values(), found.cuped_gain
    assert (a.adjusted_mean, b.adjusted_mean) == pytest.approx((peer.control, peer.treatment))
    error = math.sqrt(a.variance / a.units + b.variance / b.units)
    assert error == pytest.approx(peer.effect_size / peer.statistic)
    assert (a.mean != pytest.approx(peer.control), gain > 0.1) == (has_covariate, has_covariate)


def test_cuped_has_one_coefficient_for_all_groups_and_reports_its_gain():
    rng = np.random.default_rng(3)
    x = rng.normal(10, 1, (3, 500))
    y = x * [[1], [1], [2]] + rng.normal(0, 1, x.shape)
    found = estimate({key: sums_of(y[i], x=x[i]) for i, key in enumerate("abc")})
    adjusted = y - stats.linregress(x.ravel(), y.ravel()).slope * (x - x.mean())
    assert [each.adjusted_mean for each in found.groups.values()] == pytest.approx(adjusted.mean(1))
    assert found.cuped_gain == pytest.approx(1 - adjusted.var(1).sum() / y.var(1).sum())


@pytest.mark.parametrize("before", [0, 0.1], ids=["all zeros", "constant"])
def test_a_covariate_that_tells_nothing_changes_nothing(before):
    a, b = np.random.default_rng(4).poisson(2, (2, 1_000))
    plain = estimate({"a": sums_of(a), "b": sums_of(b)})
    assert estimate({"a": sums_of(a, x=before), "b": sums_of(b, x=before)}) == plain


def test_a_ratio_is_not_adjusted_if_one_group_had_no_denominator_before():
    y, d, x, w = np.random.default_rng(5).poisson(2, (4, 100))
    groups = {"a": sums_of(y, d=d, x=x, w=w), "b": sums_of(y, d=d)}
    found = estimate(groups, is_ratio=True)
    assert (found.groups["a"], found.cuped_gain) == (found.groups["b"], 0)


def test_sums_add_over_units():
    y, x, d, w = np.random.default_rng(6).poisson(1, (4, 90))
    days = [sums_of(y[i::3], x=x[i::3], d=d[i::3], w=w[i::3]) for i in range(3)]
    assert total(days) == sums_of(y, x=x, d=d, w=w)
    assert total([]) == Sums()


def test_there_is_no_interval_until_each_group_has_ten_units_that_are_not_zero():
    few = compare(conversions(1_000, 9), conversions(1_000, 900))
    assert (few.lift, few.verdict) == ((pytest.approx(99), None, None), "too_little_data")
    assert compare(conversions(1_000, 10), conversions(1_000, 900)).verdict == "better"


@pytest.mark.parametrize(
    ("d", "has_interval"),
    [([1] * 10, True), ([1] * 9 + [0], False), ([40] + [1] * 99, False), ([40] + [1] * 299, True)],
)
def test_a_ratio_needs_more_units_where_one_holds_much_of_its_denominator(d, has_interval):
    sums = sums_of(np.arange(len(d)) + 1, d=np.array(d))
    assert (compare(sums, sums, is_ratio=True).lift.low is not None) == has_interval


@pytest.mark.parametrize("other", [Sums(), sums_of([3])], ids=["no units", "no denominator"])
def test_a_group_without_a_mean_is_not_compared(other):
    found = compare(sums_of(np.arange(50), d=2), other, is_ratio=True)
    assert found == (None, None, "too_little_data")


@pytest.mark.parametrize("value", [1, 0.1, 19.99, -0.3, 1e9 + 0.1])
def test_rounding_in_the_sums_of_a_constant_metric_is_no_finding(value):
    def added_in_turn(units, value):
        y, yy = (float(np.full(units, each).cumsum()[-1]) for each in (value, value * value))
        return Sums(units, units, y, yy)

    same = compare(added_in_turn(300_000, value), added_in_turn(30_001, value))
    assert same.verdict == "too_little_data"
    assert (
        compare(added_in_turn(50, value), added_in_turn(50, value + abs(value))).verdict == "better"
    )


@pytest.mark.parametrize("offset", [1e6, 1e9, 1e12])
def test_a_large_offset_never_narrows_an_interval(offset):
    for a, b in np.random.default_rng(7).normal(0, 1, (20, 2, 500)):
        exact = compare(sums_of(a), sums_of(b)).difference
        found = compare(sums_of(a + offset), sums_of(b + offset)).difference
        assert found.low is None or found.high - found.low > 0.99 * (exact.high - exact.low)


def test_a_covariate_that_explains_everything_raises_no_alarm():
    for a, b in np.random.default_rng(8).lognormal(0, 1, (20, 2, 500)):
        assert compare(sums_of(a, x=a), sums_of(b, x=b), AT_END).verdict == "too_little_data"


NUMBERS = st.sampled_from([0, 0, 1, 1, -1, 0.1, 7, 1e-160, 1e-9, 1e15, -1e15, 1e100, 1e200])
UNITS = st.lists(st.tuples(NUMBERS, NUMBERS, NUMBERS, NUMBERS), min_size=1, max_size=4)


@given(UNITS, UNITS, st.sampled_from([1, 12]), st.booleans())
def test_any_numbers_give_finite_figures(a, b, copies, is_ratio):
    with np.errstate(all="ignore"):
        groups = {
            key: sums_of(**dict(zip("yxdw", np.array(units * copies, float).T, strict=True)))
            for key, units in (("a", a), ("b", b))
        }
    analysis = analyse(groups, "a", Plan(), is_ratio=is_ratio)
    lift, difference, _ = analysis.comparisons["b"]
    figures = [*(lift or ()), *(difference or ()), *analysis.groups["b"], analysis.cuped_gain]
    assert all(math.isfinite(each) for each in figures if each is not None)
    conclude({"m": analysis}, Plan(), Progress(10))
