"""Parts of the input that any process can read on its own.

The cuts depend on the content alone, never on the number of workers or on whether the content
came from a file, a gzip file or a pipe. That is why a seed gives one sample everywhere.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from assign.errors import Conflict, Malformed, TooLarge
from assign.files.options import Format, ReadOptions
from assign.files.read.header import Header
from assign.files.read.row_ends import count_lines, has_quotes, record_ends
from assign.files.read.streams import Stream

_TOTALS = re.compile(rb'(?m)^"?(grand )?(totals?|sum):?"?[,;\t|].*[\s,;|]*\Z', re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    """One input file. `columns` is None for JSON Lines, where each record has its own keys."""

    name: str
    format: Format
    options: ReadOptions
    columns: tuple[str, ...] | None
    header: Header | None = None
    schema: Any = None
    """The Arrow schema of a Parquet file."""
    folder_values: tuple[str | None, ...] = ()
    """Of its last columns, which folders such as `day=7` give."""
    int96_unit: str = "us"


@dataclass(frozen=True)
class ByteRange:
    path: str
    start: int
    size: int

    def read(self) -> bytes:
        with open(self.path, "rb") as file:
            file.seek(self.start)
            data = file.read(self.size)
        if len(data) < self.size:
            raise Conflict(f"{self.path}: the file shrank while it was being read")
        return data


@dataclass(frozen=True)
class RowGroups:
    path: str
    numbers: list[int]
    rows: range
    """Counted from the start of the first of them."""


@dataclass(frozen=True)
class Cut:
    """`content` is carried along only where a worker could not fetch it by itself."""

    content: bytes | ByteRange | RowGroups
    first_line: int
    """In Parquet, the first row. Counted from 1."""
    size: int
    """Uncompressed bytes, as a measure of the work."""
    position: int
    """Stored bytes of this file up to the end of the cut."""


@dataclass(frozen=True)
class Partition:
    number: int
    source: Source
    cut: Cut
    bytes_done: int
    """Stored bytes of all the files up to the end of this partition."""


def cut_text(stream: Stream, source: Source) -> Iterator[Cut]:
    header = source.header
    preamble = header.above + header.text if header else b""
    stream.skip(len(preamble))
    line, offset, unfinished = count_lines(preamble) + 1, stream.offset, b""
    totals = None
    while fresh := stream.read_lines(source.options.partition_bytes):
        data = unfinished + fresh
        end = len(data)
        if header and has_quotes(data, header.dialect):
            end = int(record_ends(data, header.dialect).max(initial=0))
        data, unfinished = data[:end], data[end:]
        if header and (totals := _TOTALS.search(data, len(data) - 4096)):
            totals_line = line + count_lines(data[: totals.start()])
            if source.options.header_line is None and stream.is_at_end():
                break  # Before a job that cannot be undone takes it for data.
        if data:
            content = ByteRange(stream.path, offset, end) if stream.path else data
            yield Cut(content, line, end, stream.position())
        line, offset = line + count_lines(data), offset + end
        if len(unfinished) > source.options.max_line_bytes:
            break
    if unfinished:
        cause = (
            f"{source.name}, line {line}: a cell opens with a quote that does not close at the "
            "cell's end. If quotes are plain text in this file, add --no-quotes"
        )
        if fresh:
            raise TooLarge(f"{cause}. Or else the row is {source.options.too_long}")
        raise Malformed(cause)
    if totals and source.options.header_line is None:
        raise Malformed(
            f"{source.name}, line {totals_line}: the last row looks like totals. Delete it, or "
            f"add --header-line {count_lines(preamble)} to read all below that line as data"
        )
