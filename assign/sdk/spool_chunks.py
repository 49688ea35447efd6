"""A chunk of the spool: records of one kind for one store, in a mapped file or else in memory.

A write to a mapping belongs to the kernel at once, so it survives any end of the process, and
costs no system call. The content is one line of JSON for each record, and then zeros.

Each step of sending is one byte, so a kill cannot leave it half done. Before a batch is sent, its
last line end becomes `CUT`. Once the batch is settled, its first byte becomes zero. Whoever takes
over therefore sends the very same batch again, which the server counts once.

A file belongs to the process that has locked it. The system frees the lock when that process
ends, and a forked child does not inherit it.
"""

import json
import mmap
import os
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from assign.sdk.encoding import MAX_BATCH_BYTES

CUT = b"\x1e"
_BINARY = getattr(os, "O_BINARY", 0)

# Locks do not keep the clients of one process apart, and closing any descriptor frees them.
_held: dict[tuple[int, Path], object] = {}


class Chunk:
    """One thread at a time appends, and one other sends."""

    def __init__(self, content: mmap.mmap, store_id: str | None) -> None:
        self.content = content
        self.store_id = store_id
        self.path: Path | None = None
        self.is_adopted = False
        # The first batch that is not settled, and the one to send next.
        self.start = self.cursor = 0
        self.refused_at: dict[int, float] = {}
        self._descriptor = -1
        self._cleanup = ExitStack()

    @classmethod
    def in_memory(cls, size: int, store_id: str | None) -> Self:
        return cls(mmap.mmap(-1, size), store_id)

    @classmethod
    def create(cls, path: Path, size: int, store_id: str | None) -> Self:
        try:
            return cls._open(path, store_id, size)
        except OSError:
            path.unlink(missing_ok=True)
            raise

    @classmethod
    def adopt(cls, path: Path, store_id: str | None) -> Self | None:
        """`None` where the file has a living owner, or is gone."""
        try:
            chunk = cls._open(path, store_id, None)
        except (OSError, ValueError):
            return None
        content, chunk.is_adopted = chunk.content, True
        content.seek(max(content.rfind(b"\n", 0), content.rfind(CUT, 0)) + 1)
        chunk.start = chunk.cursor = chunk._unsettled(0)
        return chunk

    @classmethod
    def _open(cls, path: Path, store_id: str | None, new_size: int | None) -> Self:
        with ExitStack() as cleanup:
            key = os.getpid(), path
            if _held.setdefault(key, cleanup) is not cleanup:
                raise BlockingIOError(f"{path} is in use")
            cleanup.callback(_held.pop, key)
            flags = os.O_RDWR | _BINARY | (os.O_CREAT | os.O_EXCL if new_size else 0)
            descriptor = os.open(path, flags, 0o600)
            cleanup.callback(os.close, descriptor)
            _lock(descriptor)
            path.stat()  # Its last owner may have deleted it since it was opened.
            # Real zeros: on a full disk, a write to a hole in a mapping would kill the process.
            while (missing := (new_size or 0) - os.fstat(descriptor).st_size) > 0:
                os.write(descriptor, bytes(missing))
            chunk = cls(mmap.mmap(descriptor, 0), store_id)
            chunk.path, chunk._descriptor = path, descriptor
            chunk._cleanup = cleanup.pop_all()
        return chunk

    @property
    def end(self) -> int:
        return self.content.tell()

    def batch(self, most: int) -> list[bytes]:
        """The same lines until they are settled or split."""
        content, start, end = self.content, self.cursor, self.end
        if content.find(CUT, start, end) < 0:
            fitting = content[start : min(end, start + MAX_BATCH_BYTES + 1)].split(b"\n", most)[:-1]
            if fitting:
                self.cut_after(fitting)
            else:
                self._cut(content.find(b"\n", start, end))
        return content[start : content.find(CUT, start, end)].split(b"\n")

    def cut_after(self, lines: list[bytes]) -> None:
        """Makes these, the first lines, a batch. The server must not have counted a longer one."""
        self._cut(self.cursor + sum(map(len, lines)) + len(lines) - 1)

    def _cut(self, position: int) -> None:
        self.content[position] = CUT[0]

    def settle(self) -> None:
        """Wipes the batch, so that users' ids do not linger on disk."""
        start, cut = self.cursor, self.content.find(CUT, self.cursor)
        if cut > start:
            self.content[start] = 0
            self.content[start:cut] = bytes(cut - start)
        self.refused_at.pop(start, None)
        self.pass_batch()
        if start == self.start:
            self.start = self.cursor

    def pass_batch(self) -> None:
        self.cursor = self._unsettled(self.content.find(CUT, self.cursor) + 1)

    def _unsettled(self, position: int) -> int:
        content, end = self.content, self.end
        while position < end and not content[position]:
            if (cut := content.find(CUT, position, end)) < 0:
                break
            position = cut + 1
        return position

    def waiting(self) -> list[bytes]:
        batches = (self.content[self.start : self.end]).split(CUT)
        return [line for each in batches if each[:1] != b"\0" for line in each.splitlines()]

    def page_out(self) -> None:
        """A backlog on disk need not take up the process's memory."""
        if self.path and hasattr(mmap, "MADV_DONTNEED"):
            self.content.madvise(mmap.MADV_DONTNEED)

    def sync(self) -> None:
        if self.path:
            with suppress(OSError):
                os.fsync(self._descriptor)

    def close(self) -> None:
        """Leaves the file for another process."""
        self.content.close()
        self._cleanup.close()

    def delete(self) -> None:
        if self.path and sys.platform == "win32":  # It cannot delete a file that is open.
            self.close()
        if self.path:
            with suppress(OSError):
                self.path.unlink()
        self.close()


def is_record(line: bytes) -> bool:
    try:
        return line.isascii() and isinstance(json.loads(line.decode()), dict)
    except (ValueError, RecursionError):
        return False


def _lock(descriptor: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    elif hasattr(os, "lockf"):
        os.lockf(descriptor, os.F_TLOCK, 0)
    else:
        raise OSError("this system cannot lock files")
