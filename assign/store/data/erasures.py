"""Erased users, by pseudonym. Whatever stores a user's data asks here first, in its transaction."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from sqlalchemy import Column, Connection, Table, Text, select

from assign.audit.events.redaction import pseudonyms, qualified
from assign.engine.units import USER_ID
from assign.store.schema import UtcTime, insert_rows, look_up, metadata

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

# Those of whom a log may have events that the store never filed. Manifests list them for replay.
with_dropped_events = Table("erased_senders", metadata, Column("pseudonym", Text, primary_key=True))

_STORE_IF_ANY = "SELECT store_id FROM store_state WHERE id = 1 AND EXISTS (SELECT 1 FROM erasures)"


def among(connection: Connection, ids: Iterable[str], unit: str = USER_ID) -> set[str]:
    """The users, or other units, that are erased. While none is, `ids` is not even read."""
    store_id = connection.exec_driver_sql(_STORE_IF_ANY).scalar()
    if store_id is None:
        return set()
    by_text = {qualified(unit, id): id for id in ids}
    by_name = pseudonyms(store_id, by_text)
    found = look_up(connection, erasures.c.pseudonym, by_name, "SELECT pseudonym FROM found")
    return {by_text[by_name[name]] for name in found.scalars()}


def note_dropped_events(connection: Connection, pseudonyms: Iterable[str]) -> None:
    rows = [(name,) for name in pseudonyms]
    insert_rows(connection, with_dropped_events, rows, "ON CONFLICT DO NOTHING")


def dropped_events_of(connection: Connection) -> set[str]:
    return set(connection.scalars(select(with_dropped_events)))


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
