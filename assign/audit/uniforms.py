"""The seeded generator behind shuffles and samples by position."""

from mmh3 import mmh3_x64_128_utupledigest

from assign.audit.ranks import utf8


class Uniforms:
    """The nth number is `unit_hash` of n, under the parts joined by colons.

    Each group has one, and a `random.Random` would take 2.5 KB and ten times as long to seed.
    """

    __slots__ = ("_count", "_prefix")

    def __init__(self, *parts: object) -> None:
        self._prefix = utf8(":".join(map(str, parts)))
        self._count = 0

    def draw(self) -> float:
        """Strictly between 0 and 1."""
        self._count = count = self._count + 1
        low = mmh3_x64_128_utupledigest(b"%b:%d" % (self._prefix, count))[0]
        return ((low >> 12) + 0.5) / 2**52
