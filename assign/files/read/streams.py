"""A file or standard input as a stream of UTF-8 bytes that is read once, front to back."""

import codecs
import io
import math
import os
import select
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import BinaryIO, cast

from xopen import xopen

from assign.errors import Malformed, TooLarge
from assign.files.options import Format, ReadOptions, format_of_name

STDIN = "-"
_HEAD_BYTES = 256 << 10
_ARCHIVES = (".zip", ".7z", ".rar", ".tar", ".tgz", ".tar.gz", ".lz4", ".br", ".xlsx", ".ods")


class _Raw(io.RawIOBase):
    """A stream made of a function that fills buffers."""

    def __init__(self, fill: Callable[[memoryview], int]) -> None:
        self.readinto = fill  # type: ignore[assignment,method-assign]

    def readable(self) -> bool:
        return True


class Stream:
    """An open input.

    `head` holds its first bytes, which `content` still yields. `path` is set where the content
    is the file's own bytes from `offset` on, so that other processes can read parts of it.
    """

    head: bytes

    def __init__(self, name: str, file: BinaryIO, options: ReadOptions) -> None:
        self.name = "standard input" if name == STDIN else name
        self._file, self._options = file, options
        self.size = total_size([name]) or 0
        self.path = os.path.realpath(name) if self.size else None
        self.offset = 0
        self._wait = None if file.seekable() else options.wait
        self._put_back = io.BytesIO()
        self._look_ahead(file)
        if (unpacked := xopen(self.content, "rb", threads=0)) is not self.content:
            damaged = Malformed(f"{self.name}: the compressed data is damaged or cut short")
            self._convert(unpacked.read, damaged)
        # The fifth byte opens a Thrift structure, which sets it apart from text like "PAR1,".
        is_parquet = self.head.startswith(b"PAR1\x15")
        self.format: Format | None = (
            "parquet" if is_parquet else options.format or format_of_name(name)
        )
        if self.format != "parquet":
            self._prepare_text()

    def head_text(self) -> str:
        """The whole lines of `head`."""
        is_all = len(self.head) + self.offset < _HEAD_BYTES
        try:
            return (self.head if is_all else self.head[: self.head.rfind(b"\n") + 1]).decode()
        except UnicodeDecodeError as error:
            line = self.head.count(b"\n", 0, error.start) + 1
            raise not_text(f"{self.name}, line {line}") from None

    def position(self) -> int:
        """Bytes of the stored file read so far, for progress; 0 for a pipe."""
        return self._file.tell() if self.size else 0

    def read_lines(self, size: int) -> bytes:
        """About `size` bytes, up to the end of a line."""
        data = self._read(self.content, size)
        if self._wait is not None and data.endswith(b"\n"):
            return data
        room = self._options.max_line_bytes - (len(data) - data.rfind(b"\n") - 1)
        if len(rest := self.content.readline(max(room, 0) + 1)) > room:
            raise TooLarge(f"{self.name}: a line is {self._options.too_long}")
        return data + rest

    def is_at_end(self) -> bool:
        return not cast(io.BufferedReader, self.content).peek(1)

    def skip(self, size: int) -> None:
        self.content.read(size)
        self.offset += size

    def _read(self, content: BinaryIO, size: int) -> bytes:
        """From a slow pipe, what comes soon after its first line."""
        if self._wait is None:
            return content.read(size)
        read, data, deadline = cast(io.BufferedReader, content).read1, bytearray(), math.inf
        while len(data) < size and (more := read(size - len(data))):
            data += more
            # What was put back is ready to be read, though the pipe itself may be idle.
            if b"\n" in more and self._put_back.tell() == len(self._put_back.getvalue()):
                deadline = min(deadline, time.monotonic() + self._wait)
                left = deadline - time.monotonic()
                if left <= 0 or not select.select([self._file], [], [], left)[0]:
                    if not data.endswith(b"\n"):
                        data += content.readline(size - len(data))
                    break
        return bytes(data)

    def _prepare_text(self) -> None:
        if not self._options.is_utf8:
            self._recode(self._options.encoding, newline="")
        if b"\r" in self.head and b"\n" not in self.head.rstrip():
            self._recode("utf-8", newline=None)
        if self.head.startswith(codecs.BOM_UTF8):
            self.skip(len(codecs.BOM_UTF8))
            self.head = self.head.removeprefix(codecs.BOM_UTF8)

    def _recode(self, encoding: str, newline: str | None) -> None:
        text = io.TextIOWrapper(self.content, encoding, newline=newline)
        self._convert(lambda size: text.read(size // 4).encode(), not_text(self.name, encoding))

    def _convert(self, read: Callable[[int], bytes], failure: Malformed) -> None:
        def fill(buffer: memoryview) -> int:
            try:
                return io.BytesIO(read(len(buffer))).readinto(buffer)
            except Exception as error:  # each codec has its own, with no common base
                raise (error if isinstance(error, Malformed) else failure) from None

        self.path = self._wait = None
        self._look_ahead(io.BufferedReader(_Raw(fill)))

    def _look_ahead(self, content: BinaryIO) -> None:
        """Puts the bytes that it looks at back in front, as a pipe cannot seek."""
        self.head = self._read(content, _HEAD_BYTES)
        self._put_back = io.BytesIO(self.head)
        # One system call at a time, so that a signal is handled even if the pipe then falls idle.
        seen, rest = self._put_back.readinto, cast(io.BufferedReader, content).readinto1
        self.content: BinaryIO = io.BufferedReader(_Raw(lambda into: seen(into) or rest(into)))


@contextmanager
def open_stream(name: str, options: ReadOptions) -> Iterator[Stream]:
    if name.lower().endswith(_ARCHIVES):
        raise Malformed(
            f"{name} is a compressed archive or a workbook, which is not read. "
            "Unpack it first, or save it as CSV"
        )
    with nullcontext(sys.stdin.buffer) if name == STDIN else open(name, "rb") as file:
        yield Stream(name, file, options)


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
