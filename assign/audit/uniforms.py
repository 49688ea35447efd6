"""The seeded generator behind shuffles and samples by position."""

from assign.audit.ranks import unit_hash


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
