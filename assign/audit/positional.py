"""Uniform samples of items that have no ids. Each reservoir has its own seeded generator.

Which positions are kept depends on the seed and the number of items alone, so two files of equal
length, sampled with one seed, give matching lines.
"""

import math
import sys
from collections.abc import Iterable
from itertools import count, islice
from typing import Self

from assign.audit.base import Json, Pick, Reservoir, T, require
from assign.audit.ranks import check_count, check_seed
from assign.audit.uniforms import Uniforms
from assign.errors import Invalid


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
