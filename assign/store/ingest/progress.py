"""How far in event time the filing of each experiment had got, under each of its revisions."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import BigInteger, Column, Connection, Double, Table, Text, func, select

from assign.store.schema import insert_rows, metadata

# In place of an experiment, 0.1.0 followed the events that named none under this key.
LEGACY_UNADDRESSED = ""
NOTHING_FILED = -1.0

progress = Table(
    "event_progress",
    metadata,
    Column("experiment", Text, primary_key=True),
    Column("config_version", BigInteger, primary_key=True),
    Column("newest", Double, nullable=False),
    Column("unfiled", BigInteger, nullable=False),
    # Events that named the experiment alone and lacked their unit. Some are counted twice.
    Column("linked", BigInteger, nullable=False),
    # What `newest` was when 0.1.0 last wrote to the store.
    Column("legacy_newest", Double),
)

_ADVANCE = """
    ON CONFLICT (experiment, config_version) DO UPDATE SET
    unfiled = event_progress.unfiled + excluded.unfiled,
    linked = event_progress.linked + excluded.linked,
    newest = CASE WHEN excluded.newest > event_progress.newest
        THEN excluded.newest ELSE event_progress.newest END
"""


def advance(connection: Connection, rows: Sequence[tuple[str, int, float, int, int]]) -> None:
    insert_rows(connection, progress, [(*row, None) for row in rows], _ADVANCE)


def marks(connection: Connection, keys: Collection[str]) -> dict[str, list[Any]]:
    """Each experiment's rows, by config version."""
    query = select(progress).where(progress.c.experiment.in_(keys))
    found = defaultdict(list)
    for row in connection.execute(query.order_by(progress.c.config_version)):
        found[row.experiment].append(row)
    return found


def newest(connection: Connection, experiment: str) -> float:
    query = select(func.max(progress.c.newest)).filter_by(experiment=experiment)
    found: float | None = connection.scalar(query)
    return NOTHING_FILED if found is None else found


def has_linked(connection: Connection, experiment: str) -> bool:
    return bool(
        connection.scalar(select(func.max(progress.c.linked)).filter_by(experiment=experiment))
    )


def unfiled(connection: Connection, experiment: str) -> int:
    query = select(func.sum(progress.c.unfiled)).filter_by(experiment=experiment)
    return int(connection.scalar(query) or 0)
