"""From the query's rows to each metric's figures: in all, day by day, and by segment."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from assign.audit.events.manifest import day_date
from assign.services.config.records import Metric
from assign.services.results.phases_and_holdouts import Subject
from assign.services.results.plans import PhasePlan
from assign.services.results.report import (
    Comparison,
    GroupFigures,
    Interval,
    MetricResults,
    Point,
    Segment,
)
from assign.stats.lifts import Analysis, Change, analyse
from assign.stats.plan import Role
from assign.stats.sums import Estimate, Sums, total
from assign.store.results.sums_question import Row

# A unit dominates if it holds this part of a total, and so many times what others hold on average.
DOMINANT_SHARE = 0.1
DOMINANT_MULTIPLE = 10


class Analysed(NamedTuple):
    analyses: dict[str, Analysis]
    metrics: list[MetricResults]
    segments: dict[str, list[Segment]]


def analyse_rows(subject: Subject, plan: PhasePlan, rows: Iterable[Row]) -> Analysed:
    cuts: dict[tuple[str, str], dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        if row.group == plan.control or row.group in plan.treatments:
            cuts[row.segment, row.segment_value][row.metric].append(row)
    by_day, analyses, metrics = cuts["", ""], {}, []
    for key, role in subject.roles.items():
        metric = subject.metrics[key]
        analyses[key], found = _metric(metric, role, plan, by_day[key])
        points = _over_time(metric, role, plan, by_day[key])
        metrics.append(found.model_copy(update={"over_time": points}))
    segments = {
        name: sorted(
            (
                _segment(subject, plan, value, own)
                for (of, value), own in cuts.items()
                if of == name
            ),
            key=lambda segment: (-segment.units, segment.value),
        )
        for name in subject.segments
    }
    return Analysed(analyses, metrics, segments)


def _segment(subject: Subject, plan: PhasePlan, value: str, rows: dict[str, list[Row]]) -> Segment:
    metrics = [
        _metric(subject.metrics[key], role, plan, rows[key], is_exploratory=True)[1]
        for key, role in subject.roles.items()
    ]
    units = max(sum(row.units + row.open_windows for row in own) for own in rows.values())
    return Segment(value=value, units=units, metrics=metrics)


def _metric(
    metric: Metric, role: Role, plan: PhasePlan, rows: Sequence[Row], is_exploratory: bool = False
) -> tuple[Analysis, MetricResults]:
    by_group = {key: [row for row in rows if row.group == key] for key in _groups(plan)}
    sums = {key: total(row.sums for row in own) for key, own in by_group.items()}
    analysis = _analyse(metric, "secondary" if is_exploratory else role, plan, sums)
    comparisons = {}
    for key, each in analysis.comparisons.items():
        lift, low, high = _bounds(each.lift)
        difference, difference_low, difference_high = _bounds(each.difference)
        comparisons[key] = Comparison(
            lift=lift,
            low=low,
            high=high,
            difference=difference,
            difference_low=difference_low,
            difference_high=difference_high,
            verdict=each.verdict,
        )
    return analysis, MetricResults(
        key=metric.key,
        name=metric.name or metric.key,
        kind=metric.measure,
        role=role,
        better=metric.better,
        is_exploratory=analysis.is_exploratory,
        groups={
            key: _group(metric, analysis.groups[key], sums[key], own)
            for key, own in by_group.items()
        },
        comparisons=comparisons,
        cuped_gain=analysis.cuped_gain,
    )


def _groups(plan: PhasePlan) -> list[str]:
    return [plan.control, *plan.treatments]


def _analyse(metric: Metric, role: Role, plan: PhasePlan, sums: dict[str, Sums]) -> Analysis:
    better, is_ratio = metric.better, metric.is_ratio
    return analyse(sums, plan.control, plan.plan, role=role, better=better, is_ratio=is_ratio)


def _group(metric: Metric, estimate: Estimate, sums: Sums, rows: Sequence[Row]) -> GroupFigures:
    largest = max((row.largest for row in rows), default=0)
    share = min(largest / abs(sums.y), 1) if sums.y else None
    others = abs(abs(sums.y) - largest) / max(sums.nonzero - 1, 1)
    # Where gains and refunds cancel, any unit is large beside the total, but not among the squares.
    is_large = largest >= DOMINANT_MULTIPLE * others and largest**2 >= DOMINANT_SHARE * sums.yy
    return GroupFigures(
        units=sums.units,
        mean=estimate.mean,
        adjusted_mean=estimate.adjusted_mean,
        variance=estimate.variance,
        total=sums.y,
        denominator=sums.d if metric.is_ratio else None,
        nonzero=sums.nonzero,
        open_windows=sum(row.open_windows for row in rows),
        largest=largest,
        largest_share=share,
        is_dominated=sums.nonzero > 1 and is_large and (share or 0) >= DOMINANT_SHARE,
    )


def _over_time(metric: Metric, role: Role, plan: PhasePlan, rows: Sequence[Row]) -> list[Point]:
    by_day = defaultdict(list)
    for row in rows:
        if row.units:
            by_day[row.day].append(row)
    # The ordinary test at a planned end is for all the units, and no part of them.
    before_end = plan.model_copy(update={"plan": replace(plan.plan, is_at_end=False)})
    sums = dict.fromkeys(_groups(plan), Sums())
    points: list[Point] = []
    for day in sorted(by_day):
        for row in by_day[day]:
            sums[row.group] = total([sums[row.group], row.sums])
        is_last = len(points) == len(by_day) - 1
        analysis, lifts = _analyse(metric, role, plan if is_last else before_end, sums), {}
        for key, each in analysis.comparisons.items():
            lift, low, high = _bounds(each.lift)
            lifts[key] = Interval(lift=lift, low=low, high=high)
        units = sum(each.units for each in sums.values())
        points.append(Point(day=day_date(day), units=units, comparisons=lifts))
    return points


def _bounds(change: Change | None) -> tuple[float | None, float | None, float | None]:
    return change or (None, None, None)
