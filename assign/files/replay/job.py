"""Reads a log's rows as the events that were sent, and samples them again.

Each partition makes its own reservoirs, and they merge by rank. What is wrong with an event is left
in it, for `read_event` to refuse as the service did.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import pyarrow as pa

from assign.audit.events.event import (
    MAX_BATCH,
    MAX_SECONDS_AHEAD,
    future_time,
    read_event,
    read_time,
    time_text,
)
from assign.audit.events.manifest import Manifest
from assign.audit.events.replay import Redraw
from assign.errors import Invalid
from assign.files.cells import as_texts
from assign.files.executors import THIS_PROCESS, Workers
from assign.files.options import DEFAULT_OPTIONS, ReadOptions
from assign.files.read.batch import Batch
from assign.files.read.columns import matching_columns
from assign.files.read.formats import read_batches
from assign.files.read.ids import read_ids
from assign.files.read.inputs import Inputs, PathName, Progress, no_progress
from assign.files.read.numbers import NumberColumn
from assign.files.read.partitions import Partition
from assign.files.read.spellings import MISSING
from assign.files.read.times import seconds_of

# A line may be a whole request's body, of up to 16 MB, and its time of arrival.
_LINE_BYTES = 17 << 20

REQUIRED_COLUMNS = ("id", "user_id", "time")
# The log's own note of when the service got the event. It is no part of the event.
RECEIVED_AT = "received_at"
# NaN is a value that was sent, and that the service refused.
_ABSENT = set(MISSING) - {"NaN", "nan"}

# A row's number, its event, and its time of arrival if the log has one.
Record = tuple[int, object, object]


@dataclass
class Replay:
    redraw: Redraw = field(default_factory=Redraw)
    records: int = 0
    after_freeze: int = 0
    rejected: Counter[str | None] = field(default_factory=Counter)
    """Records that the service would reject, by the field at fault."""
    first_rejected: dict[str | None, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def read(self, manifest: Manifest, batch: Batch) -> None:
        frozen_at, events = read_time(manifest.frozen_at), []
        for row, raw, received_at in _read_records(batch):
            self.records += 1
            arrival = None if received_at is None else _arrival(batch, row, received_at)
            try:
                event = read_event(raw)
                if arrival is not None and event.time > arrival + MAX_SECONDS_AHEAD:
                    raise future_time()
            except Invalid as error:
                self.rejected[error.field] += 1
                if error.field not in self.first_rejected:
                    self.first_rejected[error.field] = f"{batch.place(row)}: {error}"
                continue
            if arrival is not None and arrival > frozen_at:
                self.after_freeze += 1
            else:
                events.append(event)
        self.redraw.add(manifest, events)

    def absorb(self, other: "Replay") -> None:
        self.redraw.absorb(other.redraw)
        self.records += other.records
        self.after_freeze += other.after_freeze
        self.rejected += other.rejected
        self.first_rejected = other.first_rejected | self.first_rejected


@dataclass(frozen=True)
class _Task:
    manifest: Manifest

    def __call__(self, partition: Partition) -> Replay:
        part = Replay()
        for batch in filter(len, read_batches(partition)):
            part.read(self.manifest, batch)
        return part


def replay_files(
    manifest: Manifest,
    paths: Sequence[PathName],
    *,
    options: ReadOptions = DEFAULT_OPTIONS,
    workers: Workers = THIS_PROCESS,
    progress: Progress = no_progress,
) -> Replay:
    """`.redraw.differences(manifest)` of the result is empty if the draw is reproduced."""
    options = replace(options, max_line_bytes=max(options.max_line_bytes, _LINE_BYTES))
    with (
        closing(Inputs(paths, options, REQUIRED_COLUMNS)) as inputs,
        closing(workers.map(_Task(manifest), inputs.partitions())) as results,
        progress() as advance,
    ):
        whole = Replay(notes=inputs.notes)
        for partition, part in results:
            whole.absorb(part)
            advance(whole.records, partition.bytes_done, inputs.total_bytes)
    return whole


def _arrival(batch: Batch, row: int, text: object) -> float:
    try:
        return read_time(text)
    except Invalid as error:
        raise batch.bad_cell(row, RECEIVED_AT, error.message) from None


def _read_records(batch: Batch) -> Iterator[Record]:
    return _json_records(batch) if batch.source.format == "jsonl" else _table_records(batch)


def _json_records(batch: Batch) -> Iterator[Record]:
    """A line is an event, or a request's body."""
    for row, line in enumerate(batch.originals().column(0).to_pylist()):
        record = _json(line)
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
        "time": _time,
        "name": str,
        "value": partial(number, "value"),
        "experiment": str,
        "group": str,
        "config_version": partial(number, "config_version"),
        "attributes": _json,
        "payload": _json,
        RECEIVED_AT: _time,
    }
    columns = {name: read_ids(batch, name).to_pylist() for name in ("id", "user_id")}
    for name, read in readers.items():
        if matching_columns(name, batch.source.columns or ()):
            columns[name] = _cells(batch, name, read)
    for row, cells in enumerate(zip(*columns.values(), strict=True)):
        event = dict(zip(columns, cells, strict=True))
        received_at = event.pop(RECEIVED_AT, None)
        yield row, event, received_at


def _cells(batch: Batch, name: str, read: Callable[[str], object]) -> list[Any]:
    column = batch.column(name)
    if pa.types.is_map(column.type):
        return [None if pairs is None else dict(pairs) for pairs in batch.values(name).values]
    if read is str:  # kept as written: "None" and " a" are names too
        return [text if text and text.strip() else None for text in as_texts(column).to_pylist()]
    values, codes = batch.converted(name, lambda text: None if text in _ABSENT else read(text))
    return [values[code] for code in codes.tolist()]


def _time(text: str) -> str:
    with suppress(Invalid, ValueError, OverflowError):
        return time_text(seconds_of(text) or 0)
    return text


def _json(text: str | bytes) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
