"""What every table shares, and the little SQL that the two databases spell differently.

Each table is declared beside its queries.
"""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import cache
from typing import Any

import msgspec
from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    CursorResult,
    DateTime,
    Dialect,
    Executable,
    Integer,
    MetaData,
    Table,
    TextClause,
    TypeDecorator,
    select,
    text,
)
from sqlalchemy.dialects import postgresql, sqlite

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    }
)

# SQLite numbers rows by itself only in a column declared INTEGER, which has 64 bits there.
RowId = BigInteger().with_variant(Integer(), "sqlite")

# Statistics and prepared plans lag behind a table that grows fast, and favour reading all of it.
INDEX_SCANS = "; ".join(
    f"SET LOCAL {name} = off" for name in ("enable_seqscan", "enable_bitmapscan", "jit")
)

# Either dialect's `insert`; both have the ON CONFLICT clauses.
Insert = Callable[[Table], Any]


class UtcTime(TypeDecorator[datetime]):
    """Stored as UTC without a zone, which both databases keep as given."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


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


def look_up(
    connection: Connection, column: Column[Any], wanted: Iterable[object], query: str, **key: object
) -> CursorResult[*tuple[Any, ...]]:
    """Runs `query` on `found`: the rows with `key` whose `column` is one of the `wanted` ids.

    It costs one index probe for each id, if `key` and then `column` begin the primary key.
    """
    use_indexes(connection)
    statement = _look_up(is_sqlite(connection), column, query, *key)
    ids = msgspec.json.encode(list(wanted)).decode()
    return connection.execute(statement, key | {"wanted": ids})


@cache
def _look_up(lite: bool, column: Column[Any], query: str, *key: str) -> TextClause:
    conditions = [*(f"{name} = :{name}" for name in key), column.name]
    rows = f"SELECT * FROM {column.table.name} WHERE {' AND '.join(conditions)}"
    if lite:
        found = f"{rows} IN (SELECT value FROM json_each(:wanted))"
    else:
        # OFFSET holds the planner to the probes. Left to itself, it takes a new experiment for an
        # empty one and compares each of its rows with every user.
        found = f"""
            SELECT probed.* FROM json_array_elements_text(CAST(:wanted AS JSON)) AS wanted (id),
            LATERAL ({rows} = CAST(wanted.id AS {column.type}) OFFSET 0) AS probed
        """
    return text(f"WITH found AS ({found}) {query}")


def drop_up_to(connection: Connection, table: Table, last_id: int) -> None:
    """Never waits: rows that another writer is dropping are left to it."""
    old = select(table.c.id).where(table.c.id <= last_id).with_for_update(skip_locked=True)
    connection.execute(table.delete().where(table.c.id.in_(old)))
