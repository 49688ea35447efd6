"""A Parquet row as a reservoir's item: Arrow's own encoding, which keeps every type exactly."""

import base64
import sys
from collections.abc import Iterable, Sequence

import pyarrow as pa

from assign.errors import Malformed
from assign.files.arrays import retyped
from assign.files.sampling.shape import Shape
from assign.files.write.output import whole_output
from assign.files.write.parquet import simplest_type, writing_parquet
from assign.files.write.text import encode_header, encode_rows


def as_stored(table: pa.Table, shape: Shape) -> pa.Table:
    """With the first file's names, and no column that shares data between its rows."""
    return table.rename_columns(shape.columns).cast(_stored_schema(shape))


def row_item(rows: pa.RecordBatch, row: int) -> str:
    # Unlike a slice, a copy holds no bit of its neighbours, so equal rows give equal items.
    copy = rows.take(pa.array([row], pa.int64()))  # inferring the type would take far longer
    return base64.b64encode(copy.serialize()).decode()


def table_of(items: Sequence[str], shape: Shape) -> pa.Table:
    schema = _stored_schema(shape)
    try:
        rows = [pa.ipc.read_record_batch(base64.b64decode(item), schema) for item in items]
        table = pa.Table.from_batches(rows, schema)
        table.validate(full=True)
    except (pa.ArrowException, OSError, ValueError) as error:
        raise Malformed(f"a saved Parquet row is corrupt: {error}") from None
    return table.combine_chunks().cast(shape.arrow_schema())


def write_tables(tables: Iterable[pa.Table], shape: Shape, path: str | None) -> None:
    """A terminal cannot show Parquet, and gets CSV."""
    with whole_output(path) as file:
        if path is None and sys.stdout.isatty():
            file.write(encode_header(shape.columns, "csv", defuse=False))
            file.writelines(encode_rows(table, "csv", defuse=False) for table in tables)
            return
        with writing_parquet(file, shape.arrow_schema()) as write:
            for table in tables:
                write(table)


def _stored_schema(shape: Shape) -> pa.Schema:
    fields = shape.arrow_schema()
    return pa.schema((field.name, retyped(field.type, simplest_type)) for field in fields)
