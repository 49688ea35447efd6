"""A file or standard input as a stream of UTF-8 bytes that is read once, front to back."""

import codecs
import gzip
import io
import os
import stat
import sys
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import BinaryIO, cast

from assign.errors import Malformed, TooLarge
from assign.files.options import Format, ReadOptions, format_of_name

STDIN = "-"
MAX_RECORD_BYTES = 32 << 20
_HEAD_BYTES = 256 << 10


class _Rewound(io.RawIOBase):
    """Puts bytes that were looked at back in front of a stream, as a pipe cannot seek."""

    def __init__(self, seen: bytes, rest: BinaryIO) -> None:
        self._seen = io.BytesIO(seen)
        self._rest = cast(io.BufferedReader, rest)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "memoryview") -> int:  # type: ignore[override]
        # One system call at a time, so that a signal is handled even if the pipe then falls idle.
        return self._seen.readinto(buffer) or self._rest.readinto1(buffer)


def _look_ahead(stream: BinaryIO, size: int) -> tuple[bytes, BinaryIO]:
    seen = stream.read(size)
    return seen, io.BufferedReader(_Rewound(seen, stream))


class _Recoded(io.RawIOBase):
    def __init__(self, text: io.TextIOWrapper) -> None:
        self._text = text

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "memoryview") -> int:  # type: ignore[override]
        data = self._text.read(len(buffer) // 4).encode()
        buffer[: len(data)] = data
        return len(data)


class Stream:
    """An open input.

    `head` holds its first bytes, which `content` still yields. `path` is set where the content
    is the file's own bytes from `offset` on, so that other processes can read parts of it.
    """

    def __init__(self, name: str, file: BinaryIO, options: ReadOptions) -> None:
        self.name = _display_name(name)
        self._file = file
        self._options = options
        size = total_size([name])
        self._is_regular = size is not None
        self.size = size or 0
        self.path = os.path.realpath(name) if self._is_regular else None
        self.offset = 0
        self.head, self.content = _look_ahead(file, _HEAD_BYTES)
        if self.head.startswith(b"\x1f\x8b"):
            self._replace(cast(BinaryIO, gzip.GzipFile(fileobj=self.content)))
        # The fifth byte opens a Thrift structure, which sets it apart from text like "PAR1,".
        self.is_parquet = self.head.startswith(b"PAR1\x15")
        if not self.is_parquet and (options.format or format_of_name(name)) != "parquet":
            self._prepare_text()

    def format(self, *, needs_columns: bool) -> Format:
        if self.is_parquet:
            return "parquet"
        if named := self._options.format or format_of_name(self.name):
            return named
        if not needs_columns:
            return "lines"
        return "jsonl" if self.head.lstrip().startswith((b"{", b"[{", b"[\n")) else "csv"

    def explaining_errors(self) -> AbstractContextManager[None]:
        """Reading inside this reports bad text and bad gzip data with the file's name."""
        return _explaining_errors(self.name, self._options)

    def position(self) -> int:
        """Bytes of the stored file read so far, for progress; 0 for a pipe."""
        return self._file.tell() if self._is_regular else 0

    def read_lines(self, size: int) -> bytes:
        """About `size` bytes, up to the end of a line."""
        data = self.content.read(size)
        rest = self.content.readline(MAX_RECORD_BYTES)
        if len(rest) == MAX_RECORD_BYTES:
            raise TooLarge(f"{self.name}: a line is longer than {MAX_RECORD_BYTES >> 20} MB")
        return data + rest

    def skip(self, size: int) -> None:
        self.content.read(size)
        self.offset += size

    def _prepare_text(self) -> None:
        if not self._options.is_utf8:
            self._recode(self._options.encoding, newline="")
        if b"\r" in self.head and b"\n" not in self.head.rstrip():
            self._recode("utf-8", newline=None)
        self.is_short = len(self.head) < _HEAD_BYTES
        if self.head.startswith(codecs.BOM_UTF8):
            self.skip(len(codecs.BOM_UTF8))
            self.head = self.head.removeprefix(codecs.BOM_UTF8)

    def _recode(self, encoding: str, newline: str | None) -> None:
        text = io.TextIOWrapper(self.content, encoding, newline=newline)
        self._replace(io.BufferedReader(_Recoded(text)))

    def _replace(self, content: BinaryIO) -> None:
        self.path = None
        self.head, self.content = _look_ahead(content, _HEAD_BYTES)


@contextmanager
def open_stream(name: str, options: ReadOptions) -> Iterator[Stream]:
    with ExitStack() as stack:
        stack.enter_context(_explaining_errors(_display_name(name), options))
        file = sys.stdin.buffer if name == STDIN else stack.enter_context(open(name, "rb"))
        yield Stream(name, file, options)


@contextmanager
def _explaining_errors(name: str, options: ReadOptions) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise not_text(name, options.encoding) from error
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise Malformed(f"{name}: the gzip data is damaged or cut short ({error})") from error


def _display_name(name: str) -> str:
    return "standard input" if name == STDIN else name


def not_text(place: str, encoding: str = "utf-8") -> Malformed:
    return Malformed(
        f"{place}: this is not {encoding.upper()} text. Name its encoding, such as "
        "--encoding cp1252 or --encoding utf-16, or save it as CSV in UTF-8"
    )


def total_size(names: list[str]) -> int | None:
    """Bytes in all of the files, or None with a pipe among them. Raises for a missing file."""
    found = [os.stat(name) for name in names if name != STDIN]
    if len(found) < len(names) or not all(stat.S_ISREG(each.st_mode) for each in found):
        return None
    return sum(each.st_size for each in found)
