"""Rates over the weeks, in percent of a chart's size. reviews/standing.html draws them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from assign.services.reviews.reports import Rate
from assign.services.reviews.trends import Week
from assign_admin.presenters import formats
from assign_admin.presenters.charts import ticks

_MAX_LABELS = 4
# Of a week's width, so that the groups' intervals do not cover each other.
_SPREAD = 0.3


class Point(NamedTuple):
    week: Week
    rate: Rate
    x: float
    y: float
    y_low: float
    y_high: float
    follows_on: bool
    """The week before has a rate too, so a line joins them."""


@dataclass(frozen=True)
class RateChart:
    groups: dict[str, list[Point]]
    x_labels: list[tuple[float, str]]
    y_labels: list[tuple[float, int]]


def main_rates(week: Week) -> dict[tuple[str | None, str], Rate]:
    """By verdict and group, in the measure that the sample is drawn for."""
    rates = week.rates or []
    return {(r.verdict, r.group): r for r in rates if r.measure == rates[0].measure and r.rate}


def rate_charts(weeks: Sequence[Week]) -> dict[str, RateChart]:
    """One for each verdict that has a rate. `weeks` are newest first."""
    rates = [main_rates(week) for week in weeks]
    verdicts = dict.fromkeys(verdict for each in rates for verdict, _ in each if verdict)
    return {verdict: _chart(weeks[::-1], rates[::-1], verdict) for verdict in verdicts}


def _chart(
    weeks: Sequence[Week], rates: Sequence[dict[tuple[str | None, str], Rate]], verdict: str
) -> RateChart:
    own = [{group: r for (name, group), r in each.items() if name == verdict} for each in rates]
    levels = ticks(max(100 * r.rate.high for each in own for r in each.values() if r.rate))
    groups: dict[str, list[Point]] = {group: [] for each in own for group in each}

    def across(place: float) -> float:
        return round(100 * (place + 0.5) / len(weeks), 2)

    def down(share: float) -> float:
        return round(100 - 100 * 100 * share / levels[-1], 2)

    for number, (group, points) in enumerate(groups.items()):
        shift = _SPREAD * ((number + 0.5) / len(groups) - 0.5)
        for index, week in enumerate(weeks):
            if (rate := own[index].get(group)) and (found := rate.rate):
                heights = down(found.value), down(found.low), down(found.high)
                follows_on = index > 0 and group in own[index - 1]
                points.append(Point(week, rate, across(index + shift), *heights, follows_on))
    labelled = range(len(weeks) - 1, -1, -math.ceil(len(weeks) / _MAX_LABELS))
    return RateChart(
        groups,
        [(across(n), formats.short_day(weeks[n].first_day)) for n in labelled],
        [(down(level / 100), level) for level in levels],
    )
