"""The days from which data is kept, and deleting what is older, a short step at a time."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from typing import Any, Literal

from sqlalchemy import BigInteger, Column, Connection, Integer, Table, Text, select, true, tuple_

from assign.audit.events.attribution import Exposure
from assign.audit.events.event import DAY_SECONDS
from assign.audit.events.redaction import digester, qualified
from assign.engine.units import USER_ID
from assign.store.config import records
from assign.store.health import counts
from assign.store.health.refusals import examples as refusal_examples
from assign.store.ingest import spools
from assign.store.ingest.batches import has_event, refusals
from assign.store.ingest.events import events
from assign.store.ingest.exposures import exposures, replaced
from assign.store.ingest.holds import gone
from assign.store.ingest.links import links
from assign.store.samples.reservoirs import parts, reservoirs
from assign.store.schema import Insert, look_up, metadata, upsert, use_indexes

Subject = Literal["exposures", "samples"]

PAGE_ROWS = 2_000

horizons = Table(
    "retention_horizons",
    metadata,
    Column("subject", Text, primary_key=True),
    Column("first_day", Integer, nullable=False),
)

# Keeps a user whose exposure was pruned from being counted again, until the phase is over.
pruned_users = Table(
    "pruned_users",
    metadata,
    Column("experiment", Text, primary_key=True),
    Column("phase", Integer, primary_key=True),
    Column("fingerprint", BigInteger, primary_key=True),
    Column("group_key", Text, primary_key=True),
    sqlite_with_rowid=False,
)


def first_day(connection: Connection, subject: Subject) -> int:
    """Counted from 1970, so 0 if nothing was ever pruned."""
    return connection.scalar(select(horizons.c.first_day).filter_by(subject=subject)) or 0


def set_first_day(connection: Connection, subject: Subject, day: int) -> None:
    connection.execute(horizons.delete().filter_by(subject=subject))
    connection.execute(horizons.insert().values(subject=subject, first_day=day))


def fingerprints(connection: Connection, unit: str, ids: Iterable[str]) -> dict[int, str]:
    """Each id, by the first 64 bits of the pseudonym that erasing it would give."""
    digest = digester(records.state(connection).store_id)
    return {int.from_bytes(digest(qualified(unit, id))[:8], signed=True): id for id in ids}


def pruned_among(
    connection: Connection, experiment: str, phase: int, unit: str, ids: Iterable[str]
) -> dict[str, set[str]]:
    """For each group, those of the units that had an exposure there."""
    return _pruned(connection, experiment, phase, fingerprints(connection, unit, ids))


def pruned_exposures(
    connection: Connection, experiments: Collection[str], unit: str, ids: Iterable[str]
) -> Iterator[tuple[str, Exposure]]:
    """A unit whose exposure was pruned is still in its group, for the events of the kept days."""
    if day := first_day(connection, "exposures"):
        units = fingerprints(connection, unit, ids)
        for (key, phase), counters in counts.counters(connection, list(experiments)).items():
            if counters.pruned_exposures and not counters.is_final:
                for group, own in _pruned(connection, key, phase, units).items():
                    yield from ((id, (key, phase, group, day * DAY_SECONDS)) for id in own)


def _pruned(
    connection: Connection, experiment: str, phase: int, users: dict[int, str]
) -> dict[str, set[str]]:
    query = "SELECT fingerprint, group_key FROM found"
    rows = look_up(
        connection, pruned_users.c.fingerprint, users, query, experiment=experiment, phase=phase
    )
    found = defaultdict(set)
    for fingerprint, group in rows:
        found[group].add(users[fingerprint])
    return found


def take_exposures(
    connection: Connection, experiment: str, phase: int, after: int, before_time: int
) -> tuple[list[Any], int | None]:
    """Deletes the old ones of a page. Gives them, and the sequence number to continue after."""
    use_indexes(connection)
    sequence = exposures.c.sequence
    rest = exposures.c.experiment == experiment, sequence > after
    page = select(sequence).where(*rest).order_by(sequence)
    last = connection.scalar(page.offset(PAGE_ROWS).limit(1))
    old = exposures.delete().where(*rest, true() if last is None else sequence <= last)
    old = old.where(exposures.c.phase == phase, exposures.c.time < before_time)
    columns = exposures.c["unit_id", "group_key", "replaces"]
    taken = list(connection.execute(old.returning(*columns)))
    # What they replaced is dated later, and would outlast them.
    earlier = [row.replaces for row in taken if row.replaces]
    while earlier:
        gone = replaced.delete().where(replaced.c.sequence.in_(earlier))
        earlier = list(filter(None, connection.scalars(gone.returning(replaced.c.replaces))))
    return taken, last


@upsert
def _add_fingerprints(insert: Insert) -> Any:
    return insert(pruned_users).on_conflict_do_nothing()


def keep_fingerprints(
    connection: Connection, experiment: str, phase: int, unit: str, rows: list[Any]
) -> None:
    """A user's also stands in for their record of a mismatch."""
    where = {"experiment": experiment, "phase": phase}
    ids = {row.unit_id for row in rows}
    marks = {id: mark for mark, id in fingerprints(connection, unit, ids).items()}
    connection.execute(
        _add_fingerprints(connection),
        [where | {"fingerprint": marks[id], "group_key": group} for id, group, _ in rows],
    )
    if unit == USER_ID:
        mismatched = counts.mismatched_users
        own = mismatched.delete().filter_by(**where)
        connection.execute(own.where(mismatched.c.user_id.in_(ids)))


def forget_users(connection: Connection, experiment: str, phase: int) -> int:
    """Deletes a page of what a finished phase kept to tell users apart, and says how much."""
    use_indexes(connection)
    removed = 0
    for column in (pruned_users.c.fingerprint, counts.mismatched_users.c.user_id):
        own = column.table.c.experiment == experiment, column.table.c.phase == phase
        page = select(column).where(*own).order_by(column).limit(PAGE_ROWS).correlate(None)
        removed += connection.execute(column.table.delete().where(*own, column.in_(page))).rowcount
    return removed


def remove_examples(connection: Connection, before: datetime) -> None:
    connection.execute(counts.examples.delete().where(counts.examples.c.time < before))
    connection.execute(refusal_examples.delete().where(refusal_examples.c.refused_at < before))
    connection.execute(spools.set_aside.delete().where(spools.set_aside.c.set_aside_at < before))


def old_reservoirs(connection: Connection, day: int) -> list[int]:
    return list(connection.scalars(select(reservoirs.c.id).where(reservoirs.c.day < day)))


def remove_reservoir(connection: Connection, reservoir: int, day: int) -> int:
    """The day is checked again: another process may have been first, and SQLite reuses ids."""
    old = reservoirs.delete().where(reservoirs.c.id == reservoir, reservoirs.c.day < day)
    if removed := connection.execute(old).rowcount:
        connection.execute(parts.delete().filter_by(reservoir_id=reservoir))
    return removed


def remove_events(connection: Connection, day: int) -> int:
    """Deletes a page of those from before this day, and of what was noted of them."""
    removed = _remove_page(connection, events, events.c.day < day)
    return removed or _remove_page(connection, gone, gone.c.second < day * DAY_SECONDS)


def remove_links(connection: Connection, before_time: int) -> int:
    return _remove_page(connection, links, links.c.time < before_time)


def _remove_page(connection: Connection, table: Table, is_old: Any) -> int:
    page = select(*table.primary_key).where(is_old).limit(PAGE_ROWS).correlate(None)
    return connection.execute(table.delete().where(tuple_(*table.primary_key).in_(page))).rowcount


def refusal_times(connection: Connection) -> dict[int, str]:
    rows = connection.execute(select(refusals.c.id, refusals.c.event).where(has_event))
    return {id: json.loads(event)["time"] for id, event in rows}
