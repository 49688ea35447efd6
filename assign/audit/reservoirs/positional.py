"""Uniform and weighted samples of items that have no ids. Each has its own seeded generator.

A uniform sample's positions depend on the seed and the number of items alone, so two files of equal
length, sampled with one seed, give matching lines.
"""

import math
import sys
from collections.abc import Iterable
from heapq import heapify, heappush, heapreplace
from itertools import count, islice
from typing import Self

from assign.audit.reservoirs.base import Json, Pick, Reservoir, T, Uniforms, require
from assign.audit.reservoirs.ranks import check_count, check_seed
from assign.errors import Invalid
from assign.stats.sample import finite


class PositionalReservoir(Reservoir[T]):
    keyed = False

    def __init__(self, size: int, seed: str) -> None:
        check_count(size, "size")
        check_seed(seed)
        super().__init__(seed)
        self.size = size
        self._random = Uniforms("sample", seed).draw

    def settings(self) -> Json:
        return {"size": self.size}

    @classmethod
    def from_settings(cls, settings: Json, seed: str) -> Self:
        return cls(seed=seed, **settings)

    def _resume(self, seen: int) -> None:
        """Go on with fresh random numbers: the old ones chose what is already kept."""
        self.seen = seen
        self._random = Uniforms("resume", seen, self.seed).draw

    def _log_uniform(self) -> float:
        """ln u, finite and below 0."""
        return math.log(self._random())


class AlgorithmR(PositionalReservoir[T]):
    """The nth item replaces a random one with probability k/n."""

    method = "algorithm-r"

    def __init__(self, size: int, seed: str) -> None:
        super().__init__(size, seed)
        self._picks: list[Pick[T]] = []

    def add(self, item: T, *, position: int | None = None) -> None:
        seen = self.seen
        self.seen = seen + 1
        if seen < self.size:
            self._picks.append(Pick(seen if position is None else position, item))
        elif (index := int(self._random() * (seen + 1))) < self.size:
            self._picks[index] = Pick(seen if position is None else position, item)

    def extend(self, items: Iterable[T]) -> None:
        for item in items:
            self.add(item)

    def picks(self) -> list[Pick[T]]:
        return list(self._picks)

    def contents(self) -> Json:
        return {"picks": [list(pick) for pick in self._picks]}

    def restore(self, contents: Json, seen: int) -> None:
        self._picks = [Pick(int(position), item) for position, item in contents["picks"]]
        require(len(self._picks) == min(seen, self.size), "its items do not match its count")
        self._resume(seen)

    def absorb(self, other: Self, offset: int) -> None:
        sides = [self._picks, [Pick(position + offset, item) for position, item in other.picks()]]
        unpicked = [self.seen, other.seen]
        random = Uniforms("merge", self.seen, other.seen, self.seed).draw
        self._picks = []
        for _ in range(min(self.size, sum(unpicked))):
            side = 0 if random() * sum(unpicked) < unpicked[0] else 1
            unpicked[side] -= 1
            picks = sides[side]
            index = int(random() * len(picks))
            picks[index], picks[-1] = picks[-1], picks[index]
            self._picks.append(picks.pop())
        self._resume(self.seen + other.seen)


class AlgorithmL(AlgorithmR[T]):
    """As fair as Algorithm R, but it draws how many items to pass over.

    `gap` is the number of coming items that will not be kept. A reader may `skip` up to that many
    without building them, and then `add` the next.
    """

    method = "algorithm-l"

    def __init__(self, size: int, seed: str) -> None:
        super().__init__(size, seed)
        self.gap = 0
        # Picture a uniform key on each item: this is ln of the largest key among those kept.
        self._log_bar = 0.0

    def skip(self, count: int) -> None:
        if not 0 <= count <= self.gap:
            raise Invalid(f"cannot skip {count:,} items when the gap is {self.gap:,}")
        self.gap -= count
        self.seen += count

    def add(self, item: T, *, position: int | None = None) -> None:
        seen = self.seen
        self.seen = seen + 1
        if self.gap:
            self.gap -= 1
            return
        pick = Pick(seen if position is None else position, item)
        if seen < self.size:
            self._picks.append(pick)
        else:
            self._picks[int(self._random() * self.size)] = pick
        if self.seen >= self.size:
            self._log_bar += self._log_uniform() / self.size
            self._draw_gap()

    def extend(self, items: Iterable[T]) -> None:
        numbers = count(self.seen)
        numbered = zip(items, numbers, strict=False)
        try:
            while found := next(islice(numbered, self.gap, None), None):
                self.skip(self.gap)
                self.add(found[0])
        finally:
            self.skip(next(numbers) - self.seen)

    def _draw_gap(self) -> None:
        if self._log_bar > -1:
            log_miss = math.log(-math.expm1(self._log_bar))
        else:
            log_miss = math.log1p(-math.exp(self._log_bar))
        self.gap = min(int(self._log_uniform() / log_miss), sys.maxsize)

    def _resume(self, seen: int) -> None:
        super()._resume(seen)
        if seen >= self.size:
            # The kth smallest of `seen` keys is independent of which items hold the k smallest.
            log_above = sum(self._log_uniform() / (seen - index) for index in range(self.size))
            self._log_bar = min(math.log(-math.expm1(log_above)), -(2**-54))
            self._draw_gap()


class WeightedReservoir(PositionalReservoir[T]):
    """k draws without replacement, each in proportion to the absolute weight.

    An item whose weight is None or 0 is never kept. One pick follows the running-sum rule; more
    are the k smallest of ln(−ln u) − ln w, with u from the generator.
    """

    method = "weighted"

    def __init__(self, size: int, seed: str) -> None:
        super().__init__(size, seed)
        self.total_weight = 0.0
        # (−rank, arrival, pick), so that the worst is on top and items are never compared.
        self._heap: list[tuple[float, int, Pick[T]]] = []

    def add(self, item: T, weight: float | None, *, position: int | None = None) -> None:
        arrival = self.seen
        weight = 0.0 if weight is None else abs(finite(weight, "weight"))
        self._add_weight(weight)
        self.seen += 1
        if not weight:
            return
        position = arrival if position is None else position
        if self.size > 1:
            self._offer(math.log(weight) - math.log(-self._log_uniform()), arrival, position, item)
        elif self._random() < weight / self.total_weight:
            self._heap = [(0.0, arrival, Pick(position, item))]

    def _add_weight(self, weight: float) -> None:
        total = self.total_weight + weight
        if total == math.inf:
            raise Invalid("the weights add up to more than 1.8e308", field="weight")
        self.total_weight = total

    def _offer(self, merit: float, arrival: int, position: int, item: T) -> None:
        if len(self._heap) < self.size:
            heappush(self._heap, (merit, arrival, Pick(position, item)))
        elif merit > self._heap[0][0]:
            heapreplace(self._heap, (merit, arrival, Pick(position, item)))

    def picks(self) -> list[Pick[T]]:
        return [pick for _, _, pick in sorted(self._heap, reverse=True)]

    def contents(self) -> Json:
        rows = [[merit, arrival, *pick] for merit, arrival, pick in sorted(self._heap)]
        return {"total_weight": self.total_weight, "picks": rows}

    def restore(self, contents: Json, seen: int) -> None:
        self.total_weight = finite(contents["total_weight"], "total_weight")
        self._heap = [
            (finite(merit, "rank"), int(arrival), Pick(int(position), item))
            for merit, arrival, position, item in contents["picks"]
        ]
        heapify(self._heap)
        require(len(self._heap) <= min(seen, self.size), "its items do not match its count")
        require(self.total_weight > 0 if self._heap else not self.total_weight, "its sum is wrong")
        self._resume(seen)

    def absorb(self, other: Self, offset: int) -> None:
        self._add_weight(other.total_weight)
        random = Uniforms("merge", self.seen, other.seen, self.seed).draw
        for merit, arrival, (position, item) in other._heap:
            if self.size > 1:
                self._offer(merit, self.seen + arrival, position + offset, item)
            elif random() < other.total_weight / self.total_weight:
                self._heap = [(0.0, self.seen + arrival, Pick(position + offset, item))]
        self._resume(self.seen + other.seen)
