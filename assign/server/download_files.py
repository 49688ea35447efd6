"""Sends an answer of unknown length, such as an export, by writing all of it to a file first.

Granian then sends the file at the client's pace, with no thread of ours. A failure while writing
is an error answer, and the stated length lets a client tell half a download from a whole one.
"""

import asyncio
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path
from typing import IO

from granian.rsgi import HTTPProtocol

from assign.errors import Unavailable
from assign.services.ingest.spool_files import try_lock

# A smaller answer stays in memory.
SMALL_BYTES = 1 << 20
# Left free for the store and the spool. Of a small disk, a tenth is.
RESERVED_BYTES = 1 << 30
# Granian opens the file at once. Deleted, it keeps its space only until the download ends.
HANDOVER_SECONDS = 5

_PREFIX = "download-"


class DownloadFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # Those of a worker that was killed. A living one locks its file before it writes.
        for path in folder.glob(f"{_PREFIX}*.tmp"):
            with suppress(OSError), path.open("rb") as file:
                if file.read(1) and try_lock(file.fileno()):
                    path.unlink()

    def gather(self, chunks: Iterable[bytes]) -> bytes | IO[bytes]:
        """Call it on a thread, and pass a file on to `send_file`."""
        rest, start = iter(chunks), b""
        for chunk in rest:
            start += chunk
            if len(start) > SMALL_BYTES:
                try:
                    return self._write(chain([start], rest))
                except OSError as error:
                    raise _no_room(f"its data folder refused it: {error.strerror}") from error
        return start

    def _write(self, chunks: Iterable[bytes]) -> IO[bytes]:
        with ExitStack() as on_failure:
            file = on_failure.enter_context(
                tempfile.NamedTemporaryFile(dir=self._folder, prefix=_PREFIX, suffix=".tmp")
            )
            try_lock(file.fileno())
            for chunk in chunks:
                disk = shutil.disk_usage(self._folder)
                # At most half of what is free, and never the reserve.
                if disk.free - len(chunk) < max(file.tell(), min(RESERVED_BYTES, disk.total // 10)):
                    raise _no_room("its data folder has too little free space")
                file.write(chunk)
            file.flush()
            on_failure.pop_all()
        return file


def send_file(
    protocol: HTTPProtocol, status: int, headers: list[tuple[str, str]], file: IO[bytes]
) -> None:
    asyncio.get_running_loop().call_later(HANDOVER_SECONDS, file.close)
    protocol.response_file(status, [*headers, ("content-length", str(file.tell()))], file.name)


def _no_room(cause: str) -> Unavailable:
    return Unavailable(f"the server cannot prepare this download: {cause}", code="no_room")
