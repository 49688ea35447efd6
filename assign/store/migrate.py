"""Brings a database's tables up to this release."""

from importlib.resources import files

from sqlalchemy import func, inspect, select, text

from assign.errors import Conflict
from assign.store.database import Connection, Database
from assign.store.schema import is_sqlite

# Read from names such as r0001_config, as Alembic is slow to load and most starts do not need it.
_SCRIPTS = files("assign_migrations.versions").iterdir()
REVISIONS = sorted(script.name[1:5] for script in _SCRIPTS if script.name.startswith("r"))
_MIGRATION_LOCK = int.from_bytes(b"assign")


def is_current(database: Database) -> bool:
    with database.read() as connection:
        return _revision(connection) == REVISIONS[-1]


def migrate(database: Database) -> None:
    """One transaction under a lock, so any number of processes may call it at once."""
    with database.read() as connection:
        current = _revision(connection)
    if current == REVISIONS[-1]:
        return
    if current and current not in REVISIONS:
        raise Conflict(
            f"{database.description} has schema {current}, which this release does not know; "
            "it was written by a newer release of assign, or by another program"
        )
    with database.write() as connection:
        upgrade(connection)


def upgrade(connection: Connection) -> None:
    """Within the caller's write transaction."""
    from alembic import command, config

    if not is_sqlite(connection):
        connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", "assign_migrations:")
    command.upgrade(settings, "head")


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.execute(text("SELECT version_num FROM alembic_version")).scalar()
