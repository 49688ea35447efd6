"""Reading the current records."""

import re
from typing import TypeVar

from assign.errors import NotFound
from assign.services.fields import KEY_PATTERN
from assign.services.records import Record
from assign.store import config
from assign.store.database import Connection

RecordT = TypeVar("RecordT", bound=Record)


def find(connection: Connection, kind: type[RecordT], key: str) -> RecordT | None:
    # A key from a URL can hold characters that PostgreSQL would fail on.
    document = config.get(connection, kind.kind, key) if re.fullmatch(KEY_PATTERN, key) else None
    return kind.model_validate(document) if document else None


def get(connection: Connection, kind: type[RecordT], key: str) -> RecordT:
    record = find(connection, kind, key)
    if record is None:
        raise NotFound(f"no {kind.kind} {key!r}", code=f"unknown_{kind.kind}")
    return record


def every(connection: Connection, kind: type[RecordT], **fields: str) -> list[RecordT]:
    """By key. `fields` keeps those with the given values, such as `layer="checkout"`."""
    documents = config.documents(connection, kind.kind, changed_after=0, **fields)
    return [kind.model_validate(document) for document in documents]
