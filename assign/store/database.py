"""Connections and transactions, which behave alike on SQLite and PostgreSQL."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy
from sqlalchemy import URL, Engine, event, exc
from sqlalchemy import Connection as Connection

from assign.errors import Invalid, Unavailable

LOCK_WAIT_SECONDS = 15


class Database:
    """Belongs to the process that made it: pooled connections must not cross a fork."""

    def __init__(self, url: str) -> None:
        parsed = _parse(url)
        self.is_sqlite = parsed.get_backend_name() == "sqlite"
        self.description = parsed.set(query={}).render_as_string(hide_password=True)
        self.engine = _sqlite_engine(parsed) if self.is_sqlite else _postgresql_engine(parsed)
        # Called after this process commits a config change.
        self.config_listeners: list[Callable[[], None]] = []
        self._sqlite_writer = threading.Lock()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """Sees one state of the database throughout. Keep it short: it can hold up SQLite."""
        with self._connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """Commits on leaving, or rolls back on an exception. Do not nest transactions."""
        with self._turn_to_write(), self._connect() as connection:
            if self.is_sqlite:
                # A read that later turns into a write would fail without waiting for the lock.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
            connection.commit()

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _connect(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except (exc.OperationalError, exc.InterfaceError, exc.TimeoutError) as error:
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            raise Unavailable(f"the database is unavailable: {cause}") from error

    @contextmanager
    def _turn_to_write(self) -> Iterator[None]:
        """SQLite's own wait is a sleep loop, in which a thread can starve."""
        if not self.is_sqlite:
            yield
            return
        if not self._sqlite_writer.acquire(timeout=LOCK_WAIT_SECONDS):
            raise Unavailable("the database is busy")
        try:
            yield
        finally:
            self._sqlite_writer.release()


def _parse(url: str) -> URL:
    try:
        parsed = sqlalchemy.make_url(url)
    except (exc.ArgumentError, ValueError):
        parsed = None
    if parsed and parsed.get_backend_name() in ("postgres", "postgresql"):
        return parsed.set(drivername="postgresql+psycopg")
    if parsed and parsed.drivername == "sqlite" and parsed.database not in (None, "", ":memory:"):
        return parsed
    raise Invalid(
        "must look like postgresql://USER:PASSWORD@HOST/DATABASE or sqlite:///PATH",
        field="ASSIGN_DATABASE_URL",
    )


def _postgresql_engine(url: URL) -> Engine:
    return sqlalchemy.create_engine(
        url, pool_pre_ping=True, hide_parameters=True, connect_args={"connect_timeout": 3}
    )


def _sqlite_engine(url: URL) -> Engine:
    engine = sqlalchemy.create_engine(
        url,
        hide_parameters=True,
        max_overflow=-1,
        # The driver's own BEGIN comes too late, so `read` and `write` issue theirs.
        connect_args={"timeout": LOCK_WAIT_SECONDS, "isolation_level": None},
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, record: Any) -> None:
        connection.execute("PRAGMA foreign_keys = ON")

    return engine
