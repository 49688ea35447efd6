"""What the reviewed part of a sample says about everything that its group received."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, Literal, NamedTuple

from assign.stats.estimates import Estimate, difference, estimate_rate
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
    verdicts: tuple[str, ...]
    """The one that stands; none for a skipped item; several for an unresolved tie."""
    weight: float


@dataclass(frozen=True)
class Share:
    """`value` splits each tie evenly. `least` gives the verdict none of its ties, `most` all."""

    value: float
    least: Estimate
    most: Estimate

    @property
    def estimate(self) -> Estimate:
        """The interval holds whichever way the ties would be ruled."""
        return Estimate(self.value, self.least.low, self.most.high)

    def minus(self, other: "Share") -> Estimate:
        low, high = difference(self.least, other.most).low, difference(self.most, other.least).high
        return Estimate(self.value - other.value, low, high)


@dataclass(frozen=True)
class Reviewed:
    """The items before the first that has no outcome: a smaller sample, and as fair a one.

    Later items are left out even if reviewed, since what is left undone is seldom left at random.
    """

    sample: Sample[Outcome]

    @classmethod
    def of(
        cls, drawn: Sample[dict[str, Any]], outcomes: Mapping[str, tuple[str, ...]]
    ) -> "Reviewed":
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
        """The items that are settled on the verdict or, for None, skipped."""
        settled = () if verdict is None else (verdict,)
        return sum(event.item.verdicts == settled for event in self.sample.events)

    def tied(self, verdict: str | None = None) -> list[tuple[str, ...]]:
        """The unresolved items, or those of them that could go to the verdict."""
        ties = (event.item.verdicts for event in self.sample.events)
        return [tie for tie in ties if len(tie) > 1 and verdict in (None, *tie)]

    def rate(self, verdict: str | None, measure: Measure) -> Share | None:
        """A verdict's share of what was not skipped or, for None, the share that was skipped."""
        by_weight = measure != "count"

        def share(hit: Callable[[tuple[str, ...]], bool]) -> Estimate | None:
            return estimate_rate(
                # Old events weigh next to nothing, as small values do in a weighted sample.
                replace(self.sample, kind="weighted") if by_weight else self.sample,
                lambda outcome: hit(outcome.verdicts),
                None if verdict is None else lambda outcome: bool(outcome.verdicts),
                value=(lambda outcome: outcome.weight) if by_weight else None,
            )

        least = share(lambda verdicts: verdicts == (() if verdict is None else (verdict,)))
        if least is None:
            return None
        ties = set() if verdict is None else set(self.tied(verdict))
        most = (ties and share(lambda verdicts: verdict in verdicts)) or least
        parts = (part.value / len(tie) for tie in sorted(ties) if (part := share(tie.__eq__)))
        return Share(least.value + sum(parts), least, most)
