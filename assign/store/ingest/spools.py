"""What the store knows of its servers' spools: how far each has drained, and their bad lines."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import Any

from sqlalchemy import Column, Connection, Table, Text, func, select
from sqlalchemy.exc import DataError as DataError

from assign.store.schema import Insert, UtcTime, metadata, upsert

# One row for each data folder that serves a PostgreSQL store. Times are the database's.
progress = Table(
    "spool_progress",
    metadata,
    Column("id", Text, primary_key=True),
    Column("host", Text, nullable=False),
    Column("stored_until", UtcTime, nullable=False),
    Column("reported_at", UtcTime, nullable=False),
)

set_aside = Table(
    "set_aside_lines",
    metadata,
    Column("digest", Text, primary_key=True),
    # Null where the line is too damaged to tell.
    Column("experiment", Text, index=True),
    Column("line", Text, nullable=False),
    Column("cause", Text, nullable=False),
    Column("set_aside_at", UtcTime, nullable=False),
)


def clock(connection: Connection) -> datetime:
    """When this transaction began on PostgreSQL, whose clock all replicas share."""
    now: datetime = connection.execute(select(func.now())).scalar_one()
    return now


@upsert
def _report(insert: Insert) -> Any:
    statement = insert(progress)
    new = statement.excluded
    later = func.greatest(progress.c.stored_until, new.stored_until)
    return statement.on_conflict_do_update(
        index_elements=[progress.c.id],
        set_={"stored_until": later, "host": new.host, "reported_at": new.reported_at},
    )


def report(connection: Connection, **columns: object) -> None:
    connection.execute(_report(connection), columns)


def forget(connection: Connection, id: str) -> None:
    connection.execute(progress.delete().filter_by(id=id))


def reported_since(connection: Connection, time: datetime) -> list[Any]:
    return list(connection.execute(select(progress).where(progress.c.reported_at >= time)))


@upsert
def _set_aside(insert: Insert) -> Any:
    return insert(set_aside).on_conflict_do_nothing().returning(set_aside.c.digest)


def put_aside(connection: Connection, original: bytes, **columns: object) -> bool:
    """Whether it is new. Each of a host's workers may come upon the same line."""
    digest = hashlib.sha256(original).hexdigest()
    return bool(connection.scalar(_set_aside(connection), columns | {"digest": digest}))


def set_aside_times(
    connection: Connection, experiments: Collection[str]
) -> defaultdict[str, list[datetime]]:
    query = select(*set_aside.c["experiment", "set_aside_at"])
    times = defaultdict(list)
    for key, time in connection.execute(query.where(set_aside.c.experiment.in_(experiments))):
        times[key].append(time)
    return times


def blank_lines_of(connection: Connection, user_id: str) -> None:
    own = set_aside.c.line.contains(json.dumps(user_id), autoescape=True)
    connection.execute(set_aside.update().where(own).values(line=""))
