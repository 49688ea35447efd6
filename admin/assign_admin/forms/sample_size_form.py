"""The sample size calculator's fields, which two pages share."""

import math
from dataclasses import dataclass
from functools import partial

from assign.engine.units import USER_ID
from assign.errors import Invalid
from assign.services.config.unit_nouns import Noun, unit_noun
from assign.stats.sample_size import Baseline, units_needed
from assign_admin.forms.field_codecs import NUMBER, WHOLE, optional
from assign_admin.forms.form import Form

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


def calculate(
    form: Form,
    weights: list[float],
    percent_enrolled: float,
    *,
    goals: int = 1,
    has_planned_end: bool = False,
) -> SampleSize | None:
    """None if the form has errors, from these fields or from reading the arguments."""
    mean, change, power = (form.get(name, NUMBER) for name in ("baseline", "change", "power"))
    deviation = form.get("deviation", NUMBER) if form["metric"] == "mean" else None
    daily_users = form.get("daily_users", optional(WHOLE))
    if form.errors:
        return None
    with form.checking():
        if not 0.0001 <= percent_enrolled <= 100:
            raise Invalid("must be above 0% and at most 100%", field="traffic")
        # The sign is kept, so that a negative deviation is refused.
        baseline = (
            Baseline(mean / 100)
            if deviation is None
            else Baseline(mean, deviation * abs(deviation))
        )
        lift = change / 100
        needed = partial(units_needed, baseline, lift, weights, goals=goals, power=power / 100)
        units, with_end = needed(has_planned_end=has_planned_end), needed(has_planned_end=True)
        per_day = (daily_users or 0) * percent_enrolled / 100
        days = math.ceil(sum(units) / per_day) if per_day else None
        noun = unit_noun(form["unit"].strip() or USER_ID)
        return SampleSize(baseline, lift, goals, has_planned_end, units, sum(with_end), days, noun)
    return None
