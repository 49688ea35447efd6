"""Unleash's tests of one context field. Everything is text there, and lists count as absent."""

import operator
import re
import sys
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Any

from assign.engine.definition import Attributes
from assign.engine.values import as_scalar
from assign.errors import Invalid

Test = Callable[[Any], bool]
_Compare = Callable[[Any, Any], Any]

_ORDER = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}
_TEXT_TESTS: dict[str, _Compare] = {
    "starts_with": str.startswith,
    "ends_with": str.endswith,
    "contains": operator.contains,
}
_NUMBER = re.compile(
    r"[+-]?((\d++(\.\d*+)?|\.\d++)(e[+-]?\d++)?|inf|infinity)", re.ASCII | re.IGNORECASE
)
_WHOLE = r"(0|[1-9]\d{0,19})"
_IDENTIFIERS = r"[0-9A-Za-z-]++(?:\.[0-9A-Za-z-]++)*+"
_SEMVER = re.compile(
    rf"{_WHOLE}\.{_WHOLE}\.{_WHOLE}(?:-({_IDENTIFIERS}))?(?:\+{_IDENTIFIERS})?", re.ASCII
)


def reader(name: str) -> Callable[[Attributes], object]:
    return lambda attributes: _as_text(as_scalar(attributes.get(name)))


def _as_text(value: object) -> str | None:
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int) and -(2**63) <= value < 2**64:
        return f"{value:d}"
    if not isinstance(value, int | float) or not abs(value) <= sys.float_info.max:
        return None
    # A float keeps its point, and has an exponent from 1e16 up and below 1e-5.
    text = repr(float(value))
    return f"{Decimal(text):f}" if text.endswith("e-05") else text.replace("e-0", "e-")


def _strings(wanted: object) -> list[str]:
    if not isinstance(wanted, list) or not all(isinstance(item, str) for item in wanted):
        raise Invalid("needs a list of strings")
    return wanted


def _in(wanted: object) -> Test:
    return frozenset(_strings(wanted)).__contains__


def _with_any(compare: _Compare, fold: Callable[[str], str], wanted: object) -> Test:
    parts = list(map(fold, _strings(wanted)))

    def holds(actual: str | None) -> bool:
        return actual is not None and any(map(partial(compare, fold(actual)), parts))

    return holds


def _number(text: str) -> float | None:
    return float(text) if _NUMBER.fullmatch(text) else None


def _is_near(actual: float, wanted: float) -> bool:
    return abs(actual - wanted) < sys.float_info.epsilon


def _version(text: str) -> object:
    """Semantic Versioning to the letter: "v1.2.3", "1.2" and "01.2.3" are not versions."""
    match = _SEMVER.fullmatch(text)
    if not match or max(release := tuple(map(int, match.group(1, 2, 3)))) >= 2**64:
        return None
    parts = match[4].split(".") if match[4] else []
    if any(part.isdigit() and part != "0" and part[0] == "0" for part in parts):
        return None
    return release, not parts, [(0, len(p), p) if p.isdigit() else (1, 0, p) for p in parts]


def _comparison(read: Callable[[str], Any], need: str, compare: _Compare, wanted: object) -> Test:
    if not isinstance(wanted, str) or (bound := read(wanted)) is None:
        raise Invalid(f"needs {need}")

    def holds(actual: str | None) -> bool:
        return actual is not None and (value := read(actual)) is not None and compare(value, bound)

    return holds


_numbers = partial(_comparison, _number, 'a number in a string, such as "18"')
_versions = partial(_comparison, _version, 'a full version in a string, such as "1.2.3"')

TESTS: dict[str, Callable[[Any], Test]] = {
    "in": _in,
    **{name: partial(_with_any, test, str) for name, test in _TEXT_TESTS.items()},
    **{f"{name}_any_case": partial(_with_any, t, str.lower) for name, t in _TEXT_TESTS.items()},
    "eq": partial(_numbers, _is_near),
    **{name: partial(_numbers, compare) for name, compare in _ORDER.items()},
    "version_eq": partial(_versions, operator.eq),
    **{f"version_{name}": partial(_versions, compare) for name, compare in _ORDER.items()},
}
