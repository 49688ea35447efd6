from datetime import date, timedelta

import pytest

from assign.services.results.report import Comparison, Interval, Point
from assign_admin.presenters.lift_plots import Mark, interval_axis, trend


def comparison(low, lift, high):
    differences = dict.fromkeys(("difference", "difference_low", "difference_high"))
    return Comparison(lift=lift, low=low, high=high, verdict=None, **differences)


def point(day, low, lift, high):
    found = {"b": Interval(lift=lift, low=low, high=high)}
    return Point(day=date(2026, 3, 1) + timedelta(day), units=100, comparisons=found)


def test_an_interval_stands_where_its_axis_says():
    found = comparison(-0.0841, -0.0431, -0.0003)
    axis = interval_axis([found, comparison(None, 30, None)])
    assert axis.ticks == [(0, "−10%"), (25, "−5%"), (50, "0"), (75, "+5%"), (100, "+10%")]
    assert axis.mark(found) == Mark(7.95, 28.45, 49.85, is_cut_below=False, is_cut_above=False)
    assert axis.mark(comparison(None, 30, None)) is None


@pytest.mark.parametrize("size", [1e-9, 0.003, 0.07, 0.9, 4, 1e6])
def test_an_interval_is_on_the_side_of_zero_that_it_is_on(size):
    above, across = comparison(size / 2, size, 1e300), comparison(-min(size, 0.99), 0, size)
    axis = interval_axis([above, across])
    zero = {text: place for place, text in axis.ticks}["0"]
    assert axis.low >= -1
    assert 0 <= axis.mark(across).low <= zero <= axis.mark(above).low <= axis.mark(above).lift < 100
    assert (axis.mark(above).high, axis.mark(above).is_cut_above) == (100, True)


def test_a_trend_goes_by_dates_and_is_not_flattened_by_its_first_days():
    points = [
        point(0, None, None, None),
        point(1, None, 0.5, None),
        point(2, -0.99, 0.2, 1e300),
        point(11, 0, 0.1, 0.2),
    ]
    chart = trend(points)
    levels, (line, band) = {text: y for y, text in chart.y_labels}, chart.traces["b"]
    assert [x for x, _ in line] == [0, 10, 100]
    assert line[-1] == (100, levels["+10%"])
    assert band[1:3] == [(100, levels["+20%"]), (100, levels["0"])]
    assert (chart.x_labels[0], chart.x_labels[-1]) == ((0, "2 Mar 2026"), (100, "12 Mar"))
    assert trend(points[:2]) is None


def test_a_long_trend_is_thinned_and_keeps_its_last_day():
    points = [point(day, -0.1, 0, 0.1) for day in range(1_000)]
    days = trend(points).days
    assert (len(days) <= 120, days[-1][1]) == (True, points[-1])
