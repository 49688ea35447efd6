"""What every reservoir can do: list its items, be saved, and take in another of its type."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

from assign.audit.reservoirs.ranks import unit_hash
from assign.errors import Invalid

T = TypeVar("T")
Json = dict[str, Any]


class Uniforms:
    """Each group has one, and a `random.Random` would take 2.5 KB and be slow to seed."""

    __slots__ = ("_count", "_seed")

    def __init__(self, *parts: object) -> None:
        self._seed = ":".join(map(str, parts))
        self._count = 0

    def draw(self) -> float:
        """Strictly between 0 and 1."""
        self._count += 1
        return unit_hash(self._seed, str(self._count))


class Pick(NamedTuple, Generic[T]):
    position: int
    item: T


class Reservoir(ABC, Generic[T]):
    """`seen` counts every item offered, repeats and ineligible ones included."""

    method: ClassVar[str]
    # Keyed reservoirs merge only under one seed, positional ones only under different seeds.
    keyed: bool

    def __init__(self, seed: str) -> None:
        self.seed = seed
        self.seen = 0
        self.merged_seeds: list[str] = []

    def items(self, *, shuffle: bool = True) -> list[T]:
        """The sample, shuffled by the seed or else in input order."""
        picks = self.picks()
        if shuffle:
            uniforms = Uniforms("shuffle", self.seed)
            picks.sort(key=lambda _: uniforms.draw())
        else:
            picks.sort(key=lambda pick: pick.position)
        return [pick.item for pick in picks]

    @abstractmethod
    def picks(self) -> list[Pick[T]]:
        """The sampled items with their positions in the input, counted from 0."""

    @abstractmethod
    def settings(self) -> Json:
        """What must be equal, beside the method, for two reservoirs to merge."""

    @classmethod
    @abstractmethod
    def from_settings(cls, settings: Json, seed: str) -> Self:
        """An empty reservoir."""

    @abstractmethod
    def contents(self) -> Json:
        """What was kept, in JSON's types."""

    @abstractmethod
    def restore(self, contents: Json, seen: int) -> None:
        """Fill an empty reservoir. Raises ValueError if the contents cannot be right."""

    @abstractmethod
    def absorb(self, other: Self, offset: int) -> None:
        """One step of `merge`, which does the checks. `offset` moves `other`'s positions."""

    def _positions(self, count: int, positions: Sequence[int] | None) -> Sequence[int]:
        if positions is None:
            return range(self.seen, self.seen + count)
        check_length(positions, count, "positions")
        return positions


def check_length(column: Sequence[object], count: int, field: str) -> None:
    if len(column) != count:
        raise Invalid(f"got {len(column):,} for {count:,} ids", field=field)


def require(condition: bool, fault: str) -> None:
    if not condition:
        raise ValueError(fault)
