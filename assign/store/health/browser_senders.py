"""How much each browser token has sent for an experiment's phase."""

from typing import Any

from sqlalchemy import BigInteger, Column, Connection, Integer, Table, Text

from assign.store.schema import Insert, UtcTime, metadata, upsert

COUNTS = ("exposures", "events", "outdated_exposures")

senders = Table(
    "browser_senders",
    metadata,
    Column("experiment", Text, primary_key=True),
    Column("phase", Integer, primary_key=True),
    Column("token_id", Text, primary_key=True),
    Column("token_name", Text, nullable=False),
    *(Column(name, BigInteger, nullable=False) for name in COUNTS),
    Column("last_at", UtcTime, nullable=False),
)


@upsert
def _add(insert: Insert) -> Any:
    statement = insert(senders)
    new = statement.excluded
    return statement.on_conflict_do_update(
        index_elements=list(senders.primary_key),
        set_={name: senders.c[name] + new[name] for name in COUNTS} | {"last_at": new.last_at},
    )


def add(connection: Connection, rows: list[dict[str, Any]]) -> None:
    """Give them in the order of their keys, so that two writers cannot deadlock."""
    connection.execute(_add(connection), rows)
