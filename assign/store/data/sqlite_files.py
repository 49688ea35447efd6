"""What can be done only to a SQLite file as a whole: copy, check, compact and seal it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from sqlalchemy import URL, Connection, exc, inspect, text

from assign.errors import Unavailable
from assign.store.database import LOCK_WAIT_SECONDS, Database
from assign.store.schema import is_sqlite

MOVED = "this SQLite store was moved to PostgreSQL, which ASSIGN_DATABASE_URL must now name"
# From the driver itself, and as SQLAlchemy wraps them.
ERRORS = sqlite3.Error, exc.DBAPIError

_SEALS = text("SELECT name FROM sqlite_master WHERE type = 'trigger' AND name GLOB 'sealed_*'")


def url_of(path: Path) -> str:
    return URL.create("sqlite", database=str(path)).render_as_string()


def path_of(database: Database) -> Path:
    return Path(database.engine.url.database or "")


def file_number(database: Database) -> int | None:
    """Changes when another file takes the store's name. None if there is no such file."""
    if database.is_sqlite:
        with suppress(OSError):
            return path_of(database).stat().st_ino
    return None


def copy(source: Path, target: Path) -> None:
    """One state of `source` replaces `target` in one transaction. Both may be in use."""
    with closing(_connect(source)) as reader, closing(_connect(target)) as writer:
        # In a single step: a copy made in several starts again at every write to the source.
        reader.backup(writer)


@contextmanager
def overwriting(database: Database, source: Path) -> Iterator[Connection]:
    """Shuts every other connection out of the store, which `source` replaces on leaving."""
    with database.engine.connect() as connection:
        writer = connection.connection.driver_connection
        assert writer is not None
        try:
            # In this mode a lock outlives its transaction, and a copy may not begin inside one.
            writer.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
            yield connection
            with closing(_connect(source)) as reader:
                reader.backup(writer)
        finally:
            connection.invalidate()  # Closing it gives up the lock.


def damage(path: Path) -> str | None:
    with closing(_connect(path)) as connection:
        finding: str = connection.execute("PRAGMA integrity_check(1)").fetchone()[0]
    return None if finding == "ok" else finding.splitlines()[-1]


def compact(database: Database) -> None:
    """Rewrites the file. `secure_delete` would leave the copies that rearranging a page makes."""
    try:
        with database.writers_turn(), closing(_connect(path_of(database))) as connection:
            connection.execute("VACUUM")
    except sqlite3.OperationalError as error:
        raise Unavailable(f"the database file could not be rewritten: {error}") from error


def seal(connection: Connection) -> None:
    """Makes every write fail, in whichever process and release it is made."""
    for table in inspect(connection).get_table_names():
        for action in ("insert", "update", "delete"):
            connection.exec_driver_sql(
                f"CREATE TRIGGER sealed_{table}_{action} BEFORE {action} ON {table} "
                f"BEGIN SELECT RAISE(ABORT, '{MOVED}'); END"
            )


def unseal(connection: Connection) -> None:
    for trigger in connection.scalars(_SEALS).all():
        connection.exec_driver_sql(f"DROP TRIGGER {trigger}")


def is_sealed(connection: Connection) -> bool:
    return is_sqlite(connection) and bool(connection.scalars(_SEALS).all())


def _connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=LOCK_WAIT_SECONDS, isolation_level=None)
    connection.execute("PRAGMA synchronous = EXTRA")
    return connection
