"""Putting the workers' pieces into one file."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import BinaryIO

import pyarrow as pa

from assign.files.arrays import from_ipc
from assign.files.bulk.layout import Layout
from assign.files.encoding import encode_header
from assign.files.parquet_output import writing_parquet
from assign.files.spool import SpilledTables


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
