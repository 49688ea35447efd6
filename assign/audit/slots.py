"""The k+1 smallest ranks of a stream, one slot for each id.

What it holds depends only on the set of entries offered, never on their order or repetition.
"""

from bisect import bisect_left, insort
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Generic

from assign.audit.base import T
from assign.audit.ranks import tie_break


@dataclass(frozen=True, slots=True)
class Entry(Generic[T]):
    """One row of a reservoir. Rows are ordered by (rank, id)."""

    id: str
    rank: float
    log_weight: float
    item: T
    position: int = field(default=0, compare=False)

    def beats(self, rival: "Entry[T]") -> bool:
        """Whether this takes the slot from an entry with the same id."""
        if self.rank != rival.rank:
            return self.rank < rival.rank
        return self._content() < rival._content()

    def _content(self) -> tuple[str, float]:
        return tie_break(self.item), self.log_weight


class Slots(Generic[T]):
    def __init__(self, size: int) -> None:
        self.size = size
        self._entries: dict[str, Entry[T]] = {}
        self._order: list[tuple[float, str]] = []

    def __iter__(self) -> Iterator[Entry[T]]:
        """In rank order, the one that sets the threshold included."""
        return (self._entries[id] for _, id in self._order)

    def get(self, id: str) -> Entry[T] | None:
        return self._entries.get(id)

    def sampled(self) -> list[Entry[T]]:
        return list(self)[: self.size]

    def threshold(self) -> float | None:
        return self._order[-1][0] if len(self._order) > self.size else None

    def offer(self, entry: Entry[T]) -> None:
        order, key = self._order, (entry.rank, entry.id)
        rival = self._entries.get(entry.id)
        if rival is not None:
            if not entry.beats(rival):
                return
            del order[bisect_left(order, (rival.rank, rival.id))]
        elif len(order) > self.size:
            if key > order[-1]:
                return
            del self._entries[order.pop()[1]]
        insort(order, key)
        self._entries[entry.id] = entry
