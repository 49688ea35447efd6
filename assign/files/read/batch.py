"""The rows of one partition, whatever their format, and what the text formats share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from assign.errors import Invalid
from assign.files.cells import Coded, as_texts, coded_values
from assign.files.read.partitions import Source
from assign.files.read.row_ends import count_lines, record_ends
from assign.files.read.streams import not_text

RECORD_COLUMN = "record"


class Batch(ABC):
    """Empty rows are already left out. Columns are asked for by the name that the user typed."""

    source: Source

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def place(self, row: int) -> str:
        """The file and line of a row, for messages."""

    @abstractmethod
    def column(self, name: str) -> pa.Array:
        """Text, or in Parquet the column's own type. Null or empty where there is no value."""

    @abstractmethod
    def table(self) -> pa.Table:
        """Every column, in the file's order."""

    @abstractmethod
    def originals(self) -> pa.Table:
        """The rows as they went in: for text, one binary column of records with line ends."""

    @abstractmethod
    def halves(self) -> tuple["Batch", "Batch"]:
        """Of one that has at least two rows."""

    def values(self, name: str) -> Coded:
        """A column as the JSON values that a request would hold."""
        return coded_values(self.column(name))

    def converted(self, name: str, convert: Callable[[str], object]) -> Coded:
        """Each distinct cell, as stripped text, through `convert`; None if empty."""
        texts, values = coded_values(as_texts(self.column(name))), list[object]()
        try:
            for text in texts.values:
                values.append(convert(text.strip()) if text and not text.isspace() else None)
        except Invalid as error:
            raise self.bad_cell(texts.first_row(len(values)), name, str(error)) from None
        return Coded(values, texts.codes)

    def first_non_id(self, name: str) -> int | None:
        """The first row whose value the file types as neither text nor a number."""
        return None

    def floats(self, name: str) -> pa.Array | None:
        """The values that the file types as floating-point, with null elsewhere; or None."""
        column = self.column(name)
        return column if pa.types.is_floating(column.type) else None

    def keys(self, wanted: Sequence[str]) -> list[str]:
        """The column names found here; in JSON, also those of `wanted` that are nested."""
        return list(self.source.columns or ())

    def bad_cell(self, row: int, name: str, problem: str) -> Invalid:
        return Invalid(f"{self.place(row)}, column {name!r}: {problem}")


class TextBatch(Batch):
    def __init__(self, source: Source, data: bytes, first_line: int) -> None:
        self.source = source
        self._data = data if data.endswith(b"\n") else data + _line_end(source, data)
        self._first_line = first_line
        dialect = source.header.dialect if source.header else None
        offsets = np.append(0, record_ends(self._data, dialect)).astype(np.int32)
        self._starts = offsets[:-1]
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(self._data)]
        self.records = pa.Array.from_buffers(pa.binary(), len(self._starts), buffers)
        self._drop_blank(b" \t\r\n" + (dialect.separator.encode() if dialect else b""))

    def __len__(self) -> int:
        return len(self.records)

    def place(self, row: int) -> str:
        return self._place_of_byte(self._starts[row])

    def originals(self) -> pa.Table:
        return pa.table({RECORD_COLUMN: self.records})

    def halves(self) -> tuple[Batch, Batch]:
        middle = self._starts[len(self) // 2]
        first, second = self._data[:middle], self._data[middle:]
        return (
            type(self)(self.source, first, self._first_line),
            type(self)(self.source, second, self._first_line + count_lines(first)),
        )

    def _decoded(self) -> pa.Array:
        try:
            self._data.decode()
        except UnicodeDecodeError as error:
            raise not_text(self._place_of_byte(error.start)) from None
        return self.records.view(pa.string())

    def _drop(self, rows: list[int]) -> None:
        if rows:
            kept = np.ones(len(self), bool)
            kept[rows] = False
            self.records, self._starts = self.records.filter(kept), self._starts[kept]

    def _drop_blank(self, filler: bytes) -> None:
        first_bytes = np.frombuffer(self._data, np.uint8)[self._starts]
        suspects = np.flatnonzero(np.isin(first_bytes, list(filler)))
        records = self.records.take(suspects).to_pylist()
        pairs = zip(suspects.tolist(), records, strict=True)
        self._drop([row for row, record in pairs if not record.strip(filler)])

    def _place_of_byte(self, offset: int) -> str:
        return f"{self.source.name}, line {self._first_line + count_lines(self._data[:offset])}"


class LineBatch(TextBatch):
    """Plain lines, as a table of one column."""

    def column(self, name: str) -> pa.Array:
        return pc.utf8_rtrim(self._decoded(), "\r\n")

    def table(self) -> pa.Table:
        return pa.table({name: self.column(name) for name in self.source.columns or ()})


def _line_end(source: Source, data: bytes) -> bytes:
    """For a last record that has none: the same as the line before it."""
    before = data[: data.rfind(b"\n") + 1] or (source.header.text if source.header else b"")
    return b"\r\n" if before.endswith(b"\r\n") and not data.endswith(b"\r") else b"\n"
