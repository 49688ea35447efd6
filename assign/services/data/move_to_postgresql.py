"""Moving a SQLite store to PostgreSQL.

The source stays locked against writes from before the first row is read, and is sealed before the
target commits. So at no moment, whatever is killed, can both take a write.
"""

from collections.abc import Callable
from contextlib import closing

from assign.errors import Conflict, Invalid, Unavailable
from assign.server.worker import Worker
from assign.services.config.transaction import Transaction, config_transaction
from assign.services.installation import connect_existing, open_existing
from assign.settings import Settings
from assign.store.config import records
from assign.store.data import sqlite_files, transfer
from assign.store.database import Connection, Database

Progress = Callable[[str, int], None]


def move_store(settings: Settings, url: str, actor: str, progress: Progress) -> str:
    """Tells `progress` each table's name and number of rows. Returns where the store now is."""
    with closing(_target(url)) as target, closing(open_existing(settings)) as source:
        if not source.is_sqlite:
            raise Invalid(
                "already names PostgreSQL; leave it as it was for SQLite until the move is done",
                field="ASSIGN_DATABASE_URL",
            )
        is_sealed = False
        try:
            with target.write() as into:
                transfer.prepare(into)
                with source.write() as connection:
                    transaction = Transaction(connection, actor, "")
                    transaction.record_for_store("moved", {"database": target.description})
                    _copy_and_seal(transaction, into, progress)
                is_sealed = True
        except Unavailable as error:
            if not is_sealed:
                raise
            raise Unavailable(
                f"{error}. The SQLite file is sealed: if the target has no tables, run "
                "`assign store reopen` and move again"
            ) from error
    # The spool is kept by store id, which the target now has.
    worker = Worker(settings.model_copy(update={"database_url": url}))
    with closing(worker.database):
        worker.exposures.flush()
    return target.description


def reopen_store(settings: Settings, actor: str) -> None:
    """Undoes the seal. What PostgreSQL has taken since the move stays there."""
    with (
        closing(connect_existing(settings)) as database,
        config_transaction(database, actor) as transaction,
    ):
        if not sqlite_files.is_sealed(transaction.connection):
            raise Conflict(f"{database.description} is not sealed, so there is nothing to reopen")
        sqlite_files.unseal(transaction.connection)
        transaction.record_for_store("reopened", {"database": database.description})


def _copy_and_seal(transaction: Transaction, target: Connection, progress: Progress) -> None:
    source = transaction.connection
    if strangers := transfer.undeclared_tables(source):
        raise Conflict(f"table {strangers[0]} is no part of assign, and would be left behind")
    # Both end on one version, so that no server or SDK takes the move for a restore.
    records.set_version(source, transaction.config_version, transaction.time)
    for table in transfer.every_table():
        progress(table.name, transfer.copy(source, target, table))
    sqlite_files.seal(source)


def _target(url: str) -> Database:
    problem = Invalid("must look like postgresql://USER:PASSWORD@HOST/DATABASE", field="URL")
    try:
        target = Database(url)
    except Invalid:
        raise problem from None
    if target.is_sqlite:
        raise problem
    return target
