"""The spool: exposures and events that wait on disk to be sent.

One user's processes share a private folder for each server. A process answers for its own files
there, and for those that it adopted. Any thread may add, and one thread sends.
"""

import hashlib
import os
import secrets
import stat
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from assign.sdk.encoding import KINDS, Kind
from assign.sdk.spool_chunks import Chunk
from assign.sdk.throttled_log import Notices
from assign.sdk.transport import Address

MAX_BYTES = 1 << 30


MAX_BATCH_RECORDS = 2_000
MAX_QUEUED_BYTES = 256 << 20
MAX_MEMORY_BYTES = 32 << 20
# Small, since a worker may live for five tasks. They grow with a backlog, to save descriptors.
MIN_CHUNK_BYTES = 16 << 10
MAX_CHUNK_BYTES = 8 << 20
MAX_ADOPTED = 16
# How long a file is kept that the server goes on refusing, or that is for another store.
KEEP_SECONDS = 7 * 86_400

IN_MEMORY = "Exposures and events are kept in memory, and lost if this process is killed: %s"


class SpoolFile(NamedTuple):
    path: Path
    store_id: str | None
    kind: str
    size: int
    changed_at: float


class SpoolFolder:
    def __init__(self, parent: str | os.PathLike[str] | None, address: Address) -> None:
        self._parent = None if parent is None else Path(parent).absolute()
        # Not the token: after it is replaced, the next start sends what the old one could not.
        server = f"{address.host}:{address.port}{address.prefix}"
        self._server = hashlib.sha256(server.encode()).hexdigest()[:16]
        self._used_bytes = 0

    def path(self) -> Path:
        """Made and checked at each use: a cleaner may remove it, and a worker may change user."""
        user = os.geteuid() if hasattr(os, "geteuid") else None
        parent = self._parent or _default_parent(user)
        path = parent / f"assign-spool-{user or 0}-{self._server}"
        path.mkdir(0o700, parents=True, exist_ok=True)
        found = path.lstat()
        is_shared = user is not None and (found.st_uid != user or found.st_mode & 0o077)
        if is_shared or not stat.S_ISDIR(found.st_mode):
            raise PermissionError(f"{path} is not a folder that this user alone can open")
        return path

    def reserve(self, kind: Kind, store_id: str | None, size: int) -> Path:
        """The path for a new file. Names sort by age."""
        path = self.path()
        if self._used_bytes + size > MAX_BYTES:
            raise OSError(f"{path} has reached its limit of {MAX_BYTES >> 20:,} MB")
        self._used_bytes += size
        store = quote(store_id or "", safe="")
        return path / f"{time.time_ns()}-{secrets.token_hex(8)}.{store}.{kind}"

    def files(self) -> list[SpoolFile]:
        """Those of every process, oldest first. This also measures the room that is left."""
        found = []
        for path in sorted(self.path().iterdir()):
            store, _, kind = path.name.partition(".")[2].rpartition(".")
            with suppress(FileNotFoundError):
                if kind in KINDS and stat.S_ISREG((facts := path.lstat()).st_mode):
                    store_id = unquote(store) or None
                    found.append(SpoolFile(path, store_id, kind, facts.st_size, facts.st_mtime))
        self._used_bytes = sum(file.size for file in found)
        return found


class Spool:
    def __init__(
        self, kind: Kind, folder: SpoolFolder, limit: int, wake: threading.Event, notices: Notices
    ) -> None:
        self.kind = kind
        self.chunks: list[Chunk] = []
        self.is_closed = False
        # While no thread sends, no file stays locked, so that other processes can send it.
        self.is_attended = False
        self._folder = folder
        self._limit = limit
        self._worth_sending = min(MAX_BATCH_RECORDS, limit // 2)
        self._wake = wake
        self._notices = notices
        self._waiting = 0
        self._newest: Chunk | None = None
        self._last_left: tuple[Path, str | None] | None = None
        # Re-entrant, so that a signal handler can track or close.
        self.lock = threading.RLock()

    def add(self, line: bytes, store_id: str | None) -> bool:
        """False where there is no room."""
        self.lock.acquire()  # `with` takes twice as long.
        try:
            waiting, chunk = self._waiting, self._newest
            if waiting >= self._limit:
                return False
            try:
                if chunk is None or chunk.store_id != store_id:
                    raise ValueError
                chunk.content.write(line)
            except ValueError:  # A mapping that is full says so too.
                return self._add_to_another(line, store_id)
            self._waiting += 1
        finally:
            self.lock.release()
        if waiting == self._worth_sending:
            self._wake.set()
        return True

    def _add_to_another(self, line: bytes, store_id: str | None) -> bool:
        if self.is_closed:
            return False
        chunk = self._reopen(len(line), store_id) or self._create(len(line), store_id)
        if chunk is None:
            return False
        chunk.content.write(line)
        if chunk.path and not self.is_attended:
            self._last_left = chunk.path, store_id
            chunk.close()
            return True
        if self._newest:
            self._newest.page_out()
        self.chunks.append(chunk)
        self._newest = chunk
        self._waiting += 1
        return True

    def _reopen(self, length: int, store_id: str | None) -> Chunk | None:
        if self.is_attended or not self._last_left or self._last_left[1] != store_id:
            return None
        chunk = Chunk.adopt(*self._last_left)
        if chunk and chunk.end + length > len(chunk.content):
            chunk.close()
            return None
        return chunk

    def _create(self, length: int, store_id: str | None) -> Chunk | None:
        own = [chunk for chunk in self.chunks if not chunk.is_adopted]
        backlog = sum(chunk.end - chunk.start for chunk in own)
        if backlog >= MAX_QUEUED_BYTES:
            return None
        size = min(backlog, MAX_CHUNK_BYTES, MAX_QUEUED_BYTES - backlog)
        size = max(size, MIN_CHUNK_BYTES, length)
        try:
            return Chunk.create(self._folder.reserve(self.kind, store_id, size), size, store_id)
        except OSError as error:
            self._notices.warn("memory", IN_MEMORY, error)
        if sum(len(chunk.content) for chunk in own if not chunk.path) >= MAX_MEMORY_BYTES:
            return None
        return Chunk.in_memory(size, store_id)

    @property
    def is_filling(self) -> bool:
        return self._waiting > self._worth_sending

    def ends(self) -> dict[Chunk, int]:
        """Where each chunk that has records waiting ends by now."""
        with self.lock:
            return {each: each.end for each in self.chunks if each.start < each.end}

    def settle(self, chunk: Chunk, count: int) -> None:
        with self.lock:
            chunk.settle()
            if not chunk.is_adopted:
                self._waiting -= count
            for each in self.chunks.copy():
                if each.start >= each.end and each is not self._newest:
                    self.chunks.remove(each)
                    each.delete()

    def adopt(self, files: list[SpoolFile], store_id: str) -> bool:
        """Takes over files whose process has ended. True if there may be more to take."""
        if (newest := self._newest) and newest.path and not newest.path.exists():
            with self.lock:
                self._newest = None  # A cleaner removed it, so it would not outlive this process.
        for file in files:
            is_old = time.time() - file.changed_at > KEEP_SECONDS
            if file.kind != self.kind or not (file.store_id in (None, store_id) or is_old):
                continue
            if not file.size:  # Its maker may be about to lock it.
                with suppress(OSError):
                    if is_old:
                        file.path.unlink()
                continue
            with self.lock:
                if not self.is_attended:
                    break
                if sum(chunk.is_adopted for chunk in self.chunks) >= MAX_ADOPTED:
                    return True
                if chunk := Chunk.adopt(file.path, file.store_id):
                    if chunk.start < chunk.end:
                        self.chunks.append(chunk)
                    else:
                        chunk.delete()
        return False

    def leave(self) -> tuple[int, list[bytes]]:
        """Gives up every chunk. Returns how many records stay on disk, and those that do not."""
        kept, lost = 0, []
        with self.lock:
            chunks, self.chunks, self._newest, self._waiting = self.chunks, [], None, 0
            self.is_attended = False
            for chunk in chunks:
                waiting = chunk.waiting()
                if waiting and chunk.path and chunk.path.exists():
                    kept += len(waiting)
                    chunk.close()
                else:
                    lost += waiting
                    chunk.delete()
        return kept, lost

    def disown(self) -> None:
        """In a forked child, where the chunks are the parent's and the lock may be held."""
        for chunk in self.chunks:
            with suppress(OSError):
                chunk.close()


def _default_parent(user: int | None) -> Path:
    """The user's state folder outlasts a reboot. A service's user may have none of its own."""
    state = Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"))
    nearest = next(filter(os.path.exists, (state, *state.parents)), None)
    is_writable = nearest and state.is_absolute() and os.access(nearest, os.W_OK)
    is_own = nearest and is_writable and user in (None, nearest.stat().st_uid)
    return state if is_own else Path(tempfile.gettempdir())
