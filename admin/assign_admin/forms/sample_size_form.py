"""The sample size calculator's fields, which two pages share."""

import math
from dataclasses import dataclass

from assign.errors import Invalid
from assign.stats.sample_size import Goal, users_needed
from assign_admin.forms.field_codecs import NUMBER, WHOLE, optional
from assign_admin.forms.form import Form

DEFAULTS = {
    "metric": "rate",
    "baseline": "5",
    "change": "10",
    "significance": "5",
    "power": "80",
    "daily_users": "10,000",
}


@dataclass(frozen=True)
class Plan:
    goal: Goal
    users: list[int]
    """For each group."""
    days: int | None


def plan(form: Form, weights: list[float], percent_enrolled: float) -> Plan | None:
    """None if the form has errors, from these fields or from reading the arguments."""
    is_rate = form["metric"] != "mean"
    baseline, change, significance, power = (
        form.get(name, NUMBER) for name in ("baseline", "change", "significance", "power")
    )
    deviation = None if is_rate else form.get("deviation", NUMBER)
    daily_users = form.get("daily_users", optional(WHOLE))
    if form.errors:
        return None
    with form.checking():
        if not 0.0001 <= percent_enrolled <= 100:
            raise Invalid("must be above 0% and at most 100%", field="traffic")
        baseline = baseline / 100 if is_rate else baseline
        goal = Goal(baseline, change / 100, deviation, significance / 100, power / 100)
        users = users_needed(goal, weights)
        per_day = (daily_users or 0) * percent_enrolled / 100
        return Plan(goal, users, math.ceil(sum(users) / per_day) if per_day else None)
    return None
