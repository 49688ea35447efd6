"""What an experiment's goals and guardrails say together: ship, stop, or keep going."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from assign.stats.lifts import MIN_NONZERO, Analysis, Verdict
from assign.stats.plan import Plan

Outcome = Literal["ship", "harm", "no_effect", "keep_going", "too_little_data", "no_goal"]


class Finding(NamedTuple):
    """Names one comparison."""

    metric: str
    group: str


class Bound(NamedTuple):
    """How far from 0 the widest of the goals' intervals reaches, and whose that is."""

    finding: Finding
    size: float
    is_lift: bool
    """Or else it is a difference in the metric's own unit, as no goal has a lift."""


@dataclass(frozen=True, slots=True)
class Progress:
    units_per_day: float = 0
    """New ones, lately."""
    days_left: float | None = None
    """Until the end time, if there is one."""
    is_over: bool = False
    """No more units will come."""


@dataclass(frozen=True, slots=True)
class Conclusion:
    outcome: Outcome
    wins: tuple[Finding, ...] = ()
    """The goals that are better."""
    harms: tuple[Finding, ...] = ()
    """The goals and guardrails that are worse."""
    doubts: tuple[Finding, ...] = ()
    """Those that look worse, with too few units on one side for an interval. They hold a win up."""
    group: str | None = None
    """For `ship`: the one to ship."""
    bound: Bound | None = None
    """For `no_effect`."""
    days: int | None = None
    """For `keep_going`: about how many more, if that can be told."""


def conclude(metrics: Mapping[str, Analysis], plan: Plan, progress: Progress) -> Conclusion:
    """`metrics` are in the experiment's order: the first goal chooses between equal winners."""
    deciding = {key: each for key, each in metrics.items() if not each.is_exploratory}
    goals = {key: each for key, each in deciding.items() if each.role == "goal"}
    wins, harms = _with_verdict(goals, "better"), _with_verdict(deciding, "worse")
    unknown = _with_verdict(deciding, "too_little_data")
    doubts = tuple(each for each in unknown if _looks_worse(deciding[each.metric], each.group))
    found = wins, harms, doubts

    barred = {each.group for each in harms + doubts}
    if winners := [each.group for each in wins if each.group not in barred]:
        first = next(iter(goals.values()))
        best = max(winners, key=lambda group: (winners.count(group), _benefit(first, group)))
        return Conclusion("ship", *found, group=best)
    if harms:
        return Conclusion("harm", *found)
    if not any(goal.comparisons for goal in goals.values()):
        return Conclusion("no_goal", *found)

    lacking = [each for each in unknown if each.metric in goals or each in doubts]
    units = min(_units(goal) for goal in goals.values())
    is_over = progress.is_over or plan.is_at_end
    if not lacking and (is_over or (units >= plan.planned_units and not plan.has_planned_end)):
        return Conclusion("no_effect", *found, bound=_bound(goals))
    if is_over:
        return Conclusion("too_little_data", *found)
    wanted = max([plan.planned_units, *(_units_for_interval(deciding, each) for each in lacking)])
    return Conclusion("keep_going", *found, days=_days(wanted - units, plan, progress))


def _with_verdict(metrics: Mapping[str, Analysis], verdict: Verdict) -> tuple[Finding, ...]:
    return tuple(
        Finding(key, group)
        for key, metric in metrics.items()
        for group, comparison in metric.comparisons.items()
        if comparison.verdict == verdict
    )


def _benefit(metric: Analysis, group: str) -> float:
    difference = metric.comparisons[group].difference
    return (difference.value if difference else 0) * (1 if metric.better == "higher" else -1)


def _looks_worse(metric: Analysis, group: str) -> bool:
    """Such as 500 crashes against the control's 2, or no purchases against its 500."""
    fewer, more = sorted(metric.groups[key].support for key in (metric.control, group))
    return fewer < MIN_NONZERO <= more and _benefit(metric, group) < 0


def _units(metric: Analysis) -> int:
    return sum(group.units for group in metric.groups.values())


def _units_for_interval(metrics: Mapping[str, Analysis], finding: Finding) -> float:
    """Infinite where there is nothing to go by."""
    metric = metrics[finding.metric]
    fewer = min(metric.groups[key].support for key in (metric.control, finding.group))
    return _units(metric) * MIN_NONZERO / fewer if 0 < fewer < MIN_NONZERO else math.inf


def _bound(goals: Mapping[str, Analysis]) -> Bound:
    bounds = [
        Bound(Finding(key, group), max(-(change.low or 0), change.high or 0), bool(each.lift))
        for key, goal in goals.items()
        for group, each in goal.comparisons.items()
        if (change := each.deciding)
    ]
    return max(bounds, key=lambda bound: (bound.is_lift, bound.size))


def _days(units_to_go: float, plan: Plan, progress: Progress) -> int | None:
    days = units_to_go / progress.units_per_day if progress.units_per_day > 0 else math.inf
    if progress.days_left is not None:
        days = progress.days_left if plan.has_planned_end else min(days, progress.days_left)
    return max(math.ceil(days), 1) if math.isfinite(days) else None
