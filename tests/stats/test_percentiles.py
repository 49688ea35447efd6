"""Coverage is counted over fixed seeds, on generated streams whose percentiles are known."""

import math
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
    estimate_percentiles,
    percentile_intervals,
)

LENGTH, SIZE, TRIALS, USERS = 1_500, 80, 200, 150
EVENTS = range(LENGTH)
IDS = [str(event) for event in EVENTS]
PERCENTS = [10, 50, 75, 90, 99]
# A 95% interval covers less often than this in about one test of 200 trials in a thousand.
LEAST_COVERAGE = 0.9

_generator = np.random.default_rng(11)
_amounts, _chance = _generator.lognormal(3, 1.2, LENGTH), _generator.random(LENGTH)
STREAMS = {
    "smooth": _amounts.tolist(),
    "ties": _generator.choice([1, 5, 20, 99], LENGTH, p=[0.12, 0.4, 0.37, 0.11]).tolist(),
    "refunds": np.where(_chance < 0.2, -_amounts, _amounts).tolist(),
    "70% zeros": np.where(_chance < 0.7, 0, _amounts).tolist(),
    "70% without a value": np.where(_chance < 0.7, None, _amounts).tolist(),
    "by user": [_amounts[event % USERS] for event in EVENTS],
}


@cache
def samples(kind, stream, size=SIZE, trials=TRIALS):
    values = STREAMS[stream]

    def sample(seed):
        if kind == "users":
            reservoir = UserReservoir(Sampler(kind, size // 4, seed, history_cap=8))
            reservoir.add(IDS, EVENTS, user_ids=[IDS[event % USERS] for event in EVENTS])
        else:
            reservoir = KeyedReservoir(Sampler(kind, size, seed, 300 if kind == "recent" else None))
            reservoir.add(IDS, EVENTS, values=[value or 0 for value in values], times=EVENTS)
        counters = {"valued": LENGTH - values.count(None), "zeros": values.count(0)}
        return replace(reservoir.sample(), **counters)

    return [sample(str(seed)) for seed in range(trials)]


def truths(stream, where=None, percents=PERCENTS):
    values = [STREAMS[stream][event] for event in filter(where or (lambda _: True), EVENTS)]
    return np.percentile([v for v in values if v is not None], percents, method="inverted_cdf")


def intervals(drawn, stream, where=None):
    value = STREAMS[stream].__getitem__
    return [percentile_intervals(sample, value, PERCENTS, where) for sample in drawn]


def least_coverage(found, true):
    covers = [[e.low <= t <= e.high for e, t in zip(each, true, strict=True)] for each in found]
    return np.mean(covers, axis=0).min()


def a_third(event):
    return event % 3 == 0


@pytest.mark.parametrize(
    ("kind", "stream", "where"),
    [
        *(("uniform", stream, None) for stream in ("smooth", "ties", "70% zeros")),
        *(("weighted", stream, None) for stream in list(STREAMS)[:5]),
        ("uniform", "refunds", a_third),
        ("weighted", "refunds", a_third),
        ("recent", "smooth", None),
        ("users", "by user", None),
    ],
)
def test_intervals_cover(kind, stream, where):
    found = intervals(samples(kind, stream), stream, where)
    assert least_coverage(found, truths(stream, where)) >= LEAST_COVERAGE
    assert all(e.low <= e.value <= e.high for each in found for e in each)
    if where is None and kind in ("uniform", "weighted"):  # They are of use, too.
        upper_quartiles = [each[2] for each in found]
        assert np.median([e.low for e in upper_quartiles]) >= truths(stream, percents=45)
        assert np.median([e.high for e in upper_quartiles]) <= truths(stream, percents=98)


@pytest.mark.parametrize(("kind", "stream"), [("weighted", "smooth"), ("users", "by user")])
def test_order_statistics_of_the_sample_as_it_is_would_fail(kind, stream):
    def as_uniform(sample):
        alike = {"unit_probability": 0.05, "history_probability": 1}
        events = [replace(event, unit=event.id, **alike) for event in sample.events]
        return replace(sample, kind="uniform", events=events)

    found = intervals(map(as_uniform, samples(kind, stream)), stream)
    assert least_coverage(found, truths(stream)) < 0.7


def test_a_thin_uniform_sample_has_the_order_statistics_of_the_binomial():
    sample, value = samples("uniform", "smooth")[0].first(20), STREAMS["smooth"].__getitem__
    values = [value(event.item) for event in sample.events]
    median, top = percentile_intervals(sample, value, [50, 99])
    assert (median.low, median.high) == stats.quantile_test(values).confidence_interval()
    assert (top.value, top.high) == (max(values), math.inf)


def test_a_weighted_sample_takes_its_zeros_from_the_counter():
    drawn, value = samples("weighted", "70% zeros"), STREAMS["70% zeros"].__getitem__
    assert {each[1] for each in intervals(drawn, "70% zeros")} == {Estimate(0, 0, 0)}
    # Wrong: the sampled events alone.
    assert min(estimate_percentiles(sample, value, [50])[0] for sample in drawn) > 0


def test_percentiles_are_withheld_where_unseen_zeros_could_move_them():
    drawn = samples("weighted", "70% zeros")[:20]
    assert intervals(drawn, "70% zeros", a_third) == [None] * 20
    uncounted = [replace(sample, valued=None, zeros=None) for sample in drawn]
    assert intervals(uncounted, "70% zeros").count(None) >= 18
    a_few = [replace(sample, zeros=3) for sample in samples("weighted", "smooth")[:20]]
    assert None not in intervals(a_few, "smooth", a_third)


@pytest.mark.parametrize("kind", ["uniform", "weighted"])
@pytest.mark.parametrize("stream", STREAMS)
def test_a_complete_sample_is_exact(kind, stream):
    [sample], percents = samples(kind, stream, LENGTH, 1), [0, 10, 50, 75, 100]
    found = percentile_intervals(sample, STREAMS[stream].__getitem__, percents)
    assert found == [Estimate(true, true, true) for true in truths(stream, percents=percents)]
