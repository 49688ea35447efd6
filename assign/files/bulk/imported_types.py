"""Types for cells, which have none, where imported conditions tell 25 from "25"."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from assign.engine.imported.operators import IMPORTED_OPERATORS, parse_operator
from assign.engine.targeting import operands
from assign.engine.values import as_number
from assign.errors import Invalid

Condition = Mapping[str, Any]

_MEMBERSHIP = ("is", "in", "in_any_case")
_COMPARISONS = ("eq", "lt", "lte", "gt", "gte")


def native_likeness(condition: Condition) -> Condition:
    """A native condition for which a cell's text is tidied in the same way."""
    if condition["op"] not in IMPORTED_OPERATORS:
        return condition
    system, test, _ = parse_operator(condition["op"])
    test = test.removeprefix("js_")
    if test in _MEMBERSHIP:
        return {"op": "in", "value": [item for item in operands(condition) if item is not None]}
    is_numeric = system == "unleash" or not isinstance(condition["value"], str)
    return {"op": test if test in _COMPARISONS and is_numeric else "contains"}


@dataclass(frozen=True)
class CellTypes:
    """The types that one attribute's imported conditions compare it with."""

    texts: frozenset[str] = frozenset()
    is_number: bool = False
    is_boolean: bool = False
    is_list: bool = False
    is_path: bool = False

    @classmethod
    def of(cls, conditions: Iterable[Condition]) -> "CellTypes":
        imported = [each for each in conditions if each["op"] in IMPORTED_OPERATORS]
        strict = [each for each in imported if each["op"].startswith("growthbook.")]
        texts = {item for each in imported for item in operands(each) if isinstance(item, str)}
        kinds = {type(item) for each in strict for item in operands(each)}
        tests = {parse_operator(each["op"])[1].removeprefix("js_").split("_")[0] for each in strict}
        return cls(
            texts=frozenset(texts),
            is_number=bool(kinds & {int, float}),
            is_boolean=bool in kinds or (not strict and bool(texts & {"true", "false"})),
            is_list=bool(tests & {"has", "size"}),
            is_path=bool(strict) and "." in strict[0]["attribute"],
        )

    def typed(self, cell: str) -> object:
        if not cell:
            return None
        if self.is_list:
            raise Invalid(f'{cell!r} is tested as a list, so write it as JSON, such as ["a", "b"]')
        if cell in self.texts:
            return cell
        if self.is_boolean and cell.lower() in ("true", "false"):
            return cell.lower() == "true"
        number = as_number(cell) if self.is_number else None
        return cell if number is None else number


def nest(attributes: dict[str, Any], path: str) -> None:
    """Puts the value of a column such as `account.plan` where GrowthBook looks for it."""
    value, inner = attributes.get(path), attributes
    *steps, last = path.split(".")
    if value is None:
        return
    for step in steps:
        found = inner.get(step)
        if isinstance(found, list):  # Another column gives the whole list.
            return
        inner[step] = dict(found) if isinstance(found, dict) else {}
        inner = inner[step]
    inner[last] = value
