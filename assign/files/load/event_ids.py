"""Ids for events that have none, which are the same each time that a row is loaded."""

import json
import sqlite3
from collections.abc import Iterable
from hashlib import blake2b

from assign.files.cells import as_texts
from assign.files.read.batch import Batch
from assign.files.read.columns import fold

_COUNT = (
    "INSERT INTO seen VALUES (?, 1) ON CONFLICT DO UPDATE SET times = times + 1 RETURNING times"
)


class Occurrences:
    """Counts in a temporary file, so that memory does not grow with the input."""

    def __init__(self) -> None:
        self._file = sqlite3.connect("")
        self._file.execute("CREATE TABLE seen (key TEXT PRIMARY KEY, times INTEGER) WITHOUT ROWID")

    def add(self, key: str) -> int:
        """How often it has now been seen."""
        times: int = self._file.execute(_COUNT, (key,)).fetchone()[0]
        return times

    def close(self) -> None:
        self._file.close()


def row_digests(batch: Batch) -> list[str]:
    """Of each row's cells, whatever the columns' order and wherever the row stands."""
    table = batch.table()
    columns = [
        [cell and (name, cell.strip()) for cell in as_texts(column.combine_chunks()).to_pylist()]
        for name, column in zip(map(fold, table.column_names), table.columns, strict=True)
    ]
    return [digest(sorted(filter(None, cells))) for cells in zip(*columns, strict=True)]


def digest(parts: Iterable[object]) -> str:
    return blake2b(json.dumps(parts).encode(), digest_size=16).hexdigest()
