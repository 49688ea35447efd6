"""Columns as the attributes that an experiment's targeting reads."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from assign.engine import Definition
from assign.engine.targeting import leaves
from assign.engine.values import as_number, as_text
from assign.errors import Invalid
from assign.files.batch import Batch
from assign.files.bulk.imported_types import CellTypes, Condition, native_likeness, nest
from assign.files.cells import Coded
from assign.files.columns import list_names
from assign.files.numbers import UnclearNumber, plain_number
from assign.files.partitions import Source

_NUMBER_OPERATORS = {"eq", "ne", "lt", "lte", "gt", "gte"}
_WITH_UNIT = re.compile(r"\D{0,4}\d[\d., ]{0,30}\D{0,8}")
_WHOLE_WITH_FRACTION = re.compile(r"(-?\d+)[.,]00?")


@dataclass(frozen=True)
class _Attribute:
    name: str
    column: str
    is_number: bool
    members: frozenset[str | None]
    types: CellTypes

    def read(self, batch: Batch) -> Coded:
        coded = batch.values(self.column)
        if batch.source.format in ("jsonl", "parquet"):
            return coded
        values = []
        for code, cell in enumerate(coded.values):
            try:
                values.append(self.types.typed(self._meaning(cell.strip(), batch.source)))
            except (UnclearNumber, Invalid) as error:
                raise batch.bad_cell(coded.first_row(code), self.column, str(error)) from None
        return Coded(values, coded.codes)

    def _meaning(self, cell: str, source: Source) -> str:
        """A cell has no type, so it reads as a number where the conditions are about numbers."""
        if cell in self.members:
            return cell
        if (whole := _WHOLE_WITH_FRACTION.fullmatch(cell)) and whole[1] in self.members:
            return whole[1]
        if self.is_number and (plain := plain_number(cell, source)) is not None:
            shortest = as_text(as_number(plain)) if "." in plain else None
            return shortest or plain
        if self.is_number and not self.members and _WITH_UNIT.fullmatch(cell):
            raise UnclearNumber(
                f"{cell!r} is compared as a number, so it must have no unit or symbol"
            )
        return cell


class AttributeReader:
    """`columns` and `constants` say where attributes come from if not from a column of their name.

    An empty constant leaves the attribute absent for everyone.
    """

    def __init__(
        self, definition: Definition, columns: Mapping[str, str], constants: Mapping[str, str]
    ) -> None:
        by_name: dict[str, list[Condition]] = {}
        for condition in leaves(definition["targeting"]):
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
        types = {name: CellTypes.of(conditions) for name, conditions in by_name.items()}
        self._paths = sorted(name for name in by_name if types[name].is_path)
        self._constants = {name: types[name].typed(value) for name, value in constants.items()}
        self._attributes = [
            _describe(name, columns.get(name, name), conditions, types[name])
            for name, conditions in by_name.items()
            if name not in constants
        ]
        self.name_of_column = {each.column: each.name for each in self._attributes}

    def read(self, batch: Batch) -> Coded:
        """Each row's attributes, with one dict for all the rows that agree."""
        columns = {each.name: each.read(batch) for each in self._attributes}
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


def _describe(name: str, column: str, conditions: list[Condition], types: CellTypes) -> _Attribute:
    conditions = list(map(native_likeness, conditions))
    members = [
        item for each in conditions if each["op"] in ("in", "not_in") for item in each["value"]
    ]
    operators = {each["op"] for each in conditions} - {"in", "not_in", "exists", "not_exists"}
    is_number = operators <= _NUMBER_OPERATORS and (
        bool(operators) or any(type(member) in (int, float) for member in members)
    )
    return _Attribute(name, column, is_number, frozenset(map(as_text, members)), types)
