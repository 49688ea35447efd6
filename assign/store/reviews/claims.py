"""Who has been handed which item. An expired claim stays, so that a late verdict is not lost."""

from datetime import datetime
from typing import Any

from sqlalchemy import Column, Connection, ForeignKey, Table, Text, exists, func, select

from assign.store.reviews.items import review_items
from assign.store.reviews.verdicts import review_verdicts
from assign.store.schema import UtcTime, metadata

review_claims = Table(
    "review_claims",
    metadata,
    Column("item_id", Text, ForeignKey("review_items.id", ondelete="CASCADE"), primary_key=True),
    Column("reviewer", Text, primary_key=True),
    Column("draw_id", Text, ForeignKey("reviews.draw_id"), nullable=False, index=True),
    Column("expires_at", UtcTime, nullable=False),
)
_claims, _items, _verdicts = review_claims.c, review_items.c, review_verdicts.c


def live(connection: Connection, draw_id: str, now: datetime) -> dict[str, str]:
    """Each reviewer's item. Nobody holds two."""
    query = select(review_claims).filter_by(draw_id=draw_id).where(_claims.expires_at > now)
    return {row.reviewer: row.item_id for row in connection.execute(query)}


def expiry(connection: Connection, item_id: str, reviewer: str) -> datetime | None:
    query = select(_claims.expires_at).filter_by(item_id=item_id, reviewer=reviewer)
    time: datetime | None = connection.scalar(query)
    return time


def first_free(
    connection: Connection, draw_id: str, reviewer: str, places: int, now: datetime
) -> str | None:
    """The earliest item that is new to the reviewer and has one of its `places` left."""
    given = select(func.count()).where(_verdicts.item_id == _items.id)
    held = select(func.count()).where(_claims.item_id == _items.id, _claims.expires_at > now)
    query = select(_items.id).where(
        _items.draw_id == draw_id,
        ~exists().where(_verdicts.item_id == _items.id, _verdicts.reviewer == reviewer),
        given.scalar_subquery() + held.scalar_subquery() < places,
    )
    item_id: str | None = connection.scalar(query.order_by(_items.turn).limit(1))
    return item_id


def gaps(connection: Connection, draw_id: str) -> list[str]:
    """The items with no verdict that come before one with a verdict, earliest first."""
    turns = select(func.max(_items.turn)).join_from(review_verdicts, review_items)
    last = connection.scalar(turns.where(_verdicts.draw_id == draw_id)) or 0
    query = select(_items.id).where(
        _items.draw_id == draw_id,
        _items.turn < last,
        ~exists().where(_verdicts.item_id == _items.id),
    )
    return list(connection.scalars(query.order_by(_items.turn)))


def put(connection: Connection, expires_at: datetime, **key: Any) -> None:
    update = review_claims.update().filter_by(**key).values(expires_at=expires_at)
    if not connection.execute(update).rowcount:
        connection.execute(review_claims.insert().values(expires_at=expires_at, **key))


def expire(connection: Connection, draw_id: str, reviewer: str, now: datetime) -> None:
    own = review_claims.update().filter_by(draw_id=draw_id, reviewer=reviewer)
    connection.execute(own.where(_claims.expires_at > now).values(expires_at=now))


def remove(connection: Connection, **equal: str) -> None:
    connection.execute(review_claims.delete().filter_by(**equal))
