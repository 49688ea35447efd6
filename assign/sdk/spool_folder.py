"""The private folder in which one user's processes keep their records for one server."""

import hashlib
import os
import secrets
import stat
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from assign.sdk.records import KINDS, Kind
from assign.sdk.transport import Address

MAX_BYTES = 1 << 30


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
        parent = self._parent or Path(tempfile.gettempdir())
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
