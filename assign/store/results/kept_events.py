"""The events that metrics read, each once and without its payload, and the names that were seen.

A user's events lie together, so a join from exposures reads them in one run. There is no
index by id alone, as it would double the pages that ingest writes. Times are microseconds since
1970. Write under the writer lock.
"""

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
    text,
    true,
)

from assign.audit.events.event import DAY_MICROSECONDS
from assign.store.results import changes
from assign.store.schema import insert_rows, is_sqlite, metadata, use_indexes

kept_events = Table(
    "kept_events",
    metadata,
    Column("user_id", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    # A hash of the id.
    Column("identity", BigInteger, primary_key=True, autoincrement=False),
    # This and the group are empty where the event names none.
    Column("experiment", Text, primary_key=True),
    Column("group_key", Text, nullable=False),
    Column("time", BigInteger, nullable=False),
    Column("value", Double),
    Column("attributes", Text),
    # From a browser: the only experiments that it may count in, as in ",checkout,search,".
    Column("only_in", Text),
    # Another row has the same event, for another experiment.
    Column("is_extra", Boolean, nullable=False),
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
_SQLITE_COPIES = text("""
    SELECT kept.* FROM json_each(:wanted) AS wanted CROSS JOIN kept_events AS kept
    WHERE user_id = json_extract(wanted.value, '$[0]') AND name = json_extract(wanted.value, '$[1]')
        AND identity = json_extract(wanted.value, '$[2]')
""")
# OFFSET holds the planner to one probe for each.
_POSTGRESQL_COPIES = text("""
    SELECT kept.* FROM jsonb_array_elements(CAST(:wanted AS JSONB)) AS wanted (key), LATERAL (
        SELECT * FROM kept_events WHERE user_id = key ->> 0 AND name = key ->> 1
            AND identity = CAST(key ->> 2 AS BIGINT) OFFSET 0
    ) AS kept
""")

# A user, a name and an identity.
Key = tuple[str, str, int]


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
    is_extra: bool = False


class Name(msgspec.Struct):
    name: str
    first_seen: int
    last_seen: int
    first_kept: int | None = None
    last_kept: int | None = None
    is_missed: bool = False


def copies(connection: Connection, keys: Iterable[Key]) -> list[Kept]:
    use_indexes(connection)
    query = _SQLITE_COPIES if is_sqlite(connection) else _POSTGRESQL_COPIES
    rows = connection.execute(query, {"wanted": msgspec.json.encode(list(keys)).decode()})
    return [Kept(*row) for row in rows.all()]


def replace(connection: Connection, old: Sequence[Kept], new: Sequence[Kept]) -> None:
    if old:
        keys = [
            {f"own_{c.name}": getattr(row, c.name) for c in kept_events.primary_key} for row in old
        ]
        connection.execute(kept_events.delete().where(*_ONE_EVENT), keys)
    insert_rows(connection, kept_events, new)
    days = {(row.name, row.time // DAY_MICROSECONDS) for rows in (old, new) for row in rows}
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
    changes.note(connection, "event", {(name, time // DAY_MICROSECONDS) for name, _, time in rows})
    spells_id = event_names.c.name.contains(user_id, autoescape=True)
    connection.execute(event_names.delete().where(spells_id, event_names.c.first_kept.is_(None)))
    return len({(name, identity) for name, identity, _ in rows})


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
