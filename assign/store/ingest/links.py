"""Which units each user was seen with, and when. Times are microseconds since 1970.

There are links for every unit that an experiment has, other than `user_id`, from when that unit
is listed in `known_units`. Write under the writer lock.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Connection,
    Index,
    Table,
    Text,
    bindparam,
    func,
    select,
    text,
)

from assign.audit.events.attribution import Link
from assign.audit.events.event import DAY_SECONDS, MICROSECONDS
from assign.store.results import changes
from assign.store.schema import insert_rows, look_up, metadata, use_indexes

LINKS_PER_READ = 20_000

_IS_NEW = text("arrived IS NOT NULL")

links = Table(
    "unit_links",
    metadata,
    Column("user_id", Text, primary_key=True),
    # The unit's name, such as `device_id`.
    Column("unit", Text, primary_key=True),
    Column("time", BigInteger, primary_key=True),
    Column("unit_id", Text, primary_key=True),
    # For samples, in place of `time`, if it came too late to meet the events that followed it.
    Column("counts_from", BigInteger),
    # If so, the event log shows it.
    Column("is_from_event", Boolean, nullable=False),
    # It rises in the order of commits. Null once its user's links have been thinned out.
    Column("arrived", BigInteger),
    Index(None, "arrived", sqlite_where=_IS_NEW, postgresql_where=_IS_NEW),
    sqlite_with_rowid=False,
)

known_units = Table(
    "known_units",
    metadata,
    Column("unit", Text, primary_key=True),
    # In seconds. Earlier events may have been let go before anything looked for the unit in them.
    Column("since", BigInteger, nullable=False),
)

_ONE_LINK = [column == bindparam(f"own_{column.name}") for column in links.primary_key]


def units(connection: Connection) -> dict[str, int]:
    return dict(connection.execute(select(known_units)).all())


def add_unit(connection: Connection, unit: str, since: int) -> None:
    connection.execute(known_units.insert().values(unit=unit, since=since))


def cursor(connection: Connection) -> int:
    """Links that are added from now on arrive after it."""
    use_indexes(connection)
    return connection.scalar(select(func.max(links.c.arrived)).where(_IS_NEW)) or 0


def add(
    connection: Connection, rows: Sequence[tuple[str, str, int, str, int | None, bool]], now: float
) -> None:
    arrived = max(cursor(connection) + 1, int(now) * MICROSECONDS)
    insert_rows(connection, links, [(*row, arrived) for row in rows], "ON CONFLICT DO NOTHING")
    days = {(unit, time // MICROSECONDS // DAY_SECONDS) for _, unit, time, *_ in rows}
    changes.note(connection, "unit", days)


def of_users(
    connection: Connection, unit: str, users: Iterable[str], until: int | None = None
) -> dict[str, list[Link]]:
    """Each user's, in order. `until` is a cursor."""
    query = "SELECT user_id, arrived, time, unit_id, counts_from FROM found"
    found: dict[str, list[Link]] = {}
    rows = look_up(connection, links.c.user_id, users, query, unit=unit).all()
    for user_id, arrived, time, unit_id, counts_from in rows:
        if until is None or (arrived or 0) <= until:
            found.setdefault(user_id, []).append(Link(time, unit_id, counts_from))
    return {user_id: sorted(history) for user_id, history in found.items()}


def from_events(
    connection: Connection, unit: str, users: Iterable[str]
) -> set[tuple[str, int, str]]:
    """The user, time and unit id of each."""
    query = "SELECT user_id, time, unit_id FROM found WHERE is_from_event"
    return set(map(tuple, look_up(connection, links.c.user_id, users, query, unit=unit)))


def unusual_users(connection: Connection, unit: str) -> Iterator[list[str]]:
    """Pages of those who were seen with several units, or have a link that came late."""
    use_indexes(connection)
    user, after = links.c.user_id, ""
    has_several = func.min(links.c.unit_id) != func.max(links.c.unit_id)
    unusual = select(user).filter_by(unit=unit).group_by(user)
    unusual = unusual.having(has_several | (func.count(links.c.counts_from) > 0))
    while True:
        page = select(user).where(user > after).order_by(user).limit(LINKS_PER_READ).subquery()
        if (end := connection.scalar(select(func.max(page.c.user_id)))) is None:
            return
        yield list(connection.scalars(unusual.where(user > after, user <= end)))
        after = end


def _arrived_by(second: float) -> int:
    return (int(second) + 1) * MICROSECONDS - 1


def arrived_by(connection: Connection, second: float, limit: int) -> set[tuple[str, str]]:
    """Units and users with links that have not been thinned out."""
    use_indexes(connection)
    query = select(*links.c["unit", "user_id"]).where(
        _IS_NEW, links.c.arrived <= _arrived_by(second)
    )
    return {(unit, user_id) for unit, user_id in connection.execute(query.limit(limit))}


def settled(
    connection: Connection, unit: str, users: Collection[str], second: float
) -> dict[str, list[tuple[Link, bool]]]:
    """As `of_users`, with whether each had arrived by then."""
    query = "SELECT user_id, time, unit_id, counts_from, arrived FROM found"
    found: dict[str, list[tuple[Link, bool]]] = {}
    for user_id, *link, arrived in look_up(connection, links.c.user_id, users, query, unit=unit):
        found.setdefault(user_id, []).append((Link(*link), (arrived or 0) <= _arrived_by(second)))
    return {user_id: sorted(history) for user_id, history in found.items()}


def thin_out(
    connection: Connection,
    unit: str,
    users: Collection[str],
    second: float,
    surplus: Iterable[tuple[str, Link]],
) -> None:
    rows: list[dict[str, Any]] = [
        {"own_user_id": user, "own_unit": unit, "own_time": link.time, "own_unit_id": link.unit_id}
        for user, link in surplus
    ]
    if rows:
        connection.execute(links.delete().where(*_ONE_LINK), rows)
    own = links.update().where(links.c.user_id.in_(users), links.c.unit == unit)
    connection.execute(own.where(links.c.arrived <= _arrived_by(second)).values(arrived=None))


def users_of(connection: Connection, unit_id: str) -> dict[str, set[str]]:
    """By the name of each unit that has this id. It reads every link."""
    found: dict[str, set[str]] = {}
    query = select(*links.c["unit", "user_id"]).filter_by(unit_id=unit_id).distinct()
    for unit, user_id in connection.execute(query):
        found.setdefault(unit, set()).add(user_id)
    return found


def has_user(connection: Connection, user_id: str) -> bool:
    return connection.scalar(select(links.c.unit).filter_by(user_id=user_id).limit(1)) is not None


def remove_user(connection: Connection, user_id: str) -> None:
    units = connection.scalars(links.delete().filter_by(user_id=user_id).returning(links.c.unit))
    changes.note(connection, "unit", {(unit, 0) for unit in units})


def remove_unit(connection: Connection, unit: str, unit_id: str) -> None:
    connection.execute(links.delete().filter_by(unit=unit, unit_id=unit_id))
