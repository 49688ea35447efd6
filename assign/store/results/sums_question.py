"""What the sums query is asked, and the rows that it answers with. Times are microseconds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from assign.engine.targeting import Condition
from assign.stats.sums import Sums

# These two stand in place of a group, for units that are left out.
SEVERAL_GROUPS = "(several)"
AFTER_END = "(late)"
NO_VALUE = "(none)"
OTHER_VALUES = "(other)"
MAX_SEGMENT_VALUES = 50
# Far above any real value. Squares of larger ones would overflow, and of smaller ones underflow.
VALUE_LIMIT = 1e100


class Part(NamedTuple):
    """A metric that is no ratio."""

    measure: str
    event: str
    filters: Sequence[Condition]
    delay: int
    window: int | None
    cap_value: float | None
    cap_percentile: float | None

    @property
    def wait(self) -> int:
        """From a unit's exposure until it counts."""
        return self.delay + (self.window or 0)


class Measured(NamedTuple):
    key: str
    definition: str
    """A digest of all that its sums depend on, other than the data."""
    parts: Sequence[Part]
    """One, or a ratio's two."""


@dataclass(frozen=True)
class Question:
    name: str
    """As the exposures have it."""
    phase: int
    unit: str
    metrics: Sequence[Measured]
    segments: Sequence[str] = ()
    gaps: Sequence[tuple[int, int]] = ()
    """From and until when the phase took no events, as it was stopped for a time."""
    end: int | None = None
    now: int | None = None
    """If None, the database's."""
    is_holdout: bool = False
    active: tuple[Sequence[str], int] | None = None
    """In place of exposures: each unit's first event with one of these names, from this time on."""

    @property
    def phases(self) -> str:
        """This one and those before it, as a list in SQL."""
        return ", ".join(map(str, range(1, self.phase + 1)))

    @property
    def events(self) -> list[str]:
        names = {part.event for metric in self.metrics for part in metric.parts}
        return sorted(names.union(self.active[0] if self.active else ()))


class Row(msgspec.Struct, gc=False):
    """Of one metric and group, over the units of one day of first exposure or one segment value."""

    experiment: str
    phase: int
    as_of: int
    """In seconds, like `counted_until`, which is that or the phase's end."""
    counted_until: int
    metric: str
    definition: str
    group: str
    day: int
    """Counted from 1970. It is 0 in a segment's row."""
    segment: str
    """Empty in a day's row."""
    segment_value: str
    row_count: int
    """Of the whole answer, so that a file which was cut short shows."""
    open_windows: int
    largest: float
    units: int
    nonzero: int
    y: float
    yy: float
    x: float
    xx: float
    yx: float
    d: float
    dd: float
    yd: float
    w: float
    ww: float
    yw: float
    xd: float
    xw: float
    dw: float

    @property
    def sums(self) -> Sums:
        return Sums(*msgspec.structs.astuple(self)[-len(Sums._fields) :])
