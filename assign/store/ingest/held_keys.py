"""Tables that find held events by a hash, at a cost that hardly grows with how many are held.

SQLite rewrites each page that a commit touches, and in one large index every new hash has a page
to itself. So rows begin in a small part of the table, and settle into the large part a slice of
the hashes at a time. Those of events that were let go stay until they are swept, in order.
Write under the writer lock.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Connection,
    SmallInteger,
    Table,
    select,
    text,
    tuple_,
)

from assign.store.schema import is_sqlite, metadata, use_indexes

NEW, SETTLED = PARTS = 0, 1
# So a row is new for at most 32,000 events.
SLICES = 32
EVENTS_PER_SLICE = 1_000

_LET_GO = "(SELECT let_go FROM event_numbers)"
IS_HELD = f"part IN {PARTS} AND number > {_LET_GO}"
WAS_LET_GO = f"part IN {PARTS} AND number <= {_LET_GO}"

# A row's part, key and number.
Place = tuple[int, int, int]
START: Place = NEW - 1, 0, 0
END: Place = SETTLED + 1, 0, 0


def _table(name: str, *more: Column[Any]) -> Table:
    return Table(
        name,
        metadata,
        Column("part", SmallInteger, primary_key=True),
        Column("key", BigInteger, primary_key=True),
        Column("number", BigInteger, primary_key=True),
        *more,
        sqlite_with_rowid=False,
    )


# Every event, by its identity.
ids = _table("held_ids")
# Events that were filed by exposure, by their unit, for the exposures that have yet to arrive.
units = _table("held_units", Column("second", BigInteger, nullable=False))

_SETTLE = [
    text(f"UPDATE {each} SET part = {SETTLED} WHERE part = {NEW} AND key BETWEEN :low AND :high")
    for each in (ids, units)
]


def settle(connection: Connection, after: int, last: int) -> None:
    """The slices whose turn comes with the events of these numbers."""
    if not is_sqlite(connection):  # PostgreSQL logs rows, and writes their pages at leisure.
        return
    width = 2**64 // SLICES
    for turn in range(after // EVENTS_PER_SLICE, last // EVENTS_PER_SLICE):
        low = turn % SLICES * width - 2**63
        for statement in _SETTLE:
            connection.execute(statement, {"low": low, "high": low + width - 1})


def page_end(connection: Connection, table: Table, after: Place, rows: int) -> Place:
    use_indexes(connection)
    rest = select(*table.primary_key).where(tuple_(*table.primary_key) > after)
    found = connection.execute(rest.order_by(*table.primary_key).offset(rows - 1).limit(1)).first()
    return (found.part, found.key, found.number) if found else END


def on_page(table: Table, after: Place, end: Place) -> ColumnElement[bool]:
    place = tuple_(*table.primary_key)
    return (place > after) & (place <= end)
