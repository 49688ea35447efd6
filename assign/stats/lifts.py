"""Each group against the control: the lift, its interval and a verdict.

docs/results-methods.md has the formulas, which outside programs rely on.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from assign.stats.plan import Better, Plan, Role
from assign.stats.sums import Estimate, Sums, estimate

Verdict = Literal["better", "worse", "undecided", "too_little_data"]

MIN_NONZERO = 10
_MAX_EXPONENT = 700  # Not far above this, exp() overflows.


class Change(NamedTuple):
    value: float
    low: float | None = None
    high: float | None = None


class Comparison(NamedTuple):
    lift: Change | None
    """As a fraction of the control's mean. None where a mean is not positive."""
    difference: Change | None
    """In the metric's own unit. None where a group has no mean."""
    verdict: Verdict

    @property
    def deciding(self) -> Change | None:
        """The one that the verdict is read from."""
        return self.lift or self.difference


@dataclass(frozen=True, slots=True)
class Analysis:
    """Of one metric."""

    role: Role
    better: Better
    control: str
    groups: dict[str, Estimate]
    comparisons: dict[str, Comparison]
    """For every group but the control."""
    cuped_gain: float

    @property
    def is_exploratory(self) -> bool:
        return self.role == "secondary"


def analyse(
    groups: Mapping[str, Sums],
    control: str,
    plan: Plan,
    *,
    role: Role = "goal",
    better: Better = "higher",
    is_ratio: bool = False,
) -> Analysis:
    """A group with no units has an empty `Sums()`. Analyse a segment in the role `secondary`."""
    estimates, gain = estimate(groups, is_ratio=is_ratio)
    comparisons = {
        key: _compare(estimates[control], other, plan, role, better)
        for key, other in estimates.items()
        if key != control
    }
    return Analysis(role, better, control, estimates, comparisons, gain)


def variance_of_difference(n_a: float, v_a: float, n_b: float, v_b: float) -> float:
    """The larger of the unpooled and the pooled.

    A small group that has not met its rare, large values yet looks both lower and steadier than it
    is. Pooling lends it the other group's spread.
    """
    pooled = ((n_a - 1) * v_a + (n_b - 1) * v_b) / (n_a + n_b - 2)
    return max(v_a / n_a + v_b / n_b, pooled * (1 / n_a + 1 / n_b))


def _compare(a: Estimate, b: Estimate, plan: Plan, role: Role, better: Better) -> Comparison:
    m_a, m_b, v_a, v_b = a.adjusted_mean, b.adjusted_mean, a.variance, b.variance
    if m_a is None or m_b is None:
        return Comparison(None, None, "too_little_data")
    gap = m_b - m_a
    has_lift = m_a > 0 and m_b > 0 and 0 < m_b / m_a < math.inf
    unbounded = Comparison(
        Change(m_b / m_a - 1) if has_lift else None, Change(gap), "too_little_data"
    )
    if v_a is None or v_b is None or min(a.support, b.support) < MIN_NONZERO:
        return unbounded
    z = plan.critical_value(role, a.units + b.units)
    margin = z * math.sqrt(variance_of_difference(a.units, v_a, b.units, v_b))
    if not (a.varies or b.varies) and abs(gap) <= margin:
        return unbounded  # That all units have been alike so far does not prove a lift of 0.
    low, high = gap - margin, gap + margin
    difference, lift = Change(gap, low, high), None
    if has_lift:
        relative = variance_of_difference(a.units, v_a / m_a / m_a, b.units, v_b / m_b / m_b)
        centre, margin = math.log(m_b / m_a), z * math.sqrt(relative)
        low, high = math.expm1(centre - margin), math.expm1(min(centre + margin, _MAX_EXPONENT))
        lift = Change(m_b / m_a - 1, low, high)
    if low <= 0 <= high:
        return Comparison(lift, difference, "undecided")
    return Comparison(lift, difference, "better" if (low > 0) == (better == "higher") else "worse")
