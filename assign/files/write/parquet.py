"""Writing Parquet."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from assign.errors import Invalid
from assign.files.arrays import retyped

_ROW_GROUP_BYTES = 4 << 20


@contextmanager
def writing_parquet(file: BinaryIO, schema: pa.Schema) -> Iterator[Callable[[pa.Table], None]]:
    """Small tables are gathered, because readers are slow on many small row groups."""
    waiting: list[pa.Table] = []
    held = 0

    def write(table: pa.Table) -> None:
        nonlocal held
        waiting.append(table.cast(schema))
        if (held := held + table.nbytes) >= _ROW_GROUP_BYTES:
            writer.write_table(pa.concat_tables(waiting))
            waiting[:], held = [], 0

    with pq.ParquetWriter(file, schema) as writer:
        yield write
        if waiting:
            writer.write_table(pa.concat_tables(waiting))


def check_same_types(types: list[pa.DataType], name: str, first: pa.Schema) -> None:
    """One Parquet file has one type for each column, and converting could lose digits."""
    for theirs, field in zip(types, first, strict=True):
        is_same = retyped(theirs, simplest_type) == retyped(field.type, simplest_type)
        if not is_same and not pa.types.is_null(theirs):
            raise Invalid(
                f"{name}: column {field.name!r} is {theirs}, but in the first it is {field.type}"
            )


def simplest_type(kind: pa.DataType) -> pa.DataType:
    """Arrow has several types for text and for bytes, which are one type in the file."""
    if kind in (pa.large_string(), pa.string_view()):
        return pa.string()
    return pa.binary() if kind in (pa.large_binary(), pa.binary_view()) else kind
