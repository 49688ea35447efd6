"""A review's queue. An item is one event, or one user's events, and holds no copy of them."""

from collections import defaultdict
from typing import Any, NamedTuple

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

from assign.store.reviews.reviews import reviews
from assign.store.samples.draws import draw_events, draws
from assign.store.schema import is_sqlite, metadata

_EVENT_KEY = ("draw_id", "group_key", "position")
_ORDERING_LOCK = int.from_bytes(b"queues")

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


class Span(NamedTuple):
    """An item to be."""

    group_key: str
    position: int
    events: int
    rank: float


def spans(connection: Connection, draw_id: str, *, by_user: bool) -> list[Span]:
    """Each group's are in rank order."""
    events, first = draw_events.c, func.min(draw_events.c.position)
    query = (
        select(events.group_key, first, func.count(), func.min(events.rank))
        .where(events.draw_id == draw_id)
        .group_by(events.group_key, events.user_id if by_user else events.position)
        .order_by(first)
    )
    return [Span(*row) for row in connection.execute(query)]


def sealed_orders(
    connection: Connection, experiment: str, sampler: str
) -> list[list[tuple[str, float]]]:
    """The groups and ranks in each queue of the sampler's open, blind draws.

    No other queue is made until the commit, so two that begin together do not miss each other.
    """
    if not is_sqlite(connection):
        connection.execute(select(func.pg_advisory_xact_lock(_ORDERING_LOCK)))
    item = review_items.c
    joined = review_items.join(draw_events).join(reviews, reviews.c.draw_id == item.draw_id)
    query = (
        select(item.draw_id, item.group_key, draw_events.c.rank)
        .select_from(joined.join(draws, draws.c.id == item.draw_id))
        .where(draws.c.experiment == experiment, draws.c.sampler == sampler)
        .where(reviews.c.blind, reviews.c.closed_at.is_(None))
        .order_by(item.turn)
    )
    orders = defaultdict(list)
    for draw_id, group, rank in connection.execute(query):
        orders[draw_id].append((group, rank))
    return list(orders.values())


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
