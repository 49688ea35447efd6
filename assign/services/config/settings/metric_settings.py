"""What can be set on a metric, and how an experiment names one."""

from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field

from assign.engine.targeting import compile_targeting, leaves
from assign.errors import Invalid
from assign.services.config.settings.conditions import Condition
from assign.services.config.settings.durations import UNIT_SECONDS
from assign.services.fields import Key, Line, Model, Prose
from assign.services.json_input import check_json
from assign.stats.plan import Better, Role

Measure = Literal["conversion", "count", "sum", "ratio"]

# Those that every warehouse's SQL can match exactly.
FILTER_OPERATORS = (
    *("in", "not_in", "eq", "ne", "lt", "lte", "gt", "gte"),
    *("starts_with", "ends_with", "contains", "exists", "not_exists"),
)
_OF_EVENTS = ("event", "filters", "delay_seconds", "window_seconds")
_CAPS = ("cap_value", "cap_percentile")
SETTINGS_BY_MEASURE = {
    "conversion": _OF_EVENTS,
    "count": _OF_EVENTS + _CAPS,
    "sum": _OF_EVENTS + _CAPS,
    "ratio": ("numerator", "denominator"),
}
MEASURE_SETTINGS = SETTINGS_BY_MEASURE["sum"] + SETTINGS_BY_MEASURE["ratio"]

_MAX_DAYS = 3_650


def _within_years(seconds: int) -> int:
    if seconds > _MAX_DAYS * UNIT_SECONDS["day"]:
        raise ValueError(f"must be at most {_MAX_DAYS:,} days")
    return seconds


_Seconds = Annotated[int, Field(strict=True, ge=0), AfterValidator(_within_years)]
_Positive = Annotated[float, Field(strict=True, gt=0, allow_inf_nan=False)]


class MetricSettings(Model):
    """A metric turns a unit's events into one number."""

    model_config = ConfigDict(serialize_by_alias=True)

    name: Line = ""
    description: Prose = ""
    # On a record, `kind` tells metrics from experiments and layers.
    measure: Measure = Field(alias="kind")
    """`conversion` is 1 for a unit with a matching event, `count` is how many it has, and `sum`
    adds up their `value`. `ratio` divides a group's totals of two other metrics."""
    event: Annotated[Line, Field(min_length=1)] | None = None
    """The name of the events that it reads. Every kind but `ratio` needs it."""
    filters: list[Condition] = Field(default_factory=list, max_length=100)
    """Conditions on an event's attributes, or on its `value`. It must meet them all."""
    delay_seconds: _Seconds = 0
    """Events count from this long after the unit's first exposure."""
    window_seconds: Annotated[_Seconds, Field(ge=1)] | None = None
    """They count for this long after the delay. If null, until the phase ends."""
    cap_value: _Positive | None = None
    """A unit's number counts as no more than this."""
    cap_percentile: Annotated[float, Field(strict=True, ge=50, lt=100)] | None = None
    """Such as 99: the cap is that percentile of the numbers that are not 0, over all groups."""
    numerator: Key | None = None
    denominator: Key | None = None
    better: Better = "higher"

    @property
    def is_ratio(self) -> bool:
        return self.measure == "ratio"

    @property
    def parts(self) -> list[str]:
        """The keys of a ratio's numerator and denominator."""
        return [key for key in (self.numerator, self.denominator) if key]

    def check(self) -> None:
        """The rules that involve more than one field."""
        for name in ("numerator", "denominator") if self.is_ratio else ("event",):
            if getattr(self, name) is None:
                raise Invalid("is required", field=name)
        for name in MEASURE_SETTINGS:
            if getattr(self, name) and name not in SETTINGS_BY_MEASURE[self.measure]:
                raise Invalid(f"does not apply to a {self.measure}; clear it", field=name)
        if self.is_ratio and self.numerator == self.denominator:
            raise Invalid("must differ from the numerator", field="denominator")
        if self.cap_value and self.cap_percentile:
            raise Invalid("cannot be set along with a cap by value", field="cap_percentile")
        check_json({"filters": self.filters})
        for index, condition in enumerate(self.filters):
            _check_filter(condition, f"filters[{index}]")
        compile_targeting(self.filters, "filters")


def _check_filter(condition: Condition, field: str) -> None:
    for test in leaves([condition]):
        if test["op"] not in FILTER_OPERATORS:
            offered = ", ".join(FILTER_OPERATORS)
            raise Invalid(f"a filter cannot use {test['op']!r}; use {offered}", field=field)
        if test["attribute"] == "user_id":
            problem = "a filter reads an event's attributes; keep users out with targeting"
            raise Invalid(problem, field=field)


class ExperimentMetric(Model):
    key: Key
    role: Role = "goal"
    """A `goal` can win. A `guardrail` must not get worse. A `secondary` one decides nothing."""
