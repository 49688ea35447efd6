"""Changes that wait, or waited, for approval."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

from sqlalchemy import JSON, Column, Connection, Index, Table, Text, cast, select

from assign.store.schema import UtcTime, metadata

Row = dict[str, Any]

proposals = Table(
    "proposals",
    metadata,
    Column("id", Text, primary_key=True),
    Column("state", Text, nullable=False),
    Column("author", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("created_at", UtcTime, nullable=False),
    Column("closed_at", UtcTime),
    Column("closed_by", Text),
    Column("note", Text, nullable=False),
    # The kind and key of each record that it changes. `edits` has their whole documents.
    Column("subjects", JSON, nullable=False),
    Column("edits", JSON, nullable=False),
    Index(None, "state", "created_at"),
)
_SUMMARIES = select(*(column for column in proposals.c if column.name != "edits")).order_by(
    proposals.c.created_at.desc()
)


def add(connection: Connection, **columns: Any) -> None:
    connection.execute(proposals.insert().values(state="waiting", note="", **columns))


def get(connection: Connection, id: str) -> Row | None:
    row = connection.execute(select(proposals).filter_by(id=id)).mappings().first()
    return dict(row) if row else None


def summaries(connection: Connection, states: Collection[str], limit: int | None) -> list[Row]:
    """Newest first, without their edits."""
    query = _SUMMARIES.where(proposals.c.state.in_(states)).limit(limit)
    return [dict(row) for row in connection.execute(query).mappings()]


def waiting(connection: Connection) -> list[Row]:
    return summaries(connection, ["waiting"], None)


def close(
    connection: Connection, id: str, state: str, time: datetime, by: str | None, note: str
) -> bool:
    """False if it no longer waits. Of two that race, one finds that."""
    own = proposals.update().filter_by(id=id, state="waiting")
    closing = own.values(state=state, closed_at=time, closed_by=by, note=note)
    return bool(connection.execute(closing).rowcount)


def mentioning(connection: Connection, text: str) -> list[Row]:
    """Those whose edits' JSON may hold `text`."""
    query = select(proposals).where(cast(proposals.c.edits, Text).contains(text, autoescape=True))
    return [dict(row) for row in connection.execute(query).mappings()]


def rewrite(connection: Connection, id: str, **columns: Any) -> None:
    connection.execute(proposals.update().filter_by(id=id).values(**columns))
