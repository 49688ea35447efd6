"""A log's rows, as the events that were sent.

What is wrong with an event is left in it, for `read_event` to refuse as the service did.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any

import pyarrow as pa

from assign.audit.events.event import MAX_BATCH, time_text
from assign.errors import Invalid
from assign.files.cells import as_texts
from assign.files.read.batch import Batch
from assign.files.read.columns import matching_columns
from assign.files.read.ids import read_ids
from assign.files.read.numbers import NumberColumn
from assign.files.read.spellings import MISSING
from assign.files.read.times import seconds_of

# The log's own note of when the service got the event. It is no part of the event.
RECEIVED_AT = "received_at"
# NaN is a value that was sent, and that the service refused.
_ABSENT = set(MISSING) - {"NaN", "nan"}

# A row's number, its event, and its time of arrival if the log has one.
Record = tuple[int, object, object]


def read_records(batch: Batch) -> Iterator[Record]:
    return _json_records(batch) if batch.source.format == "jsonl" else _table_records(batch)


def _json_records(batch: Batch) -> Iterator[Record]:
    """A line is an event, or a request's body."""
    for row, line in enumerate(batch.originals().column(0).to_pylist()):
        record = json_in(line)
        if not isinstance(record, dict):
            yield row, None, None
            continue
        received_at = record.pop(RECEIVED_AT, None)
        events = record.get("events")
        is_body = len(record) == 1 and isinstance(events, list) and len(events) <= MAX_BATCH
        for event in record["events"] if is_body else [record]:
            yield row, event, received_at


def _table_records(batch: Batch) -> Iterator[Record]:
    column = cache(partial(NumberColumn, batch))

    def number(name: str, text: str) -> object:
        if (plain := column(name).plain(text)) is None:
            return text
        return int(found) if (found := float(plain)).is_integer() and name != "value" else found

    readers: dict[str, Callable[[str], object]] = {
        "time": time_in,
        "name": str,
        "value": partial(number, "value"),
        "experiment": str,
        "group": str,
        "config_version": partial(number, "config_version"),
        "attributes": json_in,
        "payload": json_in,
        "only_in": json_in,
        RECEIVED_AT: time_in,
    }
    columns = {name: read_ids(batch, name).to_pylist() for name in ("id", "user_id")}
    for name, read in readers.items():
        if matching_columns(name, batch.source.columns or ()):
            columns[name] = cells_of(batch, name, read)
    for row, cells in enumerate(zip(*columns.values(), strict=True)):
        event = dict(zip(columns, cells, strict=True))
        received_at = event.pop(RECEIVED_AT, None)
        yield row, event, received_at


def cells_of(batch: Batch, name: str, read: Callable[[str], object]) -> list[Any]:
    column = batch.column(name)
    if pa.types.is_map(column.type):
        return [None if pairs is None else dict(pairs) for pairs in batch.values(name).values]
    if read is str:  # kept as written: "None" and " a" are names too
        return [text if text and text.strip() else None for text in as_texts(column).to_pylist()]
    values, codes = batch.converted(name, lambda text: None if text in _ABSENT else read(text))
    return [values[code] for code in codes.tolist()]


def time_in(text: str) -> str:
    with suppress(Invalid, ValueError, OverflowError):
        return time_text(seconds_of(text) or 0)
    return text


def json_in(text: str | bytes) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
