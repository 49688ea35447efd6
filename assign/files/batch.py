"""The rows of one partition, whatever the format that they came in."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import pyarrow as pa

from assign.errors import Invalid
from assign.files.cells import Coded, as_texts, coded_values
from assign.files.partitions import Source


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
