"""A line of the spool: `[experiment, phase, group, config version, user id, microseconds]`."""

import json
import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from json.encoder import encode_basestring_ascii as json_string
from typing import Annotated

import msgspec
import structlog
from msgspec import Meta

from assign.audit.events import MAX_NAME_LENGTH, MAX_VERSION
from assign.engine import Decision
from assign.engine.user_ids import MAX_ID_LENGTH
from assign.services.audit.counting import MICROSECONDS
from assign.store import erasures
from assign.store.audit import spools
from assign.store.database import Connection

_KEPT_BYTES = 4_000
_STRING = re.compile(rb'"(?:[^"\\]|\\.)*"')
_Key = Annotated[str, Meta(max_length=MAX_NAME_LENGTH)]


class Spooled(msgspec.Struct, array_like=True, forbid_unknown_fields=True, gc=False):
    experiment: _Key
    phase: Annotated[int, Meta(ge=1, lt=2**31)]
    group: _Key
    config_version: Annotated[int, Meta(ge=0, le=MAX_VERSION)] | None
    user_id: Annotated[str, Meta(max_length=MAX_ID_LENGTH)]
    time: Annotated[int, Meta(ge=0, le=10**11 * MICROSECONDS)]


_DECODER = msgspec.json.Decoder(Spooled)

log = structlog.get_logger()


def line_of(decision: Decision, user_id: str, now: float) -> str:
    return f"{_head(decision)}{json_string(user_id)},{int(now * MICROSECONDS)}]\n"


@lru_cache(maxsize=4_096)
def _head(decision: Decision) -> str:
    shared = [decision.experiment, decision.phase, decision.group, decision.config_version]
    return json.dumps(shared, separators=(",", ":"))[:-1] + ","


def parse_lines(lines: bytes) -> list[Spooled]:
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
