"""Copies every table from SQLite to PostgreSQL. It names none, so a new one cannot be missed."""

import importlib
import pkgutil

import psycopg
from mmh3 import hash128
from sqlalchemy import Connection, Table, func, inspect, select

from assign import store
from assign.errors import Conflict
from assign.store.config.records import store_state
from assign.store.migrate import upgrade
from assign.store.schema import metadata

PAGE_ROWS = 1_000

_SCHEMA_VERSION = "alembic_version"


def every_table() -> list[Table]:
    """Each after those that it refers to."""
    for module in pkgutil.walk_packages(store.__path__, f"{store.__name__}."):
        importlib.import_module(module.name)
    return metadata.sorted_tables


def undeclared_tables(connection: Connection) -> list[str]:
    declared = {_SCHEMA_VERSION, *(table.name for table in every_table())}
    return sorted(set(inspect(connection).get_table_names()) - declared)


def prepare(target: Connection) -> None:
    """Leaves `target` with empty tables, which nobody else can use until it commits."""
    _refuse_data(target)  # Before a migration can touch a store that is in use.
    upgrade(target)
    target.exec_driver_sql(f"LOCK TABLE {', '.join(table.name for table in every_table())}")
    _refuse_data(target)
    target.execute(store_state.delete())


def copy(source: Connection, target: Connection, table: Table) -> int:
    """The number of rows. Raises unless they read back the same from both."""
    try:
        _stream(source, target, table)
    except psycopg.Error as error:
        cause = str(error).partition("\n")[0]
        raise Conflict(f"table {table.name} could not be copied: {cause}") from error
    if (numbered := table.autoincrement_column) is not None:
        sequence = func.pg_get_serial_sequence(table.name, numbered.name)
        target.execute(select(func.setval(sequence, func.max(numbered))))
    target.exec_driver_sql(f"ANALYZE {table.name}")
    rows, digest = summary(source, table)
    if summary(target, table) != (rows, digest):
        raise Conflict(f"the copy of table {table.name} differs from the original")
    return rows


def summary(connection: Connection, table: Table) -> tuple[int, int]:
    """The count and a digest of the rows as the program reads them, in whatever order."""
    rows = digest = 0
    result = connection.execute(select(table).execution_options(yield_per=PAGE_ROWS))
    for page in result.partitions():
        rows += len(page)
        digest += sum([hash128(ascii(tuple(row))) for row in page])
    return rows, digest


def _stream(source: Connection, target: Connection, table: Table) -> None:
    """PostgreSQL reads times, JSON and booleans in the forms in which SQLite keeps them."""
    columns = ", ".join(f'"{column.name}"' for column in table.c)
    rows = source.exec_driver_sql(f"SELECT {columns} FROM {table.name}")
    driver = target.connection.driver_connection
    assert isinstance(driver, psycopg.Connection)
    with driver.cursor().copy(f"COPY {table.name} ({columns}) FROM STDIN") as stream:
        for row in rows:
            stream.write_row(row)


def _refuse_data(target: Connection) -> None:
    """A store that was only migrated has a row in two tables, and nothing worth keeping."""
    names = set(inspect(target).get_table_names())
    if store_state.name in names:
        names -= {store_state.name, _SCHEMA_VERSION}
    for name in sorted(names):
        quoted = target.dialect.identifier_preparer.quote(name)
        if target.exec_driver_sql(f"SELECT 1 FROM {quoted} LIMIT 1").first():
            raise Conflict(
                f"the target holds data, in table {name}; give a new, empty database",
                code="not_empty",
            )
