"""GrowthBook's tests of one attribute. Types are strict there: 1, "1" and true all differ.

Those that begin `js_` convert types first, as its JavaScript SDK 1.x does.
"""

import operator
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeGuard

from assign.engine.definition import Attributes
from assign.engine.imported.javascript import to_boolean, to_number, to_string
from assign.engine.values import as_scalar, is_list
from assign.errors import Invalid

Test = Callable[[Any], bool]
_Compare = Callable[[Any, Any], Any]

_ORDER = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}
_COMPARISONS = _ORDER | {"eq": operator.eq}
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
        if is_list(actual):
            return not members.isdisjoint(map(identify, actual))
        return identify(actual) in members

    return holds


def _has(wanted: object) -> Test:
    if wanted is None or _identity(wanted) is _NO_SCALAR:
        raise Invalid("needs a string, a number or a boolean")
    matches = _is(wanted)
    return lambda actual: is_list(actual) and any(map(matches, actual))


def _size(compare: _Compare, wanted: object) -> Test:
    if not _is_number(wanted):
        raise Invalid("needs a number")
    return lambda actual: is_list(actual) and compare(len(actual), wanted)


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


def _js_is(wanted: object) -> Test:
    if isinstance(wanted, bool):
        return lambda actual: actual is not None and to_boolean(actual) is wanted
    if isinstance(wanted, str):
        return lambda actual: to_string(actual) == wanted
    if _is_number(wanted):
        return lambda actual: to_number(actual) == to_number(wanted)
    return _is(wanted)


def _js_has(wanted: object) -> Test:
    _has(wanted)  # which checks the value
    matches = _js_is(wanted)
    return lambda actual: is_list(actual) and any(map(matches, map(as_scalar, actual)))


def _js_ordered(compare: _Compare, wanted: object) -> Test:
    as_texts, bound = _ordered(compare, wanted), to_number(wanted)

    def holds(actual: object) -> bool:
        if isinstance(wanted, str) and not (actual is None or isinstance(actual, int | float)):
            return as_texts(to_string(actual))
        return bool(compare(to_number(actual), bound))

    return holds


def _js_version(actual: object) -> str:
    return to_string(actual) if _is_number(actual) or isinstance(actual, str) else "0"


def _converting(convert: Callable[[object], str], test: str, wanted: object) -> Test:
    holds = TESTS[test](wanted)
    return lambda actual: holds(convert(actual))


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
    "js_is": _js_is,
    "js_has": _js_has,
    **{f"js_{name}": partial(_js_ordered, compare) for name, compare in _ORDER.items()},
    **{f"js_{t}": partial(_converting, to_string, t) for t in ("matches", "matches_any_case")},
    **{f"js_version_{n}": partial(_converting, _js_version, f"version_{n}") for n in _COMPARISONS},
}
