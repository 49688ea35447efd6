"""Events, each stored once and numbered as it arrives.

Those above the number `let_go` are held. Any other stays only while a reservoir refers to it.
An erased event has no body, and holds its place in reservoirs. Write under the writer lock.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import msgspec
from mmh3 import hash64
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Connection,
    Index,
    Integer,
    Table,
    Text,
    case,
    func,
    select,
)

from assign.audit.events.event import Event
from assign.store.ingest import held_keys
from assign.store.schema import RowId, insert_rows, look_up, metadata, remove_rows, use_indexes

events = Table(
    "events",
    metadata,
    Column("number", RowId, primary_key=True, autoincrement=False),
    Column("day", Integer, nullable=False),
    # The second from which it is held: that of its arrival, or its own if that is later.
    Column("held_from", BigInteger, nullable=False),
    # False for a repeat, which is stored as its content may differ.
    Column("is_counted", Boolean, nullable=False),
    Column("user_id", Text, nullable=False),
    Column("body", Text, nullable=False),
    Index(None, "day", "number"),
)

_numbers = Table(
    "event_numbers",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("last", BigInteger, nullable=False),
    Column("let_go", BigInteger, nullable=False),
    Column("swept", BigInteger, nullable=False),
)
_NUMBERS = select(*_numbers.c["last", "let_go", "swept"])
# More would take longer to send than the page takes to fetch.
_LISTED_USERS = 5_000

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Event).decode


class Numbers(NamedTuple):
    last: int = 0
    let_go: int = 0
    swept: int = 0
    """Up to here, what was let go and is in no reservoir has been deleted."""


class StoredEvent(msgspec.Struct, gc=False):
    number: int
    event: Event
    is_counted: bool


def body_of(event: Event) -> str:
    """Keys stay in the order in which they were sent."""
    return _encode(event).decode()


def identity_of(event: Event) -> int:
    """A hash of its id, with the experiment and group that it names."""
    return hash64(f"{event.id}\0{event.experiment or ''}\0{event.group or ''}")[0]


def numbers(connection: Connection) -> Numbers:
    return Numbers(*connection.execute(_NUMBERS).first() or ())


def advance(connection: Connection, **reached: int) -> None:
    if not connection.execute(_numbers.update(), reached).rowcount:
        connection.execute(_numbers.insert(), Numbers(**reached)._asdict() | {"id": 1})


def add(
    connection: Connection,
    rows: Sequence[tuple[int, int, int, bool, str, str]],
    identities: Iterable[int],
) -> None:
    if rows:
        insert_rows(connection, events, rows)
        keys = [(held_keys.NEW, key, row[0]) for key, row in zip(identities, rows, strict=True)]
        insert_rows(connection, held_keys.ids, keys)
        held_keys.settle(connection, rows[0][0] - 1, rows[-1][0])
        advance(connection, last=rows[-1][0])


def held_bodies(connection: Connection, identities: Iterable[int]) -> dict[int, set[str]]:
    found: dict[int, set[str]] = {}
    for identity, body in _held(connection, identities, "TRUE"):
        found.setdefault(identity, set()).add(body)
    return found


def counted(connection: Connection, identities: Iterable[int]) -> dict[int, Event]:
    """Of each, the held copy that was counted."""
    return {key: _decode(body) for key, body in _held(connection, identities, "is_counted")}


def _held(connection: Connection, identities: Iterable[int], where: str) -> list[tuple[int, str]]:
    body = f"SELECT body FROM events WHERE events.number = found.number AND {where}"
    query = f"SELECT key, ({body}) FROM found"
    rows = look_up(connection, held_keys.ids.c.key, identities, query, held_keys.IS_HELD)
    return [(identity, body) for identity, body in rows if body]


def load(connection: Connection, wanted: Collection[int]) -> dict[int, StoredEvent]:
    """Without those that were erased or pruned."""
    query = "SELECT number, body, is_counted FROM found WHERE body != ''"
    rows = look_up(connection, events.c.number, wanted, query).all() if wanted else ()
    return {n: StoredEvent(n, _decode(body), bool(is_counted)) for n, body, is_counted in rows}


def owners(connection: Connection, wanted: Collection[int]) -> set[str]:
    """Their users, which are pseudonyms where they were erased."""
    query = "SELECT DISTINCT user_id FROM found"
    return set(look_up(connection, events.c.number, wanted, query).scalars()) if wanted else set()


def last_due(connection: Connection, after: int, second: float, limit: int) -> int | None:
    """The end of the run of events that follows `after` and was held from `second` or before."""
    use_indexes(connection)
    page = select(*events.c["number", "held_from"]).where(events.c.number > after)
    number, held_from = page.order_by(events.c.number).limit(limit).subquery().c
    ends = select(func.min(number), func.min(case((held_from > second, number))), func.max(number))
    first, first_young, last = connection.execute(ends).one()
    return None if first_young == first else int(first_young - 1 if first_young else last)


def with_attributes(connection: Connection, after: int, last: int) -> list[Event]:
    has_some = events.c.body.contains('"attributes":')
    query = select(events.c.body).where(events.c.number.between(after + 1, last), has_some)
    return list(map(_decode, connection.scalars(query)))


def days(connection: Connection, after: int, last: int) -> set[int]:
    use_indexes(connection)
    query = select(events.c.day).where(events.c.number.between(after + 1, last)).distinct()
    return set(connection.scalars(query))


def of_day(connection: Connection, day: int, after: int, last: int, limit: int) -> list[int]:
    use_indexes(connection)
    number = events.c.number
    query = select(number).where(events.c.day == day, number.between(after + 1, last))
    return list(connection.scalars(query.order_by(number).limit(limit)).all())


def of_users(
    connection: Connection, user_ids: Collection[str], after: int, limit: int
) -> tuple[dict[str, list[int]], int]:
    """Reads a page of all events, as an index by user would slow every batch. Gives its end."""
    use_indexes(connection)
    number = events.c.number
    page = select(number).where(number > after).order_by(number)
    last = connection.scalar(page.offset(limit - 1).limit(1)) or numbers(connection).last
    query = select(events.c.user_id, number).where(number.between(after + 1, last))
    if len(user_ids) <= _LISTED_USERS:
        query = query.where(events.c.user_id.in_(user_ids))
    found: dict[str, list[int]] = {}
    for user_id, own in connection.execute(query):
        if user_id in user_ids:
            found.setdefault(user_id, []).append(own)
    return found, last


def blank(connection: Connection, wanted: Collection[int], pseudonym: str) -> None:
    own = events.update().where(events.c.number.in_(wanted))
    connection.execute(own.values(user_id=pseudonym, body=""))


def remove(connection: Connection, wanted: Collection[int]) -> None:
    remove_rows(connection, events.c.number, wanted)
