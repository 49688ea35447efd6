"""From a GrowthBook condition to targeting. Negations are pushed down onto single tests.

Where GrowthBook's SDKs read one test differently, the one that served the file decides.
"""

import json
from contextlib import suppress
from typing import Any

from assign.engine.imported.growthbook_operators import TESTS
from assign.engine.imported.javascript import to_number, to_string
from assign.errors import Invalid
from assign.services.importing.translation import Condition, GrowthBookSdk, attribute_test, joined

# An operator's test, and whether the operator holds where the test does.
_TESTS = {
    "$eq": ("is", True),
    "$ne": ("is", False),
    "$in": ("in", True),
    "$nin": ("in", False),
    "$ini": ("in_any_case", True),
    "$nini": ("in_any_case", False),
    "$regex": ("matches", True),
    "$notRegex": ("matches", False),
    "$regexi": ("matches_any_case", True),
    "$notRegexi": ("matches_any_case", False),
    "$veq": ("version_eq", True),
    "$vne": ("version_eq", False),
    **{f"${name}": (name, True) for name in ("lt", "lte", "gt", "gte")},
    **{f"$v{name}": (f"version_{name}", True) for name in ("lt", "lte", "gt", "gte")},
}
_SIZE_TESTS = {
    "$ne": ("size_lt", "size_gt"),
    **{f"${name}": (f"size_{name}",) for name in ("eq", "lt", "lte", "gt", "gte")},
}
# Saved groups are copied in wherever they are used, so a small file could grow without end.
_MAX_PARTS, _MAX_VALUES, _MAX_NESTED_GROUPS = 2_000, 200_000, 8

_USUAL = (None, True, False, 0, 1, -1, 10**6, "", "0", "1", "x")


class ConditionReader:
    """Reads the conditions of one feature. `holds=False` gives a condition's exact opposite."""

    def __init__(
        self, saved_groups: dict[str, Any], id_attribute: str, sdk: GrowthBookSdk | None = None
    ) -> None:
        self._sdk = sdk
        self._saved_groups = saved_groups
        self._id_attribute = id_attribute
        self._open_groups: list[str] = []
        self._parts = self._values = 0

    def read(self, condition: object, holds: bool = True) -> Condition:
        if not isinstance(condition, dict):
            raise Invalid("a condition must be a JSON object")
        self._count(0)
        return _every([self._entry(key, value, holds) for key, value in condition.items()], holds)

    def _entry(self, key: str, value: Any, holds: bool) -> Condition:
        if key == "$not":
            return self.read(value, not holds)
        if key == "$savedGroup":
            return self._saved_group(value, holds)
        if key in ("$and", "$or", "$nor"):
            if not isinstance(value, list):
                raise Invalid(f"{key} needs a list of conditions")
            holds = holds != (key == "$nor")
            parts = [self.read(part, holds) for part in value]
            # To GrowthBook an empty $or holds, as an empty $and does.
            return _every(parts, holds) if key == "$and" or not parts else _some(parts, holds)
        if key.startswith("$"):
            raise Invalid(f"the operator {key} is not supported")
        return self._attribute(key, value, holds)

    def _attribute(self, name: str, wanted: object, holds: bool) -> Condition:
        if isinstance(wanted, dict) and all(key.startswith("$") for key in wanted):
            return _every([self._operator(name, op, v, holds) for op, v in wanted.items()], holds)
        return self._converting_test(name, "is", wanted, holds)

    def _operator(self, name: str, op: str, value: Any, holds: bool) -> Condition:
        if op in _TESTS:
            test, agrees = _TESTS[op]
            if op.startswith("$notRegex") and _converts_types(self._sdk):
                raise Invalid(f"the condition on {name!r}: the JavaScript SDK 1.x has no {op}")
            is_strict = test in ("is", "in", "in_any_case")
            translate = self._test if is_strict else self._converting_test
            return translate(name, test, value, holds == agrees)
        match op, value:
            case "$not", _:
                return self._attribute(name, value, not holds)
            case "$exists", bool():
                return self._test(name, "is", None, holds != value)
            case "$inGroup" | "$notInGroup", str():
                return self._test(name, "in", self._members(value), holds == (op == "$inGroup"))
            case "$elemMatch", {"$eq": item} if len(value) == 1:
                condition = self._test(name, "has", item, holds)
                if not item and self._sdk is None:
                    raise _disagreement(name, [item])
                if not item and _converts_types(self._sdk):
                    raise Invalid(
                        f"the condition on {name!r}: releases of the JavaScript SDK 1.x disagree "
                        "on $elemMatch with 0, false or an empty string"
                    )
                return condition
            case "$all", [_, *_]:
                return _every(
                    [self._converting_test(name, "has", item, holds) for item in value], holds
                )
            case "$size", int():
                return self._test(name, "size_eq", value, holds)
            case "$size", dict() if value and value.keys() <= _SIZE_TESTS.keys():
                bounds = [
                    _some([self._test(name, test, size, holds) for test in _SIZE_TESTS[key]], holds)
                    for key, size in value.items()
                ]
                return _every(bounds, holds)
        raise Invalid(f"the condition on {name!r}: this use of {op} is not supported")

    def _converting_test(self, name: str, test: str, value: object, holds: bool) -> Condition:
        strict = self._test(name, test, value, holds)
        if name == self._id_attribute and isinstance(value, str):  # Nothing to convert.
            return strict
        served = _served_test(name, test, value, self._sdk)
        tests = [attribute_test("growthbook", name, served, value, holds)]
        if test == "is" and value is False and _takes_absent_for_false(name, self._sdk):
            tests.append(self._test(name, "is", None, holds))
        return _some(tests, holds)

    def _test(self, name: str, test: str, value: object, holds: bool) -> Condition:
        items = value if isinstance(value, list) else [value]
        self._count(len(items))
        if name == self._id_attribute and any(type(item) in (int, float) for item in items):
            raise Invalid(
                f"a condition compares {name!r} with a number, and a user id is always text here; "
                "if it lists ids, put them in quotes"
            )
        return attribute_test("growthbook", name, test, value, holds)

    def _saved_group(self, reference: object, holds: bool) -> Condition:
        if not isinstance(reference, dict) or not isinstance(key := reference.get("id"), str):
            raise Invalid("$savedGroup needs an object with an id")
        match self._saved_groups.get(key):
            case {"type": "condition", "condition": condition}:
                if key in self._open_groups or len(self._open_groups) == _MAX_NESTED_GROUPS:
                    raise Invalid(f"saved group {key!r} refers to itself or is nested too deeply")
                self._open_groups.append(key)
                translated = self.read(condition, holds)
                self._open_groups.pop()
                return translated
            case {"type": "list", **group}:
                if isinstance(name := {**group, **reference}.get("attributeKey"), str):
                    return self._test(name, "in", self._members(key), holds)
        raise Invalid(f"the file does not say who is in saved group {key!r}")

    def _members(self, key: str) -> list[Any]:
        match self._saved_groups.get(key):
            case list(values) | {"type": "list", "values": list(values)}:
                return values
        raise Invalid(f"the file does not list the members of saved group {key!r}")

    def _count(self, values: int) -> None:
        self._parts += 1
        self._values += values
        if self._parts > _MAX_PARTS or self._values > _MAX_VALUES:
            raise Invalid(
                f"its conditions have more than {_MAX_PARTS:,} parts or {_MAX_VALUES:,} values"
            )


def _every(parts: list[Condition], holds: bool) -> Condition:
    return joined("all" if holds else "any", parts)


def _some(parts: list[Condition], holds: bool) -> Condition:
    return joined("any" if holds else "all", parts)


def _converts_types(sdk: GrowthBookSdk | None) -> bool:
    return sdk is not None and sdk.startswith("javascript-1")


def _served_test(name: str, test: str, value: object, sdk: GrowthBookSdk | None) -> str:
    """`test` is the strict one, for a condition on which JavaScript would convert types."""
    converting = f"js_{test}"
    if sdk is None:
        strict, loose = TESTS[test](value), TESTS[converting](value)
        for given in _likely_attributes(test, value):
            if strict(given) != loose(given):
                raise _disagreement(name, given)
    return converting if _converts_types(sdk) else test


def _takes_absent_for_false(name: str, sdk: GrowthBookSdk | None) -> bool:
    if sdk == "javascript-1":
        raise _disagreement(
            name, None, "--sdk javascript-1.3 (or earlier) or --sdk javascript-1.4 (or later)"
        )
    return sdk == "javascript-1.3"


def _disagreement(
    name: str,
    given: object,
    choices: str = "--sdk javascript-1, --sdk javascript-2 or --sdk python-4",
) -> Invalid:
    shown = "absent" if given is None else json.dumps(given)
    return Invalid(
        f"GrowthBook's SDKs disagree on its condition on {name!r} where that is {shown}; "
        f"say which SDK served this file, with {choices}"
    )


def _likely_attributes(test: str, value: object) -> list[Any]:
    """Absent, the usual scalars, and the condition's own value as another type."""
    text = to_string(value)
    likely: list[object] = [*_USUAL, text]
    with suppress(ValueError):
        likely.append(json.loads(text))
    if test.startswith("matches"):
        likely.append(to_number("".join(filter(str.isdecimal, text))))
    return [[each] for each in likely] if test == "has" else likely
