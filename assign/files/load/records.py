"""The rows of a batch as the records that the API takes. A bad cell refuses its row alone."""

import json
import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa

from assign.audit.events.event import time_text
from assign.engine.units import USER_ID
from assign.engine.values import as_number
from assign.errors import Invalid
from assign.files.cells import as_texts, coded_values
from assign.files.load.plan import Filter, Plan, factors
from assign.files.read.batch import Batch
from assign.files.read.columns import list_names
from assign.files.read.ids import as_exported, read_ids
from assign.files.read.numbers import NumberColumn
from assign.files.read.spellings import MISSING
from assign.files.read.times import seconds_of

Record = dict[str, Any]

_TRUTHS = {"true": 1, "yes": 1, "false": 0, "no": 0}
_OBJECTS = ("attributes", "segments", "payload")


class RecordReader:
    def __init__(self, plan: Plan, default_time: float | None) -> None:
        self._plan = plan
        self._id_fields = {"id", USER_ID, "unit_id", *(f"attributes.{u}" for u in plan.units)}
        self._constants: Record = {}
        for name, text in plan.constants.items():
            try:
                if text:
                    self._constants[name] = self._reader(name, None)(text)
            except Invalid as error:
                raise Invalid(error.message, field=f"--set {name}") from None
        if default_time is not None:
            self._constants["time"] = time_text(default_time)

    def read(self, batch: Batch) -> dict[int, Record | Invalid]:
        """By row, for those that the filters keep."""
        columns = self._plan.columns_among(batch.keys(()))
        cells = {name: self._cells(batch, name, column) for name, column in columns.items()}
        records: dict[int, Record | Invalid] = {}
        for row in _kept_rows(batch, self._plan.filters):
            fields = {name: column[row] for name, column in cells.items()} | self._constants
            try:
                records[row] = self._record(fields)
            except Invalid as error:
                records[row] = Invalid(error.message, field=error.field)  # With no traceback.
        return records

    def _record(self, fields: Record) -> Record:
        record: Record = {}
        # Whole objects come first, so that single keys can be added to them.
        for name, value in sorted(fields.items(), key=lambda pair: "." in pair[0]):
            if isinstance(value, Invalid):
                raise Invalid(value.message, field=name)
            whole, _, key = name.partition(".")
            if value is not None:
                record[whole] = _merged(record, whole, {key: value}) if key else value
        for name in (USER_ID, "time"):
            if name not in record:
                raise Invalid("is empty", field=name)
        target = self._plan.targets.get(record.get("experiment", ""))
        # Sent, it would count against the experiment's health even once the file was mended.
        if target and "group" in record and record["group"] not in target.groups:
            groups = list_names(sorted(target.groups))
            raise Invalid(f"{record['group'][:60]!r} is not one of {groups}", field="group")
        is_event = self._plan.kind == "events"
        if is_event and target and target.is_assigned_elsewhere and "group" not in record:
            del record["experiment"]  # Its config gives no group, so only an exposure can.
        if "segments" in record:
            record["attributes"] = _merged(record, "segments", record.get("attributes", {}))
            del record["segments"]
        if (unit_id := record.pop("unit_id", None)) and target and target.unit != USER_ID:
            record["attributes"] = _merged(record, "attributes", {target.unit: unit_id})
        return record

    def _cells(self, batch: Batch, name: str, column: str) -> list[Any]:
        if name in self._id_fields:
            ids: list[str | None] = read_ids(batch, column).to_pylist()
            return as_exported(batch, ids) if self._plan.kind == "exposures" else ids
        if (name in _OBJECTS or "." in name) and (typed := _typed(batch, name, column)):
            return typed
        parts = [
            _converted(batch, each, self._reader(name, NumberColumn(batch, each)))
            for each in factors(name, column)
        ]
        return parts[0] if len(parts) == 1 else list(map(_product, *parts))

    def _reader(self, name: str, numbers: NumberColumn | None) -> Callable[[str], object]:
        if name == "time":
            return self._time
        if name == "value":
            return lambda text: _number(text, numbers)
        if name == "config_version":
            return lambda text: _whole(_number(text, numbers))
        return _json if name in _OBJECTS else str

    def _time(self, text: str) -> str | None:
        zone, spelling = self._plan.zone, self._plan.time_format
        try:
            if spelling is None:
                seconds = seconds_of(text, zone)
                return None if seconds is None else time_text(seconds)
            moment = datetime.strptime(text, spelling)  # noqa: DTZ007 (the zone follows)
            return time_text(moment.replace(tzinfo=moment.tzinfo or zone).timestamp())
        except Invalid as error:
            raise Invalid(f"{error}, or name its form with --time-format") from None
        except (ValueError, OverflowError, re.error):
            form = f" of the form {spelling!r}" if spelling else ""
            raise Invalid(f"{text[:60]!r} is not a time{form}") from None


def _kept_rows(batch: Batch, filters: Sequence[Filter]) -> list[int]:
    """A row must have one of the values that are wanted of each column, and no unwanted one."""
    rows = list(range(len(batch)))
    for column in {each.column for each in filters}:
        own = [each for each in filters if each.column == column]
        wanted = {_comparable(each.value) for each in own if each.is_wanted}
        unwanted = {_comparable(each.value) for each in own if not each.is_wanted}
        cells = _converted(batch, column, _comparable)
        rows = [r for r in rows if cells[r] not in unwanted and (not wanted or cells[r] in wanted)]
    return rows


def _comparable(text: str) -> object:
    """`TRUE`, `yes`, `1` and `1.0` are one value, as each program saves it its own way."""
    if (number := _TRUTHS.get(text.lower(), as_number(text))) is not None:
        return number
    return text or None


def _converted(batch: Batch, column: str, convert: Callable[[str], object]) -> list[Any]:
    """None for an empty cell, and the error for a bad one."""
    texts, values = coded_values(as_texts(batch.column(column))), list[object]()
    for text in texts.values:
        try:
            values.append(convert(text.strip()) if text and not text.isspace() else None)
        except Invalid as error:
            values.append(error)
    return [values[code] for code in texts.codes.tolist()]


def _typed(batch: Batch, name: str, column: str) -> list[Any] | None:
    """JSON values, unless the file holds them as text."""
    cells = batch.column(column)
    is_text = cells.type in (pa.string(), pa.large_string())
    if batch.source.format == "jsonl":
        # Inside an object, a fraction is still as it was written.
        pairs = zip(batch.values(column).values, cells.to_pylist(), strict=True)
        return [json.loads(text) if isinstance(each, dict | list) else each for each, text in pairs]
    if batch.source.format != "parquet" or (is_text and name in _OBJECTS):
        return None
    values, codes = batch.values(column)
    return [values[code] for code in codes.tolist()]


def _merged(record: Record, name: str, keys: object) -> Record:
    whole = record.get(name, {})
    if not (isinstance(whole, dict) and isinstance(keys, dict)):
        raise Invalid("must be a JSON object", field=name)
    return whole | keys


def _number(text: str, column: NumberColumn | None) -> float | None:
    if text in MISSING:
        return None
    if text.lower() in _TRUTHS:
        return _TRUTHS[text.lower()]
    if (number := as_number(column.required(text) if column else text)) is None:
        raise Invalid(f"{text[:60]!r} is not a number")
    return float(number)


def _whole(number: float | None) -> float | None:
    return int(number) if number is not None and number % 1 == 0 else number


def _product(*numbers: Any) -> object:
    """In decimal, so that 6 × 2.55 is 15.3."""
    for each in numbers:
        if each is None or isinstance(each, Invalid):
            return each
    if not all(map(math.isfinite, numbers)):
        return Invalid("must be a finite number")
    return float(math.prod(Decimal(str(each)) for each in numbers))


def _json(text: str) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return None if text in MISSING else text
