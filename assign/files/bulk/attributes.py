"""Columns as the attributes that an experiment's targeting reads."""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from assign.engine import Definition
from assign.engine.meanings import Meaning, meanings_of, rereadings
from assign.engine.targeting import DATE_TESTS, compile_targeting, leaves
from assign.engine.times import as_moment
from assign.engine.values import as_number, as_text
from assign.errors import Invalid
from assign.files.batch import Batch
from assign.files.bulk.imported_types import CellTypes, Condition, native_likeness, nest
from assign.files.cells import Coded
from assign.files.columns import list_names
from assign.files.numbers import NumberColumn
from assign.files.spellings import MISSING

_MEMBERSHIP = ("in", "not_in")
_NUMBER_OPERATORS = {"eq", "ne", "lt", "lte", "gt", "gte"}
_WHOLE_WITH_FRACTION = re.compile(r"(-?\d+)[.,]00?")


class _Attribute:
    """A cell has no type, so the attribute's conditions say what it is."""

    def __init__(self, conditions: list[Condition], missing: Collection[str] | None) -> None:
        self.types, self._conditions, self._missing = CellTypes.of(conditions), conditions, missing
        tests = list(map(native_likeness, conditions))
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
    ) -> None:
        by_name: dict[str, list[Condition]] = {}
        for condition in leaves(definition["targeting"]):
            if Meaning.USER_ID not in rereadings(condition) & meanings_of(definition):
                by_name.setdefault(condition["attribute"], []).append(condition)
        if origin := definition.get("origin"):  # The engine fills this one in with the user id.
            by_name.pop(origin["id_attribute"], None)
        for name in [*columns, *constants]:
            if name not in by_name:
                raise Invalid(
                    f"{definition['key']} does not target on {name!r}. "
                    f"Its attributes: {list_names(list(by_name))}"
                )
            if name in columns and name in constants:
                raise Invalid(f"{name!r} is given both a column and a value")
        self._attributes = {name: _Attribute(tests, missing) for name, tests in by_name.items()}
        self._paths = sorted(name for name in by_name if self._attributes[name].types.is_path)
        self._constants = {
            name: _Attribute(by_name[name], ()).value(text) for name, text in constants.items()
        }
        self._columns = {name: columns.get(name, name) for name in by_name if name not in constants}
        self.name_of_column = {column: name for name, column in self._columns.items()}

    def read(self, batch: Batch) -> Coded:
        """Each row's attributes, with one dict for all the rows that agree."""
        columns = {
            name: self._attributes[name].read(batch, at) for name, at in self._columns.items()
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
                nest(attributes, path)
        return Coded(combinations, codes)
