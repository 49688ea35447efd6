"""Lifts and their intervals, in percent of a plot's size. parts/lifts.html draws them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from assign.services.results.report import Comparison, Interval, Point
from assign_admin.presenters import formats
from assign_admin.presenters.charts import COLOURS, round_up

_MAX_DAYS = 120
_MAX_LABELS = 4
_LEAST_REACH = 0.0001


class Mark(NamedTuple):
    """One interval on an axis. An end that is cut runs on past the edge."""

    low: float
    lift: float
    high: float
    is_cut_below: bool
    is_cut_above: bool


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    step: float

    def place(self, lift: float) -> float:
        return round(100 * (lift - self.low) / (self.high - self.low), 2)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        steps = range(math.ceil(self.low / self.step - 1e-9), round(self.high / self.step) + 1)
        return [(self.place(n * self.step), _tick(n * self.step)) for n in steps]

    def mark(self, found: Comparison) -> Mark | None:
        if found.lift is None or found.low is None or found.high is None:
            return None
        low, lift, high = map(self.place, (found.low, found.lift, found.high))
        return Mark(max(low, 0), min(max(lift, 0), 100), min(high, 100), low < 0, high > 100)


def interval_axis(comparisons: Iterable[Comparison]) -> Axis:
    """As long on each side of 0, down to −100%."""
    reach = _LEAST_REACH
    for each in comparisons:
        if each.lift is not None and each.low is not None and each.high is not None:
            reach = max(reach, min(max(-each.low, each.high), _furthest(each.lift)))
    step = round_up(reach / 2, (1, 1.5, 2, 2.5, 3, 4, 5))
    return Axis(max(-2 * step, -1), 2 * step, step)


class Trace(NamedTuple):
    line: list[tuple[float, float]]
    band: list[tuple[float, float]]
    """The outline of the intervals."""


@dataclass(frozen=True)
class Trend:
    traces: dict[str, Trace]
    days: list[tuple[float, Point]]
    x_labels: list[tuple[float, str]]
    y_labels: list[tuple[float, str]]


def trend(points: Sequence[Point]) -> Trend | None:
    """None until two days have a lift."""
    points = [p for p in points if any(each.lift is not None for each in p.comparisons.values())]
    if len(points) < 2:
        return None
    points = points[:: -math.ceil(len(points) / _MAX_DAYS)][::-1]
    groups = list(points[-1].comparisons)[:COLOURS]
    axis = _trend_axis([[point.comparisons[key] for key in groups] for point in points])
    first, last = points[0].day.toordinal(), points[-1].day.toordinal()

    def across(day: int) -> float:
        return round(100 * (day - first) / (last - first), 2)

    def down(lift: float) -> float:
        return round(100 - min(axis.place(lift), 10_000), 2)

    days = [(across(point.day.toordinal()), point) for point in points]
    traces = {}
    for key in groups:
        own = [(x, point.comparisons[key]) for x, point in days]
        highs = [(x, down(each.high)) for x, each in own if each.high is not None]
        lows = [(x, down(each.low)) for x, each in own if each.low is not None]
        line = [(x, down(each.lift)) for x, each in own if each.lift is not None]
        traces[key] = Trace(line, highs + lows[::-1])
    parts = min(last - first, _MAX_LABELS - 1)
    labelled = [date.fromordinal(first + (last - first) * n // parts) for n in range(parts + 1)]
    names = [formats.day(labelled[0]), *map(formats.short_day, labelled[1:])]
    return Trend(
        traces,
        days,
        [(across(day.toordinal()), name) for day, name in zip(labelled, names, strict=True)],
        [(round(100 - place, 2), text) for place, text in axis.ticks],
    )


def _trend_axis(days: list[list[Interval]]) -> Axis:
    """It holds 0, the later lifts and the last intervals, and as much of the rest as is near."""

    def values(of_days: list[list[Interval]], *fields: str) -> list[float]:
        found = (getattr(each, field) for day in of_days for each in day for field in fields)
        return [0, *(value for value in found if value is not None)]

    lifts = values(days[len(days) // 3 :], "lift")
    needed = lifts + [min(end, _furthest(max(lifts))) for end in values(days[-1:], "low", "high")]
    wanted = values(days, "lift", "low", "high")
    # The first days' intervals are so wide that fitting them in would flatten the rest.
    spare = (max(needed) - min(needed)) / 2
    low, high = max(min(wanted), min(needed) - spare), min(max(wanted), max(needed) + spare)
    step = round_up(max(high - low, _LEAST_REACH) / 5, (1, 2, 2.5, 5))
    return Axis(max(math.floor(low / step) * step, -1), max(math.ceil(high / step), 1) * step, step)


def _furthest(lift: float) -> float:
    """An interval is cut here, as a vast one would flatten all else."""
    return max(1, 2 * lift)


def _tick(lift: float) -> str:
    return f"{100 * lift:+,.6g}%".replace("-", "−") if lift else "0"
