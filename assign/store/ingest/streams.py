"""How far in event time each experiment's stream had got under each of its revisions."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from sqlalchemy import BigInteger, Column, Connection, Double, Table, Text, case, func, select

from assign.store.config.records import store_state
from assign.store.schema import INDEX_SCANS, Insert, is_sqlite, metadata, upsert

# The stream of the events that name no experiment. Its rows follow the whole config's version.
UNADDRESSED = ""

streams = Table(
    "streams",
    metadata,
    Column("experiment", Text, primary_key=True),
    Column("config_version", BigInteger, primary_key=True),
    Column("newest", Double, nullable=False),
    Column("unfiled", BigInteger, nullable=False),
)

_identity = select(store_state.c.store_id, store_state.c.config_version).filter_by(id=1)


def hold_config(connection: Connection) -> tuple[str, int]:
    """The store's id and config version. No config change can commit before this transaction."""
    if not is_sqlite(connection):
        # Unlike FOR SHARE this queues fairly, so a steady flow of events cannot starve an edit.
        connection.exec_driver_sql(f"LOCK TABLE store_state IN SHARE MODE; {INDEX_SCANS}")
    store_id, config_version = connection.execute(_identity).one()
    return store_id, config_version


@upsert
def _advance(insert: Insert) -> Any:
    statement = insert(streams)
    new, old = statement.excluded, streams.c
    return statement.on_conflict_do_update(
        index_elements=list(streams.primary_key),
        set_={
            "newest": case((new.newest > old.newest, new.newest), else_=old.newest),
            "unfiled": old.unfiled + new.unfiled,
        },
    )


def advance(connection: Connection, rows: list[dict[str, Any]]) -> None:
    """Also takes the lock on these experiments' reservoirs."""
    if rows:
        connection.execute(_advance(connection), sorted(rows, key=lambda row: row["experiment"]))


def marks(connection: Connection, keys: Collection[str]) -> dict[str, list[tuple[int, float]]]:
    """Each stream's config versions in order, with the newest event time received under each."""
    query = select(streams).where(streams.c.experiment.in_(keys)).order_by(streams.c.config_version)
    found = defaultdict(list)
    for row in connection.execute(query):
        found[row.experiment].append((row.config_version, row.newest))
    return found


def unfiled(connection: Connection, experiment: str) -> int:
    query = select(func.sum(streams.c.unfiled)).filter_by(experiment=experiment)
    return int(connection.scalar(query) or 0)
