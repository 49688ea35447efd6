"""Compiles targeting conditions into one predicate over a user's attributes.

Compiling is also how conditions are validated: what compiles can be evaluated, on any attributes.
"""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from assign.engine.definition import Attributes, Definition
from assign.engine.imported.operators import IMPORTED_OPERATORS, attribute_reader, compile_imported
from assign.engine.meanings import NONE, Meaning, Meanings, meanings_of, rereadings
from assign.engine.times import as_moment
from assign.engine.user_ids import recogniser
from assign.engine.values import as_number, as_text, as_version, attribute_at, is_list
from assign.errors import Invalid

Condition = Mapping[str, Any]
Predicate = Callable[[Attributes], bool]
Reader = Callable[[Attributes], object]

# No condition can name it, so another system's test of its own `user_id` field is not disturbed.
_USER_ID_KEY = "\0user_id"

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
DATE_TESTS = {"before": operator.lt, "after": operator.gt}
OPERATORS = (
    "in",
    "not_in",
    *_COMPARISONS,
    *(f"version_{name}" for name in _COMPARISONS),
    *_TEXT_TESTS,
    *DATE_TESTS,
    "exists",
    "not_exists",
)


def id_names(definition: Definition) -> list[str]:
    """The keys under which this experiment's conditions expect the user id among the attributes."""
    meanings, origin = meanings_of(definition), definition.get("origin")
    names = [_USER_ID_KEY] if Meaning.USER_ID in meanings else []
    if origin and origin["id_attribute"] in attribute_names(definition["targeting"], meanings):
        names.append(origin["id_attribute"])
    return names


def compile_targeting(
    conditions: Sequence[Condition], field: str = "targeting", meanings: Meanings = NONE
) -> Predicate:
    """All of the conditions must hold."""
    parts = _compile_each(conditions, field, meanings)
    if len(parts) == 1:
        return parts[0]

    def all_hold(attributes: Attributes) -> bool:
        for part in parts:  # noqa: SIM110 (a generator would double the cost of a decision)
            if not part(attributes):
                return False
        return True

    return all_hold


def leaves(conditions: Sequence[Condition]) -> Iterator[Condition]:
    """The conditions that test an attribute, however deeply they are nested."""
    for condition in conditions:
        if "attribute" in condition:
            yield condition
        else:
            yield from leaves(condition.get("all") or condition.get("any") or ())


def operands(test: Condition) -> list[Any]:
    value = test.get("value")
    return value if isinstance(value, list) else [value]


def attribute_names(conditions: Sequence[Condition], meanings: Meanings = NONE) -> set[str]:
    """The keys of a user's attributes that these conditions read."""
    names = set()
    for leaf in leaves(conditions):
        name, applying = leaf["attribute"], rereadings(leaf) & meanings
        is_growthbook = leaf["op"].startswith("growthbook.")
        if is_growthbook or Meaning.NESTED_ATTRIBUTES in applying:
            names.add(name.split(".")[0])
        if not is_growthbook and Meaning.USER_ID not in applying:
            names.add(name)
    return names


def reader(test: Condition, meanings: Meanings) -> Reader:
    """Finds the value that a test is about."""
    name, applying = test["attribute"], rereadings(test) & meanings
    if test["op"] in IMPORTED_OPERATORS:
        return attribute_reader(name, test["op"])
    if Meaning.NESTED_ATTRIBUTES in applying:
        return partial(attribute_at, name)
    return operator.methodcaller("get", _USER_ID_KEY if Meaning.USER_ID in applying else name)


def _compile_each(
    conditions: Sequence[Condition], field: str, meanings: Meanings
) -> list[Predicate]:
    return [_compile(each, f"{field}[{index}]", meanings) for index, each in enumerate(conditions)]


def _compile(condition: Condition, field: str, meanings: Meanings) -> Predicate:
    if "all" in condition:
        return compile_targeting(condition["all"], f"{field}.all", meanings)
    if "any" in condition:
        parts = _compile_each(condition["any"], f"{field}.any", meanings)
        return lambda attributes: any(part(attributes) for part in parts)

    recognise = recogniser(operands(condition)) if Meaning.ERASED_IDS in meanings else None
    if not recognise and not rereadings(condition) & meanings:
        return _test(condition["attribute"], condition, field, meanings)
    # Only these pay for a reader: the test finds what it read under a plain name.
    holds, read = _test("value", condition, field, meanings), reader(condition, meanings)
    if not recognise:
        return lambda attributes: holds({"value": read(attributes)})
    fold = str.lower if condition["op"].endswith("any_case") else str

    def sealed(value: object) -> object:
        if is_list(value):
            return list(map(sealed_item, value))
        return sealed_item(value)

    def sealed_item(item: object) -> object:
        return recognise(fold(as_text(item) or "")) or item

    return lambda attributes: holds({"value": sealed(read(attributes))})


def _test(name: str, condition: Condition, field: str, meanings: Meanings) -> Predicate:
    op, value = condition["op"], condition.get("value")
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
        takes_lists = op == "contains" and Meaning.LIST_CONTAINS in meanings
        return _comparison(name, _text_or_items if takes_lists else as_text, _TEXT_TESTS[op], value)
    if op in DATE_TESTS:
        if (moment := as_moment(value)) is None:
            example = "2026-03-01 or 2026-03-01T09:30:00Z"
            raise Invalid(f"{op} needs a date or a time, such as {example}", field=field)
        return _comparison(name, as_moment, DATE_TESTS[op], moment)
    if op in _COMPARISONS:
        if (number := as_number(value)) is None:
            advice = "compare dates, use before or after"
            advice = advice if as_moment(value) else "match text, use in or not_in"
            raise Invalid(f"{op} needs a number; to {advice}", field=field)
        return _comparison(name, as_number, _COMPARISONS[op], number)
    if not isinstance(value, str) or (version := as_version(value)) is None:
        raise Invalid(f'{op} needs a version in a string, such as "1.2.3"', field=field)
    return _comparison(name, as_version, _COMPARISONS[op.removeprefix("version_")], version)


def _text_or_items(value: object) -> object:
    return list(map(as_text, value)) if is_list(value) else as_text(value)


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
        if is_list(value):
            return any(as_text(item) in texts for item in value) is wanted
        text = as_text(value)
        return text is not None and (text in texts) is wanted

    return holds
