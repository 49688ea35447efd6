"""Whose turn it is to compute results. A worker that dies loses it when its time runs out."""

from datetime import datetime
from typing import Any

from sqlalchemy import Column, Connection, Integer, Table, Text, or_, select

from assign.store.schema import Insert, UtcTime, metadata, upsert

_lease = Table(
    "results_lease",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("holder", Text, nullable=False),
    Column("until", UtcTime, nullable=False),
)


def holder(connection: Connection, now: datetime) -> str | None:
    name: str | None = connection.scalar(select(_lease.c.holder).where(_lease.c.until > now))
    return name


@upsert
def _add(insert: Insert) -> Any:
    return insert(_lease).on_conflict_do_nothing()


def take(connection: Connection, holder: str, now: datetime, until: datetime) -> bool:
    """Or renews it. With `until` as `now`, it is given back."""
    connection.execute(_add(connection), {"id": 1, "holder": holder, "until": until})
    is_free = or_(_lease.c.holder == holder, _lease.c.until <= now)
    taking = _lease.update().where(is_free).values(holder=holder, until=until)
    return bool(connection.execute(taking).rowcount)
