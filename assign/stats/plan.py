"""How the chance of a false alarm is spent: among comparisons, over looks, and at a planned end."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal

Role = Literal["goal", "guardrail", "secondary"]
Better = Literal["higher", "lower"]

ALPHA = 0.05
DEFAULT_PLANNED_UNITS = 20_000


@dataclass(frozen=True, slots=True)
class Plan:
    planned_units: int = DEFAULT_PLANNED_UNITS
    goals: int = 1
    guardrails: int = 0
    treatments: int = 1
    """How many groups are compared with the control."""
    has_planned_end: bool = False
    """The phase began with an end time, which has not been moved."""
    is_at_end: bool = False
    """It ran until that time, so the one ordinary test is due."""

    def alpha(self, role: Role) -> float:
        """For one comparison. A secondary one decides nothing, so it shares with no other."""
        if role == "secondary":
            return ALPHA
        return ALPHA / ((self.goals if role == "goal" else self.guardrails) * self.treatments)

    def critical_value(self, role: Role, units: float) -> float:
        """The standard errors on each side of an interval. `units` are those of both groups."""
        alpha = self.alpha(role) / (2 if self.has_planned_end else 1)
        if self.has_planned_end and self.is_at_end:
            return -NormalDist().inv_cdf(alpha / 2)
        # The asymptotic confidence sequence of Waudby-Smith and others.
        log_alpha = math.log(alpha)
        t = units * (-2 * log_alpha + math.log(1 - 2 * log_alpha)) / self.planned_units
        return math.sqrt((1 + t) / t * (math.log1p(t) - 2 * log_alpha))
