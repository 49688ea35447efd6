"""One reservoir for each sampler, group and UTC day, with the events of its k+1 smallest ranks.

A unit is what is ranked: an event's id, or its user's id in a `users` sampler. Writers hold the
lock on the experiment's stream. A row with no event holds the place of an erased user's unit.
"""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Double,
    Index,
    Integer,
    Table,
    Text,
    UniqueConstraint,
    bindparam,
    func,
    select,
)

from assign.store.schema import Insert, RowId, is_sqlite, metadata, upsert

_KEY = ("experiment", "sampler", "day", "group_key")

reservoirs = Table(
    "reservoirs",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("experiment", Text, nullable=False),
    Column("sampler", Text, nullable=False),
    Column("day", Integer, nullable=False),
    Column("group_key", Text, nullable=False),
    Column("received", BigInteger, nullable=False),
    Column("threshold", Double),
    UniqueConstraint(*_KEY),
)

entries = Table(
    "reservoir_events",
    metadata,
    # First in the key, so that a planner can reach a whole reservoir only in rank order.
    Column("unit", Text, primary_key=True),
    Column("reservoir_id", BigInteger, primary_key=True),
    Column("event_id", Text, primary_key=True),
    Column("rank", Double, nullable=False),
    Column("history_rank", Double),
    Column("user_id", Text, nullable=False),
    # Of two contents with one id and rank the smaller stays, by bytes and not by locale.
    Column("event", Text().with_variant(Text(collation="C"), "postgresql"), nullable=False),
    Index(None, "reservoir_id", "rank"),
)


class Key(NamedTuple):
    experiment: str
    sampler: str
    day: int
    group_key: str


@upsert
def _count(insert: Insert) -> Any:
    statement = insert(reservoirs)
    return statement.on_conflict_do_update(
        index_elements=_KEY, set_={"received": reservoirs.c.received + statement.excluded.received}
    ).returning(*reservoirs.c[*_KEY], reservoirs.c.id, reservoirs.c.threshold)


def count(connection: Connection, received: dict[Key, int]) -> dict[Key, tuple[int, float | None]]:
    """Adds to the counters, and gives each reservoir's id and threshold."""
    rows = [key._asdict() | {"received": number} for key, number in received.items()]
    found = connection.execute(_count(connection), rows) if rows else ()
    return {Key(*key): (id, threshold) for *key, id, threshold in found}


# Past SQLAlchemy, whose work on each row adds much to the database's while reservoirs fill.
_PUT = """
    INSERT INTO reservoir_events (unit, reservoir_id, event_id, rank, history_rank, user_id, event)
    {rows}
    ON CONFLICT (unit, reservoir_id, event_id)
    DO UPDATE SET rank = excluded.rank, user_id = excluded.user_id, event = excluded.event
    WHERE (excluded.rank, excluded.event) < (reservoir_events.rank, reservoir_events.event)
"""
# Not as JSON here: SQLite can be a bit off when it reads a float from text.
_SQLITE_PUT = _PUT.format(
    rows="VALUES (:unit, :reservoir_id, :event_id, :rank, :history_rank, :user_id, :event)"
)
# One statement may not change a row twice, so an id's best content is chosen first.
_POSTGRESQL_PUT = _PUT.format(
    rows="""
    SELECT DISTINCT ON (unit, reservoir_id, event_id) * FROM json_to_recordset(%s::JSON) AS new (
        unit TEXT, reservoir_id BIGINT, event_id TEXT, rank FLOAT8, history_rank FLOAT8,
        user_id TEXT, event TEXT
    ) ORDER BY unit, reservoir_id, event_id, rank, event COLLATE "C"
    """
)

_in_reservoir = entries.c.reservoir_id == bindparam("reservoir")
_ranks = select(entries.c.rank).where(_in_reservoir).order_by(entries.c.rank).distinct()
_lower_threshold = (
    reservoirs.update()
    .where(reservoirs.c.id == bindparam("reservoir"))
    .values(threshold=_ranks.offset(bindparam("size")).limit(1).scalar_subquery())
)
_threshold = select(reservoirs.c.threshold).where(reservoirs.c.id == bindparam("reservoir"))
_drop_surplus = entries.delete().where(_in_reservoir, entries.c.rank > _threshold.scalar_subquery())

_in_history = (_in_reservoir, entries.c.unit == bindparam("user"))
_history = select(entries.c.history_rank).where(*_in_history).order_by(entries.c.history_rank)
_drop_beyond_cap = entries.delete().where(
    *_in_history,
    entries.c.history_rank
    > _history.offset(bindparam("cap")).limit(1).correlate(None).scalar_subquery(),
)


def put(connection: Connection, rows: list[dict[str, Any]]) -> None:
    if rows and is_sqlite(connection):
        connection.exec_driver_sql(_SQLITE_PUT, rows)
    elif rows:
        connection.exec_driver_sql(_POSTGRESQL_PUT, (msgspec.json.encode(rows).decode(),))


def offer(connection: Connection, rows: list[dict[str, Any]], sizes: dict[int, int]) -> None:
    """Keeps `size + 1` ranks in each reservoir of `sizes`. Readers settle equal ranks."""
    if rows:
        put(connection, rows)
        limits = [{"reservoir": id, "size": size} for id, size in sizes.items()]
        connection.execute(_lower_threshold, limits)
        connection.execute(_drop_surplus, [{"reservoir": id} for id in sizes])


def cap_histories(connection: Connection, reservoir: int, users: set[str], cap: int) -> None:
    """Keeps `cap + 1` events of each of these users."""
    long = (
        select(entries.c.unit)
        .where(entries.c.reservoir_id == reservoir, entries.c.unit.in_(users))
        .group_by(entries.c.unit)
        .having(func.count() > cap + 1)
    )
    for user in connection.scalars(long).all():
        connection.execute(_drop_beyond_cap, {"reservoir": reservoir, "user": user, "cap": cap})


def in_days(
    connection: Connection, experiment: str, sampler: str, days: range
) -> tuple[dict[str, list[int]], Counter[str]]:
    """Each group's reservoirs, newest first, and its count of events."""
    query = (
        select(reservoirs.c.group_key, reservoirs.c.id, reservoirs.c.received)
        .filter_by(experiment=experiment, sampler=sampler)
        .where(reservoirs.c.day >= days.start, reservoirs.c.day < days.stop)
        .order_by(reservoirs.c.day.desc())
    )
    ids: dict[str, list[int]] = {}
    received: Counter[str] = Counter()
    for group, id, number in connection.execute(query):
        ids.setdefault(group, []).append(id)
        received[group] += number
    return ids, received


def threshold_of(connection: Connection, ids: Sequence[int], size: int) -> float | None:
    """A rank that the union of these reservoirs need not be read beyond. It loads no event."""
    best: dict[str, float] = {}
    limit = None
    for id in ids:
        query = select(entries.c.unit, entries.c.rank).filter_by(reservoir_id=id).distinct()
        if limit is not None:
            query = query.where(entries.c.rank <= limit)
        for unit, rank in connection.execute(query):
            best[unit] = min(rank, best.get(unit, rank))
        if len(best) > size:
            limit = sorted(best.values())[size]
            best = {unit: rank for unit, rank in best.items() if rank <= limit}
    return limit


def events(
    connection: Connection, ids: Sequence[int], limit: float | None
) -> tuple[list[Any], list[Any]]:
    """The events' contents, and the unit, user and rank of each erased place."""
    query = select(*entries.c["event", "unit", "user_id", "rank"])
    query = query.where(entries.c.reservoir_id.in_(ids))
    if limit is not None:
        query = query.where(entries.c.rank <= limit)
    rows = connection.execute(query).all()
    return [json.loads(row.event) for row in rows if row.event], [r for r in rows if not r.event]
