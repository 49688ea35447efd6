"""The separator and the header of a CSV or TSV file, found from its first rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import TYPE_CHECKING

from assign.errors import Malformed
from assign.files.columns import matching_columns
from assign.files.options import ReadOptions
from assign.files.records import Dialect
from assign.files.streams import MAX_RECORD_BYTES, Stream

if TYPE_CHECKING:
    from _csv import Reader

_SEPARATORS = ",\t;|"
_ROWS_EXAMINED = 200
_MOST_TITLE_ROWS = 30
_NUMBER = re.compile(r"\s*[-+]?\d+([.,]\d+)?\s*")


@dataclass(frozen=True)
class Header:
    dialect: Dialect
    columns: tuple[str, ...]
    cell_count: int
    """Cells in a full row, which is more than the columns if rows end in a separator."""
    text: bytes
    """The header as it was written; empty if the file has none."""
    above: bytes
    """Titles and empty lines before it."""


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    first_line: int
    end_line: int

    @property
    def width(self) -> int:
        return max((index + 1 for index, cell in enumerate(self.cells) if cell), default=0)

    def continues(self, above: "_Row") -> bool:
        """Whether it follows straight on from a row that is as full."""
        is_as_full = sum(map(bool, above.cells)) >= sum(map(bool, self.cells)) > 1
        return is_as_full and above.end_line == self.first_line

    def count_named(self, names: Sequence[str]) -> int:
        return sum(bool(matching_columns(name, self.cells)) for name in names)


def split_cells(lines: Sequence[str], dialect: Dialect) -> "Reader":
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
    return csv.reader(
        lines,
        delimiter=dialect.separator,
        quoting=csv.QUOTE_MINIMAL if dialect.quotes else csv.QUOTE_NONE,
        skipinitialspace=dialect.padded,
    )


def find_header(stream: Stream, options: ReadOptions, wanted: Sequence[str], tabs: bool) -> Header:
    """A row that names the `wanted` columns is the header; failing that, the first full row."""
    raw_lines = stream.head.splitlines(keepends=True)
    if not stream.is_short and not stream.head.endswith(b"\n"):
        raw_lines.pop()
    lines = [line.decode() for line in raw_lines]
    declared = re.fullmatch(r'"?sep=([ -~\t])"?\s*', lines[0]) if lines else None
    separators = options.separator or (declared and declared[1]) or "\t" * tabs + _SEPARATORS
    start = options.header_line - 1 if options.header_line else int(bool(declared))
    readings = {
        separator: rows
        for separator in separators
        if (rows := list(islice(_rows(lines, start, separator, options), _ROWS_EXAMINED)))
    }
    if not readings:
        raise Malformed(f"{stream.name}: the file is empty, or has no header in its first 256 KB")

    def choose(rows: list[_Row]) -> _Row:
        return rows[0] if options.header_line is not None else _likeliest_header(rows, wanted)

    separator = max(readings, key=lambda each: _fit(choose(readings[each]), readings[each], wanted))
    row = choose(readings[separator])
    text = b"".join(raw_lines[row.first_line : row.end_line])
    above = b"".join(raw_lines[: row.first_line])
    padded = len(row.cells) > 1 and text.count(f"{separator} ".encode()) >= len(row.cells) - 1
    dialect = Dialect(separator, options.quotes, padded)
    body = [each for each in readings[separator] if each.first_line >= row.first_line]
    widest = max(each.width for each in body)
    if options.header_line == 0:
        return Header(dialect, tuple(str(n + 1) for n in range(widest)), widest, b"", above)
    if options.header_line is None and not row.count_named(wanted) and _is_all_numbers(row):
        raise Malformed(
            f"{stream.name}, line {row.first_line + 1}: found numbers where column names should "
            "be. If there is no header, add --header-line 0, and call the columns 1, 2, 3..."
        )
    return Header(dialect, tuple(row.cells[:widest]), len(row.cells), text, above)


def _rows(lines: list[str], start: int, separator: str, options: ReadOptions) -> Iterator[_Row]:
    reader = split_cells(lines[start:], Dialect(separator, options.quotes, separator != " "))
    first_line = start
    for cells in reader:
        row = _Row([cell.strip() for cell in cells], first_line, start + reader.line_num)
        first_line = row.end_line
        if row.width:
            yield row


def _likeliest_header(rows: list[_Row], wanted: Sequence[str]) -> _Row:
    candidates = rows[:_MOST_TITLE_ROWS]
    widths = Counter(row.width for row in rows)
    usual_width = max(widths, key=lambda width: (widths[width], width))
    # A cell of data can happen to spell a column's name, as in "7,user".
    openers = [rows[0], *(row for above, row in pairwise(candidates) if not row.continues(above))]
    if any(row.count_named(wanted) for row in openers):
        return max(openers, key=lambda row: (row.count_named(wanted), row.width >= usual_width))
    for above, row in pairwise([rows[0], *candidates]):
        # Tables saved with their index leave one name out; a row of group titles leaves more.
        names = sum(map(bool, row.cells))
        if row.width >= usual_width and (names >= row.width - 1 or 2 * names > row.width):
            # Data straight under a shorter row means that that one was the header after all.
            is_data = row.first_line == above.end_line and _looks_like_data(row, rows)
            return rows[0] if is_data else row
    return rows[0]


def _looks_like_data(row: _Row, rows: list[_Row]) -> bool:
    """Names are not numbers, and do not recur in their own column as in `auth0|5f7c`."""
    below = (each for each in rows if each.first_line > row.first_line and each.cells != row.cells)
    return any(map(_NUMBER.fullmatch, row.cells)) or any(
        cell and cell == other
        for each in below
        for cell, other in zip(row.cells, each.cells, strict=False)
    )


def _fit(header: _Row, rows: list[_Row], wanted: Sequence[str]) -> tuple[int, int, int]:
    """How well one separator explains the rows; larger is better."""
    body = [row for row in rows if row.first_line >= header.first_line]
    alike = sum(len(row.cells) == len(header.cells) for row in body)
    return header.count_named(wanted), alike if header.width > 1 else 0, header.width


def _is_all_numbers(row: _Row) -> bool:
    return all(_NUMBER.fullmatch(cell) for cell in row.cells if cell)
