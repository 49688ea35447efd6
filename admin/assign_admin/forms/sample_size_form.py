"""The sample size calculator's fields, which two pages share."""

import math
from dataclasses import dataclass
from functools import partial

from assign.engine.units import USER_ID
from assign.errors import Conflict, Invalid
from assign.services.config.unit_nouns import Noun, unit_noun
from assign.services.results.metric_data import MetricBaseline, read_baseline
from assign.stats.sample_size import Baseline, units_needed
from assign_admin.forms.field_codecs import NUMBER, WHOLE, optional
from assign_admin.forms.form import Form
from assign_admin.web import current

_MEASURED = "metric:"

DEFAULTS = {
    "metric": "rate",
    "baseline": "5",
    "change": "10",
    "power": "80",
    "daily_users": "10,000",
}


@dataclass(frozen=True)
class SampleSize:
    baseline: Baseline
    lift: float
    goals: int
    has_planned_end: bool
    units: list[int]
    """For each group."""
    units_with_end: int
    """In all, if it had a planned end."""
    days: int | None
    noun: Noun
    source: str
    """Of a baseline that was measured."""


def goal_choices() -> dict[str, str]:
    """A metric's figures come from a control group, which a blind reviewer must not see."""
    metrics = current.config().metrics if current.can("EDIT") else {}
    measured = {
        _MEASURED + key: f"{each.name or key}, from its data" for key, each in metrics.items()
    }
    return {"rate": "A rate, such as conversion", "mean": "An average, such as spend"} | measured


def _baseline(form: Form, unit: str) -> MetricBaseline | None:
    if form["metric"].startswith(_MEASURED):
        if form["metric"] not in goal_choices():
            form.fail(Invalid("choose one of the list", field="metric"))
            return None
        try:
            return read_baseline(current.worker(), form["metric"].removeprefix(_MEASURED), unit)
        except Conflict as error:
            form.fail(Invalid(error.message, field="metric"))
            return None
    mean = form.get("baseline", NUMBER)
    deviation = form.get("deviation", NUMBER) if form["metric"] == "mean" else None
    if form.errors:
        return None
    # The sign is kept, so that a negative deviation is refused.
    typed = (
        Baseline(mean / 100) if deviation is None else Baseline(mean, deviation * abs(deviation))
    )
    return MetricBaseline(typed, "")


def calculate(
    form: Form,
    weights: list[float],
    percent_enrolled: float,
    *,
    goals: int = 1,
    has_planned_end: bool = False,
) -> SampleSize | None:
    """None if the form has errors, from these fields or from reading the arguments."""
    unit = form["unit"].strip() or USER_ID
    found = _baseline(form, unit)
    change, power = (form.get(name, NUMBER) for name in ("change", "power"))
    daily_users = form.get("daily_users", optional(WHOLE))
    if form.errors or not found:
        return None
    baseline, source = found
    with form.checking():
        if not 0.0001 <= percent_enrolled <= 100:
            raise Invalid("must be above 0% and at most 100%", field="traffic")
        lift = change / 100
        needed = partial(units_needed, baseline, lift, weights, goals=goals, power=power / 100)
        units, with_end = needed(has_planned_end=has_planned_end), needed(has_planned_end=True)
        per_day = (daily_users or 0) * percent_enrolled / 100
        days = math.ceil(sum(units) / per_day) if per_day else None
        sizes = units, sum(with_end), days
        return SampleSize(baseline, lift, goals, has_planned_end, *sizes, unit_noun(unit), source)
    return None
