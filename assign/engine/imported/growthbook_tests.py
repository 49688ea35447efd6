"""GrowthBook's tests of one attribute. Types are strict there: 1, "1" and true all differ."""

import operator
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeGuard

from assign.engine.definition import Attributes
from assign.engine.values import as_scalar
from assign.errors import Invalid

Test = Callable[[Any], bool]
_Compare = Callable[[Any, Any], Any]

_ORDER = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}
_COMPARISONS = _ORDER | {"eq": operator.eq}
_LISTS = (list, tuple, set, frozenset)
_NO_SCALAR = object()
_INDEX = re.compile(r"0|[1-9][0-9]{0,9}")

# Patterns with no repetition and one group cannot backtrack for long, whatever the attribute is,
# and Python and JavaScript read them alike.
_PLAIN = r"[^\\^$.|?*+()\[\]{}]|\\[!-/:-@\[-`{-~]"
_ATOM = rf"(?:{_PLAIN}|[.^$]|\[\^?(?:[0-9A-Za-z](?:-[0-9A-Za-z])?|[_. ])++\])"
_BRANCH = rf"{_ATOM}*+(?:\((?:\?:)?(?:{_ATOM}|\|)*+\){_ATOM}*+)?"
_SAFE_PATTERN = re.compile(rf"(?:\^\.\*)?{_BRANCH}(?:\|{_BRANCH})*")
_MAX_PATTERN = 1_000


def reader(name: str) -> Callable[[Attributes], object]:
    """A dot reaches inside an object or a list."""
    first, *steps = name.split(".")

    def read(attributes: Attributes) -> object:
        value = attributes.get(first)
        for step in steps:
            value = _inside(value, step)
        return as_scalar(value)

    return read


def _inside(value: object, step: str) -> object:
    if isinstance(value, Mapping):
        return value.get(step)
    if isinstance(value, list | tuple):
        if step == "length":
            return len(value)
        if _INDEX.fullmatch(step) and int(step) < len(value):
            return value[int(step)]
    return None


def _is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _identity(value: object) -> object:
    """Equal for the values that are strictly equal. Python alone would take true for 1."""
    if isinstance(value, bool):
        return (value,)
    value = as_scalar(value)  # An item of a list has not been through `reader`.
    return value if value is None or isinstance(value, str | int | float) else _NO_SCALAR


def _identity_in_any_case(value: object) -> object:
    identity = _identity(value)
    return identity.lower() if isinstance(identity, str) else identity


def _is(wanted: object) -> Test:
    identity = _identity(wanted)
    if identity is _NO_SCALAR:
        raise Invalid("needs a string, a number, a boolean or null")
    return lambda actual: _identity(actual) == identity


def _in(identify: Callable[[object], object], wanted: object) -> Test:
    if not isinstance(wanted, list) or _NO_SCALAR in (members := set(map(identify, wanted))):
        raise Invalid("needs a list of strings, numbers, booleans or nulls")

    def holds(actual: object) -> bool:
        if isinstance(actual, _LISTS):
            return not members.isdisjoint(map(identify, actual))
        return identify(actual) in members

    return holds


def _has(wanted: object) -> Test:
    if wanted is None or _identity(wanted) is _NO_SCALAR:
        raise Invalid("needs a string, a number or a boolean")
    matches = _is(wanted)
    return lambda actual: isinstance(actual, _LISTS) and any(map(matches, actual))


def _size(compare: _Compare, wanted: object) -> Test:
    if not _is_number(wanted):
        raise Invalid("needs a number")
    return lambda actual: isinstance(actual, _LISTS) and compare(len(actual), wanted)


def _ordered(compare: _Compare, wanted: object) -> Test:
    if _is_number(wanted):
        return lambda actual: _is_number(actual) and compare(actual, wanted)
    return _of_text(_utf16, compare, wanted, "needs a number or a string")


def _of_text(key: Callable[[str], object], compare: _Compare, wanted: object, need: str) -> Test:
    if not isinstance(wanted, str):
        raise Invalid(need)
    bound = key(wanted)
    return lambda actual: isinstance(actual, str) and compare(key(actual), bound)


def _utf16(text: str) -> bytes:
    return text.encode("utf-16-be", "surrogatepass")


def _version_text(version: str) -> str:
    """GrowthBook compares versions as text, with numbers right-aligned in five columns."""
    release = (version or "0").removeprefix("v").split("+")[0]
    parts = release.replace("-", ".").split(".")
    aligned = "-".join(f"{p:>5}" if p.isascii() and p.isdigit() else p for p in parts)
    return f"{aligned}-~" if len(parts) == 3 else aligned  # which sorts after its pre-releases


def _matches(flags: int, wanted: object) -> Test:
    if not isinstance(wanted, str) or len(wanted) > _MAX_PATTERN:
        raise Invalid(f"needs a pattern of at most {_MAX_PATTERN:,} characters")
    # At either end, `.*` changes only how long a search takes.
    pattern = wanted.removeprefix(".*")
    if pattern.endswith(".*") and not pattern.endswith("\\.*"):
        pattern = pattern.removesuffix(".*")
    if not _SAFE_PATTERN.fullmatch(pattern):
        raise Invalid(
            "takes patterns of text, dots, anchors, [a-z] and alternatives, with no repetition "
            f"other than .* at either end; {wanted!r} is not one"
        )
    try:
        search = re.compile(pattern, flags).search
    except re.error as error:
        raise Invalid(f"needs a valid pattern: {error}") from None
    return lambda actual: isinstance(actual, str) and search(actual) is not None


TESTS: dict[str, Callable[[Any], Test]] = {
    "is": _is,
    "in": partial(_in, _identity),
    "in_any_case": partial(_in, _identity_in_any_case),
    "has": _has,
    "matches": partial(_matches, 0),
    "matches_any_case": partial(_matches, re.IGNORECASE),
    **{name: partial(_ordered, compare) for name, compare in _ORDER.items()},
    **{f"size_{name}": partial(_size, compare) for name, compare in _COMPARISONS.items()},
    **{
        f"version_{name}": partial(_of_text, _version_text, compare, need="needs a string")
        for name, compare in _COMPARISONS.items()
    },
}
