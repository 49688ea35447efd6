"""The reservoir of the `uniform`, `weighted` and `recent` kinds."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, Self

from assign.audit.base import Json, Pick, Reservoir, T, check_length, require
from assign.audit.ranks import Sampler, finite, inclusion_probability
from assign.audit.sample import Sample, Sampled
from assign.audit.slots import Entry, LowestRanks
from assign.errors import Invalid

if TYPE_CHECKING:
    from assign.audit.batch import Numbers

_SETTINGS = [field.name for field in fields(Sampler) if field.name != "seed"]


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
        from assign.audit.batch import contenders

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
