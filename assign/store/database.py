"""Connections and transactions, which behave alike on SQLite and PostgreSQL."""

import fcntl
import os
import re
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import sqlalchemy
from sqlalchemy import URL, Engine, event, exc
from sqlalchemy import Connection as Connection

from assign.errors import Invalid, Unavailable
from assign.store.schema import is_sqlite

if TYPE_CHECKING:
    from assign.store.postgresql import PostgresServer

LOCK_WAIT_SECONDS = 15
# Any longer, and a steady flow of other writes could starve ingest.
GIVE_WAY_SECONDS = 1
READERS_LOCK = "readers.lock"

# The database is read-only; the role lacks a privilege; it has no schema to create tables in.
_STATES_THAT_MAY_PASS = {"25006", "42501", "3F000"}
_SEVERAL_HOSTS = re.compile(r"(postgres[^/]*//(?:[^?]*@)?)([^@/?]*,[^@/?]*)((?:[/?][^@]*)?)")
_UNCONFIRMED = "the database was lost during the commit, so this may or may not have been saved"

_CommitStep = Callable[[Connection], None]
_commit_step = ContextVar[_CommitStep | None]("commit_step", default=None)


@contextmanager
def before_commits(step: _CommitStep) -> Iterator[None]:
    """Makes `step` the last part of each write that this thread commits within the block."""
    token = _commit_step.set(step)
    try:
        yield
    finally:
        _commit_step.reset(token)


def let_writers_in(connection: Connection) -> None:
    """The rest of a long read may see rows that are added meanwhile, and must pass them by."""
    if is_sqlite(connection):  # Elsewhere, a reader holds up nobody.
        connection.rollback()


class Database:
    """Belongs to the process that made it: pooled connections must not cross a fork."""

    def __init__(self, url: str) -> None:
        parsed = _parse(url)
        self.is_sqlite = parsed.get_backend_name() == "sqlite"
        self.description = _describe(parsed)
        self._server = None if self.is_sqlite else _postgresql_server(parsed)
        self.engine = self._server.engine if self._server else _sqlite_engine(parsed)
        # Whether the last transaction went without an error from the database.
        self.is_answering = True
        # Whoever holds the database's own credentials could write anything, so they never wait
        # for approval.
        self.is_opened_by_command = False
        # Called after this process commits a config change.
        self.config_listeners: list[Callable[[], None]] = []
        self._turns = _SqliteTurns(Path(parsed.database or "")) if self.is_sqlite else None

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """Sees one state of the database throughout. Keep it short: it can hold up SQLite."""
        with self._connect() as connection:
            if self._server:
                self._server.begin(connection.execution_options(isolation_level="REPEATABLE READ"))
            else:
                connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def long_read(self) -> Iterator[Connection]:
        """A `read` that may call `let_writers_in`. No write that `removes` commits during it."""
        turn = self._turns.keeping_rows(fcntl.LOCK_SH) if self._turns else nullcontext()
        with turn, self.read() as connection:
            yield connection

    @contextmanager
    def write(
        self, *, incidental: bool = False, gives_way: bool = False, removes: bool = False
    ) -> Iterator[Connection]:
        """Commits on leaving, or rolls back on an exception. Do not nest transactions.

        An `incidental` write is not what a request asked for, and `before_commits` passes it by.
        One that `gives_way` is bulk work, which lets SQLite's other writers go first.
        One that `removes` events, exposures or links waits for SQLite's long reads to end.
        """
        turn = self._turns.take(gives_way, removes) if self._turns else nullcontext()
        with turn, self._connect() as connection:
            if self._server:
                self._server.begin(connection)
            elif self._turns:
                self._turns.begin(connection, gives_way)
            yield connection
            if (step := _commit_step.get()) and connection.in_transaction() and not incidental:
                step(connection)
            try:
                connection.commit()
            except exc.DBAPIError as error:
                if error.connection_invalidated:
                    raise Unavailable(_UNCONFIRMED, code="unconfirmed") from error
                raise

    def writers_turn(self) -> AbstractContextManager[None]:
        """For a write to SQLite that is no transaction. Bulk work gives way to it."""
        return self._turns.take(gives_way=False, removes=False) if self._turns else nullcontext()

    @contextmanager
    def scratch(self) -> Iterator[Connection]:
        """For SQLite's temporary tables, which go with it. Each statement is a transaction."""
        with self._connect() as connection:
            connection.detach()
            yield connection

    @property
    def is_prompt(self) -> bool:
        return self.is_answering and not (self._server and self._server.is_slow)

    def refuse_if_down(self) -> None:
        """Spares the work that would lead up to a write. It costs nothing while all is well."""
        if not self.is_answering:
            with self.read():
                pass

    def limit_waits(self) -> None:
        """For a server's threads. A command may wait for as long as the database is alive."""
        if self._server:
            self._server.limits_waits = True
            self.engine.dispose()

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _connect(self) -> Iterator[Connection]:
        if self._server and self._server.is_silent:
            self._server.check()
            self.is_answering = False
            raise Unavailable("the database is unavailable: it does not answer")
        is_answering = True
        try:
            with self.engine.connect() as connection:
                yield connection
        except exc.DBAPIError as error:
            is_answering = False
            if getattr(error.orig, "sqlite_errorname", None) == "SQLITE_CONSTRAINT_TRIGGER":
                raise Unavailable(str(error.orig)) from error  # The store has moved.
            if not _may_pass(error):
                raise
            cause = str(error.orig).strip().partition("\n")[0]
            raise Unavailable(f"the database is unavailable: {cause}") from error
        finally:
            self.is_answering = is_answering and not (self._server and self._server.is_silent)


class _SqliteTurns:
    """SQLite's own wait for its one write lock is a sleep loop, in which a writer can starve.

    So a process's threads queue here. And a writer that does not give way says so to all
    processes, by a shared lock on the store's folder. Locking the file would upset SQLite's locks.
    """

    def __init__(self, path: Path) -> None:
        self._folder = path.absolute().parent
        self._queues = {gives_way: threading.Lock() for gives_way in (False, True)}

    @contextmanager
    def take(self, gives_way: bool, removes: bool) -> Iterator[None]:
        with self.keeping_rows(fcntl.LOCK_EX) if removes else nullcontext():
            if not self._queues[gives_way].acquire(timeout=LOCK_WAIT_SECONDS):
                raise Unavailable("the database is busy")
            try:
                with nullcontext() if gives_way else _locked(self._folder, fcntl.LOCK_SH):
                    yield
            finally:
                self._queues[gives_way].release()

    def keeping_rows(self, kind: int) -> AbstractContextManager[None]:
        """Long reads share this lock, and a write that removes rows has it alone."""
        return _locked(self._folder / READERS_LOCK, kind, os.O_CREAT)

    def begin(self, connection: Connection, gives_way: bool) -> None:
        deadline = time.monotonic() + GIVE_WAY_SECONDS
        # A read that later turns into a write would fail without waiting for the lock.
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        while gives_way and self._is_wanted() and time.monotonic() < deadline:
            connection.rollback()
            time.sleep(0.01)
            connection.exec_driver_sql("BEGIN IMMEDIATE")

    def _is_wanted(self) -> bool:
        try:
            with _locked(self._folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
                return False
        except BlockingIOError:
            return True


@contextmanager
def _locked(path: Path, kind: int, flags: int = 0) -> Iterator[None]:
    try:
        # A command that root runs may be the first, and must not shut the server out.
        descriptor = os.open(path, os.O_RDONLY | flags, 0o644)
    except OSError as error:
        raise Unavailable(f"the database is unavailable: {error}") from error
    try:
        fcntl.flock(descriptor, kind)
        yield
    finally:
        os.close(descriptor)


def _parse(url: str) -> URL:
    try:
        parsed = _make_url(url)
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


def _make_url(url: str) -> URL:
    """libpq lists hosts as `a:5432,b:5433`, which SQLAlchemy takes only as parameters."""
    if not (several := _SEVERAL_HOSTS.fullmatch(url)):
        return sqlalchemy.make_url(url)
    start, hosts, end = several.groups()
    each = [sqlalchemy.make_url(f"postgresql://{host}") for host in hosts.split(",")]
    return sqlalchemy.make_url(start + end).update_query_dict(
        {
            "host": ",".join(one.host or "" for one in each),
            "port": ",".join(str(one.port or "") for one in each),
        }
    )


def _describe(url: URL) -> str:
    """Where the store is, with no secret."""
    place = {name: url.query[name] for name in ("host", "port") if name in url.query}
    return unquote(url.set(query=place).render_as_string(hide_password=True))


def _may_pass(error: exc.DBAPIError) -> bool:
    """Such as a lost connection, a full disk, or a primary that has become a standby."""
    return (
        error.connection_invalidated
        or isinstance(error, exc.OperationalError | exc.InterfaceError)
        or getattr(error.orig, "sqlstate", None) in _STATES_THAT_MAY_PASS
    )


def _postgresql_server(url: URL) -> "PostgresServer":
    from assign.store.postgresql import PostgresServer  # Its driver is slow to import.

    return PostgresServer(url)


def _sqlite_engine(url: URL) -> Engine:
    engine = sqlalchemy.create_engine(
        url,
        hide_parameters=True,
        max_overflow=-1,
        pool_use_lifo=True,  # A write by any other connection empties a connection's cache.
        # The driver's own BEGIN comes too late, so `read` and `write` issue theirs.
        connect_args={"timeout": LOCK_WAIT_SECONDS, "isolation_level": None},
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, record: Any) -> None:
        connection.execute("PRAGMA foreign_keys = ON")
        # A commit is the removal of the journal, which only this level syncs.
        connection.execute("PRAGMA synchronous = EXTRA")
        connection.execute("PRAGMA cache_size = -4000")  # In kB, and for each connection.
        # In pages. Writing them out before the commit would shut readers out from then on.
        connection.execute("PRAGMA cache_spill = 8192")

    return engine
