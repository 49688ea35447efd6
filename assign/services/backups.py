"""Backing up and restoring a SQLite store. Both work while it is being served."""

import os
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from assign.errors import Conflict, Invalid, Unavailable
from assign.services.accounts import has_admin
from assign.services.installation import connect, connect_existing, refuse_moved
from assign.services.safeguards import Safeguards, carry_over, read_safeguards
from assign.services.transaction import config_transaction
from assign.settings import Settings
from assign.store import config, sqlite_files
from assign.store.database import Connection, Database
from assign.store.migrate import migrate


class Restored(NamedTuple):
    carried: Counter[str] | None
    """What came over from the replaced store, by kind. None if it was not the backup's store."""
    lost_last_admin: bool


def back_up(settings: Settings, file: Path) -> None:
    """It does not migrate, so a new release can back up a store before it first serves it."""
    with closing(connect_existing(settings)) as database:
        store = _file_of(database, "pg_dump")
        if file.exists():
            raise Conflict(f"{file} exists, and a backup is never overwritten")
        with _checked_copy(store, file.parent) as (_, copy):
            copy.rename(file)


def restore(settings: Settings, file: Path, actor: str, *, replace: bool) -> Restored:
    """The backup is checked and made ready apart, so a bad one leaves the store as it was."""
    with closing(connect(settings)) as database:
        store = _file_of(database, "pg_restore")
        if store.exists() and not replace:
            raise Conflict(f"{store} exists; pass --replace to lose all that the backup lacks")
        with _checked_copy(file, store.parent) as (restored, copy):
            migrate(restored)
            try:
                return _overwrite(database, restored, copy, actor, ascii(file.name)[1:-1])
            except sqlite_files.ERRORS as error:
                raise Unavailable(
                    f"{store} cannot be overwritten: {getattr(error, 'orig', error)}. If it is "
                    "damaged, stop the server, move that file away and restore again"
                ) from error


def _overwrite(
    database: Database, restored: Database, copy: Path, actor: str, name: str
) -> Restored:
    """Not by renaming: SQLite would play a crashed store's journal into the new file."""
    with restored.read() as connection:
        store_id, had_admin = config.state(connection).store_id, has_admin(connection)

    def safeguards(connection: Connection) -> Safeguards | None:
        is_same = config.is_store(connection) and config.state(connection).store_id == store_id
        return read_safeguards(connection) if is_same else None

    # Erasing takes time, so the store is locked only for what changes meanwhile.
    with database.read() as connection:
        kept = safeguards(connection)
    carried = carry_over(restored, actor, kept) if kept else Counter[str]()
    with sqlite_files.overwriting(database, copy) as connection:
        if kept := safeguards(connection):
            carried += carry_over(restored, actor, kept)
        with config_transaction(restored, actor) as transaction:
            if kept:  # A fast clock may have put the replaced store's version ahead.
                floor = kept.state.config_version + 1
                transaction.config_version = max(transaction.config_version, floor)
            transaction.record_for_store("restored", {"backup": name})
            lost_last_admin = had_admin and not has_admin(transaction.connection)
    return Restored(carried if kept else None, lost_last_admin)


def _file_of(database: Database, program: str) -> Path:
    if not database.is_sqlite:
        raise Invalid(f"this store is on PostgreSQL, so use {program}; see docs/data.md")
    return sqlite_files.path_of(database)


@contextmanager
def _checked_copy(source: Path, folder: Path) -> Iterator[tuple[Database, Path]]:
    """A sound store in a temporary file that only its owner can read."""
    if not folder.is_dir():
        raise Invalid(f"there is no folder {folder}")
    descriptor, name = tempfile.mkstemp(".partial", ".assign-", folder)
    os.close(descriptor)
    copy = Path(name)
    try:
        try:
            sqlite_files.copy(source, copy)
            damage = sqlite_files.damage(copy)
        except sqlite3.Error as error:
            raise Invalid(f"{source} cannot be copied: {error}") from error
        if damage:
            raise Invalid(f"{source} is damaged: {damage}")
        with closing(Database(sqlite_files.url_of(copy))) as database:
            with database.read() as connection:
                if not config.is_store(connection):
                    raise Invalid(f"{source} is not a store of assign")
            refuse_moved(database)
            yield database, copy
    finally:
        copy.unlink(missing_ok=True)
