"""The spool on disk: one folder per store, and in it files that one process each appends to.

A writer holds a lock on its file. So a file that can be locked is finished, whether its writer
moved on or was killed, and may be deleted once it has been read to its end.
"""

import fcntl
import os
import secrets
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

# The format's version is in the name.
SUFFIX = ".v1.jsonl"
CHUNK_BYTES = 1 << 20
PROBE_BYTES = 64 << 10


def create(folder: Path) -> tuple[Path, int]:
    """A new, locked file and its descriptor."""
    for path in (folder.parent.parent, folder.parent, folder):
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    while True:
        name = folder / f"{secrets.token_hex(8)}{SUFFIX}"
        descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o600)
        # Until it is locked, a reader may take it for a finished, empty file.
        if try_lock(descriptor) and os.fstat(descriptor).st_nlink:
            return name, descriptor
        os.close(descriptor)


def write_whole(folder: Path, lines: bytes) -> None:
    """A finished file, or none. It fails on a full disk even with no lines."""
    path, descriptor = create(folder)
    try:
        with open(descriptor, "wb") as file:
            file.write(lines)
            file.write(b" " * PROBE_BYTES)  # With no end of line, it is never read.
    except OSError:
        path.unlink(missing_ok=True)
        raise


def try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def files_in(folder: Path) -> list[Path]:
    return list(folder.glob(f"*{SUFFIX}"))


def sync(folder: Path) -> None:
    """Makes its files, and their names, outlast a power cut."""
    for path in (*files_in(folder), folder, folder.parent, folder.parent.parent):
        # A file may have been stored meanwhile, and the next write shows a failing disk.
        with suppress(OSError):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def whole_lines(file: BinaryIO, offset: int) -> Iterator[bytes]:
    """Chunks up to the file's present end. A last line with no end is torn or being written."""
    end = os.fstat(file.fileno()).st_size
    while offset < end:
        file.seek(offset)
        chunk = file.read(min(CHUNK_BYTES, end - offset))
        length = chunk.rfind(b"\n") + 1
        if not length and len(chunk) < CHUNK_BYTES:
            return
        chunk = chunk[: length or None]  # No line is that long, so this one is damage.
        yield chunk
        offset += len(chunk)
