"""The input's rows with one more column. Workers make the pieces, which are put into one file.

A piece is finished text where it can be, and otherwise an Arrow table in its IPC encoding.
"""

import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import count
from typing import BinaryIO

import pyarrow as pa

from assign.errors import Invalid
from assign.files.arrays import from_ipc, to_ipc
from assign.files.options import Format
from assign.files.read.batch import Batch
from assign.files.read.columns import find_column
from assign.files.read.json_lines import JsonBatch
from assign.files.read.partitions import Source
from assign.files.write.parquet import check_same_types, writing_parquet
from assign.files.write.spill import SpilledTables
from assign.files.write.text import encode_header, encode_rows

_JSON_TOKEN = re.compile(rb'("(?:[^"\\]++|\\.)*+")(\s*:)?|[\[\]{}]')


@dataclass(frozen=True)
class Layout:
    """Columns follow the `first` file's order, and the new one, `column`, comes last."""

    first: Source
    format: Format
    column: str

    def __post_init__(self) -> None:
        names = self.first.columns or ()
        if self.format in ("jsonl", "parquet") and len(set(names)) < len(names):
            raise Invalid(f"{self.first.name}: two columns share a name, which only CSV can hold")

    @property
    def becomes_a_spreadsheet(self) -> bool:
        """Cells that were CSV already pass through untouched."""
        return self.first.header is None

    def names(self, columns: Sequence[str]) -> list[str]:
        names = list(columns)
        for index, name in enumerate(names):
            # Databases and spreadsheets take `Group` and `group` for one name.
            if name.casefold() == self.column.casefold():
                names[index] = _previous_name(name, names)
        return [*names, self.column]

    def piece(self, batch: Batch, groups: pa.Array) -> bytes:
        if isinstance(batch, JsonBatch):
            if self.format == "jsonl":
                return self._extended_objects(batch, groups)
            # A key may first appear in the last record, so the header has to wait.
            table = batch.table()
            names = [*table.column_names, self.column]
            return to_ipc(pa.table([*table.columns, groups], names=names))
        table = self._in_first_order(batch).append_column(self.column, groups)
        table = table.rename_columns(self.names(self.first.columns or ()))
        return self.encode(table)

    def encode(self, table: pa.Table) -> bytes:
        if self.format == "parquet":
            return to_ipc(table)
        return encode_rows(table, self.format, defuse=self.becomes_a_spreadsheet)

    def _in_first_order(self, batch: Batch) -> pa.Table:
        table, source = batch.table(), batch.source
        if source.columns != self.first.columns:
            names, theirs = self.first.columns or (), source.columns or ()
            table = table.select([find_column(name, theirs, source.name) for name in names])
        if self.format == "parquet" and self.first.schema is not None:
            check_same_types(table.schema.types, source.name, self.first.schema)
        return table

    def _extended_objects(self, batch: JsonBatch, groups: pa.Array) -> bytes:
        """Adding to the text, not writing it afresh, keeps every number and escape as it was."""
        key = json.dumps(self.column).encode()
        keys = groups.to_pylist()
        endings = {group: b"%b:%b}\n" % (key, json.dumps(group).encode()) for group in set(keys)}
        lines = []
        for line, record, group in zip(batch.records.to_pylist(), batch.objects, keys, strict=True):
            if self.column in record:
                line = _with_key_renamed(line, self.column, _previous_name(self.column, record))
            lines += [line.rstrip()[:-1], b"," if record else b"", endings[group]]
        return b"".join(lines)


def _previous_name(name: str, taken: Collection[str]) -> str:
    used = {each.casefold() for each in taken}
    candidates = (f"previous_{name}" + (f"_{n}" if n > 1 else "") for n in count(1))
    return next(each for each in candidates if each.casefold() not in used)


def _with_key_renamed(line: bytes, old: str, new: str) -> bytes:
    depth = 0

    def rename(token: re.Match[bytes]) -> bytes:
        nonlocal depth
        if not token[1]:
            depth += 1 if token[0] in b"[{" else -1
        elif depth == 1 and token[2] and json.loads(token[1]) == old:
            return json.dumps(new).encode() + token[2]
        return token[0]

    return _JSON_TOKEN.sub(rename, line)


@contextmanager
def writing(file: BinaryIO, layout: Layout) -> Iterator[Callable[[bytes], object]]:
    first = layout.first
    if first.columns is not None:
        with _writing_columns(file, layout, first.columns) as write:
            yield write
    elif layout.format == "jsonl":
        yield file.write
    else:
        with _writing_once_keys_are_known(file, layout) as write:
            yield write


@contextmanager
def _writing_once_keys_are_known(
    file: BinaryIO, layout: Layout
) -> Iterator[Callable[[bytes], object]]:
    keys: dict[str, None] = {}
    with closing(SpilledTables()) as spilled:

        def keep(piece: bytes) -> None:
            table = from_ipc(piece)
            keys.update(dict.fromkeys(table.column_names[:-1]))
            spilled.add(table)

        yield keep
        with _writing_columns(file, layout, list(keys)) as write:
            for table in spilled.tables():
                *cells, groups = table.columns
                found = dict(zip(table.column_names, cells, strict=False))
                absent = pa.nulls(len(table), pa.string())
                columns = [*(found.get(key, absent) for key in keys), groups]
                write(layout.encode(pa.table(columns, names=layout.names(list(keys)))))


@contextmanager
def _writing_columns(
    file: BinaryIO, layout: Layout, columns: Sequence[str]
) -> Iterator[Callable[[bytes], object]]:
    names = layout.names(columns)
    if layout.format != "parquet":
        file.write(encode_header(names, layout.format, defuse=layout.becomes_a_spreadsheet))
        yield file.write
        return
    types = layout.first.schema.types if layout.first.schema else [pa.string()] * len(columns)
    with writing_parquet(file, pa.schema(zip(names, [*types, pa.string()], strict=True))) as write:
        yield lambda piece: write(from_ipc(piece))
