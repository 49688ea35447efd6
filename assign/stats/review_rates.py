"""What the reviewed part of a sample says about everything that its group received."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, Literal, NamedTuple

from assign.stats.estimates import Estimate, estimate_rate
from assign.stats.sample import Kind, Sample, Sampled

# What a rate is a share of: items, their absolute value, or their weight in a `recent` sample.
Measure = Literal["count", "value", "recency"]
# For each kind, the measure that its sample is drawn for comes first.
MEASURES: dict[Kind, tuple[Measure, ...]] = {
    "uniform": ("count",),
    "users": ("count",),
    "weighted": ("value", "count"),
    "recent": ("recency", "count"),
}


class Outcome(NamedTuple):
    verdict: str | None
    """None for a skipped item."""
    weight: float


@dataclass(frozen=True)
class Reviewed:
    """The items before the first that has no outcome: a smaller sample, and as fair a one.

    Later items are left out even if reviewed, since what is left undone is seldom left at random.
    """

    sample: Sample[Outcome]

    @classmethod
    def of(cls, drawn: Sample[dict[str, Any]], outcomes: Mapping[str, str | None]) -> "Reviewed":
        """`outcomes` are by event id or, in a `users` sample, by user id."""
        units = dict.fromkeys(event.unit for event in drawn.events)
        first = drawn.first(len(list(takewhile(outcomes.__contains__, units))))
        heaviest = max((event.log_weight for event in first.events), default=0.0)
        # A verdict on a user counts once, however many events they have.
        items = [
            Sampled(
                unit,
                Outcome(outcomes[unit], math.exp(event.log_weight - heaviest)),
                unit,
                event.rank,
                event.log_weight,
                event.unit_probability,
            )
            for unit, event in {event.unit: event for event in first.events}.items()
        ]
        kind = "uniform" if first.kind == "users" else first.kind
        return cls(Sample(kind, items, first.threshold, first.received))

    def count(self, verdict: str | None) -> int:
        return sum(event.item.verdict == verdict for event in self.sample.events)

    def rate(self, verdict: str | None, measure: Measure) -> Estimate | None:
        """A verdict's share of what was not skipped or, for None, the share that was skipped."""
        by_weight = measure != "count"
        return estimate_rate(
            # Old events weigh next to nothing, as small values do in a weighted sample.
            replace(self.sample, kind="weighted") if by_weight else self.sample,
            lambda outcome: outcome.verdict == verdict,
            None if verdict is None else lambda outcome: outcome.verdict is not None,
            value=(lambda outcome: outcome.weight) if by_weight else None,
        )
