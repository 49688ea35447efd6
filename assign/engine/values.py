"""Reading an attribute as text, a number or a version.

A value reads the same from JSON, from a CSV cell and from a Python object, so that the API, bulk
jobs and the SDK agree.
"""

import re
from collections.abc import Collection, Mapping
from datetime import date
from decimal import Decimal
from enum import Enum
from numbers import Integral, Real
from typing import TypeGuard
from uuid import UUID

_NUMBER = re.compile(r"[+-]?(\d{1,300}(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_VERSION = re.compile(
    r"[vV]?(\d{1,30}(?:\.\d{1,30}){0,9})(?:-([\w.-]{1,200}))?(?:\+[\w.-]+)?", re.ASCII
)

# Release numbers; 1 for a release or 0 for a pre-release; the pre-release's identifiers.
Version = tuple[tuple[int, ...], int, tuple[tuple[int, int | str], ...]]


def attribute_at(name: str, attributes: Mapping[str, object]) -> object:
    """A dot reaches into an object. A key with the whole name, as in a table, comes first."""
    if (flat := attributes.get(name)) is not None:
        return flat
    value: object = attributes
    for step in name.split("."):
        value = value.get(step) if isinstance(value, Mapping) else None
    return value


def as_scalar(value: object) -> object:
    """What a decimal, a NumPy scalar, an enum, a UUID or a date is in JSON. Others are kept."""
    if isinstance(value, Enum):
        return as_scalar(value.value)
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Decimal | Real):
        return float(value)
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, date):
        return value.isoformat()
    # NumPy's booleans and times belong to no standard type, and the SDK must not import NumPy.
    kind = getattr(getattr(value, "dtype", None), "kind", None)
    if kind in ("b", "M") and getattr(value, "ndim", None) == 0:
        return bool(value) if kind == "b" else str(value)
    return value


def is_list(value: object) -> TypeGuard[Collection[object]]:
    """Also a NumPy array of one dimension."""
    return isinstance(value, (list, tuple, set, frozenset)) or getattr(value, "ndim", 0) == 1


def as_text(value: object) -> str | None:
    if isinstance(value, str) or value is None:
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return str(int(value))
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else str(value)
    return None if (scalar := as_scalar(value)) is value else as_text(scalar)


def as_number(value: object) -> float | None:
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        return int(value) if value.lstrip("+-").isdigit() else float(value)
    if isinstance(value, (int, float)) and not isinstance(value, bool) and value == value:
        return value
    return None if (scalar := as_scalar(value)) is value else as_number(scalar)


def as_version(value: object) -> Version | None:
    """Sorts by Semantic Versioning's precedence, with missing parts read as 0."""
    match = _VERSION.fullmatch(as_text(value) or "")
    if not match:
        return None
    release = [int(part) for part in match[1].split(".")]
    while release and not release[-1]:
        release.pop()
    if not match[2]:
        return tuple(release), 1, ()
    parts = match[2].split(".")
    return tuple(release), 0, tuple((0, int(p)) if p.isdigit() else (1, p) for p in parts)
