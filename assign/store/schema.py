"""What every table shares, and the little SQL that the two databases spell differently.

Each table is declared beside its queries.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import UTC, datetime
from functools import cache
from itertools import chain
from typing import Any
from weakref import WeakSet

import msgspec
from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Connection,
    CursorResult,
    DateTime,
    Dialect,
    Executable,
    Integer,
    LargeBinary,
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
_using_indexes = WeakSet[Any]()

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
    if not is_sqlite(connection) and connection.get_transaction() not in _using_indexes:
        connection.exec_driver_sql(INDEX_SCANS)
        _using_indexes.add(connection.get_transaction())


def upsert(build: Callable[[Insert], Executable]) -> Callable[[Connection], Executable]:
    """Builds a statement once for each database: building takes longer than running it."""
    built = cache(lambda lite: build(sqlite.insert if lite else postgresql.insert))
    return lambda connection: built(is_sqlite(connection))


def look_up(
    connection: Connection,
    column: Column[Any],
    wanted: Iterable[object],
    query: str,
    where: str = "TRUE",
    **key: object,
) -> CursorResult[*tuple[Any, ...]]:
    """Runs `query` on `found`: the rows with `key` whose `column` is one of the `wanted` ids.

    It costs one index probe for each id, if `key` or `where` fixes what an index has before
    `column`.
    """
    use_indexes(connection)
    statement = _look_up(is_sqlite(connection), column, query, where, *key)
    ids = msgspec.json.encode(list(wanted)).decode()
    return connection.execute(statement, key | {"wanted": ids})


@cache
def _look_up(lite: bool, column: Column[Any], query: str, where: str, *key: str) -> TextClause:
    conditions = [where, *(f"{name} = :{name}" for name in key), column.name]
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


def insert_rows(
    connection: Connection, table: Table, rows: Sequence[Sequence[object]], on_conflict: str = ""
) -> None:
    """Many rows to a statement, each with every column in order.

    With a statement for each, SQLite's driver would hand Python's lock back and forth per row.
    """
    if rows and not is_sqlite(connection):
        columns = tuple(msgspec.json.encode(cells).decode() for cells in zip(*rows, strict=True))
        connection.exec_driver_sql(f"{_insert_columns(table)} {on_conflict}", columns)
        return
    marks, start = f"({', '.join('?' * len(table.c))})", 0
    while left := len(rows) - start:
        count = min(left - left % 32 or left, 256)  # Few large sizes, as each stays prepared.
        statement = f"INSERT INTO {table.name} VALUES {', '.join([marks] * count)} {on_conflict}"
        connection.exec_driver_sql(statement, tuple(chain(*rows[start : start + count])))
        start += count


@cache
def _insert_columns(table: Table) -> str:
    """For PostgreSQL, which is given each column as a JSON array. There, bytes are Base64."""
    names, cells = [f"c{n}" for n in range(len(table.c))], []
    for name, column in zip(names, table.c, strict=True):
        is_bytes = isinstance(column.type, LargeBinary)
        kind = column.type.compile(postgresql.dialect())  # type: ignore[no-untyped-call]
        cells.append(f"decode({name}, 'base64')" if is_bytes else f"CAST({name} AS {kind})")
    arrays = ", ".join(["json_array_elements_text(CAST(%s AS JSON))"] * len(names))
    given = f"ROWS FROM ({arrays}) AS given ({', '.join(names)})"
    return f"INSERT INTO {table.name} SELECT {', '.join(cells)} FROM {given}"


def remove_rows(connection: Connection, column: Column[Any], wanted: Collection[int]) -> None:
    """Those whose indexed `column` is one of these numbers."""
    use_indexes(connection)
    if is_sqlite(connection):
        is_wanted, numbers = "IN (SELECT value FROM json_each(:wanted))", "[{}]"
    else:
        is_wanted, numbers = "= ANY (CAST(:wanted AS BIGINT[]))", "{{{}}}"
    statement = text(f"DELETE FROM {column.table.name} WHERE {column.name} {is_wanted}")
    connection.execute(statement, {"wanted": numbers.format(",".join(map(str, wanted)))})


def drop_old(connection: Connection, table: Table, is_old: ColumnElement[bool]) -> None:
    """Never waits: rows that another writer is dropping are left to it."""
    old = select(table.c.id).where(is_old).with_for_update(skip_locked=True)
    connection.execute(table.delete().where(table.c.id.in_(old)))
