"""The last report of each SDK process, and what all of them had to drop."""

from datetime import datetime
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Connection,
    Table,
    Text,
    select,
    text,
)

from assign.store.schema import UtcTime, is_sqlite, metadata

Row = dict[str, Any]

clients = Table(
    "clients",
    metadata,
    Column("id", Text, primary_key=True),
    Column("sequence", BigInteger, nullable=False),
    Column("name", Text, nullable=False),
    Column("host", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("store_id", Text),
    Column("config_version", BigInteger),
    Column("token_id", Text),
    Column("closed", Boolean, nullable=False),
    # Counts by experiment key; under "" are the events that named no experiment.
    Column("dropped_exposures", JSON, nullable=False),
    Column("dropped_events", JSON, nullable=False),
    Column("last_seen", UtcTime, nullable=False, index=True),
)

# A row for each experiment and each `in_phase`. They outlive the rows of the processes.
client_drops = Table(
    "client_drops",
    metadata,
    Column("experiment", Text, primary_key=True),
    Column("exposures", BigInteger, nullable=False),
    Column("events", BigInteger, nullable=False),
)


def lock(connection: Connection) -> None:
    """Makes writers of both tables take turns. On SQLite a write transaction already does."""
    if not is_sqlite(connection):
        connection.execute(text("LOCK TABLE clients IN SHARE ROW EXCLUSIVE MODE"))


def by_id(connection: Connection, ids: list[str]) -> dict[str, Row]:
    rows = connection.execute(select(clients).where(clients.c.id.in_(ids)))
    return {row["id"]: dict(row) for row in rows.mappings()}


def put(connection: Connection, rows: list[Row]) -> None:
    connection.execute(clients.delete().where(clients.c.id.in_([row["id"] for row in rows])))
    connection.execute(clients.insert(), rows)


def keep_latest(connection: Connection, count: int) -> None:
    surplus = select(clients.c.id).order_by(clients.c.last_seen.desc()).offset(count)
    connection.execute(clients.delete().where(clients.c.id.in_(surplus)))


def seen_since(connection: Connection, time: datetime) -> list[Row]:
    """The latest first."""
    query = select(clients).where(clients.c.last_seen >= time).order_by(clients.c.last_seen.desc())
    return [dict(row) for row in connection.execute(query).mappings()]


def versions_since(connection: Connection, time: datetime) -> list[str]:
    """Of the processes that have not closed."""
    query = select(clients.c.version).where(clients.c.last_seen >= time, ~clients.c.closed)
    return list(connection.scalars(query.distinct()))


def in_phase(experiment: str, phase: int) -> str:
    """The name of the drops that were reported during one phase. No key holds a space."""
    return f"{experiment} {phase}"


def add_drops(connection: Connection, experiment: str, exposures: int, events: int) -> None:
    sums = {
        "exposures": client_drops.c.exposures + exposures,
        "events": client_drops.c.events + events,
    }
    update = client_drops.update().filter_by(experiment=experiment).values(sums)
    if not connection.execute(update).rowcount:
        connection.execute(
            client_drops.insert().values(experiment=experiment, exposures=exposures, events=events)
        )


def drops(connection: Connection, experiment: str) -> tuple[int, int]:
    """Exposures and events."""
    query = select(client_drops.c.exposures, client_drops.c.events).filter_by(experiment=experiment)
    row = connection.execute(query).first()
    return (row.exposures, row.events) if row else (0, 0)


def dropped_exposures(connection: Connection) -> dict[str, int]:
    rows = connection.execute(select(client_drops.c.experiment, client_drops.c.exposures))
    return {row.experiment: row.exposures for row in rows}
