"""The k+1 smallest ranks of a stream, one entry for each id.

What it holds depends only on the set of entries offered, never on their order or repetition.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from heapq import heapify, heappop, heappush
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
        """Whether this takes the place of an entry with the same id."""
        if self.rank != rival.rank:
            return self.rank < rival.rank
        return self._content() < rival._content()

    def _content(self) -> tuple[str, float]:
        return tie_break(self.item), self.log_weight


class _Descending(str):
    """Puts the largest id on top of the heap, among equal ranks."""

    __slots__ = ()
    __lt__ = str.__gt__


class LowestRanks(Generic[T]):
    def __init__(self, size: int) -> None:
        self.size = size
        self._entries: dict[str, Entry[T]] = {}
        # (−rank, id), worst on top. A rank that an id has since bettered may linger, never on top.
        self._heap: list[tuple[float, _Descending]] = []

    def __iter__(self) -> Iterator[Entry[T]]:
        """In rank order, the one that sets the threshold included."""
        return iter(sorted(self._entries.values(), key=lambda entry: (entry.rank, entry.id)))

    def get(self, id: str) -> Entry[T] | None:
        return self._entries.get(id)

    def sampled(self) -> list[Entry[T]]:
        return list(self)[: self.size]

    def threshold(self) -> float | None:
        return -self._heap[0][0] if len(self._entries) > self.size else None

    def offer(self, entry: Entry[T]) -> None:
        entries, heap = self._entries, self._heap
        key = (-entry.rank, _Descending(entry.id))
        rival = entries.get(entry.id)
        if rival is None:
            if len(entries) > self.size:
                if key < heap[0]:
                    return
                del entries[heappop(heap)[1]]
        elif not entry.beats(rival):
            return
        entries[entry.id] = entry
        if rival is None or entry.rank < rival.rank:
            heappush(heap, key)
        if len(heap) > len(entries):
            self._drop_bettered_ranks()

    def _drop_bettered_ranks(self) -> None:
        entries, heap = self._entries, self._heap
        if len(heap) > 2 * len(entries):
            heap[:] = [(-entry.rank, _Descending(id)) for id, entry in entries.items()]
            heapify(heap)
        while entries[heap[0][1]].rank != -heap[0][0]:
            heappop(heap)
