"""Many files of one format as a single run of partitions."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from assign.errors import Invalid, Malformed
from assign.files.options import ReadOptions
from assign.files.read.columns import find_column, fold, list_names, missing_column
from assign.files.read.header import find_header
from assign.files.read.partitions import Cut, Partition, Source, cut_text
from assign.files.read.streams import Stream, open_stream, total_size

LINE_COLUMN = "line"

PathName = str | os.PathLike[str]
# Called with the rows done, the stored bytes done, and the bytes in all (None for a pipe).
Advance = Callable[[int, int, int | None], None]
# Entered while the input is read, and left before any output appears.
Progress = Callable[[], AbstractContextManager[Advance]]


def no_progress() -> AbstractContextManager[Advance]:
    return nullcontext(lambda rows, bytes_done, total_bytes: None)


def files_in(path: PathName) -> list[str]:
    """The file itself, or a folder's Parquet parts without `_SUCCESS` and the like."""
    if not (folder := Path(path)).is_dir():
        return [os.fspath(path)]
    if (folder / "_delta_log").exists():
        raise Invalid(f"{folder} is a Delta table, whose files include deleted rows. Export it")
    parts = (each for each in sorted(folder.rglob("*")) if each.is_file())
    return [str(p) for p in parts if all(n[0] not in "._" for n in p.relative_to(folder).parts)]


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
        self._folders = [(name, path) for path in paths for name in files_in(path)]
        self.names = [name for name, _ in self._folders]
        if not self.names:
            raise Invalid("name at least one file, or a folder that has some")
        self.total_bytes = total_size(self.names)
        self.notes: list[str] = []
        self._options = options
        self._wanted = wanted
        self._opened = self._open_each()
        self._first_file = next(self._opened)
        self.first = self._first_file.source
        self._unseen = set(wanted if self.first.columns is None else ())
        self._keys: Sequence[str] = ()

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
            for cut in file.cuts:
                position = cut.position
                yield Partition(number, file.source, cut, bytes_before + position)
                number += 1
            bytes_before += position

    def saw(self, keys: Sequence[str]) -> None:
        self._unseen.difference_update(keys)
        self._keys = self._keys or keys

    def check_all_seen(self) -> None:
        """A wanted key that no JSON record has shows only once all are read."""
        if self._unseen and self._keys:
            name = min(self._unseen, key=self._wanted.index)
            raise missing_column(name, self._keys, self.first.name)

    def _open_each(self) -> Generator[OpenFile]:
        for name, given in self._folders:
            with open_stream(name, self._options) as stream:
                if stream.format == "parquet":
                    # Arrow takes longer to import than sampling a million lines does.
                    from assign.files.read.parquet import open_parquet

                    folders = Path(name).relative_to(given).parts[:-1]
                    with open_parquet(stream, self._options, self._wanted, folders) as (
                        source,
                        cuts,
                    ):
                        yield OpenFile(source, stream, cuts)
                    continue
                if name != os.fspath(given):
                    raise Invalid(f"{name} is not Parquet. Name the files, not their folder")
                source = self._describe_text(stream)
                for column in self._wanted if source.columns else ():
                    find_column(column, source.columns or (), source.name)
                yield OpenFile(source, stream, cut_text(stream, source))

    def _describe_text(self, stream: Stream) -> Source:
        is_json = stream.head.lstrip().startswith((b"{", b"[{", b"[\n"))
        format = stream.format or ("lines" if not self._wanted else "jsonl" if is_json else "csv")
        if format == "lines":
            return Source(stream.name, format, self._options, (LINE_COLUMN,))
        if format == "jsonl":
            first = stream.head_text().lstrip().partition("\n")[0].strip()
            if first and not (first[0] == "{" and first[-1] == "}"):
                raise Malformed(
                    f"{stream.name}: JSON Lines has one whole object on each line, but this starts "
                    f"with {first[:40]!r}. An array or indented JSON converts with: jq -c '.[]'"
                )
            return Source(stream.name, format, self._options, None)
        text = stream.head_text()
        try:
            header = find_header(text, self._options, self._wanted, tabs=format == "tsv")
        except Malformed as error:
            raise Malformed(f"{stream.name}: {error}") from None
        if header.above.strip() and self._options.header_line is None:
            line = header.above.count(b"\n") + 1
            self.notes.append(f"{stream.name}: the header is line {line}; skipped the rest above")
        return Source(stream.name, format, self._options, header.columns, header)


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
