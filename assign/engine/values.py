"""Reading an attribute as text, a number or a version.

A value reads the same from JSON and from a CSV cell, so that the API and bulk jobs agree.
"""

import re

_NUMBER = re.compile(r"[+-]?(\d{1,300}(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_VERSION = re.compile(
    r"[vV]?(\d{1,30}(?:\.\d{1,30}){0,9})(?:-([\w.-]{1,200}))?(?:\+[\w.-]+)?", re.ASCII
)

# Release numbers; 1 for a release or 0 for a pre-release; the pre-release's identifiers.
Version = tuple[tuple[int, ...], int, tuple[tuple[int, int | str], ...]]


def as_text(value: object) -> str | None:
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return f"{value:d}"
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else str(value)
    return None


def as_number(value: object) -> float | None:
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        return int(value) if value.lstrip("+-").isdigit() else float(value)
    if isinstance(value, int | float) and not isinstance(value, bool) and value == value:
        return value
    return None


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
