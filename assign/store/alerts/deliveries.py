"""One row for each alert and webhook. Its state is `waiting`, `sending`, `delivered` or `failed`.

`next_at` is null once it has ended. While it is being sent, that is when its sender counts as dead.
"""

from datetime import datetime
from typing import Any

from sqlalchemy import (
    Column,
    Connection,
    ForeignKey,
    Index,
    Integer,
    Table,
    Text,
    bindparam,
    select,
)

from assign.store.alerts.webhooks import webhooks
from assign.store.schema import RowId, UtcTime, metadata

deliveries = Table(
    "webhook_deliveries",
    metadata,
    Column("number", RowId, primary_key=True),
    Column("id", Text, nullable=False, unique=True, index=True),
    Column("webhook_id", Text, ForeignKey(webhooks.c.id, ondelete="CASCADE"), nullable=False),
    Column("type", Text, nullable=False),
    Column("text", Text, nullable=False),
    Column("body", Text, nullable=False),
    Column("created_at", UtcTime, nullable=False),
    Column("state", Text, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("next_at", UtcTime, index=True),
    Column("expires_at", UtcTime, nullable=False),
    Column("tried_at", UtcTime),
    Column("status", Integer),
    Column("problem", Text),
    Index(None, "webhook_id", "number"),
)
_own = deliveries.c
_IS_DUE = _own.next_at <= bindparam("now")
_DUE_WEBHOOKS = select(_own.webhook_id).where(_IS_DUE)


def add(connection: Connection, rows: list[dict[str, Any]]) -> None:
    if rows:
        connection.execute(deliveries.insert(), rows)


def get(connection: Connection, webhook_id: str, id: str) -> Any:
    return connection.execute(select(deliveries).filter_by(webhook_id=webhook_id, id=id)).first()


def page(connection: Connection, webhook_id: str, before: int | None, limit: int) -> list[Any]:
    """Newest first."""
    query = select(deliveries).filter_by(webhook_id=webhook_id)
    if before is not None:
        query = query.where(_own.number < before)
    return list(connection.execute(query.order_by(_own.number.desc()).limit(limit)))


def last_tried(connection: Connection, webhook_id: str) -> Any:
    query = select(deliveries).filter_by(webhook_id=webhook_id).where(_own.tried_at.is_not(None))
    return connection.execute(query.order_by(_own.tried_at.desc()).limit(1)).first()


def webhooks_due(connection: Connection, now: datetime) -> set[str]:
    return set(connection.scalars(_DUE_WEBHOOKS, {"now": now}))


def first_due(connection: Connection, webhook_id: str, now: datetime) -> Any:
    """None while another is being sent to this webhook. First attempts go before retries."""
    own = select(deliveries).filter_by(webhook_id=webhook_id)
    busy = own.filter_by(state="sending").where(_own.next_at > now).correlate(None)
    # In one statement, or another worker's claim could commit between the two.
    query = own.where(_IS_DUE, ~busy.exists())
    order = (_own.state != "sending"), _own.attempts, _own.number
    return connection.execute(query.order_by(*order).limit(1), {"now": now}).first()


def update(connection: Connection, row: Any, **columns: object) -> Any:
    """The new row, or None if another worker has changed it since `row` was read."""
    same = deliveries.update().filter_by(id=row.id, state=row.state, attempts=row.attempts)
    return connection.execute(same.values(columns).returning(deliveries)).first()


def unfinished(connection: Connection) -> set[str]:
    return set(connection.scalars(select(_own.id).where(_own.next_at.is_not(None))))


def remove(connection: Connection, id: str) -> None:
    connection.execute(deliveries.delete().filter_by(id=id))


def remove_expired(connection: Connection, before: datetime) -> None:
    connection.execute(deliveries.delete().where(_own.expires_at < before))
