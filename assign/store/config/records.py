"""The current config: one JSON document for each experiment, layer and holdout."""

import json
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    ColumnElement,
    Connection,
    Integer,
    Table,
    Text,
    case,
    cast,
    func,
    inspect,
    select,
)

from assign.store.schema import UtcTime, metadata

Document = dict[str, Any]

store_state = Table(
    "store_state",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("store_id", Text, nullable=False),
    Column("config_version", BigInteger, nullable=False),
    Column("changed_at", UtcTime, nullable=False),
)

config_items = Table(
    "config_items",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("config_version", BigInteger, nullable=False, index=True),
    Column("document", JSON, nullable=False),
)
_TEXT = cast(config_items.c.document, Text)


@dataclass(frozen=True, slots=True)
class StoreState:
    store_id: str
    config_version: int
    changed_at: datetime


def is_store(connection: Connection) -> bool:
    return inspect(connection).has_table(store_state.name)


def state(connection: Connection, *, lock: bool = False) -> StoreState:
    """`lock` makes config writers take turns. On SQLite a write transaction already does."""
    query = select(store_state.c.store_id, store_state.c.config_version, store_state.c.changed_at)
    return StoreState(*connection.execute(query.with_for_update() if lock else query).one())


def clock(connection: Connection) -> datetime:
    """The time where the store is, so that all who write to it share one clock."""
    if connection.dialect.name == "sqlite":
        return datetime.now(UTC)
    now: datetime = connection.execute(select(func.clock_timestamp())).scalar_one()
    return now.astimezone(UTC)


def set_version(connection: Connection, config_version: int, time: datetime) -> None:
    connection.execute(store_state.update().values(config_version=config_version, changed_at=time))


def get(connection: Connection, kind: str, key: str) -> Document | None:
    text = connection.scalar(select(_TEXT).filter_by(kind=kind, key=key))
    return None if text is None else read_document(key, text)


def documents(
    connection: Connection, kind: str, *, changed_after: int = 0, **fields: str
) -> dict[str, Document]:
    """In key order. `fields` keeps those whose top-level fields have the given values."""
    document: ColumnElement[Any] = config_items.c.document
    if connection.dialect.name == "sqlite":  # It stores damaged JSON, and then fails to search it.
        document = case((func.json_valid(document), document))
    query = select(config_items.c.key, _TEXT).where(
        config_items.c.kind == kind,
        config_items.c.config_version > changed_after,
        *(document[name].as_string() == value for name, value in fields.items()),
    )
    return {key: read_document(key, text) for key, text in sorted(connection.execute(query))}


def read_document(key: str, text: str) -> Document:
    """Damaged JSON becomes a document that no record accepts, and that still holds the text."""
    with suppress(ValueError):
        if isinstance(document := json.loads(text), dict):
            return document
    return {"key": key, "damaged_json": text}


def put(connection: Connection, kind: str, key: str, version: int, document: Document) -> None:
    remove(connection, kind, key)
    connection.execute(
        config_items.insert().values(kind=kind, key=key, config_version=version, document=document)
    )


def remove(connection: Connection, kind: str, key: str) -> None:
    connection.execute(config_items.delete().filter_by(kind=kind, key=key))
