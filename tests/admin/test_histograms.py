import pytest
from hypothesis import given
from hypothesis import strategies as st

from assign.audit import Sample, Sampled
from assign_admin.presenters.charts import histograms


def sample(values, probabilities=None):
    pairs = zip(values, probabilities or [1] * len(values), strict=True)
    return Sample("weighted", [Sampled("", {"value": v}, "", 0, 0, p) for v, p in pairs], None, 0)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_any_values_fit_a_few_rising_bins(values):
    plots = histograms({"a": sample(values)})
    assert plots.edges == sorted(set(plots.edges))
    assert len(plots.edges) <= 27
    assert set(plots.ticks) <= set(range(len(plots.edges)))
    assert sum(plots.shares["a"]) == pytest.approx(100)


def test_an_event_stands_for_those_it_was_drawn_from():
    shares = histograms({"a": sample([1, 20], [0.1, 0.9])}).shares["a"]
    assert (shares[0], shares[-1]) == pytest.approx((90, 10))


def test_an_outlier_does_not_flatten_the_plot():
    plots = histograms({"a": sample([*range(100), 1e9]), "empty": sample([])})
    assert (plots.edges[-1], plots.open_above, list(plots.shares)) == (100, True, ["a"])
