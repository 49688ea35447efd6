"""Where the records of a block of text end, given that a quoted cell can hold line breaks.

A block starts at a record's start. A quote opens a cell only as its first character, so an inch
mark in the middle of a cell is plain text.
"""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Positions = NDArray[np.intp]

_NEWLINE, _QUOTE = ord("\n"), ord('"')


@dataclass(frozen=True)
class Dialect:
    separator: str
    quotes: bool = True
    padded: bool = False
    """Whether a space follows each separator, and so stands before an opening quote."""

    def split(self, lines: Sequence[str]) -> Any:
        csv.field_size_limit(2**31 - 1)  # lines have their own limit
        quote = '"' if self.quotes else None
        return csv.reader(
            lines, delimiter=self.separator, quotechar=quote, skipinitialspace=self.padded
        )


def count_lines(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == _NEWLINE))


def record_ends(data: bytes, dialect: Dialect | None) -> Positions:
    """The offset after each record. A last record with a quote still open is left out."""
    codes = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero(codes == _NEWLINE) + 1
    if data and not data.endswith(b"\n"):
        ends = np.append(ends, len(data))
    if dialect is None or not has_quotes(data, dialect):
        return ends
    quotes = np.flatnonzero(codes == _QUOTE)
    if not _all_enclose_cells(codes, quotes, dialect):
        quotes = _enclosing_quotes(data, dialect)
    outside: Positions = ends[np.searchsorted(quotes, ends) % 2 == 0]
    return outside


def has_quotes(data: bytes, dialect: Dialect) -> bool:
    return dialect.quotes and b'"' in data


def _all_enclose_cells(codes: NDArray[np.uint8], quotes: Positions, dialect: Dialect) -> bool:
    """True of what programs write, where counting quotes tells inside from outside."""
    borders = np.zeros(256, bool)
    borders[list(b'"\r\n' + dialect.separator.encode())] = True
    # Clipping makes a quote at either end of the block its own neighbour, which passes.
    before_opening = codes.take(quotes[0::2] - 1, mode="clip")
    after_closing = codes.take(quotes[1::2] + 1, mode="clip")
    return bool(borders[before_opening].all() and borders[after_closing].all())


def _enclosing_quotes(data: bytes, dialect: Dialect) -> Positions:
    separator = dialect.separator.encode()
    padding = rb" *+" if dialect.padded else b""
    cell = rb'(?<![^%b\n])%b(")(?:[^"]++|"")*+(")?' % (re.escape(separator), padding)
    found: list[int] = []
    for match in re.finditer(cell, data):
        found.append(match.start(1))
        if match[2]:
            if data[match.end() : match.end() + 1] not in separator + b"\r\n":
                break  # It goes on after its closing quote, so its record never ends.
            found.append(match.start(2))
    return np.array(found, np.intp)
