"""Events, each stored once and numbered as it arrives.

Those above the number `let_go` are held. Any other stays only while a reservoir refers to it.
An erased event has no body, and holds its place in reservoirs. Write under the writer lock.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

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
from assign.store.schema import RowId, insert_rows, look_up, metadata, remove_rows, use_indexes

events = Table(
    "events",
    metadata,
    Column("number", RowId, primary_key=True, autoincrement=False),
    # A hash of the id with the experiment and group that the event names.
    Column("identity", BigInteger, nullable=False, index=True),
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
    return hash64(f"{event.id}\0{event.experiment or ''}\0{event.group or ''}")[0]


def numbers(connection: Connection) -> Numbers:
    return Numbers(*connection.execute(_NUMBERS).first() or ())


def advance(connection: Connection, **reached: int) -> None:
    if not connection.execute(_numbers.update(), reached).rowcount:
        connection.execute(_numbers.insert(), Numbers(**reached)._asdict() | {"id": 1})


def add(connection: Connection, rows: Sequence[tuple[int, int, int, int, bool, str, str]]) -> None:
    if rows:
        insert_rows(connection, events, rows)
        advance(connection, last=rows[-1][0])


def held_bodies(
    connection: Connection, identities: Iterable[int], let_go: int
) -> dict[int, set[str]]:
    query = "SELECT identity, number, body FROM found"
    found: dict[int, set[str]] = {}
    for identity, number, body in look_up(connection, events.c.identity, identities, query):
        if number > let_go:
            found.setdefault(identity, set()).add(body)
    return found


def counted(connection: Connection, identities: Iterable[int]) -> dict[int, Event]:
    """Of each, the held copy that was counted."""
    query = "SELECT identity, number, body FROM found WHERE is_counted AND body != ''"
    rows, let_go = (
        look_up(connection, events.c.identity, identities, query).all(),
        numbers(connection).let_go,
    )
    return {identity: _decode(body) for identity, number, body in rows if number > let_go}


def load(connection: Connection, wanted: Collection[int]) -> dict[int, StoredEvent]:
    """Without those that were erased or pruned."""
    query = "SELECT number, body, is_counted FROM found WHERE body != ''"
    rows = look_up(connection, events.c.number, wanted, query) if wanted else ()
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


def of_user(connection: Connection, user_id: str, after: int, limit: int) -> tuple[list[Any], int]:
    """Reads a page of all events, as an index by user would slow every batch. Gives its end."""
    use_indexes(connection)
    number = events.c.number
    page = select(number).where(number > after).order_by(number)
    last = connection.scalar(page.offset(limit - 1).limit(1)) or numbers(connection).last
    query = select(number).where(number.between(after + 1, last), events.c.user_id == user_id)
    return list(connection.scalars(query)), last


def blank(connection: Connection, wanted: Collection[int], pseudonym: str) -> None:
    own = events.update().where(events.c.number.in_(wanted))
    connection.execute(own.values(identity=0, user_id=pseudonym, body=""))


def remove(connection: Connection, wanted: Collection[int]) -> None:
    remove_rows(connection, events.c.number, wanted)
