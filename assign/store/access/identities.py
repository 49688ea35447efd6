"""Who each account is at the sign-in provider, and what the provider last said of them."""

from typing import Any

from sqlalchemy import (
    Boolean,
    Column,
    Connection,
    ForeignKey,
    Table,
    Text,
    UniqueConstraint,
    select,
)

from assign.store.access.accounts import accounts
from assign.store.schema import UtcTime, metadata

identities = Table(
    "identities",
    metadata,
    Column("account_id", Text, ForeignKey("accounts.id"), primary_key=True),
    Column("issuer", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Column("has_group", Boolean, nullable=False),
    Column("confirmed_at", UtcTime, nullable=False),
    UniqueConstraint("issuer", "subject"),
)


def put(connection: Connection, account_id: str, **columns: Any) -> None:
    remove(connection, account_id)
    connection.execute(identities.insert().values(account_id=account_id, **columns))


def update(connection: Connection, account_id: str, **columns: Any) -> None:
    connection.execute(identities.update().filter_by(account_id=account_id).values(**columns))


def remove(connection: Connection, account_id: str) -> None:
    connection.execute(identities.delete().filter_by(account_id=account_id))


def find(connection: Connection, **columns: str) -> Any:
    return connection.execute(select(identities).filter_by(**columns)).first()


def every(connection: Connection) -> list[Any]:
    """With their accounts' email, role and `disabled_at`."""
    query = select(identities, *accounts.c["email", "role", "disabled_at"]).join(accounts)
    return list(connection.execute(query))
