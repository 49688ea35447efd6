"""Compiles targeting conditions into one predicate over a user's attributes.

Compiling is also how conditions are validated: what compiles can be evaluated, on any attributes.
"""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from assign.engine.definition import Attributes
from assign.engine.imported.operators import IMPORTED_OPERATORS, compile_imported
from assign.engine.values import as_number, as_text, as_version
from assign.errors import Invalid

Predicate = Callable[[Attributes], bool]

_COMPARISONS = {
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "lte": operator.le,
    "gt": operator.gt,
    "gte": operator.ge,
}
_TEXT_TESTS: dict[str, Callable[[str, str], bool]] = {
    "starts_with": str.startswith,
    "ends_with": str.endswith,
    "contains": operator.contains,
}
OPERATORS = (
    "in",
    "not_in",
    *_COMPARISONS,
    *(f"version_{name}" for name in _COMPARISONS),
    *_TEXT_TESTS,
    "exists",
    "not_exists",
)


def compile_targeting(
    conditions: Sequence[Mapping[str, Any]], field: str = "targeting"
) -> Predicate:
    """All of the conditions must hold."""
    parts = _compile_each(conditions, field)
    if len(parts) == 1:
        return parts[0]

    def all_hold(attributes: Attributes) -> bool:
        for part in parts:  # noqa: SIM110 (a generator would double the cost of a decision)
            if not part(attributes):
                return False
        return True

    return all_hold


def leaves(conditions: Sequence[Mapping[str, Any]]) -> Iterator[Mapping[str, Any]]:
    """The conditions that test an attribute, however deeply they are nested."""
    for condition in conditions:
        if "attribute" in condition:
            yield condition
        else:
            yield from leaves(condition.get("all") or condition.get("any") or ())


def attribute_names(conditions: Sequence[Mapping[str, Any]]) -> set[str]:
    """The keys of a user's attributes that these conditions read."""
    return {
        leaf["attribute"].split(".")[0]
        if leaf["op"].startswith("growthbook.")
        else leaf["attribute"]
        for leaf in leaves(conditions)
    }


def _compile_each(conditions: Sequence[Mapping[str, Any]], field: str) -> list[Predicate]:
    return [_compile(condition, f"{field}[{index}]") for index, condition in enumerate(conditions)]


def _compile(condition: Mapping[str, Any], field: str) -> Predicate:
    if "all" in condition:
        return compile_targeting(condition["all"], f"{field}.all")
    if "any" in condition:
        parts = _compile_each(condition["any"], f"{field}.any")
        return lambda attributes: any(part(attributes) for part in parts)

    name, op, value = condition["attribute"], condition["op"], condition.get("value")
    if op in IMPORTED_OPERATORS:
        return compile_imported(name, op, value, f"{field}.value")
    if op not in OPERATORS:
        raise Invalid(f"unknown operator {op!r}", field=f"{field}.op")
    field = f"{field}.value"
    if op in ("exists", "not_exists"):
        if value is not None:
            raise Invalid(f"{op} takes no value", field=field)
        return lambda attributes: (attributes.get(name) is None) == (op == "not_exists")
    if op in ("in", "not_in"):
        return _membership(name, value, op == "in", field)
    if op in _TEXT_TESTS:
        if not isinstance(value, str) or not value:
            raise Invalid(f"{op} needs a string that is not empty", field=field)
        return _comparison(name, as_text, _TEXT_TESTS[op], value)
    if op in _COMPARISONS:
        if (number := as_number(value)) is None:
            raise Invalid(f"{op} needs a number; to match text, use in or not_in", field=field)
        return _comparison(name, as_number, _COMPARISONS[op], number)
    if not isinstance(value, str) or (version := as_version(value)) is None:
        raise Invalid(f'{op} needs a version in a string, such as "1.2.3"', field=field)
    return _comparison(name, as_version, _COMPARISONS[op.removeprefix("version_")], version)


def _comparison(
    name: str, read: Callable[[object], Any], compare: Callable[[Any, Any], Any], wanted: object
) -> Predicate:
    def holds(attributes: Attributes) -> bool:
        actual = read(attributes.get(name))
        return actual is not None and compare(actual, wanted)

    return holds


def _membership(name: str, members: object, wanted: bool, field: str) -> Predicate:
    if not isinstance(members, list) or not members or None in map(as_text, members):
        raise Invalid("needs a list of one or more strings, numbers or booleans", field=field)
    texts = {as_text(member) for member in members}
    for member in members:
        if isinstance(member, bool):  # as Python and spreadsheets write them into files
            texts |= {str(member), str(member).upper()}

    def holds(attributes: Attributes) -> bool:
        value = attributes.get(name)
        if type(value) is str:
            return (value in texts) is wanted
        if isinstance(value, list | tuple | set | frozenset):
            return any(as_text(item) in texts for item in value) is wanted
        text = as_text(value)
        return text is not None and (text in texts) is wanted

    return holds
