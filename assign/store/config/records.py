"""The current config: one JSON document for each experiment, layer and holdout."""

import json
from collections.abc import Collection, Sequence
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

from assign.store.schema import UtcTime, is_sqlite, metadata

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
_STATE = select(*store_state.c["store_id", "config_version", "changed_at"])


@dataclass(frozen=True, slots=True)
class StoreState:
    store_id: str
    config_version: int
    changed_at: datetime


def is_store(connection: Connection) -> bool:
    return inspect(connection).has_table(store_state.name)


def state(connection: Connection, *, lock: bool = False) -> StoreState:
    """`lock` waits for other config writers, and for those who hold the config.

    So a change is dated after every event that was filed without it. On SQLite, a write
    transaction is alone already.
    """
    if lock and not is_sqlite(connection):
        connection.exec_driver_sql("LOCK TABLE store_state IN SHARE ROW EXCLUSIVE MODE")
    return StoreState(*connection.execute(_STATE).one())


def hold_config(connection: Connection) -> tuple[str, int]:
    """The store's id and config version. No config change can commit before this transaction."""
    if not is_sqlite(connection):
        # Unlike FOR SHARE this queues fairly, so a steady flow of events cannot starve an edit.
        connection.exec_driver_sql("LOCK TABLE store_state IN SHARE MODE")
    found = state(connection)
    return found.store_id, found.config_version


def clock(connection: Connection) -> datetime:
    """The time where the store is, so that all who write to it share one clock."""
    if is_sqlite(connection):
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
    document = _searchable(connection)
    query = select(config_items.c.key, _TEXT).where(
        config_items.c.kind == kind,
        config_items.c.config_version > changed_after,
        *(document[name].as_string() == value for name, value in fields.items()),
    )
    return {key: read_document(key, text) for key, text in sorted(connection.execute(query))}


def fields(
    connection: Connection, kind: str, names: Sequence[str], keys: Collection[str] | None = None
) -> dict[str, list[str | None]]:
    """Some top-level fields, as text, of these records or of all."""
    document = _searchable(connection)
    query = select(config_items.c.key, *(document[name].as_string() for name in names))
    if keys is not None:
        query = query.where(config_items.c.key.in_(keys))
    return {key: rest for key, *rest in connection.execute(query.filter_by(kind=kind))}


def _searchable(connection: Connection) -> ColumnElement[Any]:
    """SQLite stores damaged JSON, and then fails to search it."""
    document = config_items.c.document
    return case((func.json_valid(document), document)) if is_sqlite(connection) else document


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
