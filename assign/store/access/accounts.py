"""People who sign in, and the one-time links with which they set a password or get back in."""

from datetime import datetime
from typing import Any

from sqlalchemy import Boolean, Column, Connection, ForeignKey, Table, Text, select, true

from assign.store.schema import UtcTime, metadata

accounts = Table(
    "accounts",
    metadata,
    Column("id", Text, primary_key=True),
    Column("email", Text, nullable=False, unique=True),
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("password_hash", Text),
    Column("created_at", UtcTime, nullable=False),
    Column("joined_at", UtcTime),
    Column("disabled_at", UtcTime),
)

# A link with no account creates the first admin.
account_links = Table(
    "account_links",
    metadata,
    Column("sha256", Text, primary_key=True),
    Column("account_id", Text, ForeignKey("accounts.id")),
    Column("issued_by", Text, nullable=False),
    Column("expires_at", UtcTime, nullable=False),
    Column("sets_password", Boolean, nullable=False, server_default=true()),
)

public_columns = [column for column in accounts.c if column.name != "password_hash"]


def add(connection: Connection, **columns: Any) -> None:
    connection.execute(accounts.insert().values(**columns))


def update(connection: Connection, account_id: str, **columns: Any) -> None:
    connection.execute(accounts.update().filter_by(id=account_id).values(**columns))


def every(connection: Connection, **columns: Any) -> list[dict[str, Any]]:
    query = select(*public_columns).filter_by(**columns).order_by(accounts.c.email)
    return [dict(row) for row in connection.execute(query).mappings()]


def with_passwords(connection: Connection) -> dict[str, dict[str, Any]]:
    """By id."""
    return {row["id"]: dict(row) for row in connection.execute(select(accounts)).mappings()}


def password_hash(connection: Connection, email: str) -> str | None:
    """None unless this person may sign in."""
    query = select(accounts.c.password_hash).filter_by(email=email, disabled_at=None)
    found: str | None = connection.scalar(query)
    return found


def add_link(connection: Connection, now: datetime, **columns: Any) -> None:
    connection.execute(account_links.delete().where(account_links.c.expires_at <= now))
    connection.execute(account_links.insert().values(**columns))


def link(connection: Connection, sha256: str, now: datetime) -> dict[str, Any] | None:
    query = select(account_links).filter_by(sha256=sha256).where(account_links.c.expires_at > now)
    row = connection.execute(query).mappings().first()
    return dict(row) if row else None


def link_hashes(connection: Connection) -> set[str]:
    return set(connection.scalars(select(account_links.c.sha256)))


def with_open_links(connection: Connection, now: datetime) -> set[str]:
    """The ids of the accounts that have a link to set a password."""
    is_open = account_links.c.sets_password & (account_links.c.expires_at > now)
    query = select(account_links.c.account_id).where(is_open)
    return set(connection.scalars(query))


def remove_links(connection: Connection, **columns: Any) -> None:
    connection.execute(account_links.delete().filter_by(**columns))
