"""Opening the store that the settings name."""

from assign.settings import Settings
from assign.store.database import Database
from assign.store.migrate import migrate


def open_store(settings: Settings) -> Database:
    """Creates and migrates it as needed."""
    database = connect(settings)
    migrate(database)
    return database


def connect(settings: Settings) -> Database:
    if settings.database_url:
        return Database(settings.database_url)
    # The folder holds salts and seeds, so it is private to its owner.
    settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    return Database(f"sqlite:///{settings.data_dir.resolve() / 'assign.db'}")
