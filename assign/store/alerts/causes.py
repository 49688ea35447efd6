"""The causes that have been dealt with. Of all the workers that find one, one can add it."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

from sqlalchemy import Column, Connection, Table, Text

from assign.store.schema import Insert, UtcTime, look_up, metadata, upsert

causes = Table(
    "alert_causes",
    metadata,
    Column("cause", Text, primary_key=True),
    Column("time", UtcTime, nullable=False),
)


def unknown(connection: Connection, wanted: Collection[str]) -> set[str]:
    if not wanted:
        return set()
    known = look_up(connection, causes.c.cause, wanted, "SELECT cause FROM found")
    return set(wanted) - set(known.scalars())


@upsert
def _add(insert: Insert) -> Any:
    return insert(causes).on_conflict_do_nothing().returning(causes.c.cause)


def add(connection: Connection, found: Collection[str], time: datetime) -> set[str]:
    """Those that are new."""
    rows = [{"cause": cause, "time": time} for cause in sorted(found)]
    return set(connection.scalars(_add(connection), rows)) if rows else set()


def remove_before(connection: Connection, prefix: str, time: datetime) -> None:
    old = causes.c.cause.startswith(prefix), causes.c.time < time
    connection.execute(causes.delete().where(*old))
