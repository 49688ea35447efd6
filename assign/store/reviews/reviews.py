"""A draw's review settings. A draw has no row until its review is first set up or begun."""

from typing import Any

from sqlalchemy import JSON, Boolean, Column, Connection, ForeignKey, Integer, Table, Text, select

from assign.store.samples.draws import draw_events, draws
from assign.store.schema import UtcTime, metadata

reviews = Table(
    "reviews",
    metadata,
    Column("draw_id", Text, ForeignKey("draws.id"), primary_key=True),
    Column("revision", Integer, nullable=False),
    # These three are copied from the manifest, which is too large to read for each verdict.
    Column("kind", Text, nullable=False),
    Column("groups", JSON, nullable=False),
    Column("items", Integer, nullable=False),
    Column("title", Text, nullable=False),
    Column("instructions", Text, nullable=False),
    Column("verdicts", JSON, nullable=False),
    Column("reviewers_per_item", Integer, nullable=False),
    Column("blind", Boolean, nullable=False),
    Column("show_ids", Boolean, nullable=False),
    Column("started_at", UtcTime),
    Column("closed_at", UtcTime),
    Column("closed_by", Text),
    Column("hidden_fields", JSON(none_as_null=True)),
    Column("hide_group_names", Boolean),
    Column("known_items", Integer),
    # Written on closing, so a draw that 0.1.0 closed has none.
    Column("ties", Text),
    Column("withdrawn", Boolean, nullable=False),
    Column("withdrawal_reason", Text, nullable=False),
)


def lock(connection: Connection, draw_id: str) -> None:
    """On the draw's row, which always exists. SQLite has one writer at a time anyway."""
    connection.execute(select(draws.c.id).filter_by(id=draw_id).with_for_update())


def draw(connection: Connection, draw_id: str) -> dict[str, Any] | None:
    columns = draws.c.experiment, draws.c.sampler, draws.c.frozen_at
    query = select(*columns, draws.c.actor.label("frozen_by")).filter_by(id=draw_id)
    row = connection.execute(query).mappings().first()
    return dict(row) if row else None


def get(connection: Connection, draw_id: str) -> dict[str, Any] | None:
    row = connection.execute(select(reviews).filter_by(draw_id=draw_id)).mappings().first()
    return dict(row) if row else None


def units(connection: Connection, draw_id: str, *, by_user: bool) -> list[str]:
    """Each item's user id or event id."""
    unit = draw_events.c.user_id if by_user else draw_events.c.event_id
    query = select(unit, draw_events.c.group_key).filter_by(draw_id=draw_id).distinct()
    return list(connection.scalars(query))


def put(connection: Connection, review: dict[str, Any]) -> None:
    row = {name: review[name] for name in reviews.c.keys()}  # noqa: SIM118
    update = reviews.update().filter_by(draw_id=row["draw_id"]).values(row)
    if not connection.execute(update).rowcount:
        connection.execute(reviews.insert().values(row))


def draw_ids(connection: Connection, experiment: str | None) -> list[tuple[str, bool]]:
    """Each with whether it is closed. Newest first."""
    query = select(draws.c.id, reviews.c.closed_at).select_from(draws.outerjoin(reviews))
    if experiment is not None:
        query = query.where(draws.c.experiment == experiment)
    rows = connection.execute(query.order_by(draws.c.frozen_at.desc()))
    return [(draw_id, closed_at is not None) for draw_id, closed_at in rows]
