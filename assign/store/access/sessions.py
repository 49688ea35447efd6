"""Signed-in browsers, of whose secrets only a hash is kept, and recent attempts to sign in."""

from datetime import datetime
from typing import Any

from sqlalchemy import Boolean, Column, Connection, ForeignKey, Table, Text, func, select, true

from assign.store.access.accounts import accounts, public_columns
from assign.store.schema import RowId, UtcTime, metadata

sessions = Table(
    "sessions",
    metadata,
    Column("sha256", Text, primary_key=True),
    Column("account_id", Text, ForeignKey("accounts.id"), nullable=False, index=True),
    Column("expires_at", UtcTime, nullable=False),
    Column("by_password", Boolean, nullable=False, server_default=true()),
)

sign_in_attempts = Table(
    "sign_in_attempts",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("subject", Text, nullable=False, index=True),
    Column("address", Text, nullable=False, index=True),
    Column("time", UtcTime, nullable=False, index=True),
)


def add(connection: Connection, now: datetime, **columns: Any) -> None:
    connection.execute(sessions.delete().where(sessions.c.expires_at <= now))
    connection.execute(sessions.insert().values(**columns))


def account(
    connection: Connection, sha256: str, now: datetime, has_passwords: bool
) -> dict[str, Any] | None:
    query = (
        select(*public_columns)
        .join_from(accounts, sessions)
        .where(sessions.c.sha256 == sha256, sessions.c.expires_at > now)
    )
    if not has_passwords:
        query = query.where(~sessions.c.by_password)
    row = connection.execute(query).mappings().first()
    return dict(row) if row else None


def hashes(connection: Connection) -> set[str]:
    return set(connection.scalars(select(sessions.c.sha256)))


def remove(connection: Connection, **columns: str) -> None:
    connection.execute(sessions.delete().filter_by(**columns))


def add_attempt(connection: Connection, **columns: Any) -> None:
    connection.execute(sign_in_attempts.insert().values(**columns))


def count_attempts(connection: Connection, **columns: str) -> int:
    query = select(func.count()).select_from(sign_in_attempts).filter_by(**columns)
    return connection.scalar(query) or 0


def remove_attempts(connection: Connection, subject: str) -> None:
    connection.execute(sign_in_attempts.delete().filter_by(subject=subject))


def remove_attempts_before(connection: Connection, time: datetime) -> None:
    connection.execute(sign_in_attempts.delete().where(sign_in_attempts.c.time < time))
