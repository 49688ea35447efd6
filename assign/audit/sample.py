"""A finished keyed sample: the events, each with the probability that it had of being there."""

from dataclasses import dataclass, field, replace
from typing import Generic

from assign.audit.base import T
from assign.audit.ranks import Kind, inclusion_probability
from assign.errors import Invalid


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
    """Events in rank order. `threshold` is the first rank left out, or None if none was."""

    kind: Kind
    events: list[Sampled[T]]
    threshold: float | None
    received: int
    capped_users: list[str] = field(default_factory=list)

    def first(self, count: int) -> "Sample[T]":
        """The smaller sample made of the first `count` events, or users, by rank."""
        if count < 0:
            raise Invalid("must not be negative", field="size")
        ranks = {event.unit: event.rank for event in self.events}
        if count >= len(ranks):
            return self
        units = list(ranks)
        kept, threshold = set(units[:count]), ranks[units[count]]
        events = [
            replace(event, unit_probability=inclusion_probability(threshold, event.log_weight))
            for event in self.events
            if event.unit in kept
        ]
        capped = [user for user in self.capped_users if user in kept]
        return Sample(self.kind, events, threshold, self.received, capped)
