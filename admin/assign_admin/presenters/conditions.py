"""Targeting conditions in words."""

from collections.abc import Mapping
from typing import Any

from assign.engine.targeting import OPERATORS
from assign_admin.forms.field_codecs import LIST, ONE_TEXT, THRESHOLD, TRIMMED, Codec
from assign_admin.presenters import formats

Condition = Mapping[str, Any]

_SIGNS = {"eq": "=", "ne": "≠", "lt": "<", "lte": "≤", "gt": ">", "gte": "≥"}
_WORDS = {
    "in": "is one of",
    "not_in": "is not one of",
    **{op: f"number {sign}" for op, sign in _SIGNS.items()},
    **{f"version_{op}": f"version {sign}" for op, sign in _SIGNS.items()},
    "before": "date is before",
    "after": "date is after",
    "exists": "is set",
    "not_exists": "is not set",
}
OPERATOR_WORDS = {op: _WORDS.get(op, op.replace("_", " ")) for op in OPERATORS}


def value_codec(op: str) -> Codec | None:
    """None for an operator that takes no value."""
    if op in ("exists", "not_exists"):
        return None
    if op in ("in", "not_in"):
        return LIST
    return THRESHOLD if op in _SIGNS else TRIMMED if op.startswith("version_") else ONE_TEXT


def mode(condition: Condition) -> str | None:
    """`any` or `all` for a set of conditions, and None for a test of one attribute."""
    return next((word for word in ("any", "all") if word in condition), None)


def describe(condition: Condition) -> str:
    if word := mode(condition):
        return f"({(' or ' if word == 'any' else ' and ').join(map(describe, condition[word]))})"
    op = condition["op"]
    if op not in OPERATORS:  # Another system's operator, such as `growthbook.not_in`.
        system, _, name = op.partition(".")
        value = formats.json_text(condition["value"]) if "value" in condition else ""
        return f"{condition['attribute']} {name.replace('_', ' ')} {value} (as in {system})"
    codec = value_codec(op)
    words = _SIGNS.get(op) or OPERATOR_WORDS[op]
    value = f" {codec.show(condition['value'])}" if codec else ""
    return f"{condition['attribute']} {words}{value}"
