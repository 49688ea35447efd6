"""Erased users, by pseudonym. Whatever stores a user's data asks here first, in its transaction."""

import json
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from sqlalchemy import Column, Connection, Table, Text, select, text

from assign.audit.events.redaction import pseudonyms
from assign.store.schema import UtcTime, is_sqlite, metadata, use_indexes

erasures = Table(
    "erasures",
    metadata,
    Column("pseudonym", Text, primary_key=True),
    Column("id", Text, nullable=False),
    Column("actor", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("requested_at", UtcTime, nullable=False),
    Column("completed_at", UtcTime),
)

_STORE_IF_ANY = "SELECT store_id FROM store_state WHERE id = 1 AND EXISTS (SELECT 1 FROM erasures)"
_SQLITE_AMONG = text("""
    SELECT pseudonym FROM json_each(:names) CROSS JOIN erasures WHERE pseudonym = value
""")
# OFFSET holds the planner to one index probe for each user, whatever size it takes the table for.
_POSTGRESQL_AMONG = text("""
    SELECT pseudonym FROM json_array_elements_text(CAST(:names AS JSON)) AS wanted (name), LATERAL (
        SELECT pseudonym FROM erasures WHERE pseudonym = wanted.name OFFSET 0
    ) AS found
""")


def among(connection: Connection, user_ids: Iterable[str]) -> set[str]:
    """Those who are erased. While nobody is, `user_ids` is not even read."""
    store_id = connection.exec_driver_sql(_STORE_IF_ANY).scalar()
    if store_id is None:
        return set()
    by_name = pseudonyms(store_id, user_ids)
    use_indexes(connection)
    query = _SQLITE_AMONG if is_sqlite(connection) else _POSTGRESQL_AMONG
    found = connection.scalars(query, {"names": json.dumps(list(by_name))})
    return {by_name[name] for name in found}


def get(connection: Connection, pseudonym: str) -> dict[str, Any] | None:
    row = connection.execute(select(erasures).filter_by(pseudonym=pseudonym)).mappings().first()
    return dict(row) if row else None


def every(connection: Connection) -> list[dict[str, Any]]:
    return [dict(row) for row in connection.execute(select(erasures)).mappings()]


def add(connection: Connection, pseudonym: str, **columns: Any) -> None:
    connection.execute(erasures.insert().values(pseudonym=pseudonym, **columns))


def complete(connection: Connection, pseudonym: str, time: datetime) -> None:
    """An earlier time stays."""
    own = erasures.update().filter_by(pseudonym=pseudonym, completed_at=None)
    connection.execute(own.values(completed_at=time))


def latest(connection: Connection, limit: int) -> list[dict[str, Any]]:
    """Those that were cut short come first, and then the newest."""
    columns = (column for column in erasures.c if column is not erasures.c.pseudonym)
    order = erasures.c.completed_at.is_not(None), erasures.c.requested_at.desc()
    rows = connection.execute(select(*columns).order_by(*order).limit(limit))
    return [dict(row) for row in rows.mappings()]
