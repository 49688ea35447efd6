"""The latest batches and refused events. Both tables drop their oldest rows as they fill."""

import json
from collections.abc import Collection
from typing import Any

from sqlalchemy import BigInteger, Column, Connection, Table, Text, bindparam, or_, select

from assign.store.schema import RowId, drop_old, metadata

KEPT_BATCHES = 1_000_000
KEPT_REFUSALS = 20_000

batches = Table(
    "event_batches",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("digest", BigInteger, nullable=False, unique=True),
)

# Well-formed events that were refused for a reason that can pass, such as a time in the future.
# An erased user's row has their pseudonym and no event, so that manifests can tell replay of them.
refusals = Table(
    "refused_events",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("batch", BigInteger, nullable=False, index=True),
    Column("experiment", Text, index=True),
    Column("user_id", Text, nullable=False),
    Column("code", Text, nullable=False),
    Column("event", Text, nullable=False),
)
has_event = refusals.c.event != ""


_BY_DIGEST = select(batches.c.id).where(batches.c.digest == bindparam("digest"))
_ADD = batches.insert().returning(batches.c.id)


def has_come(connection: Connection, digest: int) -> bool:
    return connection.scalar(_BY_DIGEST, {"digest": digest}) is not None


def add(connection: Connection, digest: int) -> None:
    number = connection.execute(_ADD, {"digest": digest}).scalar_one()
    if number > KEPT_BATCHES and not number % 100:
        drop_old(connection, batches, batches.c.id <= number - KEPT_BATCHES)


def add_refusals(connection: Connection, rows: list[dict[str, Any]]) -> None:
    if rows:
        newest = max(connection.scalars(refusals.insert().returning(refusals.c.id), rows))
        drop_old(connection, refusals, refusals.c.id <= newest - KEPT_REFUSALS)


def refusals_of(connection: Connection, batch: int) -> dict[int, dict[str, Any]]:
    """The events that are still refused from this batch, by row id."""
    query = select(refusals.c.id, refusals.c.event).filter_by(batch=batch).where(has_event)
    return {id: json.loads(event) for id, event in connection.execute(query)}


def remove_refusals(connection: Connection, ids: Collection[int]) -> None:
    if ids:
        connection.execute(refusals.delete().where(refusals.c.id.in_(ids)))


def refusals_for(connection: Connection, experiment: str) -> list[tuple[str, dict[str, Any]]]:
    """Each refusal's code and event."""
    query = select(refusals.c.code, refusals.c.event).where(_meant_for(experiment), has_event)
    return [(code, json.loads(event)) for code, event in connection.execute(query)]


def refused_users(connection: Connection) -> set[str]:
    return set(connection.scalars(select(refusals.c.user_id).where(has_event)))


def erased_refusals_for(connection: Connection, experiment: str) -> set[str]:
    """Their users' pseudonyms."""
    query = select(refusals.c.user_id).where(_meant_for(experiment), ~has_event)
    return set(connection.scalars(query))


def _meant_for(experiment: str) -> Any:
    return or_(refusals.c.experiment == experiment, refusals.c.experiment.is_(None))
