"""Which draws are blind and open, what they share with other draws, and who has looked."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

from sqlalchemy import Column, Connection, ForeignKey, Table, Text, or_, select

from assign.store.reviews.reviews import reviews
from assign.store.samples.draws import draw_events, draws
from assign.store.schema import Insert, UtcTime, metadata, upsert

draw_looks = Table(
    "draw_looks",
    metadata,
    Column("draw_id", Text, ForeignKey("draws.id"), primary_key=True),
    Column("actor", Text, primary_key=True),
    Column("opened", Text, primary_key=True),
    Column("time", UtcTime, nullable=False),
)

_events = draw_events.c
# A draw with no review yet has the default settings, and so is blind.
_is_sealed = or_(reviews.c.draw_id.is_(None), reviews.c.blind & reviews.c.closed_at.is_(None))


def sealed(connection: Connection) -> dict[str, str]:
    """The experiment of each open, blind draw that has an event."""
    query = select(draws.c.id, draws.c.experiment).select_from(draws.outerjoin(reviews))
    rows = connection.execute(query.where(_is_sealed, draws.c.events > 0))
    return {row.id: row.experiment for row in rows}


def sharing(
    connection: Connection, draw_id: str, others: Collection[str], *, by_user: bool
) -> list[str]:
    """Those of `others` that have a user, or else an event, of this draw."""
    column = _events.user_id if by_user else _events.event_id
    own = select(column).filter_by(draw_id=draw_id).correlate(None)
    query = select(_events.draw_id).where(column.in_(own), _events.draw_id.in_(others))
    return list(connection.scalars(query.distinct()))


def hiding(connection: Connection, user_id: str) -> list[Any]:
    """What open, blind reviews hide of each of the user's events."""
    settings = reviews.c["hidden_fields", "hide_group_names", "groups"]
    joined = draws.join(reviews).join(draw_events, _events.draw_id == draws.c.id)
    query = select(draws.c.experiment, _events.event_id, *settings).select_from(joined)
    return list(connection.execute(query.where(_events.user_id == user_id, _is_sealed)))


def revealed(connection: Connection, experiment: str, before: datetime) -> list[Any]:
    """The events that the experiment's draws had shown beside their groups by then."""
    was_closed = (reviews.c.closed_at <= before) & ~reviews.c.withdrawn
    query = (
        select(_events.event_id, _events.user_id)
        .select_from(draws.join(reviews).join(draw_events, _events.draw_id == draws.c.id))
        .where(draws.c.experiment == experiment, draws.c.frozen_at < before)
        .where(or_(~reviews.c.blind, was_closed))
    )
    return list(connection.execute(query))


def looked_at(connection: Connection, draw_ids: Collection[str], **equal: str) -> set[str]:
    query = select(draw_looks.c.draw_id).filter_by(**equal)
    return set(connection.scalars(query.where(draw_looks.c.draw_id.in_(draw_ids))))


@upsert
def _add_looks(insert: Insert) -> Any:
    return insert(draw_looks).on_conflict_do_nothing()


def add_looks(connection: Connection, draw_ids: Collection[str], **look: object) -> None:
    rows = [look | {"draw_id": draw_id} for draw_id in sorted(draw_ids)]
    connection.execute(_add_looks(connection), rows)


def looks(connection: Connection, draw_id: str) -> list[dict[str, Any]]:
    query = select(*draw_looks.c["actor", "opened", "time"]).filter_by(draw_id=draw_id)
    return [dict(row) for row in connection.execute(query.order_by(draw_looks.c.time)).mappings()]
