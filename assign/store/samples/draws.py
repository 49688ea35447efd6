"""Draws. Each has its own copy of its events, so later traffic and retention leave it alone."""

from typing import Any

from sqlalchemy import Column, Connection, Double, ForeignKey, Integer, Table, Text, select

from assign.store.schema import UtcTime, metadata

draws = Table(
    "draws",
    metadata,
    Column("id", Text, primary_key=True),
    Column("experiment", Text, nullable=False, index=True),
    Column("sampler", Text, nullable=False),
    Column("frozen_at", UtcTime, nullable=False),
    Column("actor", Text, nullable=False),
    Column("events", Integer, nullable=False),
    Column("manifest", Text, nullable=False),
)

draw_events = Table(
    "draw_events",
    metadata,
    Column("draw_id", Text, ForeignKey("draws.id"), primary_key=True),
    Column("group_key", Text, primary_key=True),
    # From 0, in rank order within the group.
    Column("position", Integer, primary_key=True),
    Column("event_id", Text, nullable=False),
    Column("user_id", Text, nullable=False, index=True),
    Column("rank", Double, nullable=False),
    Column("log_weight", Double, nullable=False),
    Column("unit_probability", Double, nullable=False),
    Column("history_probability", Double, nullable=False),
    Column("event", Text, nullable=False),
)


def add(connection: Connection, draw: dict[str, Any], events: list[dict[str, Any]]) -> None:
    connection.execute(draws.insert().values(draw))
    if events:
        connection.execute(draw_events.insert(), events)


def summaries(connection: Connection, experiment: str | None) -> list[dict[str, Any]]:
    """Newest first."""
    columns = (column for column in draws.c if column is not draws.c.manifest)
    query = select(*columns).order_by(draws.c.frozen_at.desc())
    if experiment is not None:
        query = query.filter_by(experiment=experiment)
    return [dict(row) for row in connection.execute(query).mappings()]


def manifest(connection: Connection, draw_id: str) -> str | None:
    text: str | None = connection.scalar(select(draws.c.manifest).filter_by(id=draw_id))
    return text


def events(connection: Connection, draw_id: str, per_group: int | None = None) -> list[Any]:
    query = select(draw_events).filter_by(draw_id=draw_id).order_by(draw_events.c.position)
    if per_group is not None:
        query = query.where(draw_events.c.position < per_group)
    return list(connection.execute(query))
