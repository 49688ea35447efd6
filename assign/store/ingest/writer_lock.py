"""The one lock under which exposures are written and events are filed.

Writers take turns. So exposures are numbered in the order of their commits, and an exposure and an
event that arrive together cannot miss each other.
"""

from sqlalchemy import Connection

from assign.store.schema import INDEX_SCANS, is_sqlite

_KEY = int.from_bytes(b"ingest")


def take(connection: Connection) -> None:
    """Before any other lock, until the commit. Taking it again does no harm."""
    if not is_sqlite(connection):  # There, every write transaction is alone already.
        connection.exec_driver_sql(f"{INDEX_SCANS}; SELECT pg_advisory_xact_lock({_KEY})")
