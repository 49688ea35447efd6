"""Parquet. Workers read whole row groups by themselves wherever they can."""

import math
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from assign.errors import Malformed
from assign.files.arrays import first_true, from_ipc, to_ipc
from assign.files.options import ReadOptions
from assign.files.read.batch import Batch
from assign.files.read.columns import find_column, matching_columns
from assign.files.read.partitions import Cut, RowGroups, Source
from assign.files.read.streams import Stream

_BATCH_ROWS = 32_768
_BATCH_BYTES = 4 << 20
_BYTES_PER_CELL = 8
# A result must stay small, so a large row group is shared out, in shares of up to this many times
# the partition size. A worker has to decode the rows before its share too. Past a few shares that
# costs too much, and the row group is decoded once, here, and sent out in batches.
_LARGEST_SHARE = 2
_MOST_SHARES = 8


class ParquetBatch(Batch):
    def __init__(self, source: Source, rows: pa.RecordBatch, first_row: int) -> None:
        self.source = source
        self._rows = rows
        self._first_row = first_row

    def __len__(self) -> int:
        return len(self._rows)

    def place(self, row: int) -> str:
        return f"{self.source.name}, row {self._first_row + row}"

    def column(self, name: str) -> pa.Array:
        index, path = _resolve(name, self._rows.schema, self.source.name)
        column = self._rows.column(index)
        return pc.struct_field(column, path) if path else column

    def table(self) -> pa.Table:
        return pa.Table.from_batches([self._rows])

    def originals(self) -> pa.Table:
        return self.table()

    def halves(self) -> tuple[Batch, Batch]:
        middle = len(self) // 2
        return (
            ParquetBatch(self.source, self._rows[:middle], self._first_row),
            ParquetBatch(self.source, self._rows[middle:], self._first_row + middle),
        )

    def first_non_id(self, name: str) -> int | None:
        column = self.column(name)
        kind = column.type
        if pa.types.is_boolean(kind) or pa.types.is_nested(kind) or pa.types.is_temporal(kind):
            return first_true(column.is_valid())
        return None


@contextmanager
def open_parquet(
    stream: Stream, options: ReadOptions, wanted: Sequence[str], folders: Sequence[str]
) -> Iterator[tuple[Source, Iterator[Cut]]]:
    with ExitStack() as stack:
        location: Any = stream.path
        if location is None:  # The index is at the end of the file, and a pipe cannot seek.
            location = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream.content, location)
        with _explaining_errors(stream.name):
            unit = _int96_unit(location, stream.name)
            file = stack.enter_context(_open(location, unit))
            schema = file.schema_arrow
        values = []
        for name, equals, value in (folder.partition("=") for folder in folders):
            if equals and name not in schema.names:
                schema = schema.append(pa.field(unquote(name), pa.string()))
                values.append(None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value))
        for name in wanted:
            _resolve(name, schema, stream.name)
        source = Source(
            stream.name,
            "parquet",
            options,
            tuple(schema.names),
            None,
            schema,
            tuple(values),
            int96_unit=unit,
        )
        yield source, _cut(file, stream, options.partition_bytes)


def read_parquet(source: Source, content: RowGroups | bytes, first_row: int) -> Iterator[Batch]:
    with _explaining_errors(source.name), ExitStack() as stack:
        if isinstance(content, RowGroups):
            batches = _batches(
                stack.enter_context(_open(content.path, source.int96_unit)),
                content.numbers,
                content.rows,
            )
        else:
            batches = from_ipc(content).to_batches()
        for rows in batches:
            for value in source.folder_values:
                cells = pa.repeat(pa.scalar(value, pa.string()), len(rows))
                rows = rows.append_column(source.schema.field(rows.num_columns), cells)
            yield ParquetBatch(source, rows, first_row)
            first_row += len(rows)


def _open(location: Any, int96_unit: str) -> pq.ParquetFile:
    return pq.ParquetFile(
        location, buffer_size=1 << 20, pre_buffer=False, coerce_int96_timestamp_unit=int96_unit
    )


def _int96_unit(location: Any, name: str) -> str:
    """Microseconds drop what is finer, and nanoseconds wrap around outside 1677 to 2262."""
    is_fine = is_far = False
    with _open(location, "us") as coarse, _open(location, "ns") as fine:
        for path in [each.path for each in coarse.schema if each.physical_type == "INT96"]:
            both = (file.iter_batches(columns=[path], use_threads=False) for file in (coarse, fine))
            for batches in zip(*both, strict=True):
                micros, nanos = (_integers(batch.column(0)) for batch in batches)
                is_fine |= bool((micros * 1000 != nanos).any())  # Both sides wrap alike.
                is_far |= bool((abs(micros) > 2**63 // 1000).any())
    if is_fine and is_far:
        raise Malformed(
            f"{name}: its INT96 times have both nanoseconds and years outside 1677 to 2262, which "
            "no one unit can hold. Save them as microseconds"
        )
    return "ns" if is_fine else "us"


def _integers(times: pa.Array) -> Any:
    while pa.types.is_nested(times.type):
        times = times.flatten()[0] if pa.types.is_struct(times.type) else times.values
    return times.drop_null().cast(pa.int64()).to_numpy()


def _batches(file: pq.ParquetFile, numbers: list[int], rows: range) -> Iterator[pa.RecordBatch]:
    start = 0
    for number in numbers:
        group = file.metadata.row_group(number)
        fitting = _BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1)
        for batch in file.iter_batches(min(fitting + 1, _BATCH_ROWS), [number], use_threads=False):
            if start + len(batch) > rows.start:
                yield batch[max(rows.start - start, 0) : rows.stop - start]
            start += len(batch)
            if start >= rows.stop:
                return


def _cut(file: pq.ParquetFile, stream: Stream, target: int) -> Iterator[Cut]:
    row, total_rows = 1, max(file.metadata.num_rows, 1)

    def cut(content: RowGroups | bytes, rows: int, size: int) -> Cut:
        nonlocal row
        row += rows
        return Cut(content, row - rows, size, stream.size * (row - 1) // total_rows)

    with _explaining_errors(stream.name):
        for numbers, rows, size in _runs_of_row_groups(file.metadata, target):
            shares = math.ceil(size / (target * _LARGEST_SHARE))
            if shares > _MOST_SHARES:
                for batch in _batches(file, numbers, range(rows)):
                    yield cut(to_ipc(pa.Table.from_batches([batch])), len(batch), batch.nbytes)
                continue
            step = math.ceil(rows / shares)
            for start in range(0, rows, step):
                share = range(start, min(start + step, rows))
                content = (
                    RowGroups(stream.path, numbers, share)
                    if stream.path
                    else to_ipc(pa.Table.from_batches(_batches(file, numbers, share)))
                )
                yield cut(content, len(share), size // shares)


def _runs_of_row_groups(metadata: Any, target: int) -> Iterator[tuple[list[int], int, int]]:
    numbers: list[int] = []
    rows = size = 0
    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        if group.num_rows:
            numbers.append(number)
            rows += group.num_rows
            # Dictionary encoding can make the stated size a small part of the size in memory.
            size += max(group.total_byte_size, group.num_rows * group.num_columns * _BYTES_PER_CELL)
        if size >= target:
            yield numbers, rows, size
            numbers, rows, size = [], 0, 0
    if numbers:
        yield numbers, rows, size


def _resolve(name: str, schema: pa.Schema, source: str) -> tuple[int, list[str]]:
    """A column, and for a name like `user.id` the fields to follow inside it."""
    top, *path = name.split(".")
    if path and not matching_columns(name, schema.names) and top in schema.names:
        kind = schema.field(top).type
        for field in path:
            if not pa.types.is_struct(kind) or kind.get_field_index(field) < 0:
                break
            kind = kind.field(field).type
        else:
            return schema.names.index(top), path
    return find_column(name, schema.names, source), []


@contextmanager
def _explaining_errors(name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise Malformed(f"{name}: not a readable Parquet file: {error}") from error
