"""Connections to PostgreSQL that never hang on a frozen server, or behind a frozen client.

A timeout cannot tell a slow statement from a frozen server, whose kernel still answers TCP. So a
statement that is kept waiting has a new connection check on the server. If that gets no answer,
every statement fails at once until a background check succeeds. A thread watches the connections
for this, since psycopg has no timeout of its own for an answer.

Nothing outlasts a transaction, as a pooler may lend the connection to another client after it.
"""

import math
import socket
import threading
import time
from contextlib import suppress
from typing import Any
from weakref import WeakSet

import psycopg
import sqlalchemy
import structlog
from psycopg.conninfo import make_conninfo
from psycopg.pq import TransactionStatus
from sqlalchemy import URL, Connection, Engine, event
from sqlalchemy.engine import ExceptionContext

from assign.errors import Conflict, Invalid

WATCH_SECONDS = 0.1
CHECK_AFTER_SECONDS = 0.5
ANSWER_SECONDS = 2  # The least that libpq allows for connecting.
ABANDONED_SECONDS = 5
LOCK_WAIT_SECONDS = 10
STATEMENT_SECONDS = 60
KEPT_CONNECTIONS = 6

# The URL's own parameters come first. The last four notice a host that has vanished.
_DEFAULTS = {
    "application_name": "assign",
    "connect_timeout": ANSWER_SECONDS,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 15_000,
}
# idle_in_transaction_session_timeout would miss a client that froze in the middle of a message or
# a pipeline, and would end transactions that are in nobody's way.
_END_ABANDONED = f"""
    SELECT pid, pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user
        AND application_name = current_setting('application_name')
        AND wait_event_type = 'Client' AND state_change < now() - interval '{ABANDONED_SECONDS} s'
        AND pid IN (
            SELECT unnest(pg_blocking_pids(pid)) FROM pg_stat_activity
            WHERE wait_event_type = 'Lock'
        )
"""
# Where a database's default for this is 0, ranks would be rounded on their way out.
_EXACT_FLOATS = "SET LOCAL extra_float_digits = 3"
_LIMIT_LOCK_WAITS = f"SET LOCAL lock_timeout = '{LOCK_WAIT_SECONDS} s'"
_SILENT = "it does not answer"

log = structlog.get_logger()


class _Connection(psycopg.Connection[Any]):
    patience = math.inf
    """Seconds, for each answer."""
    server: "PostgresServer | None" = None
    waited = 0.0
    """Counted by the watcher, so that time in which this process was frozen is left out."""
    is_given_up = False

    def cursor(self, *args: Any, **kwargs: Any) -> Any:
        """Each statement takes a new one, which tells many quick statements from one slow one."""
        self.waited = 0
        return super().cursor(*args, **kwargs)

    def watch(self) -> None:
        if self.info.transaction_status != TransactionStatus.ACTIVE:
            self.waited = 0
            return
        waited = self.waited
        self.waited += WATCH_SECONDS
        if self.server and waited >= CHECK_AFTER_SECONDS:
            self.server.check()
        if waited >= self.patience or (waited and self.server and self.server.is_silent):
            self._give_up()

    def _give_up(self) -> None:
        """The waiting thread finds its connection lost. A cancel or rollback would hang too."""
        self.is_given_up = True
        with (
            suppress(OSError, psycopg.Error),
            socket.fromfd(self.fileno(), socket.AF_INET, socket.SOCK_STREAM) as duplicate,
        ):
            if not self.closed:  # Or the number may be another socket's by now.
                duplicate.shutdown(socket.SHUT_RDWR)


class _Watcher:
    """Its thread runs only while a connection is open."""

    def __init__(self) -> None:
        self._connections = WeakSet[_Connection]()
        self._lock = threading.Lock()
        self._is_running = False

    def add(self, connection: _Connection) -> None:
        with self._lock:
            self._connections.add(connection)
            if not self._is_running:
                threading.Thread(target=self._run, name="database-watch", daemon=True).start()
                self._is_running = True

    def _run(self) -> None:
        while self._watch_each():
            time.sleep(WATCH_SECONDS)

    def _watch_each(self) -> bool:
        with self._lock:
            for connection in self._connections:
                connection.watch()
            self._is_running = not all(each.closed for each in self._connections)
            return self._is_running


class PostgresServer:
    def __init__(self, url: URL) -> None:
        self.is_silent = False
        self.limits_waits = False
        # Threads are few, so each may have a connection, and none waits for the pool.
        self.engine: Engine = sqlalchemy.create_engine(
            url,
            isolation_level="READ COMMITTED",  # Whatever the database's default is.
            pool_pre_ping=True,
            pool_size=KEPT_CONNECTIONS,
            max_overflow=-1,
            hide_parameters=True,
        )
        self._parameters = _parameters(self.engine)
        self._answer_seconds = max(float(self._parameters["connect_timeout"]), ANSWER_SECONDS)
        self._checking = threading.Lock()
        self._checked_at = -math.inf
        self._watcher = _Watcher()
        event.listen(self.engine, "do_connect", self._connect)
        event.listen(self.engine, "handle_error", _name_the_silence)

    @property
    def is_slow(self) -> bool:
        """A statement is being kept waiting, or was a moment ago."""
        is_recent = time.monotonic() - self._checked_at < 2 * CHECK_AFTER_SECONDS
        return is_recent or self._checking.locked()

    def begin(self, connection: Connection) -> None:
        limits = f"; {_LIMIT_LOCK_WAITS}" if self.limits_waits else ""
        connection.exec_driver_sql(_EXACT_FLOATS + limits)

    def check(self) -> None:
        """Starts a check, unless one is under way or has just ended."""
        is_due = time.monotonic() - self._checked_at > CHECK_AFTER_SECONDS
        if is_due and self._checking.acquire(blocking=False):
            threading.Thread(target=self._check, name="database-check", daemon=True).start()

    def _check(self) -> None:
        began = time.monotonic()
        try:
            with _Connection.connect(**self._parameters, autocommit=True) as connection:
                connection.patience = self._answer_seconds
                self._watcher.add(connection)
                ended = connection.execute(_END_ABANDONED).fetchall()
            self.is_silent = False
            for pid, _ in ended:
                log.warning("abandoned_transaction_ended", backend=pid)
        except psycopg.Error:
            self._failed(began)
        finally:
            self._checked_at = time.monotonic()
            self._checking.release()

    def _failed(self, began: float) -> None:
        """A prompt refusal, such as for too many connections, makes nobody wait."""
        self.is_silent = time.monotonic() - began >= self._answer_seconds

    def _connect(self, *_: object) -> _Connection:
        if self.is_silent:  # The pool would replace a connection that has just been given up.
            raise psycopg.errors.ConnectionTimeout(_SILENT)
        began = time.monotonic()
        try:
            connection = _Connection.connect(**self._parameters)
        except psycopg.Error:
            self._failed(began)
            raise
        connection.server = self
        if self.limits_waits:
            connection.patience = STATEMENT_SECONDS
        self._watcher.add(connection)
        [(encoding, pid)] = connection.execute("SELECT getdatabaseencoding(), pg_backend_pid()")
        connection.rollback()
        if encoding != "UTF8":
            connection.close()
            raise Conflict(
                f"the database's encoding is {encoding}, which cannot hold every user id; "
                "use one that was created with ENCODING 'UTF8'"
            )
        if pid != connection.info.backend_pid:  # A pooler greets with a number of its own.
            connection.prepare_threshold = None
        return connection


def _name_the_silence(context: ExceptionContext) -> None:
    """psycopg would say that the server closed a connection which was given up here."""
    if context.is_disconnect and (lost := context.connection) and not lost.invalidated:
        driver = lost.connection.driver_connection
        if isinstance(driver, _Connection) and driver.is_given_up:
            context.original_exception.args = (_SILENT,)


def _parameters(engine: Engine) -> dict[str, Any]:
    try:
        _, given = engine.dialect.create_connect_args(engine.url)
        make_conninfo(**{name: str(given[name]) for name in engine.url.query if name in given})
        float(given.get("connect_timeout", 0))
    except (psycopg.ProgrammingError, sqlalchemy.exc.ArgumentError, ValueError) as error:
        raise Invalid(str(error).strip(), field="ASSIGN_DATABASE_URL") from None
    primary = {"target_session_attrs": "read-write"} if "," in given.get("host", "") else {}
    return {**_DEFAULTS, **primary, **given, "client_encoding": "UTF8"}
