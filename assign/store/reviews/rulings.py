"""Rulings: at most one for each item. A null verdict rules that the item cannot be judged."""

from typing import Any

from sqlalchemy import Column, Connection, ForeignKey, Table, Text, select

from assign.store.schema import UtcTime, metadata

review_rulings = Table(
    "review_rulings",
    metadata,
    Column("item_id", Text, ForeignKey("review_items.id", ondelete="CASCADE"), primary_key=True),
    Column("draw_id", Text, ForeignKey("reviews.draw_id"), nullable=False, index=True),
    Column("verdict", Text),
    Column("note", Text, nullable=False),
    Column("ruled_by", Text, nullable=False),
    Column("time", UtcTime, nullable=False),
)


def put(connection: Connection, draw_id: str, item_id: str, ruling: dict[str, Any]) -> None:
    connection.execute(review_rulings.delete().filter_by(item_id=item_id))
    connection.execute(review_rulings.insert().values(draw_id=draw_id, item_id=item_id, **ruling))


def by_item(connection: Connection, **equal: str) -> dict[str, dict[str, Any]]:
    columns = review_rulings.c["verdict", "note", "ruled_by", "time"]
    query = select(review_rulings.c.item_id, *columns).filter_by(**equal)
    rows = [dict(row) for row in connection.execute(query).mappings()]
    return {row.pop("item_id"): row for row in rows}
