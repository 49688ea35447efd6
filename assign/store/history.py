"""Every config change ever made. Rows are only added, except that an erasure edits an id out."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    Connection,
    Index,
    Table,
    Text,
    cast,
    func,
    or_,
    select,
)

from assign.store.config import Document
from assign.store.schema import RowId, UtcTime, metadata

changes = Table(
    "changes",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("config_version", BigInteger, nullable=False, index=True),
    Column("time", UtcTime, nullable=False, index=True),
    Column("actor", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("key", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("before", JSON(none_as_null=True)),
    Column("after", JSON(none_as_null=True)),
    Index(None, "kind", "key", "id"),
)
_SIDES = changes.c.before, changes.c.after


def add(connection: Connection, **columns: Any) -> None:
    connection.execute(changes.insert().values(**columns))


def page(
    connection: Connection,
    *,
    kind: str | None,
    key: str | None,
    before_id: int | None,
    limit: int,
    without_kinds: Collection[str],
) -> list[dict[str, Any]]:
    """Newest first."""
    query = select(changes).order_by(changes.c.id.desc()).limit(limit)
    if kind is not None:
        query = query.filter_by(kind=kind)
    if without_kinds:
        query = query.where(changes.c.kind.not_in(without_kinds))
    if key is not None:
        query = query.filter_by(key=key)
    if before_id is not None:
        query = query.where(changes.c.id < before_id)
    return [dict(row) for row in connection.execute(query).mappings()]


def document_at(connection: Connection, kind: str, key: str, time: datetime) -> Document | None:
    query = select(changes.c.after).filter_by(kind=kind, key=key).where(changes.c.time <= time)
    document: Document | None = connection.scalar(query.order_by(changes.c.id.desc()).limit(1))
    return document


def version_at(connection: Connection, time: datetime) -> int:
    query = select(func.max(changes.c.config_version)).where(changes.c.time <= time)
    return connection.scalar(query) or 0


def mentioning(connection: Connection, kind: str, text: str) -> dict[int, str]:
    """The keys of the changes whose documents' JSON may hold `text`, by id."""
    sides = (cast(side, Text).contains(text, autoescape=True) for side in _SIDES)
    query = select(changes.c.id, changes.c.key).filter_by(kind=kind).where(or_(*sides))
    return {id: key for id, key in connection.execute(query)}  # noqa: C416


def documents(connection: Connection, id: int) -> list[Document | None]:
    """Before and after."""
    return list(connection.execute(select(*_SIDES).filter_by(id=id)).one())


def rewrite(
    connection: Connection, id: int, before: Document | None, after: Document | None
) -> None:
    connection.execute(changes.update().filter_by(id=id).values(before=before, after=after))


def has_version(connection: Connection, config_version: int) -> bool:
    query = select(changes.c.id).filter_by(config_version=config_version).limit(1)
    return config_version == 0 or connection.scalar(query) is not None
