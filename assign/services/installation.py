"""Opening the store that the settings name."""

from assign.errors import Conflict, NotFound
from assign.settings import Settings
from assign.store.config import records
from assign.store.data import sqlite_files
from assign.store.database import Database
from assign.store.migrate import migrate


def open_store(settings: Settings) -> Database:
    """Creates and migrates it as needed."""
    return _migrated(connect(settings))


def open_existing(settings: Settings) -> Database:
    """For a command that would seem to succeed on the empty store that a wrong setting makes."""
    database = connect_existing(settings)
    with database.read() as connection:
        if not records.is_store(connection):
            raise _no_store(database)
    return _migrated(database)


def connect(settings: Settings) -> Database:
    if not settings.database_url:
        # The folder holds salts and seeds, so it is private to its owner.
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    return _named(settings)


def connect_existing(settings: Settings) -> Database:
    database = _named(settings)
    if database.is_sqlite and not sqlite_files.path_of(database).is_file():
        raise _no_store(database)
    return database


def refuse_moved(database: Database) -> None:
    if database.is_sqlite:
        with database.read() as connection:
            if sqlite_files.is_sealed(connection):
                raise Conflict(sqlite_files.MOVED, code="moved")


def _named(settings: Settings) -> Database:
    default = sqlite_files.url_of(settings.data_dir.resolve() / "assign.db")
    return Database(settings.database_url or default)


def _migrated(database: Database) -> Database:
    refuse_moved(database)
    migrate(database)
    return database


def _no_store(database: Database) -> NotFound:
    return NotFound(
        f"there is no store at {database.description}; check ASSIGN_DATA_DIR and "
        "ASSIGN_DATABASE_URL, or start one with `assign serve`"
    )
