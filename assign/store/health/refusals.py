"""Exposures and events that named an experiment and were refused, for its health."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import BigInteger, Column, Connection, Index, Integer, Table, Text

from assign.store.schema import Insert, RowId, UtcTime, drop_old, metadata, upsert

KEPT_DIGESTS = 1_000_000

# The latest, by which a retry is known.
digests = Table(
    "refusal_digests",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("digest", BigInteger, nullable=False, unique=True),
)

senders = Table(
    "refusal_senders",
    metadata,
    Column("experiment", Text, primary_key=True),
    Column("phase", Integer, primary_key=True),
    Column("token_id", Text, primary_key=True),
    Column("code", Text, primary_key=True),
    Column("token_name", Text, nullable=False),
    Column("refused_reports", BigInteger, nullable=False),
    Column("last_at", UtcTime, nullable=False),
)

examples = Table(
    "refusal_examples",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("experiment", Text, nullable=False),
    Column("phase", Integer, nullable=False),
    Column("token_id", Text, nullable=False),
    Column("token_name", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("user_id", Text),
    Column("code", Text, nullable=False),
    Column("message", Text, nullable=False),
    Column("refused_at", UtcTime, nullable=False),
    Index(None, "experiment", "phase"),
)


@upsert
def _add_digests(insert: Insert) -> Any:
    return insert(digests).on_conflict_do_nothing().returning(digests.c.digest, digests.c.id)


def add_digests(connection: Connection, found: Collection[int]) -> set[int]:
    """Those that are new."""
    rows = connection.execute(_add_digests(connection), [{"digest": d} for d in sorted(found)])
    ids = {row.digest: row.id for row in rows}
    if ids:
        drop_old(connection, digests, digests.c.id <= max(ids.values()) - KEPT_DIGESTS)
    return set(ids)


@upsert
def _add_to_sender(insert: Insert) -> Any:
    statement = insert(senders)
    total = senders.c.refused_reports + statement.excluded.refused_reports
    return statement.on_conflict_do_update(
        index_elements=list(senders.primary_key),
        set_={"refused_reports": total, "last_at": statement.excluded.last_at},
    ).returning(senders.c.refused_reports)


def add_to_sender(connection: Connection, **columns: object) -> int:
    """The sender's new total for that code."""
    total: int = connection.execute(_add_to_sender(connection), columns).scalar_one()
    return total


def add_examples(connection: Connection, rows: list[dict[str, Any]]) -> None:
    if rows:
        connection.execute(examples.insert(), rows)
