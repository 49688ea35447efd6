"""The separator and the header of a CSV or TSV file, by the rules in docs/files.md."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile, islice
from typing import NamedTuple

from assign.errors import Malformed
from assign.files.options import ReadOptions
from assign.files.read.columns import matching_columns
from assign.files.read.row_ends import Dialect
from assign.files.read.spellings import MISSING, needs_decimal_comma, readings

_ROWS_EXAMINED = 200
_MOST_TITLE_ROWS = 30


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
    decimal_commas: frozenset[int]
    """The columns whose first rows have a number such as 12,5."""


class _Row(NamedTuple):
    cells: list[str]
    width: int
    lines: range
    follows_gap: bool

    def has_number(self) -> bool:
        return any(map(readings, self.cells))

    def is_comment(self) -> bool:
        return self.cells[0].startswith(("#", "```"))

    def count_named(self, names: Sequence[str]) -> int:
        return sum(bool(matching_columns(name, self.cells)) for name in names)


def find_header(text: str, options: ReadOptions, wanted: Sequence[str], tabs: bool) -> Header:
    """`text` is the start of the file. The caller adds the file's name to errors."""
    lines = re.findall(r"[^\r\n]*+(?:\r?\r?\n|\r)|.+", text)
    declared = re.match(r'"?sep=([ -~\t])"?\s*?[\r\n]', text)
    start = options.header_line - 1 if options.header_line else int(bool(declared))
    marks = options.separator or (declared and declared[1]) or ("\t,;|" if tabs else ",\t;|")
    split = {mark: list(_rows(lines, start, Dialect(mark, options.quotes))) for mark in marks}
    fits = {mark: _fit(rows, wanted) for mark, rows in split.items() if rows}
    if not fits:
        raise Malformed("the file is empty, or has no header in its first 256 KB")
    separator, *rivals = (mark for mark in fits if fits[mark] == max(fits.values()))
    rows = split[separator]
    if rivals and not tabs and len(rows[0].cells) > 1:
        raise Malformed(f"cells could end at {separator!r} or {rivals[0]!r}. Add --separator")
    row = rows[0] if options.header_line is not None else _header_row(rows, wanted)
    if len(row.cells) == 1 and options.header_line != 0:
        separator, rows = marks[0], split[marks[0]]
    above, own = "".join(lines[: row.lines.start]), "".join(lines[row.lines.start : row.lines.stop])
    padded = 0 < len(row.cells) - 1 <= own.count(separator + " ")
    body = [each for each in rows if each.lines.start >= row.lines.start]
    if options.header_line is None and len(body) > 1:
        _refuse_units(body, wanted)
    widest, names = max(each.width for each in body), row.cells
    if options.header_line == 0:
        own, names = "", [str(number + 1) for number in range(widest)]
    commas = {n for each in body for n, cell in enumerate(each.cells) if needs_decimal_comma(cell)}
    dialect, columns = Dialect(separator, options.quotes, padded), tuple(names[:widest])
    return Header(dialect, columns, len(names), own.encode(), above.encode(), frozenset(commas))


def _rows(lines: list[str], start: int, dialect: Dialect) -> Iterator[_Row]:
    """The first rows that are not empty."""
    reader = replace(dialect, padded=dialect.separator != " ").split(lines[start:])
    first, follows_gap = start, False
    for cells in islice(reader, _ROWS_EXAMINED):
        cells, end = [cell.strip() for cell in cells], start + reader.line_num
        if width := max((index + 1 for index, cell in enumerate(cells) if cell), default=0):
            yield _Row(cells, width, range(first, end), follows_gap)
        first, follows_gap = end, not width


def _fit(rows: list[_Row], wanted: Sequence[str]) -> tuple[int, float]:
    named = max(row.count_named(wanted) for row in rows[:_MOST_TITLE_ROWS])
    return named, sum(len(row.cells) > 1 for row in rows) / len(rows)


def _header_row(rows: list[_Row], wanted: Sequence[str]) -> _Row:
    rows = rows[:_MOST_TITLE_ROWS]
    # A cell of data can spell a column's name, as in "7,user", but has a row as full above it.
    openers, fullest = [], 0
    for row in rows:
        if (filled := sum(map(bool, row.cells))) > fullest or row.follows_gap:
            openers.append(row)
            fullest = 0 if row.is_comment() and not row.count_named(wanted) else filled
    if any(row.count_named(wanted) for row in openers):
        return max(openers, key=lambda row: (row.count_named(wanted), row.width))
    widest = max(rows, key=lambda row: row.width)
    first, *below = dropwhile(lambda row: row.is_comment() and row.width < widest.width, rows)
    if widest is not first:
        if not widest.follows_gap or widest.has_number():
            raise _unsettled(widest, f"more cells than the header's {first.width}", first)
        first, *below = rows[rows.index(widest) :]
    if all(readings(cell) for cell in first.cells if cell):
        raise _unsettled(first, "found numbers where column names should be", first)
    may_be_title = first.is_comment() or not all(first.cells[1 : first.width])
    if below and (may_be_title or below[0].follows_gap) and not below[0].has_number():
        raise _unsettled(below[0], "this could be data or the column names", first)
    return first


def _refuse_units(body: list[_Row], wanted: Sequence[str]) -> None:
    """A column that was asked for is left to its own rules: an id may be `ann` above `17`."""
    header, first, *below = body
    if header.width < 2 or first.has_number():
        return
    for index, (name, cell) in enumerate(zip(header.cells, first.cells, strict=False)):
        if cell in ("", *MISSING) or any(matching_columns(each, [name]) for each in wanted):
            continue
        others = [row.cells[index] for row in below if index < row.width]
        filled = [each for each in others if each not in ("", *MISSING)]
        if len(filled) > 1 and all(map(readings, filled)):
            raise Malformed(
                f"line {first.lines.start + 1}: this looks like a row of units, as it has "
                f"{cell[:40]!r} where the rows below have numbers. Delete it or, if it is data, "
                f"add --header-line {header.lines.start + 1}"
            )


def _unsettled(row: _Row, cause: str, first: _Row) -> Malformed:
    line = first.lines.start + 1
    return Malformed(
        f"line {row.lines.start + 1}: {cause}. If line {line} is the header, add --header-line "
        f"{line}, or else name the line that is. With --header-line 0 the columns are 1, 2, 3..."
    )
