"""Results as rows, badges and lines of text. parts/results.html and parts/lifts.html draw them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from assign.services.config.history import Difference
from assign.services.config.unit_nouns import Noun, unit_noun
from assign.services.results.plans import PlanChange
from assign.services.results.report import (
    Comparison,
    Figures,
    GroupFigures,
    MetricResults,
    Segment,
    State,
)
from assign.services.results.wording import amount, lift, signed
from assign_admin.presenters import differences, formats, lift_plots
from assign_admin.presenters.differences import Line
from assign_admin.presenters.formats import Badge

_OUTCOMES = {
    "ship": Badge("Ship it", "good", "check"),
    "harm": Badge("Does harm", "bad", "alert"),
    "no_effect": Badge("No clear effect", "plain", "dash"),
    "keep_going": Badge("Keep going", "info", "clock"),
    "too_little_data": Badge("Too little data", "plain", "dash"),
    "no_goal": Badge("No goal", "plain", "dash"),
    "alarm": Badge("No verdict", "warn", "alert"),
    "no_units": Badge("No data yet", "plain", "dash"),
    "pending": Badge("Computing", "plain", "clock"),
}
_VERDICTS = {
    "better": Badge("Better", "good", "check"),
    "worse": Badge("Worse", "bad", "alert"),
    "undecided": Badge("Undecided", "plain", "dash"),
    "too_little_data": _OUTCOMES["too_little_data"],
    None: Badge("No verdict", "plain", "dash"),
}
_BLIND = Badge("Blind review", "plain", "shield")


class Summary(NamedTuple):
    """An experiment's state, for a list."""

    badge: Badge
    detail: str = ""


def summary(state: State, *, is_blind: bool, is_withheld: bool) -> Summary:
    """During a blind review it names no group and no figure, and tells a reviewer nothing."""
    if is_blind and is_withheld:
        return Summary(_BLIND)
    badge, detail = _OUTCOMES[state.outcome], ""
    if state.outcome == "ship":
        win = next(each for each in state.wins if each.group == state.group)
        detail = f"{win.group} {lift(win.lift)}"
    elif state.outcome == "harm":
        detail = f"{state.harms[0].metric} {lift(state.harms[0].lift)}"
    elif state.days:
        detail = f"about {formats.count(state.days, 'day')}"
    return Summary(badge, "" if is_blind else detail.strip())


class Figure(NamedTuple):
    value: str
    note: str


@dataclass(frozen=True)
class Row:
    """One group's figures for one metric, and how they compare with the control's."""

    metric: MetricResults
    group: str
    noun: Noun
    segment: Segment | None = None

    @property
    def own(self) -> GroupFigures:
        return self.metric.groups[self.group]

    @property
    def comparison(self) -> Comparison | None:
        return self.metric.comparisons.get(self.group)

    def figure(self, group: str) -> Figure:
        own = self.metric.groups[group]
        if self.metric.kind == "conversion":
            return Figure(self.mean(own.mean), f"{own.total:,.0f} of {own.units:,}")
        among = self.noun.counted(own.units) if own.denominator is None else amount(own.denominator)
        return Figure(self.mean(own.mean), f"{amount(own.total)} / {among}")

    def mean(self, value: float | None) -> str:
        if value is None:
            return "–"
        if self.metric.kind != "conversion":
            # With its trailing zeros, so that neighbours line up.
            return f"{value:#.4g}" if 0.001 <= value < 999 else amount(value)
        return f"{amount(100 * value)}%" if 0 < value < 0.001 else f"{value:.2%}"

    @property
    def change(self) -> Figure:
        """The lift, or the difference where there is no lift."""
        found = self.comparison
        if not found or found.lift is None:
            return self.difference
        return Figure(lift(found.lift), _span(lift(found.low), lift(found.high)))

    @property
    def difference(self) -> Figure:
        found = self.comparison
        if not found or (not found.difference and found.difference_low is None):
            return Figure("–", "")
        numbers = found.difference, found.difference_low, found.difference_high
        if self.metric.kind != "conversion":
            value, low, high = map(signed, numbers)
            return Figure(value, _span(low, high))
        value, low, high = (lift(each).removesuffix("%") for each in numbers)
        return Figure(f"{value} points", _span(low, high))

    @property
    def verdict(self) -> Badge:
        verdict = self.comparison.verdict if self.comparison else None
        if self.metric.is_exploratory and verdict in ("better", "worse"):
            return _VERDICTS[verdict]._replace(text=f"Looks {verdict}")
        return _VERDICTS[verdict]

    @property
    def why_no_mark(self) -> str:
        if not self.comparison:
            return "Nothing to compare"
        if self.comparison.difference_low is None:
            return "Too few for an interval"
        return "No lift: a mean is not above 0"


class LiftTable:
    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        self.axis = lift_plots.interval_axis(row.comparison for row in rows if row.comparison)
        self.has_marks = any(row.comparison and row.comparison.low is not None for row in rows)
        self.groups = list(dict.fromkeys(row.group for row in rows))


class Change(NamedTuple):
    made: PlanChange
    line: Line


@dataclass(frozen=True)
class Sheet:
    """What a page shows of one set of figures."""

    figures: Figures
    metric_key: str | None = None
    """The one to look at closely. The first goal, by default."""

    @property
    def noun(self) -> Noun:
        return unit_noun(self.figures.unit)

    @property
    def badge(self) -> Badge:
        return _OUTCOMES[self.figures.outcome]

    @property
    def units(self) -> int:
        return sum(self.figures.units.values())

    def table(self, *roles: str) -> LiftTable:
        metrics = [each for role in roles for each in self.figures.metrics if each.role == role]
        return LiftTable([row for metric in metrics for row in self._rows(metric)])

    @cached_property
    def metric(self) -> MetricResults:
        return max(self.figures.metrics, key=lambda m: (m.key == self.metric_key, m.role == "goal"))

    @property
    def group_rows(self) -> list[Row]:
        return [Row(self.metric, key, self.noun) for key in self.metric.groups]

    @property
    def trend(self) -> lift_plots.Trend | None:
        return lift_plots.trend(self.metric.over_time)

    def segment_table(self, segments: Sequence[Segment]) -> LiftTable:
        own = [(m, each) for each in segments for m in each.metrics if m.key == self.metric.key]
        return LiftTable([row for metric, each in own for row in self._rows(metric, each)])

    @property
    def silent(self) -> list[MetricResults]:
        """The metrics for which units count, and none of them has an event."""
        return [m for m in self.figures.metrics if _sum(m, "units") and not _sum(m, "nonzero")]

    @property
    def has_events(self) -> bool:
        return len(self.silent) < len(self.figures.metrics)

    @property
    def saturated(self) -> list[MetricResults]:
        """The conversions that every unit has made."""
        rates = (m for m in self.figures.metrics if m.kind == "conversion")
        return [m for m in rates if _sum(m, "nonzero") == _sum(m, "units") > 0]

    @property
    def waiting(self) -> list[MetricResults]:
        """Those for which no unit's window has closed."""
        return [m for m in self.figures.metrics if _sum(m, "open_windows") and not _sum(m, "units")]

    @property
    def changes(self) -> list[Change]:
        made = self.figures.plan.changes if self.figures.plan else []
        return [Change(each, line) for each in made for line in self._lines(each)]

    def _rows(self, metric: MetricResults, segment: Segment | None = None) -> list[Row]:
        return [Row(metric, key, self.noun, segment) for key in metric.comparisons or metric.groups]

    def _lines(self, change: PlanChange) -> Iterator[Line]:
        name = next((m.name for m in self.figures.metrics if m.key == change.metric), change.metric)
        if change.field == "role":
            yield Line(f"Role of {name}", change.before or "none", change.after or "none")
            return
        sides = change.model_dump(mode="json", include={"field", "before", "after"})
        for line in differences.readable([Difference(**sides)]):
            yield line._replace(label=f"{line.label} of {name}") if name else line


def _span(low: str, high: str) -> str:
    return f"from {low} to {high}" if low else ""


def _sum(metric: MetricResults, field: str) -> int:
    return sum(getattr(group, field) for group in metric.groups.values())
