"""Columns as the attributes that an experiment reads: its unit, and those of its targeting.

Cells have no types, so they are given some where imported conditions tell 25 from "25".
"""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from assign.engine import Definition
from assign.engine.imported.operators import IMPORTED_OPERATORS, parse_operator
from assign.engine.meanings import Meaning, meanings_of, rereadings
from assign.engine.targeting import DATE_TESTS, compile_targeting, leaves, operands
from assign.engine.times import as_moment
from assign.engine.units import USER_ID, unit_name
from assign.engine.user_ids import user_id_text
from assign.engine.values import as_number, as_text
from assign.errors import Invalid
from assign.files.cells import Coded
from assign.files.read.batch import Batch
from assign.files.read.columns import list_names
from assign.files.read.ids import read_ids
from assign.files.read.numbers import NumberColumn
from assign.files.read.spellings import MISSING

Condition = Mapping[str, Any]

_IMPORTED_MEMBERSHIP = ("is", "in", "in_any_case")
_IMPORTED_COMPARISONS = ("eq", "lt", "lte", "gt", "gte")

_MEMBERSHIP = ("in", "not_in")
_NUMBER_OPERATORS = {"eq", "ne", "lt", "lte", "gt", "gte"}
_WHOLE_WITH_FRACTION = re.compile(r"(-?\d+)[.,]00?")


def _native_likeness(condition: Condition) -> Condition:
    """A native condition for which a cell's text is tidied in the same way."""
    if condition["op"] not in IMPORTED_OPERATORS:
        return condition
    system, test, _ = parse_operator(condition["op"])
    test = test.removeprefix("js_")
    if test in _IMPORTED_MEMBERSHIP:
        return {"op": "in", "value": [item for item in operands(condition) if item is not None]}
    is_numeric = system == "unleash" or not isinstance(condition["value"], str)
    return {"op": test if test in _IMPORTED_COMPARISONS and is_numeric else "contains"}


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


def _nest(attributes: dict[str, Any], path: str) -> None:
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


class _Attribute:
    """A cell has no type, so the attribute's conditions say what it is."""

    def __init__(self, conditions: list[Condition], missing: Collection[str] | None) -> None:
        self.types, self._conditions, self._missing = CellTypes.of(conditions), conditions, missing
        tests = list(map(_native_likeness, conditions))
        members = [item for each in tests if each["op"] in _MEMBERSHIP for item in each["value"]]
        self._members = frozenset(map(as_text, members))
        self._operators = {each["op"] for each in tests} - {*_MEMBERSHIP, "exists", "not_exists"}
        self._is_number = self._operators <= _NUMBER_OPERATORS and (
            bool(self._operators) or any(type(member) in (int, float) for member in members)
        )

    def read(self, batch: Batch, column: str) -> Coded:
        if batch.source.format in ("jsonl", "parquet"):
            return batch.values(column)
        numbers = NumberColumn(batch, column)
        return batch.converted(column, lambda cell: self.value(cell, numbers))

    def value(self, cell: str, numbers: NumberColumn | None = None) -> object:
        if cell in (self._missing or ()):
            return None
        if cell in self._members:
            return self.types.typed(cell)
        if cell in MISSING and self._missing is None:
            self._check_same_as_absent(cell)
            return None
        if cell.startswith(("[", "{")) and (items := self._as_list(cell)) is not None:
            return items
        if cell and self._operators & DATE_TESTS.keys() and not as_moment(cell):
            raise Invalid(f"{cell[:60]!r} is not a date like 2026-03-01 or 2026-03-01T09:30:00Z")
        if (whole := _WHOLE_WITH_FRACTION.fullmatch(cell)) and whole[1] in self._members:
            cell = whole[1]
        elif numbers and self._is_number:
            plain = numbers.required(cell) if self._operators else numbers.plain(cell)
            cell = (plain and "." in plain and as_text(as_number(plain))) or plain or cell
        return self.types.typed(cell)

    def _check_same_as_absent(self, cell: str) -> None:
        for condition in self._conditions:
            holds = compile_targeting([{**condition, "attribute": "cell"}])
            if holds({"cell": cell}) != holds({}):
                raise Invalid(
                    f"{cell!r} could be text or a missing value, and the targeting tells them "
                    f"apart. Add --missing '{cell}' if it is missing, or --missing '' if it is text"
                )

    def _as_list(self, cell: str) -> list[Any] | None:
        with suppress(ValueError, RecursionError):
            if isinstance(items := json.loads(cell), list):
                return items
        if cell.startswith("['") or self._members.intersection(re.split(r'[\s,"]+', cell[1:-1])):
            raise Invalid(f'{cell[:60]!r} looks like a list. Write it as JSON: ["a", "b"]')
        return None


class AttributeReader:
    """`columns` and `constants` say where attributes come from if not from a column of their name.

    An empty constant leaves the attribute absent for everyone. `missing` are the cells that
    stand for no value, or None if the user has not said.
    """

    def __init__(
        self,
        definition: Definition,
        columns: Mapping[str, str],
        constants: Mapping[str, str],
        missing: Collection[str] | None,
        segments: Iterable[str] = (),
    ) -> None:
        by_name: dict[str, list[Condition]] = {}
        for condition in leaves(definition["targeting"]):
            if Meaning.USER_ID not in rereadings(condition) & meanings_of(definition):
                by_name.setdefault(condition["attribute"], []).append(condition)
        if origin := definition.get("origin"):  # The engine fills this one in with the user id.
            by_name.pop(origin["id_attribute"], None)
        for name in segments:
            by_name.setdefault(name, [])
        self.unit = unit = unit_name(definition)
        names = list(by_name if unit == USER_ID else {unit: [], **by_name})
        for name in [*columns, *constants]:
            if name not in names:
                raise Invalid(
                    f"{definition['key']} does not target on {name!r}. "
                    f"Its attributes: {list_names(names)}"
                )
            if name in columns and name in constants:
                raise Invalid(f"{name!r} is given both a column and a value")
        self._attributes = {name: _Attribute(tests, missing) for name, tests in by_name.items()}
        self._paths = sorted(name for name in by_name if self._attributes[name].types.is_path)
        self._constants = {
            name: _Attribute(by_name[name], ()).value(text)
            for name, text in constants.items()
            if name in by_name
        }
        self._unit_id = user_id_text(constants[unit], unit) if constants.get(unit) else None
        self._columns = {name: columns.get(name, name) for name in names if name not in constants}
        self.name_of_column = {column: name for name, column in self._columns.items()}

    def unit_ids(self, batch: Batch, user_ids: pa.Array) -> pa.Array:
        """Each row's, read with the same care as a user id. Null where a row has none."""
        if self.unit == USER_ID:
            return user_ids
        if self.unit in self._columns:
            return read_ids(batch, self._columns[self.unit])
        return pa.repeat(pa.scalar(self._unit_id, pa.string()), len(batch))

    def read(self, batch: Batch) -> Coded:
        """Each row's attributes, with one dict for all the rows that agree."""
        columns = {
            name: self._attributes[name].read(batch, at)
            for name, at in self._columns.items()
            if name in self._attributes
        }
        codes = np.zeros(len(batch), np.intp)
        examples = codes[:1]
        for column in columns.values():
            pairs = codes * len(column.values) + column.codes
            _, examples, codes = np.unique(pairs, return_index=True, return_inverse=True)
        combinations: list[dict[str, Any]] = [dict(self._constants) for _ in examples]
        for name, column in columns.items():
            for attributes, code in zip(combinations, column.codes[examples].tolist(), strict=True):
                attributes[name] = column.values[code]
        for path in self._paths:
            for attributes in combinations:
                _nest(attributes, path)
        return Coded(combinations, codes)
