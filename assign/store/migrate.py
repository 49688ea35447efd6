"""Brings a database's tables up to this release."""

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import func, select

from assign.errors import Conflict
from assign.store.database import Connection, Database

_MIGRATION_LOCK = int.from_bytes(b"assign")


def migrate(database: Database) -> None:
    """One transaction under a lock, so any number of processes may call it at once."""
    scripts = ScriptDirectory.from_config(_config())
    with database.read() as connection:
        current = MigrationContext.configure(connection).get_current_revision()
    if current == scripts.get_current_head():
        return
    if current and current not in {script.revision for script in scripts.walk_revisions()}:
        raise Conflict(
            f"{database.description} has schema {current}, which this release does not know; "
            "it was written by a newer release of assign, or by another program"
        )
    with database.write() as connection:
        upgrade(connection)


def upgrade(connection: Connection) -> None:
    """Within the caller's write transaction."""
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
    config = _config()
    config.attributes["connection"] = connection
    command.upgrade(config, "head")


def _config() -> Config:
    config = Config()
    config.set_main_option("script_location", "assign_migrations:")
    return config
