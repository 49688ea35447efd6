"""API tokens. Only a token's hash is kept."""

from datetime import datetime
from typing import Any

from sqlalchemy import Column, Connection, Table, Text, select

from assign.store.schema import UtcTime, metadata

tokens = Table(
    "tokens",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("sha256", Text, nullable=False),
    Column("created_at", UtcTime, nullable=False),
    Column("revoked_at", UtcTime),
    # Of a browser token, with spaces between them.
    Column("origins", Text, nullable=False, server_default=""),
)


def add(connection: Connection, **columns: Any) -> None:
    connection.execute(tokens.insert().values(**columns))


def every(connection: Connection) -> list[dict[str, Any]]:
    rows = connection.execute(select(tokens).order_by(tokens.c.created_at))
    return [dict(row) for row in rows.mappings()]


def revoked_ids(connection: Connection) -> set[str]:
    """It reads a store of any release, as a restore may replace one that was never upgraded."""
    return set(connection.scalars(select(tokens.c.id).where(tokens.c.revoked_at.is_not(None))))


def revoke(connection: Connection, token_id: str, time: datetime) -> None:
    connection.execute(tokens.update().filter_by(id=token_id).values(revoked_at=time))
