"""When each experiment was last asked for while it was stopped or archived."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

from sqlalchemy import Column, Connection, Table, Text, select

from assign.store.schema import Insert, UtcTime, metadata, upsert

last_asks = Table(
    "last_asks",
    metadata,
    Column("experiment", Text, primary_key=True),
    Column("time", UtcTime, nullable=False),
)


@upsert
def _put(insert: Insert) -> Any:
    statement = insert(last_asks)
    return statement.on_conflict_do_update(
        index_elements=list(last_asks.primary_key), set_={"time": statement.excluded.time}
    )


def put(connection: Connection, experiments: Collection[str], time: datetime) -> None:
    rows = [{"experiment": key, "time": time} for key in sorted(experiments)]
    connection.execute(_put(connection), rows)


def every(connection: Connection) -> dict[str, datetime]:
    return {row.experiment: row.time for row in connection.execute(select(last_asks))}
