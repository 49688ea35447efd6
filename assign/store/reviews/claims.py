"""Who has been handed which item. An expired claim stays, so that a late verdict is not lost."""

from datetime import datetime
from typing import Any

from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    ForeignKey,
    Integer,
    Table,
    Text,
    exists,
    func,
    select,
)

from assign.store.reviews.items import review_items
from assign.store.reviews.verdicts import review_verdicts
from assign.store.schema import UtcTime, metadata, use_indexes

review_claims = Table(
    "review_claims",
    metadata,
    Column("item_id", Text, ForeignKey("review_items.id", ondelete="CASCADE"), primary_key=True),
    Column("reviewer", Text, primary_key=True),
    Column("draw_id", Text, ForeignKey("reviews.draw_id"), nullable=False, index=True),
    Column("expires_at", UtcTime, nullable=False),
)
# Each item before `turn` has the reviewer's verdict, or `places` verdicts. That stays true whoever
# writes, as verdicts are removed only along with their item.
review_bookmarks = Table(
    "review_bookmarks",
    metadata,
    Column("draw_id", Text, ForeignKey("reviews.draw_id"), primary_key=True),
    Column("reviewer", Text, primary_key=True),
    Column("places", Integer, primary_key=True),
    Column("turn", Integer, nullable=False),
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
    """The earliest item that is new to the reviewer and has one of its `places` left.

    It moves the reviewer's bookmark, so that the next search starts there.
    """
    use_indexes(connection)
    key = {"draw_id": draw_id, "reviewer": reviewer, "places": places}
    marked = connection.scalar(select(review_bookmarks.c.turn).filter_by(**key))
    waiting = select(_items.id, _items.turn).where(*_waits_for(draw_id, reviewer, places))
    earliest = waiting.where(_items.turn >= (marked or 0)).order_by(_items.turn).limit(1)
    if not (first := connection.execute(earliest).first()):
        return None
    if marked is None:
        connection.execute(review_bookmarks.insert().values(turn=first.turn, **key))
    elif first.turn > marked:
        connection.execute(review_bookmarks.update().filter_by(**key).values(turn=first.turn))
    held = _count(_claims.item_id == _items.id, _claims.expires_at > now)
    free = earliest.where(_count(_verdicts.item_id == _items.id) + held < places)
    item_id: str | None = connection.scalar(free)
    return item_id


def count_waiting(connection: Connection, draw_id: str, reviewer: str, places: int) -> int:
    """The items that the reviewer could still be handed, those that others now hold included."""
    use_indexes(connection)
    query = select(func.count()).select_from(review_items)
    return connection.scalar(query.where(*_waits_for(draw_id, reviewer, places))) or 0


def _waits_for(draw_id: str, reviewer: str, places: int) -> list[ColumnElement[bool]]:
    """Counts, and not NOT EXISTS: PostgreSQL would turn that into a join with every verdict."""
    of_item = _verdicts.item_id == _items.id
    own = select(func.count().filter(_verdicts.reviewer == reviewer)).where(of_item)
    return [_items.draw_id == draw_id, _count(of_item) < places, own.scalar_subquery() == 0]


def _count(*conditions: ColumnElement[bool]) -> ColumnElement[int]:
    return select(func.count()).where(*conditions).scalar_subquery()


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
