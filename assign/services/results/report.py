"""Results as the API, the command line and the pages give them."""

from datetime import date
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from assign.services.config.settings.metric_settings import Measure
from assign.services.fields import Model, Time
from assign.services.results.plans import PhasePlan
from assign.stats import conclusion
from assign.stats.lifts import Verdict
from assign.stats.plan import Better, Role

Outcome = Literal[conclusion.Outcome, "alarm", "no_units", "pending"]
Alarm = Literal["mismatches", "uneven_split"]

_BLANK_IS_NONE = BeforeValidator(lambda given: None if given == "" else given)


class FreshQuery(Model):
    fresh: Annotated[bool, BeforeValidator(lambda given: given or False)] = False
    """Waits for figures that include all that was acknowledged before this request."""


class ResultsQuery(FreshQuery):
    phase: Annotated[Annotated[int, Field(ge=1)] | None, _BLANK_IS_NONE] = None
    """The current one, by default."""
    by: str | None = None
    """One of the experiment's `segments`."""


class GroupFigures(Model):
    units: int
    """Those that count: they were in this group alone, and their window has closed."""
    mean: float | None
    """As observed, after any cap. Null with no units, or a denominator of 0."""
    adjusted_mean: float | None
    """After CUPED. Groups are compared by this."""
    variance: float | None
    """Between units, after CUPED."""
    total: float
    """Of the units' numbers. For a conversion it is how many converted; for a ratio, the
    numerator's."""
    denominator: float | None
    """A ratio's."""
    nonzero: int
    """The units whose number is not 0."""
    open_windows: int
    """Units that are left out, as their window is still open or the phase's end cut it short."""
    largest: float
    """The size of the number that is furthest from 0."""
    largest_share: float | None
    """Its part of the total, from 0 to 1."""
    is_dominated: bool
    """That one unit holds so much of the total that a reader should know."""


class Comparison(Model):
    """A group against the control."""

    lift: float | None
    """As a fraction of the control's mean. Null where a mean is not positive."""
    low: float | None
    high: float | None
    difference: float | None
    """In the metric's own unit."""
    difference_low: float | None
    difference_high: float | None
    verdict: Verdict | None
    """Null while health has an alarm."""


class Interval(Model):
    lift: float | None
    low: float | None
    high: float | None


class Point(Model):
    """Of the units first exposed up to this UTC day, with their numbers as they are now."""

    day: date
    units: int
    comparisons: dict[str, Interval]


class MetricResults(Model):
    key: str
    name: str
    """Its key, if it has no name."""
    kind: Measure
    role: Role
    better: Better
    is_exploratory: bool
    """It is secondary, or of a segment, and decides nothing."""
    groups: dict[str, GroupFigures]
    """The control first."""
    comparisons: dict[str, Comparison]
    """For every group but the control."""
    cuped_gain: float
    """The share of the variance that CUPED removed, from 0 to 1."""
    over_time: list[Point] = Field(default_factory=list)
    """Oldest first. Empty in a segment."""


class Segment(Model):
    value: str
    """`(none)` has the units without one, and `(other)` those past the commonest values."""
    units: int
    metrics: list[MetricResults]


class Finding(Interval):
    metric: str
    role: Role
    group: str


class State(Model):
    """What the goals and guardrails say together."""

    as_of: Time | None
    """The figures include all that was stored by then. Null while `pending`."""
    outcome: Outcome
    """`pending` means that the first figures have yet to be computed."""
    sentence: str
    alarm: Alarm | None = None
    """Why there is no verdict."""
    group: str | None = None
    """For `ship`: the one to ship."""
    days: int | None = None
    """For `keep_going`: about how many more, if that can be told."""
    wins: list[Finding] = Field(default_factory=list)
    """The goals that are better."""
    harms: list[Finding] = Field(default_factory=list)
    """The goals and guardrails that are worse."""
    doubts: list[Finding] = Field(default_factory=list)
    """Those that look worse, with too few units on one side for an interval. They hold a win up."""
    suspected_harms: list[Finding] = Field(default_factory=list)
    """During an alarm: the guardrails that look worse. The alarm's cause may be why."""


class LeftOut(Model):
    """Of every metric. Open windows are counted with each metric's groups."""

    several_groups: int = 0
    """Units that were seen in more than one group."""
    after_end: int = 0
    """Units that were first exposed after the phase had ended."""
    pruned: int = 0
    """Exposures that retention had deleted."""
    erased: int = 0


class Figures(State):
    source: Literal["store", "warehouse"] = "store"
    """`warehouse` once sums have been loaded for the phase."""
    phase: int
    unit: str
    control: str
    units: dict[str, int]
    """Exposed to each group alone. The control first."""
    left_out: LeftOut
    metrics: list[MetricResults]
    """In the experiment's order."""
    plan: PhasePlan | None
    """Null while `pending`."""
    notes: list[str]
    """In plain sentences: what was left out, units that dominate, missing events, and CUPED."""


class Decision(Model):
    stopped_at: Time
    actor: str
    figures: Figures
    """As they stood when it was stopped. Nothing changes them."""


class Results(Figures):
    is_stale: bool = False
    """Data or config has changed since `as_of`, and newer figures are on their way."""
    by: str | None = None
    segments: list[Segment] = Field(default_factory=list)
    """With `by`: the largest first."""
    decision: Decision | None = None
    """Of an experiment that was stopped in this phase, and had metrics by then."""
