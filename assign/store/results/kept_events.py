"""The events that metrics read, each once and without its payload, and the names that were seen.

A user's events lie together, so a join from exposures reads them in one run. Times are
microseconds since 1970. Write under the writer lock.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Connection,
    Double,
    Table,
    Text,
    bindparam,
    func,
    select,
    true,
)

from assign.audit.events.event import DAY_SECONDS, MICROSECONDS
from assign.store.results import changes
from assign.store.schema import insert_rows, look_up, metadata, use_indexes

DAY = DAY_SECONDS * MICROSECONDS

kept_events = Table(
    "kept_events",
    metadata,
    Column("user_id", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    # A hash of the name and the id.
    Column("identity", BigInteger, primary_key=True, autoincrement=False, index=True),
    # This and the group are empty where the event names none.
    Column("experiment", Text, primary_key=True),
    Column("group_key", Text, nullable=False),
    Column("time", BigInteger, nullable=False),
    Column("value", Double),
    Column("attributes", Text),
    # From a browser: the only experiments that it may count in, as in ",checkout,search,".
    Column("only_in", Text),
    sqlite_with_rowid=False,
)

event_names = Table(
    "event_names",
    metadata,
    Column("name", Text, primary_key=True),
    Column("first_seen", BigInteger, nullable=False),
    Column("last_seen", BigInteger, nullable=False),
    Column("first_kept", BigInteger),
    Column("last_kept", BigInteger),
    # Some came while no metric read them, and may still be held.
    Column("is_missed", Boolean, nullable=False),
)

_ONE_EVENT = [column == bindparam(f"own_{column.name}") for column in kept_events.primary_key]
_REPLACE_NAME = "ON CONFLICT (name) DO UPDATE SET " + ", ".join(
    f"{column.name} = excluded.{column.name}" for column in list(event_names.c)[1:]
)


class Kept(NamedTuple):
    user_id: str
    name: str
    identity: int
    experiment: str
    group_key: str
    time: int
    value: float | None
    attributes: str | None
    only_in: str | None


class Name(msgspec.Struct):
    name: str
    first_seen: int
    last_seen: int
    first_kept: int | None = None
    last_kept: int | None = None
    is_missed: bool = False


def with_identities(connection: Connection, identities: Iterable[int]) -> dict[int, list[Kept]]:
    found = defaultdict(list)
    for row in look_up(connection, kept_events.c.identity, identities, "SELECT * FROM found").all():
        found[row.identity].append(Kept(*row))
    return found


def replace(connection: Connection, old: Sequence[Kept], new: Sequence[Kept]) -> None:
    if old:
        keys = [
            {f"own_{c.name}": getattr(row, c.name) for c in kept_events.primary_key} for row in old
        ]
        connection.execute(kept_events.delete().where(*_ONE_EVENT), keys)
    insert_rows(connection, kept_events, new)
    days = {(row.name, row.time // DAY) for rows in (old, new) for row in rows}
    changes.note(connection, "event", days)


def names(connection: Connection, wanted: Collection[str] | None = None) -> dict[str, Name]:
    query = select(event_names)
    if wanted is not None:
        query = query.where(event_names.c.name.in_(wanted))
    return {row.name: Name(*row) for row in connection.execute(query)}


def count_names(connection: Connection) -> int:
    return connection.scalar(select(func.count()).select_from(event_names)) or 0


def put_names(connection: Connection, rows: Iterable[Name]) -> None:
    insert_rows(connection, event_names, list(map(msgspec.structs.astuple, rows)), _REPLACE_NAME)


def remove_user(connection: Connection, user_id: str) -> int:
    """Gives the number of events. An unread name that spells out the id goes too."""
    own = kept_events.delete().filter_by(user_id=user_id)
    rows = connection.execute(own.returning(*kept_events.c["name", "identity", "time"])).all()
    changes.note(connection, "event", {(name, time // DAY) for name, _, time in rows})
    spells_id = event_names.c.name.contains(user_id, autoescape=True)
    connection.execute(event_names.delete().where(spells_id, event_names.c.first_kept.is_(None)))
    return len({identity for _, identity, _ in rows})


def page_end(connection: Connection, after: str, rows: int) -> str | None:
    """The user whose events end a page of about so many. None for the last page."""
    use_indexes(connection)
    user = kept_events.c.user_id
    query = select(user).where(user > after).order_by(user).offset(rows).limit(1)
    end: str | None = connection.scalar(query)
    return end


def remove_old(connection: Connection, after: str, last: str | None, before_time: int) -> int:
    """Of the users in one page."""
    user = kept_events.c.user_id
    page: list[Any] = [user > after, true() if last is None else user <= last]
    old = kept_events.delete().where(*page, kept_events.c.time < before_time)
    return connection.execute(old).rowcount


def forget_names_before(connection: Connection, time: int) -> None:
    """Once the events from before that time are gone."""
    column, update = event_names.c, event_names.update()
    connection.execute(event_names.delete().where(column.last_seen < time))
    connection.execute(
        update.where(column.last_kept < time).values(first_kept=None, last_kept=None)
    )
    for first in (column.first_seen, column.first_kept):
        connection.execute(update.where(first < time).values({first: time}))
