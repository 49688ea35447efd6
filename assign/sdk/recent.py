"""Memory of recent users that stays bounded however many there are."""

from typing import Generic, TypeVar

ValueT = TypeVar("ValueT")


class Recent(Generic[ValueT]):
    """Holds at least the last `size` keys put, and at most twice as many.

    Keys are 64-bit hashes, so a long id takes no more room than a short one. A race between
    threads can at worst forget a key early.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._young: dict[int, ValueT] = {}
        self._old: dict[int, ValueT] = {}

    def get(self, key: int) -> ValueT | None:
        return self._young.get(key) or self._old.get(key)

    def put(self, key: int, value: ValueT) -> ValueT | None:
        """Returns the value that it replaces."""
        young = self._young
        before = young.get(key) or self._old.get(key)
        young[key] = value
        if len(young) >= self._size:
            self._old, self._young = young, {}
        return before

    def forget(self, key: int) -> None:
        self._young.pop(key, None)
        self._old.pop(key, None)

    def clear(self) -> None:
        self._young, self._old = {}, {}
