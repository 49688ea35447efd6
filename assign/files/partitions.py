"""Parts of the input that any process can read on its own.

The cuts depend on the content alone, never on the number of workers or on whether the content
came from a file, a gzip file or a pipe. That is why a seed gives one sample everywhere.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from assign.errors import Conflict, Malformed, TooLarge
from assign.files.header import Header
from assign.files.options import Format, ReadOptions
from assign.files.records import (
    Dialect,
    StrayQuote,
    count_lines,
    has_quotes,
    record_ends,
    stray_quote_message,
)
from assign.files.streams import MAX_RECORD_BYTES, Stream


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
    while fresh := stream.read_lines(source.options.partition_bytes):
        data = unfinished + fresh
        try:
            end = _last_record_end(data, header.dialect if header else None)
        except StrayQuote as error:
            line += count_lines(data[: error.position])
            raise Malformed(stray_quote_message(source.name, line)) from None
        data, unfinished = data[:end], data[end:]
        if data:
            content = ByteRange(stream.path, offset, end) if stream.path else data
            yield Cut(content, line, end, stream.position())
        line, offset = line + count_lines(data), offset + end
        if len(unfinished) > MAX_RECORD_BYTES:
            raise TooLarge(stray_quote_message(source.name, line))
    if unfinished:
        raise Malformed(stray_quote_message(source.name, line))


def _last_record_end(data: bytes, dialect: Dialect | None) -> int:
    if dialect is None or not has_quotes(data, dialect):
        return len(data)
    ends = record_ends(data, dialect)
    return int(ends[-1]) if len(ends) else 0
