"""The little SQL that the two databases spell differently."""

from collections.abc import Callable
from functools import cache
from typing import Any

from sqlalchemy import Connection, Executable, Table, select
from sqlalchemy.dialects import postgresql, sqlite

# Statistics and prepared plans lag behind a table that grows fast, and favour reading all of it.
INDEX_SCANS = "; ".join(
    f"SET LOCAL {name} = off" for name in ("enable_seqscan", "enable_bitmapscan", "jit")
)

# Either dialect's `insert`; both have the ON CONFLICT clauses.
Insert = Callable[[Table], Any]


def is_sqlite(connection: Connection) -> bool:
    return connection.dialect.name == "sqlite"


def use_indexes(connection: Connection) -> None:
    """For the rest of the transaction."""
    if not is_sqlite(connection):
        connection.exec_driver_sql(INDEX_SCANS)


def upsert(build: Callable[[Insert], Executable]) -> Callable[[Connection], Executable]:
    """Builds a statement once for each database: building takes longer than running it."""
    built = cache(lambda lite: build(sqlite.insert if lite else postgresql.insert))
    return lambda connection: built(is_sqlite(connection))


def drop_up_to(connection: Connection, table: Table, last_id: int) -> None:
    """Never waits: rows that another writer is dropping are left to it."""
    old = select(table.c.id).where(table.c.id <= last_id).with_for_update(skip_locked=True)
    connection.execute(table.delete().where(table.c.id.in_(old)))
