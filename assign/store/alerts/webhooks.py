"""Where alerts are sent. Signing needs the secret itself, so no hash can stand in for it."""

from typing import Any

from sqlalchemy import JSON, Column, Connection, Table, Text, select

from assign.store.schema import UtcTime, metadata

webhooks = Table(
    "webhooks",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("url", Text, nullable=False),
    Column("secret", Text, nullable=False),
    Column("format", Text, nullable=False),
    Column("events", JSON(none_as_null=True)),
    Column("created_at", UtcTime, nullable=False),
    Column("created_by", Text, nullable=False),
)
_EVERY = select(webhooks).order_by(webhooks.c.created_at)


def add(connection: Connection, **columns: object) -> None:
    connection.execute(webhooks.insert().values(columns))


def every(connection: Connection) -> list[Any]:
    """Oldest first."""
    return list(connection.execute(_EVERY))


def update(connection: Connection, id: str, **columns: object) -> None:
    connection.execute(webhooks.update().filter_by(id=id).values(columns))


def remove(connection: Connection, id: str) -> None:
    """Along with its deliveries."""
    connection.execute(webhooks.delete().filter_by(id=id))
