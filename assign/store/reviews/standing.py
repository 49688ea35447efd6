"""Standing reviews, and what became of each of their weeks."""

from datetime import date
from typing import Any

from sqlalchemy import JSON, Column, Connection, Date, ForeignKey, Integer, Table, Text, select

from assign.store.samples.draws import draws
from assign.store.schema import UtcTime, metadata

standing_reviews = Table(
    "standing_reviews",
    metadata,
    Column("id", Text, primary_key=True),
    Column("revision", Integer, nullable=False),
    Column("experiment", Text, nullable=False),
    Column("sampler", Text, nullable=False),
    Column("size", Integer, nullable=False),
    Column("next_draw_on", Date, nullable=False),
    # Apart from the other settings, so that an erasure can redact them.
    Column("title", Text, nullable=False),
    Column("instructions", Text, nullable=False),
    Column("settings", JSON, nullable=False),
    Column("created_at", UtcTime, nullable=False),
    Column("created_by", Text, nullable=False),
    Column("ended_at", UtcTime),
    Column("ended_by", Text),
)

standing_weeks = Table(
    "standing_weeks",
    metadata,
    Column("standing_id", Text, ForeignKey("standing_reviews.id"), primary_key=True),
    Column("first_day", Date, primary_key=True),
    # One of these two is set.
    Column("draw_id", Text, ForeignKey(draws.c.id)),
    Column("problem", Text),
)
_standing = standing_reviews.c


def add(connection: Connection, standing: dict[str, Any]) -> None:
    connection.execute(standing_reviews.insert().values(_row(standing)))


def get(connection: Connection, standing_id: str, *, lock: bool = False) -> dict[str, Any] | None:
    query = select(standing_reviews).filter_by(id=standing_id)
    row = connection.execute(query.with_for_update() if lock else query).mappings().first()
    return _fields(row) if row else None


def every(connection: Connection, experiment: str | None) -> list[dict[str, Any]]:
    """Those that go on come first, and then the newest."""
    order = _standing.ended_at.is_not(None), _standing.created_at.desc()
    query = select(standing_reviews).order_by(*order)
    if experiment is not None:
        query = query.filter_by(experiment=experiment)
    return list(map(_fields, connection.execute(query).mappings()))


def due(connection: Connection, day: date) -> list[str]:
    query = select(_standing.id).where(_standing.next_draw_on <= day, _standing.ended_at.is_(None))
    return list(connection.scalars(query))


def put(connection: Connection, standing: dict[str, Any]) -> None:
    own = standing_reviews.update().filter_by(id=standing["id"])
    connection.execute(own.values(_row(standing)))


def advance(connection: Connection, standing_id: str, old: date, new: date) -> bool:
    """False if another writer has moved it on, or ended it."""
    own = standing_reviews.update().filter_by(id=standing_id, next_draw_on=old, ended_at=None)
    return bool(connection.execute(own.values(next_draw_on=new)).rowcount)


def add_week(connection: Connection, standing_id: str, first_day: date, **outcome: str) -> None:
    week = standing_weeks.insert().values(standing_id=standing_id, first_day=first_day, **outcome)
    connection.execute(week)


def weeks(connection: Connection, standing_id: str) -> list[Any]:
    """Newest first."""
    query = select(standing_weeks).filter_by(standing_id=standing_id)
    return list(connection.execute(query.order_by(standing_weeks.c.first_day.desc())))


def _row(standing: dict[str, Any]) -> dict[str, Any]:
    settings = {name: value for name, value in standing.items() if name not in _standing}
    return {name: standing[name] for name in standing.keys() - settings} | {"settings": settings}


def _fields(row: Any) -> dict[str, Any]:
    fields = dict(row)
    return {**fields.pop("settings"), **fields}
