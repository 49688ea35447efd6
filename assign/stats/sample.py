"""A finished keyed sample: the events, each with the probability that it had of being there."""

import math
from dataclasses import dataclass, field, replace
from typing import Generic, Literal, TypeVar, get_args

from assign.errors import Invalid

T = TypeVar("T")

Kind = Literal["uniform", "weighted", "recent", "users"]
KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(frozen=True, slots=True)
class Sampled(Generic[T]):
    """`unit` is what was ranked: the event's id, or its user's id in a `users` sample.

    `history_probability` is below 1 only for the events of a user who has more than the cap.
    """

    id: str
    item: T
    unit: str
    rank: float
    log_weight: float
    unit_probability: float
    history_probability: float = 1.0

    @property
    def probability(self) -> float:
        return self.unit_probability * self.history_probability


@dataclass(frozen=True, slots=True)
class Sample(Generic[T]):
    """Events in rank order. `threshold` is the first rank left out, or None if none was.

    `erased` counts the events, or users, that ranked in it and were erased. The rest is a fair
    sample of everyone else.

    Of all that were `received`, `valued` had a value and `zeros` had the value 0, and `total` is
    the sum. Each is None where nothing counted it. With `has_repeats`, a sample showed that events
    had been counted again, and all four are estimates.
    """

    kind: Kind
    events: list[Sampled[T]]
    threshold: float | None
    received: int
    capped_users: list[str] = field(default_factory=list)
    erased: int = 0
    total: float | None = None
    valued: int | None = None
    zeros: int | None = None
    has_repeats: bool = False

    def first(self, count: int) -> "Sample[T]":
        """The smaller sample made of the first `count` events, or users, by rank."""
        if count < 0:
            raise Invalid("must not be negative", field="size")
        ranks = {event.unit: event.rank for event in self.events}
        if count >= len(ranks):
            return self
        units = list(ranks)
        return self._only(set(units[:count]), ranks[units[count]])

    def below(self, threshold: float | None) -> "Sample[T]":
        """The smaller sample that ends at a rank, which may be that of an event not seen here."""
        if threshold is None or (self.threshold is not None and self.threshold <= threshold):
            return self
        ranks = {event.unit: event.rank for event in self.events if event.rank < threshold}
        kept = {unit for unit, rank in ranks.items() if not same_rank(rank, threshold)}
        return self._only(kept, threshold)

    def _only(self, kept: set[str], threshold: float) -> "Sample[T]":
        events = [
            replace(event, unit_probability=inclusion_probability(threshold, event.log_weight))
            for event in self.events
            if event.unit in kept
        ]
        capped = [user for user in self.capped_users if user in kept]
        return replace(self, events=events, threshold=threshold, capped_users=capped)


def same_rank(first: float | None, second: float | None) -> bool:
    """Two systems' logarithms can differ in the last bit."""
    if first is None or second is None:
        return first is second
    return math.isclose(first, second, rel_tol=1e-14, abs_tol=1e-12)


def inclusion_probability(threshold: float | None, log_weight: float = 0.0) -> float:
    """`threshold` is the first rank left out, or None when nothing was left out."""
    if threshold is None:
        return 1.0
    # The result is exactly 1 well before the clamp, which keeps exp from overflowing.
    return -math.expm1(-math.exp(min(threshold + log_weight, 10.0)))


def finite(number: float, field: str) -> float:
    try:
        if math.isfinite(number):
            return float(number)
    except (TypeError, OverflowError):
        pass
    raise Invalid("must be a finite number", field=field)
