"""A review's queue. An item is one event, or one user's events, and holds no copy of them."""

from typing import Any

from sqlalchemy import (
    Column,
    Connection,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    Table,
    Text,
    UniqueConstraint,
    func,
    select,
)

from assign.store.samples.draws import draw_events
from assign.store.schema import metadata

_EVENT_KEY = ("draw_id", "group_key", "position")

review_items = Table(
    "review_items",
    metadata,
    # Random, since it appears in addresses.
    Column("id", Text, primary_key=True),
    Column("draw_id", Text, ForeignKey("reviews.draw_id"), nullable=False),
    Column("turn", Integer, nullable=False),
    Column("group_key", Text, nullable=False),
    # The item is the `events` rows of draw_events that start at `position`.
    Column("position", Integer, nullable=False),
    Column("events", Integer, nullable=False),
    # Deleting an event deletes its item, and with it the verdicts and their notes.
    ForeignKeyConstraint(_EVENT_KEY, [draw_events.c[n] for n in _EVENT_KEY], ondelete="CASCADE"),
    UniqueConstraint("draw_id", "turn"),
    Index(None, *_EVENT_KEY),
)


def spans(connection: Connection, draw_id: str, *, by_user: bool) -> list[tuple[str, int, int]]:
    """The group, first position and number of events of each item to be, in rank order."""
    events, first = draw_events.c, func.min(draw_events.c.position)
    query = (
        select(events.group_key, first, func.count())
        .where(events.draw_id == draw_id)
        .group_by(events.group_key, events.user_id if by_user else events.position)
        .order_by(first)
    )
    return [(group, position, count) for group, position, count in connection.execute(query)]


def add(connection: Connection, rows: list[dict[str, Any]]) -> None:
    if rows:
        connection.execute(review_items.insert(), rows)


def get(connection: Connection, draw_id: str, item_id: str) -> Any:
    return connection.execute(select(review_items).filter_by(id=item_id, draw_id=draw_id)).first()


def events(connection: Connection, item: Any) -> list[Any]:
    query = (
        select(draw_events.c.event, draw_events.c.history_probability)
        .filter_by(draw_id=item.draw_id, group_key=item.group_key)
        .where(draw_events.c.position.between(item.position, item.position + item.events - 1))
    )
    return list(connection.execute(query))
