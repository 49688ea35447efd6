"""Verdicts: at most one for each item and reviewer. A null verdict is a skip."""

from datetime import datetime
from typing import Any

from sqlalchemy import (
    Column,
    Connection,
    ForeignKey,
    Index,
    Table,
    Text,
    UniqueConstraint,
    func,
    select,
)

from assign.store.reviews.items import review_items
from assign.store.samples.draws import draw_events
from assign.store.schema import RowId, UtcTime, metadata, use_indexes

review_verdicts = Table(
    "review_verdicts",
    metadata,
    # The order in which verdicts were first given. A revision keeps its place.
    Column("id", RowId, primary_key=True),
    Column("item_id", Text, ForeignKey("review_items.id", ondelete="CASCADE"), nullable=False),
    Column("reviewer", Text, nullable=False),
    Column("draw_id", Text, ForeignKey("reviews.draw_id"), nullable=False),
    Column("verdict", Text),
    Column("note", Text, nullable=False),
    Column("time", UtcTime, nullable=False),
    UniqueConstraint("item_id", "reviewer"),
    Index(None, "draw_id", "reviewer", "id"),
)
_verdicts = review_verdicts.c


def put(
    connection: Connection, item: Any, reviewer: str, verdict: str | None, note: str, time: datetime
) -> None:
    key = {"item_id": item.id, "reviewer": reviewer}
    values = {"verdict": verdict, "note": note, "time": time}
    if not connection.execute(review_verdicts.update().filter_by(**key).values(values)).rowcount:
        connection.execute(review_verdicts.insert().values(draw_id=item.draw_id, **key, **values))


def every(connection: Connection, **equal: str) -> list[Any]:
    """In the order given, each with its item's group and first event."""
    event = draw_events.c
    query = (
        select(review_verdicts, event.group_key, event.event_id, event.user_id)
        .select_from(review_verdicts.join(review_items).join(draw_events))
        .where(*(_verdicts[name] == value for name, value in equal.items()))
        .order_by(_verdicts.id)
    )
    return list(connection.execute(query))


def neighbours(
    connection: Connection, draw_id: str, reviewer: str, item_id: str
) -> tuple[str | None, str | None]:
    """The items that the reviewer judged before and after this one. One not judged comes last."""
    use_indexes(connection)
    at = connection.scalar(select(_verdicts.id).filter_by(item_id=item_id, reviewer=reviewer))
    own = select(_verdicts.item_id).filter_by(draw_id=draw_id, reviewer=reviewer).limit(1)
    latest = own.order_by(_verdicts.id.desc())
    if at is None:
        return connection.scalar(latest), None
    following = own.where(_verdicts.id > at).order_by(_verdicts.id)
    return connection.scalar(latest.where(_verdicts.id < at)), connection.scalar(following)


def by_reviewer(connection: Connection, draw_id: str) -> dict[str, int]:
    query = select(_verdicts.reviewer, func.count()).filter_by(draw_id=draw_id)
    rows = connection.execute(query.group_by(_verdicts.reviewer).order_by(func.min(_verdicts.id)))
    return {reviewer: count for reviewer, count in rows}  # noqa: C416


def depths(connection: Connection, draw_id: str) -> dict[int, int]:
    """How many items have one verdict, how many have two, and so on."""
    per_item = select(func.count().label("depth")).where(_verdicts.draw_id == draw_id)
    depth = per_item.group_by(_verdicts.item_id).subquery().c.depth
    rows = connection.execute(select(depth, func.count()).group_by(depth))
    return {verdicts: items for verdicts, items in rows}  # noqa: C416
