"""Reads the sums query's output, as a warehouse or a spreadsheet saved it."""

import math
from contextlib import closing
from typing import Any

from msgspec import structs

from assign.errors import Invalid
from assign.files.cells import as_texts
from assign.files.options import ReadOptions
from assign.files.read.batch import Batch
from assign.files.read.formats import read_batches
from assign.files.read.inputs import Inputs
from assign.files.read.numbers import read_numbers
from assign.store.results.sums_question import Row

MAX_ROWS = 200_000

_KINDS = {field.name: field.type for field in structs.fields(Row)}
# Exporters write an empty text in ways of their own.
_EMPTY = {"null", "NULL", "\\N", "NA", "None"}


def read_sums(path: str, options: ReadOptions) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = []
    with closing(Inputs([path], options, list(_KINDS))) as inputs:
        for partition in inputs.partitions():
            for batch in filter(len, read_batches(partition)):
                inputs.saw(batch.keys(list(_KINDS)))
                inputs.check_all_seen()
                columns = [_cells(batch, name, kind) for name, kind in _KINDS.items()]
                rows += [dict(zip(_KINDS, row, strict=True)) for row in zip(*columns, strict=True)]
            if len(rows) > MAX_ROWS:
                raise Invalid(f"{path} has over {MAX_ROWS:,} rows, which is no query's sums")
    if not rows:
        raise Invalid(f"{path} has no rows. The query gives none if it finds no exposure")
    for row in rows:
        if row["segment"] in _EMPTY and row["segment_value"] in _EMPTY:
            row["segment"] = row["segment_value"] = ""
    return rows


def _cells(batch: Batch, name: str, kind: type) -> list[Any]:
    if kind is str:
        return [(text or "").strip() for text in as_texts(batch.column(name)).to_pylist()]
    numbers: list[float] = read_numbers(batch, name).tolist()
    for row, number in enumerate(numbers):
        if math.isnan(number):
            raise batch.bad_cell(row, name, "has no number")
        if kind is int and not number.is_integer():
            raise batch.bad_cell(row, name, f"{number} is not a whole number")
    return list(map(kind, numbers))
