"""From a user id to a slot, as other systems do it. Changing anything here moves their users."""

from collections.abc import Callable, Iterable
from functools import partial

from mmh3 import mmh3_32_uintdigest

from assign.engine.definition import HashDefinition
from assign.errors import Invalid

Slot = Callable[[str], int]
_Characters = Callable[[str], Iterable[int]]

_FNV_OFFSET, _FNV_PRIME = 0x811C9DC5, 0x01000193


def compile_hash(definition: HashDefinition) -> Slot:
    """The function's result is from 0 to `slots` − 1."""
    function, slots = definition["function"], definition["slots"]
    if function not in FUNCTIONS:
        raise Invalid(f"unknown hash function {function!r}")
    if type(slots) is not int or slots < 1:
        raise Invalid("a hash needs at least one slot")
    return FUNCTIONS[function](definition["seed"], slots)


def _fnv(characters: Iterable[int], state: int = _FNV_OFFSET) -> int:
    for character in characters:
        state = ((state ^ character) * _FNV_PRIME) & 0xFFFFFFFF
    return state


def _utf16_units(text: str) -> Iterable[int]:
    if text.isascii():
        return text.encode()
    data = text.encode("utf-16-be")
    return [high << 8 | low for high, low in zip(data[::2], data[1::2], strict=True)]


def _code_points(text: str) -> Iterable[int]:
    return map(ord, text)


def _growthbook_v1(characters: _Characters, seed: str, slots: int) -> Slot:
    suffix = list(characters(seed))
    return lambda user_id: _fnv(suffix, _fnv(characters(user_id))) % slots


def _growthbook_v2(characters: _Characters, seed: str, slots: int) -> Slot:
    seeded = _fnv(characters(seed))
    return lambda user_id: _fnv(b"%d" % _fnv(characters(user_id), seeded)) % slots


def _unleash(murmur_seed: int, seed: str, slots: int) -> Slot:
    prefix = f"{seed}:".encode()
    return lambda user_id: mmh3_32_uintdigest(prefix + user_id.encode(), murmur_seed) % slots


FUNCTIONS: dict[str, Callable[[str, int], Slot]] = {
    "growthbook_v1": partial(_growthbook_v1, _utf16_units),
    "growthbook_v2": partial(_growthbook_v2, _utf16_units),
    "growthbook_v1_code_points": partial(_growthbook_v1, _code_points),
    "growthbook_v2_code_points": partial(_growthbook_v2, _code_points),
    "unleash_rollout": partial(_unleash, 0),
    "unleash_variant": partial(_unleash, 86028157),
}
