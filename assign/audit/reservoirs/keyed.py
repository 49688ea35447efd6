"""The reservoir of the `uniform`, `weighted` and `recent` kinds: a stream's k+1 smallest ranks.

What it holds depends only on the set of entries offered, never on their order or repetition.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from heapq import heapify, heappop, heappush
from typing import TYPE_CHECKING, Any, Generic, Self

from assign.audit.reservoirs.base import Json, Pick, Reservoir, T, check_length, require
from assign.audit.reservoirs.ranks import Sampler, tie_break
from assign.errors import Invalid
from assign.stats.sample import Sample, Sampled, finite, inclusion_probability

if TYPE_CHECKING:
    from assign.audit.reservoirs.batch_ranks import Numbers

_SETTINGS = [field.name for field in fields(Sampler) if field.name != "seed"]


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


class RankedReservoir(Reservoir[T]):
    """A reservoir that a `Sampler` defines."""

    keyed = True

    def __init__(self, sampler: Sampler) -> None:
        super().__init__(sampler.seed)
        self.sampler = sampler

    def settings(self) -> Json:
        return {name: getattr(self.sampler, name) for name in _SETTINGS}

    @classmethod
    def from_settings(cls, settings: Json, seed: str) -> Self:
        return cls(Sampler(seed=seed, **settings))


class KeyedReservoir(RankedReservoir[T]):
    """Order, batching, repeats and merging cannot change its sample. Items must be JSON-able."""

    method = "keyed"

    def __init__(self, sampler: Sampler) -> None:
        if sampler.kind == "users":
            raise Invalid("a users sampler needs a UserReservoir", field="kind")
        super().__init__(sampler)
        self._lowest: LowestRanks[T] = LowestRanks(sampler.size)

    @property
    def threshold(self) -> float | None:
        """The (k+1)th rank. An event that ranks above it can be dropped unseen."""
        return self._lowest.threshold()

    def add(
        self,
        ids: Sequence[str],
        items: Sequence[T],
        *,
        values: "Numbers | None" = None,
        times: "Numbers | None" = None,
        positions: Sequence[int] | None = None,
    ) -> None:
        """Add a batch, or raise and add none of it. Only the items that may be kept are read."""
        from assign.audit.reservoirs.batch_ranks import contenders

        check_length(items, len(ids), "items")
        positions = self._positions(len(ids), positions)
        found = contenders(self.sampler, ids, self._lowest.threshold, values=values, times=times)
        for index, rank, log_weight in found:
            self._lowest.offer(Entry(ids[index], rank, log_weight, items[index], positions[index]))
        self.seen += len(ids)

    def add_one(
        self,
        id: str,
        item: T,
        *,
        value: float | None = None,
        time: float | None = None,
        position: int | None = None,
    ) -> None:
        log_weight = self.sampler.log_weight(value, time)
        if log_weight is not None:
            rank, threshold = self.sampler.rank(id, log_weight), self._lowest.threshold()
            if threshold is None or rank <= threshold:
                position = self.seen if position is None else position
                self._lowest.offer(Entry(id, rank, log_weight, item, position))
        self.seen += 1

    def offer(self, entry: Entry[T]) -> None:
        """Take a row that was ranked before, such as a stored one. `seen` does not change."""
        self._lowest.offer(entry)

    def entries(self) -> list[Entry[T]]:
        """The rows worth storing: up to k+1, in rank order."""
        return list(self._lowest)

    def sample(self, *, received: int | None = None) -> Sample[T]:
        """`received` stands in for `seen` where the rows came from `offer`."""
        threshold = self.threshold
        events = [
            Sampled(
                entry.id,
                entry.item,
                entry.id,
                entry.rank,
                entry.log_weight,
                inclusion_probability(threshold, entry.log_weight),
            )
            for entry in self._lowest.sampled()
        ]
        received = self.seen if received is None else received
        return Sample(self.sampler.kind, events, threshold, received)

    def picks(self) -> list[Pick[T]]:
        return [Pick(entry.position, entry.item) for entry in self._lowest.sampled()]

    def contents(self) -> Json:
        return {"entries": [entry_to_json(entry) for entry in self._lowest]}

    def restore(self, contents: Json, seen: int) -> None:
        for row in contents["entries"]:
            self.offer(entry_from_json(row))
        require(len(self.entries()) == len(contents["entries"]), "it has surplus entries")
        self.seen = seen

    def absorb(self, other: Self, offset: int) -> None:
        for entry in other.entries():
            self.offer(replace(entry, position=entry.position + offset))
        self.seen += other.seen


def entry_to_json(entry: Entry[Any]) -> Json:
    return {name: getattr(entry, name) for name in ("id", "rank", "log_weight", "position", "item")}


def entry_from_json(row: Json) -> Entry[Any]:
    require(type(row["id"]) is str and type(row["position"]) is int, "an entry is mistyped")
    rank, log_weight = finite(row["rank"], "rank"), finite(row["log_weight"], "log_weight")
    return Entry(row["id"], rank, log_weight, row["item"], row["position"])
