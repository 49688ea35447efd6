"""Each user's first exposure to each group of a phase. Times are microseconds since 1970.

Users go in and out as one JSON value. With a row for each, SQLite's driver would hand Python's
lock back and forth per user, and slow the decisions that the same process is serving.
"""

from collections.abc import Collection
from typing import Any

import msgspec
from sqlalchemy import BigInteger, Column, Connection, Integer, Table, Text, select, text, tuple_

from assign.store.schema import is_sqlite, look_up, metadata, use_indexes

exposures = Table(
    "exposures",
    metadata,
    Column("experiment", Text, primary_key=True),
    Column("phase", Integer, primary_key=True),
    Column("user_id", Text, primary_key=True),
    Column("group_key", Text, primary_key=True),
    Column("time", BigInteger, nullable=False),
    Column("config_version", BigInteger),
    sqlite_with_rowid=False,
)

_PUT = """
    INSERT INTO exposures (experiment, phase, user_id, group_key, time, config_version)
    SELECT :experiment, :phase, key, :group, CAST(value AS BIGINT), CAST(:version AS BIGINT)
    FROM {pairs} WHERE true
    ON CONFLICT (experiment, phase, user_id, group_key)
    DO UPDATE SET time = excluded.time, config_version = excluded.config_version
"""
_SQLITE_PUT = text(_PUT.format(pairs="json_each(:times)"))
_POSTGRESQL_PUT = text(_PUT.format(pairs="json_each_text(CAST(:times AS JSON))"))


def known(
    connection: Connection, experiment: str, phase: int, users: Collection[str]
) -> dict[str, dict[str, int]]:
    """For each group, those of the users who have an exposure there, with its time."""
    as_json = "json_group_object" if is_sqlite(connection) else "json_object_agg"
    query = f"SELECT group_key, CAST({as_json}(user_id, time) AS TEXT) FROM found GROUP BY 1"
    rows = look_up(
        connection, exposures.c.user_id, users, query, experiment=experiment, phase=phase
    )
    return {group: msgspec.json.decode(times) for group, times in rows}


def put(
    connection: Connection,
    experiment: str,
    phase: int,
    group: str,
    config_version: int | None,
    times: dict[str, int],
) -> None:
    where = {"experiment": experiment, "phase": phase, "group": group}
    connection.execute(
        _SQLITE_PUT if is_sqlite(connection) else _POSTGRESQL_PUT,
        where | {"version": config_version, "times": msgspec.json.encode(times).decode()},
    )


def page(
    connection: Connection, experiment: str, after: tuple[int, str, str], limit: int
) -> list[Any]:
    """Continues after a phase, user and group."""
    use_indexes(connection)
    # With the experiment in this comparison too, SQLite would begin each page at its first row.
    key = exposures.c["phase", "user_id", "group_key"]
    query = select(exposures).filter_by(experiment=experiment)
    query = query.where(tuple_(*key) > tuple_(*after)).order_by(*key).limit(limit)
    return list(connection.execute(query))


def of_user(
    connection: Connection, experiments: Collection[str], last_phase: int, user_id: str
) -> list[Any]:
    """Naming every phase lets the primary key find the user."""
    query = select(exposures).where(
        exposures.c.experiment.in_(experiments),
        exposures.c.phase.in_(range(1, last_phase + 1)),
        exposures.c.user_id == user_id,
    )
    return sorted(connection.execute(query), key=lambda row: row.time)
