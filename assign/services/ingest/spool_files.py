"""The spool on disk: one folder per store, and in it files that one process each appends to.

A line is a `Sighting`: `[experiment, phase, group, config version, user id, microseconds]`, and
then the unit's id and the segments if the experiment has either.

A writer holds a lock on its file. So a file that can be locked is finished, whether its writer
moved on or was killed, and may be deleted once it has been read to its end.
"""

import fcntl
import json
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

import msgspec
import structlog

from assign.audit.events.event import MAX_NAME_LENGTH, MICROSECONDS
from assign.engine import Attributes, Decision, Definition, Reason
from assign.engine.exposures import holdout_side
from assign.services.ingest.first_exposures import (
    Sighting,
    sighting_in_experiment,
    sighting_in_holdout,
)
from assign.store.data import erasures
from assign.store.database import Connection
from assign.store.ingest import spools

# The format's version is in the name.
SUFFIX = ".v1.jsonl"
CHUNK_BYTES = 1 << 20
PROBE_BYTES = 64 << 10

_KEPT_BYTES = 4_000
_STRING = re.compile(rb'"(?:[^"\\]|\\.)*"')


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


_DECODER = msgspec.json.Decoder(Sighting)
_ASSIGNED = Reason.ASSIGNED

log = structlog.get_logger()


def lines_of(
    definition: Definition, decision: Decision, user_id: str, attributes: Attributes, now: float
) -> bytes:
    """What the salt assigned is an exposure. A holdout that was asked gains a member."""
    lines, version, time = b"", decision.config_version, int(now * MICROSECONDS)
    if decision.reason is _ASSIGNED:
        key, phase, group = decision.experiment, definition["phase"], decision.group or ""
        if "unit" in definition or "segments" in definition:
            about = version, user_id, attributes, time
            lines = _line(sighting_in_experiment(definition, phase, group, *about))
        else:
            lines = _line((key, phase, group, version, user_id, time))
    if definition["holdout"]:
        lines += member_line(definition, decision, user_id, attributes, now)
    return lines


def member_line(
    definition: Definition, decision: Decision, user_id: str, attributes: Attributes, now: float
) -> bytes:
    if not (side := holdout_side(definition, decision)):
        return b""
    about = decision.config_version, user_id, attributes, int(now * MICROSECONDS)
    return _line(sighting_in_holdout(definition, side, *about))


def _line(sighting: object) -> bytes:
    """In ASCII, which is the spelling that an erasure looks for."""
    line = msgspec.json.encode(sighting)
    if not line.isascii():
        line = json.dumps(json.loads(line), separators=(",", ":")).encode()
    return line + b"\n"


def parse_lines(lines: bytes) -> list[Sighting]:
    """Raises ValueError if any is not an exposure."""
    return _DECODER.decode_lines(lines)


def set_aside(connection: Connection, line: bytes, cause: str) -> bool:
    """Keeps a line that cannot be stored, as ASCII, which any database takes. Is it new?"""
    kept = line.replace(b"\0", b"").strip()[:_KEPT_BYTES]
    texts = []
    for spelling in _STRING.findall(kept):
        with suppress(ValueError):
            texts.append(msgspec.json.decode(spelling))
    key = texts[0] if texts and texts[0].isascii() and texts[0].isprintable() else None
    is_new = spools.put_aside(
        connection,
        line,
        experiment=key and key[:MAX_NAME_LENGTH],
        line="" if erasures.among(connection, texts) else kept.decode("ascii", "backslashreplace"),
        cause=cause,
        set_aside_at=datetime.now(UTC),
    )
    if is_new:
        log.error("spool_line_set_aside", cause=cause)
    return is_new
