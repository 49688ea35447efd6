"""Who was exposed lately, in memory that stays bounded however many users there are."""

from operator import itemgetter
from time import time_ns
from typing import Any

from assign.engine import Attributes, Decision
from assign.engine.units import unit_of
from assign.sdk.attributes import Reads, is_sendable

GENERATION_SIZE = 100_000

# The group, the phase, the unit's id if it is not the user's, the time, the names of the attributes
# that targeting read, and then their values.
Entry = tuple[Any, ...]


class Exposed:
    """Holds the last `GENERATION_SIZE` pairs of experiment and user, and at most twice as many.

    A pair's key is its 64-bit hash, so a long id takes no more room than a short one. There is no
    lock: a race between threads at worst repeats an exposure, which the server ignores.
    """

    def __init__(self) -> None:
        self._young: dict[int, Entry] = {}
        self._old: dict[int, Entry] = {}
        self._targeted: set[str] = set()

    def add(self, key: int, decision: Decision, attributes: Attributes, reads: Reads) -> int | None:
        """Its time in nanoseconds, if it is new. `key` is `hash((experiment, user_id))`.

        A user who comes with another unit is new, as the server must learn that they belong to it.
        """
        young, now = self._young, None
        entry = young.get(key) or self._old.get(key)
        unit_id = reads.unit and unit_of(reads.unit, "", attributes)
        if (
            entry is None
            or entry[0] != decision.group
            or entry[1] != decision.phase
            or entry[2] != unit_id
        ):
            now, names = time_ns(), reads.names
            entry = decision.group, decision.phase, unit_id, now, names
            for name in names:
                value = attributes.get(name)
                entry += (value if type(value) is str else reads.copy(value),)
                self._targeted.add(decision.experiment)
        young[key] = entry
        if len(young) >= GENERATION_SIZE:
            self._old, self._young = young, {}
        return now

    def add_member(self, name: str, user_id: str, membership: Entry) -> bool:
        """Of a holdout. Whether it is new."""
        key, young = hash((name, user_id)), self._young
        is_new = (young.get(key) or self._old.get(key)) != membership
        young[key] = membership
        if len(young) >= GENERATION_SIZE:
            self._old, self._young = young, {}
        return is_new

    def attributes(self, user_id: str) -> dict[str, Any]:
        """Those that the user was exposed with. Between two experiments, the later one's."""
        keys = [hash((experiment, user_id)) for experiment in self._targeted.copy()]
        entries = filter(None, [self._young.get(key) or self._old.get(key) for key in keys])
        return {
            name: value
            for _, _, _, _, names, *values in sorted(entries, key=itemgetter(3))
            for name, value in zip(names, values, strict=True)
            if value is not None and is_sendable(value)
        }

    def unit_id(self, experiment: str, user_id: str) -> str | None:
        """The one that the user was last exposed with."""
        key = hash((experiment, user_id))
        entry = self._young.get(key) or self._old.get(key)
        return entry[2] if entry else None

    def mark_unsent(self, experiment: str, user_id: str) -> None:
        """The user's next exposure is new again. Their events still need the attributes."""
        key = hash((experiment, user_id))
        for generation in (self._young, self._old):
            if entry := generation.get(key):
                generation[key] = None, *entry[1:]

    def clear(self) -> None:
        self._young, self._old = {}, {}
