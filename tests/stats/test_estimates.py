"""Coverage is counted over fixed seeds, on a generated stream whose true figures are known."""

import math
import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import stats

from assign.audit import (
    Estimate,
    KeyedReservoir,
    Sampler,
    UserReservoir,
    difference,
    estimate_count,
    estimate_percentiles,
    estimate_rate,
    estimate_total,
)
from assign.errors import Invalid

LENGTH, SIZE, TRIALS = 2_000, 60, 250
EVENTS = range(LENGTH)
IDS = [str(event) for event in EVENTS]
_generator = np.random.default_rng(7)
_signs = np.where(_generator.random(LENGTH) < 0.05, -1, 1)
VALUES = (_generator.lognormal(2, 1.5, LENGTH) * _signs).tolist()
value = VALUES.__getitem__

SUBSETS = {
    "all": lambda event: True,
    "a third": lambda event: event % 3 == 0,
    "rare": lambda event: event % 50 == 0,
    "usually not found": lambda event: event % 200 == 0,
    "refunds": lambda event: VALUES[event] < 0,
    "oldest": lambda event: event < 500,
}


@cache
def samples(kind):
    def sample(seed):
        if kind == "users":
            # 200 users of 10 events, who are all in a subset or all out of it; the cap cuts 2.
            reservoir = UserReservoir(Sampler(kind, 12, seed, history_cap=8))
            reservoir.add(IDS, EVENTS, user_ids=[IDS[event % 200] for event in EVENTS])
        else:
            reservoir = KeyedReservoir(Sampler(kind, SIZE, seed, 100 if kind == "recent" else None))
            reservoir.add(IDS, EVENTS, values=VALUES, times=EVENTS)
        return reservoir.sample()

    return [sample(str(seed)) for seed in range(TRIALS)]


def coverage(estimates, truth):
    return np.mean([estimate.low <= truth <= estimate.high for estimate in estimates])


def normal_interval(sample, amount):
    """The textbook interval, which also takes every event to be independent."""
    points = [(amount(event.item), event.probability) for event in sample.events]
    total = sum(x / p for x, p in points)
    margin = 1.96 * math.sqrt(sum(x * x * (1 - p) / p**2 for x, p in points))
    return Estimate(total, total - margin, total + margin)


def bias_p_value(estimates, truth):
    return stats.ttest_1samp(estimates, truth).pvalue


CASES = [
    *((kind, name) for kind in ("uniform", "weighted") for name in list(SUBSETS)[:5]),
    ("users", "all"),
    ("users", "rare"),
    ("recent", "all"),
    ("recent", "oldest"),
]


@pytest.mark.parametrize(("kind", "subset"), CASES)
def test_counts_and_totals_cover(kind, subset):
    where = SUBSETS[subset]
    members = list(filter(where, EVENTS))
    counts = [estimate_count(sample, where) for sample in samples(kind)]
    totals = [estimate_total(sample, value, where) for sample in samples(kind)]
    assert coverage(counts, len(members)) >= 0.93
    assert coverage(totals, sum(map(value, members))) >= 0.93


@pytest.mark.parametrize(
    ("kind", "subset"),
    [("uniform", "rare"), ("weighted", "rare"), ("users", "rare"), ("recent", "oldest")],
)
def test_normal_intervals_fail_the_same_check(kind, subset):
    where = SUBSETS[subset]
    counts = [normal_interval(sample, where) for sample in samples(kind)]
    assert coverage(counts, sum(map(where, EVENTS))) < 0.8


def test_users_intervals_must_follow_the_clusters():
    def where(event):
        return event % 2 == 0

    assert coverage([estimate_count(sample, where) for sample in samples("users")], 1_000) >= 0.93
    assert coverage([normal_interval(sample, where) for sample in samples("users")], 1_000) < 0.8


def test_intervals_are_little_wider_than_normal_ones_where_those_hold():
    def width(estimates):
        return np.median([estimate.high - estimate.low for estimate in estimates])

    weighted, uniform, where = samples("weighted"), samples("uniform"), SUBSETS["a third"]
    assert width(estimate_total(sample, value) for sample in weighted) < 1.3 * width(
        normal_interval(sample, value) for sample in weighted
    )
    assert width(estimate_count(sample, where) for sample in uniform) < 1.3 * width(
        normal_interval(sample, where) for sample in uniform
    )


@pytest.mark.parametrize("kind", ["uniform", "weighted", "users"])
def test_totals_are_unbiased(kind):
    totals = [estimate_total(sample, value).value for sample in samples(kind)]
    assert bias_p_value(totals, sum(VALUES)) > 1e-3


def test_only_rank_m_plus_1_leaves_a_partial_review_unbiased():
    firsts = [sample.first(4) for sample in samples("uniform")]
    from_rank_m = [4 / -math.expm1(-math.exp(first.events[-1].rank)) for first in firsts]
    assert bias_p_value([estimate_count(first).value for first in firsts], LENGTH) > 1e-3
    assert bias_p_value(from_rank_m, LENGTH) < 1e-5


@pytest.mark.parametrize(
    ("kind", "amount"), [("uniform", None), ("weighted", value), ("users", None)]
)
def test_rates_and_their_differences_cover(kind, amount):
    def true_rate(hit):
        sizes = np.abs(VALUES) if amount else np.ones(LENGTH)
        return sizes[list(filter(hit, EVENTS))].sum() / sizes.sum()

    rare, common = SUBSETS["rare"], SUBSETS["oldest"]
    firsts = [estimate_rate(sample, rare, value=amount) for sample in samples(kind)]
    seconds = [estimate_rate(sample, common, value=amount) for sample in reversed(samples(kind))]
    assert coverage(firsts, true_rate(rare)) >= 0.93
    assert coverage(seconds, true_rate(common)) >= 0.93
    assert coverage(map(difference, firsts, seconds), true_rate(rare) - true_rate(common)) >= 0.93

    def wald(rate):
        margin = 1.96 * math.sqrt(rate.value * (1 - rate.value) / SIZE)
        return Estimate(rate.value, rate.value - margin, rate.value + margin)

    assert coverage(map(wald, firsts), true_rate(rare)) < 0.85


def test_only_a_weighted_sample_bounds_a_share_of_value():
    """Five giants carry a third of the value, and most uniform samples have none of them."""
    amounts = [2_000.0] * 5 + [5.0 + event % 11 for event in range(5, LENGTH)]
    truth, amount = 10_000 / sum(amounts), amounts.__getitem__

    def shares(drawn):
        return [estimate_rate(sample, lambda event: event < 5, value=amount) for sample in drawn]

    def weighted(seed):
        reservoir = KeyedReservoir(Sampler("weighted", SIZE, str(seed)))
        reservoir.add(IDS, EVENTS, values=amounts)
        return reservoir.sample()

    bounded = shares(map(weighted, range(TRIALS)))
    assert coverage(bounded, truth) >= 0.93
    assert max(share.high - share.low for share in bounded) < 0.2
    assert {(share.low, share.high) for share in shares(samples("uniform"))} == {(0, 1)}
    # Wrong: the same bounds from a uniform sample.
    assert coverage(shares(replace(s, kind="weighted") for s in samples("uniform")), truth) < 0.5

    def totals(**known):
        drawn = samples("uniform")
        return [
            estimate_total(sample, amount, lambda event: event < 5, **known) for sample in drawn
        ]

    assert coverage(totals(whole=sum(amounts)), 10_000) >= 0.93
    assert coverage(totals(), 10_000) < 0.5


@pytest.mark.parametrize("hits", [0, 1, 5, 10])
def test_a_rate_from_a_thin_uniform_sample_has_clopper_pearsons_interval(hits):
    sample = samples("uniform")[0].first(10)
    flagged = {event.item for event in sample.events[:hits]}
    rate = estimate_rate(sample, flagged.__contains__)
    exact = stats.binomtest(hits, 10).proportion_ci()
    assert (rate.low, rate.value, rate.high) == pytest.approx(
        (exact.low, hits / 10, exact.high), abs=0.005
    )


def test_a_difference_takes_each_bound_from_the_side_that_matters():
    assert difference(Estimate(10, 7, 15), Estimate(20, 8, 24)) == Estimate(-10, -15, 3)


def test_none_found_still_leaves_room():
    sample = samples("weighted")[0]
    total = estimate_total(sample, value, lambda event: False)
    assert total.low < total.value == 0 < total.high
    assert total.high == pytest.approx(3.69 * math.exp(-sample.threshold), rel=0.05)
    assert estimate_total(sample, value, lambda event: False, signed=False).low == 0


def test_a_sample_that_says_nothing_gives_no_figure():
    sample = samples("uniform")[0]
    assert estimate_total(sample, lambda event: None) is None
    assert estimate_percentiles(sample, lambda event: None, [50]) is None
    assert estimate_rate(sample.first(0), bool) is None
    assert estimate_count(sample.first(0)) == Estimate(0, 0, LENGTH)


def small_sample(values, size):
    reservoir = KeyedReservoir(Sampler("weighted", size, "seed"))
    reservoir.add(IDS[: len(values)], values, values=values)
    return reservoir.sample()


def test_a_complete_sample_is_exact():
    sample = small_sample([1, 2, -3, 4], 10)
    assert estimate_count(sample) == Estimate(4, 4, 4)
    assert estimate_total(sample, float) == Estimate(4, 4, 4)
    assert estimate_rate(sample, lambda x: x < 0) == Estimate(0.25, 0.25, 0.25)
    assert estimate_percentiles(sample, float, [0, 25, 50, 51, 100]) == [-3, -3, 1, 2, 4]
    assert estimate_total(small_sample([], 10), float) == Estimate(0, 0, 0)


@pytest.mark.parametrize("unit", [1e-300, 1e-9, 1e18, 1e300])
def test_the_unit_of_value_does_not_matter(unit):
    plain = estimate_total(small_sample(VALUES, 20), float)
    scaled = estimate_total(small_sample([x * unit for x in VALUES], 20), float)
    assert (scaled.low / unit, scaled.high / unit) == pytest.approx((plain.low, plain.high))


def test_a_few_giants_do_not_hide_the_rest():
    values = [1e9] * 5 + [1.0] * 1_000
    total = estimate_total(small_sample(values, 5), float)
    assert total.low <= sum(values) <= total.high < 5.0001e9


def test_percentiles_undo_the_weighting():
    def error(percentiles):
        return abs(np.median(percentiles) / np.percentile(VALUES, 75) - 1)

    weighted = samples("weighted")
    assert error([estimate_percentiles(sample, value, [75]) for sample in weighted]) < 0.2
    assert error([np.percentile([value(e.item) for e in s.events], 75) for s in weighted]) > 2
    with pytest.raises(Invalid, match="percents"):
        estimate_percentiles(weighted[0], value, [101])


@pytest.mark.parametrize("doubt", [10.0**-power for power in range(3, 17)])
def test_a_nearly_whole_sample_has_narrow_intervals(doubt):
    whole = samples("uniform")[0]
    events = [replace(event, unit_probability=1 - doubt) for event in whole.events]
    sample, third = replace(whole, events=events, threshold=None), SUBSETS["a third"]
    for found in (estimate_rate(sample, third), estimate_total(sample, value, third)):
        assert found.low <= found.value <= found.high
        assert found.high - found.low < 100 * math.sqrt(doubt) * found.value


def test_scipy_is_not_loaded_until_an_interval_is_wanted():
    modules = "assign.audit, assign.server.app, assign.files.sampling, assign.files.bulk"
    code = f"import sys, {modules}; sys.exit('scipy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
