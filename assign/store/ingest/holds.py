"""What may still happen to the held events, and what is remembered of those that were let go.

A `key` stands for a unit's name and id. Times are whole seconds. Write under the writer lock.
"""

from array import array
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import msgspec
from mmh3 import hash64
from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Double,
    Index,
    Integer,
    Table,
    Text,
    bindparam,
    cast,
    func,
    literal,
    select,
    text,
    union_all,
)

from assign.store.ingest import held_keys
from assign.store.ingest.events import events
from assign.store.ingest.held_keys import IS_HELD, NEW, PARTS, WAS_LET_GO, Place
from assign.store.ingest.held_keys import units as filed
from assign.store.schema import (
    RowId,
    insert_rows,
    is_sqlite,
    look_up,
    metadata,
    use_indexes,
)

# Events that are not filed yet in the experiments of a unit, as the answer may still change.
waiting = Table(
    "waiting_events",
    metadata,
    Column("number", BigInteger, primary_key=True),
    Column("unit", Text, primary_key=True),
    # Null for one that waits until it is let go.
    Column("due", Double),
    Index(None, "due", sqlite_where=text("due >= 0"), postgresql_where=text("due >= 0")),
    sqlite_with_rowid=False,
)

# Exposures that came after some held events of their unit, and have yet to file them: those with
# numbers in (after, last] and seconds in [since, until).
catch_ups = Table(
    "catch_ups",
    metadata,
    Column("id", RowId, primary_key=True, autoincrement=False),
    Column("key", BigInteger, nullable=False),
    Column("experiment", Text, nullable=False),
    Column("phase", Integer, nullable=False),
    Column("group_key", Text, nullable=False),
    Column("since", BigInteger, nullable=False),
    Column("until", BigInteger, nullable=False),
    Column("after", BigInteger, nullable=False),
    Column("last", BigInteger, nullable=False),
)

# The newest event that was let go, with each name of an attribute and, once swept, of each unit.
gone = Table(
    "let_go_marks",
    metadata,
    Column("key", RowId, primary_key=True, autoincrement=False),
    Column("second", BigInteger, nullable=False),
)
# Its mark is that of all the events which 0.1.0 took in.
ANY_ATTRIBUTE = 0

_KEEP_NEWEST = """
    ON CONFLICT (key) DO UPDATE SET second = excluded.second
    WHERE excluded.second > let_go_marks.second
"""
_NUMBERS_PER_READ = 100_000
_HAS_TIME = text("due >= 0")  # Spelt as in the index, or SQLite would not use it.


def unit_key(unit: str, unit_id: str) -> int:
    return hash64(f"{unit}\0{unit_id}")[0]


def attribute_key(name: str) -> int:
    return unit_key("", name)


def thinned_key(user_id: str) -> int:
    """Its mark is that of the user's newest link that was thinned out."""
    return unit_key("thinned links", user_id)


def add_filed(connection: Connection, rows: Iterable[tuple[int, int, int]]) -> None:
    """Each a key, an event's number, and its second."""
    insert_rows(connection, filed, [(NEW, *row) for row in rows])


def having_filed(connection: Connection, keys: Iterable[int]) -> set[int]:
    query = "SELECT DISTINCT key FROM found"
    return set(look_up(connection, filed.c.key, keys, query, IS_HELD).scalars())


def add_waiting(connection: Connection, rows: Sequence[tuple[int, str, float | None]]) -> None:
    insert_rows(connection, waiting, rows)


def make_all_wait(connection: Connection, unit: str, let_go: int) -> None:
    held = select(events.c.number, literal(unit), literal(0.0)).where(events.c.number > let_go)
    connection.execute(waiting.insert().from_select(waiting.c.keys(), held))


def due(connection: Connection, now: float, limit: int) -> list[Any]:
    """Numbers and units."""
    query = select(*waiting.c["number", "unit"]).where(_HAS_TIME, waiting.c.due <= now)
    return list(connection.execute(query.order_by(waiting.c.due).limit(limit)))


def waiting_up_to(connection: Connection, last: int, limit: int) -> list[Any]:
    query = select(*waiting.c["number", "unit"]).where(waiting.c.number <= last)
    return list(connection.execute(query.order_by(waiting.c.number).limit(limit)))


def waiting_for(connection: Connection, unit: str) -> Sequence[int]:
    """In order. There may be millions, so they take no row or object each."""
    use_indexes(connection)
    as_list = func.json_group_array if is_sqlite(connection) else func.json_agg
    found = array("q")
    while True:
        rest = select(waiting.c.number).where(waiting.c.number > (found[-1] if found else 0))
        page = rest.filter_by(unit=unit).order_by(waiting.c.number).limit(_NUMBERS_PER_READ)
        listed = connection.scalar(select(cast(as_list(page.subquery().c.number), Text)))
        found.extend(numbers := sorted(msgspec.json.decode(listed or "[]")))
        if len(numbers) < _NUMBERS_PER_READ:
            return found


def remove_waiting(connection: Connection, unit: str, numbers: Collection[int]) -> None:
    connection.execute(waiting.delete().filter_by(unit=unit).where(waiting.c.number.in_(numbers)))


def add_catch_ups(connection: Connection, rows: Sequence[tuple[Any, ...]]) -> None:
    """`rows` have the columns after `id`."""
    if rows:
        first = (connection.scalar(select(func.max(catch_ups.c.id))) or 0) + 1
        insert_rows(connection, catch_ups, [(id, *row) for id, row in enumerate(rows, first)])


def next_catch_ups(connection: Connection, limit: int) -> list[Any]:
    return list(connection.execute(select(catch_ups).order_by(catch_ups.c.id).limit(limit)))


def catch_ups_for(connection: Connection, experiment: str) -> list[Any]:
    return list(connection.execute(select(catch_ups).filter_by(experiment=experiment)))


_AWAITED = (
    union_all(
        *(
            select(*filed.c["number", "second"])
            .where(filed.c.part == part, filed.c.key == bindparam("key"))
            .where(filed.c.number > bindparam("after"), filed.c.number <= bindparam("last"))
            for part in PARTS
        )
    )
    .order_by("number")
    .limit(bindparam("limit"))
)


def awaited_by(connection: Connection, catch_up: Any, limit: int) -> tuple[list[int], int]:
    """The numbers of its next events, and the number to go on after."""
    given = {"key": catch_up.key, "after": catch_up.after, "last": catch_up.last, "limit": limit}
    rows = connection.execute(_AWAITED, given).all()
    numbers = [number for number, second in rows if catch_up.since <= second < catch_up.until]
    return numbers, rows[-1].number if len(rows) == limit else catch_up.last


def advance_catch_ups(connection: Connection, catch_up: Any, after: int) -> None:
    """Those before this one are done."""
    id = catch_ups.c.id
    connection.execute(catch_ups.update().where(id == catch_up.id).values(after=after))
    connection.execute(catch_ups.delete().where(id < catch_up.id + (after == catch_up.last)))


def sweep(connection: Connection, table: Table, after: Place, end: Place, let_go: int) -> None:
    """Deletes, from a page of held keys, those of the events that were let go."""
    is_old = held_keys.on_page(table, after, end) & (table.c.number <= let_go)
    if table is filed:
        newest = select(filed.c.key, func.max(filed.c.second)).where(is_old).group_by(filed.c.key)
        mark_gone(connection, dict(connection.execute(newest).all()))
    connection.execute(table.delete().where(is_old))


def mark_gone(connection: Connection, newest: Mapping[int, int]) -> None:
    insert_rows(connection, gone, list(newest.items()), _KEEP_NEWEST)


def newest_gone(connection: Connection, keys: Collection[int]) -> dict[int, int]:
    found = dict(look_up(connection, gone.c.key, keys, "SELECT key, second FROM found").all())
    unswept = "SELECT key, max(second) FROM found GROUP BY key"
    for key, second in look_up(connection, filed.c.key, keys, unswept, WAS_LET_GO):
        found[key] = max(second, found.get(key, second))
    return found


def forget(connection: Connection, keys: Collection[int]) -> None:
    use_indexes(connection)
    connection.execute(filed.delete().where(filed.c.part.in_(PARTS), filed.c.key.in_(keys)))
    connection.execute(gone.delete().where(gone.c.key.in_(keys)))
