"""A weighted sample of items that have no ids."""

import math
from heapq import heapify, heappush, heapreplace
from typing import Self

from assign.audit.base import Json, Pick, T, require
from assign.audit.positional import PositionalReservoir
from assign.audit.ranks import finite
from assign.audit.uniforms import Uniforms
from assign.errors import Invalid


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
