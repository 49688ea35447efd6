"""Many files of one format as a single run of partitions."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

from assign.errors import Invalid, Malformed
from assign.files.columns import find_column, fold, list_names, missing_column
from assign.files.header import find_header
from assign.files.options import Format, ReadOptions
from assign.files.partitions import Cut, Partition, Source, cut_text
from assign.files.streams import Stream, open_stream, total_size

LINE_COLUMN = "line"

PathName = str | os.PathLike[str]
# Called with the rows done, the stored bytes done, and the bytes in all (None for a pipe).
Advance = Callable[[int, int, int | None], None]
# Entered while the input is read, and left before any output appears.
Progress = Callable[[], AbstractContextManager[Advance]]


def no_progress() -> AbstractContextManager[Advance]:
    return nullcontext(lambda rows, bytes_done, total_bytes: None)


@dataclass(frozen=True)
class OpenFile:
    source: Source
    stream: Stream
    cuts: Iterator[Cut]


class Inputs:
    """The files of one job, read once and in order. `first` describes the first of them.

    `wanted` are the columns that the job cannot do without. They help to find the header, and a
    file that lacks one is refused.
    """

    def __init__(self, paths: Sequence[PathName], options: ReadOptions, wanted: Sequence[str]):
        self.names = [os.fspath(path) for path in paths]
        if not self.names:
            raise Invalid("name at least one file to read")
        self.total_bytes = total_size(self.names)
        self.notes: list[str] = []
        self._options = options
        self._wanted = wanted
        self._opened = self._open_each()
        self._first_file = next(self._opened)
        self.first = self._first_file.source

    def close(self) -> None:
        self._opened.close()

    def files(self) -> Iterator[OpenFile]:
        yield self._first_file
        for file in self._opened:
            _check_alike(self.first, file.source)
            yield file

    def partitions(self) -> Iterator[Partition]:
        number = bytes_before = 0
        for file in self.files():
            position = 0
            with file.stream.explaining_errors():
                for cut in file.cuts:
                    position = cut.position
                    yield Partition(number, file.source, cut, bytes_before + position)
                    number += 1
            bytes_before += position

    def _open_each(self) -> Generator[OpenFile]:
        for name in self.names:
            with open_stream(name, self._options) as stream, self._describe(stream) as file:
                yield file

    @contextmanager
    def _describe(self, stream: Stream) -> Iterator[OpenFile]:
        format = stream.format(needs_columns=bool(self._wanted))
        if format == "parquet":
            # Arrow takes longer to import than sampling a million lines does.
            from assign.files.parquet import open_parquet

            with open_parquet(stream, self._options, self._wanted) as (source, cuts):
                yield OpenFile(source, stream, cuts)
            return
        source = self._describe_text(stream, format)
        if source.columns is not None:
            for name in self._wanted:
                find_column(name, source.columns, source.name)
        yield OpenFile(source, stream, cut_text(stream, source))

    def _describe_text(self, stream: Stream, format: Format) -> Source:
        if format in ("csv", "tsv"):
            header = find_header(stream, self._options, self._wanted, tabs=format == "tsv")
            if header.above.strip() and self._options.header_line is None:
                line = header.above.count(b"\n") + 1
                self.notes.append(
                    f"{stream.name}: the header is line {line}; skipped the rest above"
                )
            return Source(stream.name, format, self._options, header.columns, header)
        first_line, newline, _ = stream.head.lstrip().partition(b"\n")
        if newline or stream.is_short:
            text = first_line.decode().strip()
            if format == "jsonl" and text and not (text[0] == "{" and text[-1] == "}"):
                raise Malformed(
                    f"{stream.name}: JSON Lines has one whole object on each line, but this starts "
                    f"with {text[:40]!r}. An array or indented JSON converts with: jq -c '.[]'"
                )
        columns = None if format == "jsonl" else (LINE_COLUMN,)
        return Source(stream.name, format, self._options, columns)


class KeysSeen:
    """Notices a wanted key that no JSON record has, which shows only once all are read."""

    def __init__(self, inputs: Inputs, wanted: Sequence[str]) -> None:
        self._name = inputs.first.name
        self._missing = dict.fromkeys(wanted if inputs.first.columns is None else ())
        self._keys: dict[str, None] = {}

    def add(self, keys: Sequence[str]) -> None:
        for key in keys:
            self._missing.pop(key, None)
        if self._missing:
            self._keys = self._keys or dict.fromkeys(keys)

    def check(self) -> None:
        if self._missing and self._keys:
            raise missing_column(next(iter(self._missing)), list(self._keys), self._name)


def _check_alike(first: Source, other: Source) -> None:
    if first.format != other.format and not (first.header and other.header):
        raise Invalid(
            f"{other.name} is {other.format} but {first.name} is {first.format}. "
            "Give files of one format at a time"
        )
    ours, theirs = first.columns or (), other.columns or ()
    if sorted(map(fold, ours)) != sorted(map(fold, theirs)):
        raise Invalid(
            f"{other.name} has the columns {list_names(theirs)}, "
            f"but {first.name} has {list_names(ours)}"
        )
