"""Each user's first exposure to each group of a phase. Times are microseconds since 1970.

Users go in and out as one JSON value. With a row for each, SQLite's driver would hand Python's
lock back and forth per user, and slow the decisions that the same process is serving.
"""

from collections.abc import Collection
from typing import Any

import msgspec
from sqlalchemy import BigInteger, Column, Connection, Integer, Table, Text, select, text, tuple_

from assign.store.schema import is_sqlite, metadata, use_indexes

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

_SQLITE_KNOWN = text("""
    SELECT group_key, json_group_object(user_id, time) FROM exposures
    WHERE experiment = :experiment AND phase = :phase
        AND user_id IN (SELECT value FROM json_each(:users))
    GROUP BY group_key
""")
# One index probe for each user; OFFSET keeps it so. Left to itself, the planner takes a new
# experiment for an empty one and compares each of its rows with every user.
_POSTGRESQL_KNOWN = text("""
    SELECT group_key, CAST(json_object_agg(user_id, time) AS TEXT)
    FROM json_array_elements_text(CAST(:users AS JSON)) AS wanted (id), LATERAL (
        SELECT * FROM exposures
        WHERE experiment = :experiment AND phase = :phase AND user_id = wanted.id OFFSET 0
    ) AS found
    GROUP BY group_key
""")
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
    use_indexes(connection)
    rows = connection.execute(
        _SQLITE_KNOWN if is_sqlite(connection) else _POSTGRESQL_KNOWN,
        {"experiment": experiment, "phase": phase, "users": _json(list(users))},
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
        where | {"version": config_version, "times": _json(times)},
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


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
