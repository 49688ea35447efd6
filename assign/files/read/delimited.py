"""CSV and TSV. Every cell stays text, so `007` is not `7`."""

import csv
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from assign.errors import Malformed
from assign.files.arrays import first_true, joined_bytes
from assign.files.read.batch import TextBatch
from assign.files.read.columns import find_column
from assign.files.read.partitions import Source


class DelimitedBatch(TextBatch):
    def __init__(self, source: Source, data: bytes, first_line: int) -> None:
        super().__init__(source, data, first_line)
        assert source.header
        self._header = source.header
        # Exports that were joined with `cat` repeat their header, and pasted ones end in a fence.
        not_data = [self._header.text] if len(self._header.columns) > 1 else []
        if self._header.above.startswith(b"```"):
            not_data += [b"```\n", b"```\r\n"]
        for record in not_data:
            self._drop(pc.indices_nonzero(pc.equal(self.records, record)).to_pylist())

    def column(self, name: str) -> pa.Array:
        return self._cells[find_column(name, self._header.columns, self.source.name)]

    def table(self) -> pa.Table:
        return pa.table(self._cells, names=self._header.columns)

    @cached_property
    def _cells(self) -> list[pa.Array]:
        cells = self._parse_regular() or self._parse_each()
        width = len(self._header.columns)
        for surplus in cells[width:]:
            row = first_true(pc.not_equal(pc.utf8_trim_whitespace(surplus), ""))
            if row is not None:
                raise self._too_many_cells(row)
        return cells[:width]

    def _parse_regular(self) -> list[pa.Array] | None:
        """Arrow's parser is many times quicker, but takes only rows of one length."""
        dialect, data = self._header.dialect, joined_bytes(self.records)
        if dialect.padded:
            return None
        names = [str(number) for number in range(self._header.cell_count)]
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(data),
                pyarrow.csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=len(data) + 1
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=dialect.separator,
                    quote_char=dialect.quotes and '"',
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
        except pa.ArrowInvalid:
            return None
        if len(table) != len(self):
            return None
        return [column.combine_chunks() for column in table.columns]

    def _parse_each(self) -> list[pa.Array]:
        """A row that ends early has empty cells there, as in a spreadsheet."""
        width = len(self._header.columns)
        rows: list[list[str]] = []
        try:
            for cells in self._header.dialect.split(self._decoded().to_pylist()):
                if len(cells) != width:
                    if any(cell.strip() for cell in cells[width:]):
                        raise self._too_many_cells(len(rows))
                    cells = (cells + [""] * width)[:width]
                rows.append(cells)
        except csv.Error:
            raise Malformed(
                f"{self.place(len(rows))}: a carriage return stands inside the row. "
                "Put that cell in quotes, or save the file with one kind of line end"
            ) from None
        return [pa.array([row[index] for row in rows], pa.string()) for index in range(width)]

    def _too_many_cells(self, row: int) -> Malformed:
        return Malformed(
            f"{self.place(row)}: more cells than the header's {len(self._header.columns)}. A cell "
            f"that holds {self._header.dialect.separator!r} needs quotes. If the header or the "
            "separator was misread, use --header-line or --separator"
        )
