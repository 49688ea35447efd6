"""Samples of users with their events: k of them, or a fixed fraction."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Self

from assign.audit.reservoirs.base import Json, Pick, Reservoir, T, check_length, require
from assign.audit.reservoirs.keyed import (
    Entry,
    LowestRanks,
    RankedReservoir,
    entry_from_json,
    entry_to_json,
)
from assign.audit.reservoirs.ranks import Sampler, check_seed, unit_hash
from assign.errors import Invalid
from assign.stats.sample import Sample, Sampled, finite, inclusion_probability


class UserReservoir(RankedReservoir[T]):
    """The k users of smallest rank, each with up to `history_cap` events.

    The threshold only falls, so a user who is in the sample has been since their first event, and
    no history has a hole. A longer history is itself sampled by rank, which keeps it independent
    of order and keeps estimates unbiased.
    """

    method = "users"

    def __init__(self, sampler: Sampler) -> None:
        if sampler.kind != "users":
            raise Invalid(f"a {sampler.kind} sampler needs a KeyedReservoir", field="kind")
        super().__init__(sampler)
        self._users: LowestRanks[LowestRanks[T]] = LowestRanks(sampler.size)

    @property
    def threshold(self) -> float | None:
        """The rank of the (k+1)th user."""
        return self._users.threshold()

    def add(
        self,
        ids: Sequence[str],
        items: Sequence[T],
        *,
        user_ids: Sequence[str],
        positions: Sequence[int] | None = None,
    ) -> None:
        """Add a batch of events. Only the items that may be kept are read."""
        from assign.audit.reservoirs.batch_ranks import contenders

        check_length(items, len(ids), "items")
        check_length(user_ids, len(ids), "user_ids")
        positions = self._positions(len(ids), positions)
        for index, _, _ in contenders(self.sampler, user_ids, self._users.threshold):
            self._add(user_ids[index], ids[index], items[index], positions[index])
        self.seen += len(ids)

    def add_one(self, id: str, item: T, *, user_id: str, position: int | None = None) -> None:
        self._add(user_id, id, item, self.seen if position is None else position)
        self.seen += 1

    def _add(self, user_id: str, id: str, item: T, position: int) -> None:
        history = self._history(user_id)
        if history is not None:
            history.offer(Entry(id, self.sampler.history_rank(id), 0.0, item, position))

    def offer(self, user_id: str, entry: Entry[T]) -> None:
        """Take a row from `entries`, whose rank is its `history_rank`. `seen` does not change."""
        history = self._history(user_id)
        if history is not None:
            history.offer(entry)

    def _history(self, user_id: str) -> LowestRanks[T] | None:
        """None for a user who ranks too high to be kept."""
        if self._users.get(user_id) is None:
            history: LowestRanks[T] = LowestRanks(self.sampler.history_cap)
            self._users.offer(Entry(user_id, self.sampler.rank(user_id), 0.0, history))
        user = self._users.get(user_id)
        return None if user is None else user.item

    def entries(self) -> Iterator[tuple[str, Entry[T]]]:
        """The (user id, row) pairs worth storing: up to cap+1 rows for each of k+1 users."""
        return ((user.id, entry) for user in self._users for entry in user.item)

    def sample(self, *, received: int | None = None) -> Sample[T]:
        """`received` stands in for `seen` where the rows came from `offer`."""
        probability = inclusion_probability(self.threshold)
        events, capped = [], []
        for user in self._users.sampled():
            if user.item.threshold() is not None:
                capped.append(user.id)
            within = inclusion_probability(user.item.threshold())
            events += [
                Sampled(entry.id, entry.item, user.id, user.rank, 0.0, probability, within)
                for entry in user.item.sampled()
            ]
        received = self.seen if received is None else received
        return Sample("users", events, self.threshold, received, capped)

    def picks(self) -> list[Pick[T]]:
        users = self._users.sampled()
        return [Pick(entry.position, entry.item) for user in users for entry in user.item.sampled()]

    def contents(self) -> Json:
        rows = [{"user_id": user_id, **entry_to_json(entry)} for user_id, entry in self.entries()]
        return {"entries": rows}

    def restore(self, contents: Json, seen: int) -> None:
        for row in contents["entries"]:
            self.offer(row["user_id"], entry_from_json(row))
        require(len(list(self.entries())) == len(contents["entries"]), "it has surplus entries")
        self.seen = seen

    def absorb(self, other: Self, offset: int) -> None:
        for user_id, entry in other.entries():
            self.offer(user_id, replace(entry, position=entry.position + offset))
        self.seen += other.seen


class UserFraction(Reservoir[T]):
    """Every event of a fixed fraction of users. A larger fraction includes a smaller one's users.

    What `add` keeps grows with the input. `includes` and `select` keep nothing, for streaming.
    """

    method = "fraction"
    keyed = True

    def __init__(self, fraction: float, seed: str) -> None:
        if not 0 < finite(fraction, "fraction") <= 1:
            raise Invalid("must be above 0 and at most 1", field="fraction")
        check_seed(seed)
        super().__init__(seed)
        self.fraction = fraction
        self._picks: list[Pick[T]] = []

    def includes(self, user_id: str) -> bool:
        return unit_hash(self.seed, user_id) < self.fraction

    def select(self, user_ids: Sequence[str]) -> list[int]:
        """The indexes of the ids that are included."""
        from assign.audit.reservoirs.batch_ranks import unit_hashes

        indexes: list[int] = (
            (unit_hashes(self.seed, user_ids) < self.fraction).nonzero()[0].tolist()
        )
        return indexes

    def add(
        self, user_ids: Sequence[str], items: Sequence[T], *, positions: Sequence[int] | None = None
    ) -> None:
        check_length(items, len(user_ids), "items")
        positions = self._positions(len(user_ids), positions)
        self._picks += [Pick(positions[index], items[index]) for index in self.select(user_ids)]
        self.seen += len(user_ids)

    def picks(self) -> list[Pick[T]]:
        return list(self._picks)

    def settings(self) -> Json:
        return {"fraction": self.fraction}

    @classmethod
    def from_settings(cls, settings: Json, seed: str) -> Self:
        return cls(seed=seed, **settings)

    def contents(self) -> Json:
        return {"picks": [list(pick) for pick in self._picks]}

    def restore(self, contents: Json, seen: int) -> None:
        self._picks = [Pick(int(position), item) for position, item in contents["picks"]]
        self.seen = seen

    def absorb(self, other: Self, offset: int) -> None:
        self._picks += [Pick(position + offset, item) for position, item in other.picks()]
        self.seen += other.seen
