"""Keeps the links between users and units, and lets new exposures meet the events before them.

What arrives after some of its events were let go counts from just after the newest of those, so
that the events which it could not reach are exactly those dated earlier. Hold the writer lock.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from assign.audit.events.attribution import Link, without_repeats
from assign.audit.events.event import MICROSECONDS
from assign.engine.units import USER_ID
from assign.services.config.snapshots import LoadedConfig
from assign.store.config import records
from assign.store.data import erasures
from assign.store.database import Connection
from assign.store.ingest import events, exposures, holds, links
from assign.store.ingest.exposures import HOLDOUT_PREFIX, NewRow

LINKS_THINNED_PER_WRITE = 1_000

_FOR_EVER = 2**62


def units_in(config: LoadedConfig) -> set[str]:
    """Those that need links."""
    return {experiment.unit for experiment in config.experiments.values()} - {USER_ID}


def know_units(connection: Connection, wanted: Iterable[str]) -> dict[str, int]:
    """Each known unit's first second. The held events are looked at again for one that is new."""
    known = {USER_ID: 0} | links.units(connection)
    for unit in set(wanted) - known.keys():
        keys = [holds.ANY_ATTRIBUTE, *map(holds.attribute_key, (unit, unit.partition(".")[0]))]
        known[unit] = max(holds.newest_gone(connection, keys).values(), default=-1) + 1
        links.add_unit(connection, unit, known[unit])
        holds.make_all_wait(connection, unit, events.numbers(connection).let_go)
    return known


def save_links(
    connection: Connection,
    unit: str,
    since: int,
    seen: Collection[tuple[str, Link]],
    *,
    are_from_events: bool = False,
) -> None:
    """Each is a user's."""
    if erased := erasures.among(connection, (link.unit_id for _, link in seen), unit):
        seen = [(user_id, link) for user_id, link in seen if link.unit_id not in erased]
    if not seen:
        return
    users = {user_id for user_id, _ in seen}
    keys = {user: (holds.unit_key(USER_ID, user), holds.thinned_key(user)) for user in users}
    marks = holds.newest_gone(connection, [key for pair in keys.values() for key in pair])
    rows = []
    for user, (at, unit_id, _) in seen:
        gone, thinned = (marks.get(key, -1) for key in keys[user])
        counts_from = _counts_from(at, since, gone)
        if counts_from is None and at // MICROSECONDS <= thinned:
            counts_from = at  # It loses no event. But a log has more links around it than we do.
        rows.append((user, unit, at, unit_id, counts_from, are_from_events))
    links.add(connection, rows, records.clock(connection).timestamp())


def thin_out_links(connection: Connection, arrived_by: float) -> bool:
    """Of the older links that only repeat their neighbours, deletes some. Were there any to do?"""
    by_unit = defaultdict(list)
    for unit, user_id in links.arrived_by(connection, arrived_by, LINKS_THINNED_PER_WRITE):
        by_unit[unit].append(user_id)
    for unit, users in by_unit.items():
        surplus = []
        for user_id, history in links.settled(connection, unit, users, arrived_by).items():
            needed = set(without_repeats([link for link, _ in history]))
            surplus += [
                (user_id, link) for link, is_old in history if is_old and link not in needed
            ]
        links.thin_out(connection, unit, users, arrived_by, surplus)
        newest = {holds.thinned_key(user): link.time // MICROSECONDS for user, link in surplus}
        holds.mark_gone(connection, newest)
    return bool(by_unit)


def units_of(connection: Connection, names: Collection[str]) -> dict[str, str]:
    """The unit of each experiment or holdout, by the name that its exposures have."""
    by_key = records.fields(connection, "experiment", ["unit"], set(names))
    found = {name: by_key.get(name, [None])[0] or USER_ID for name in names}
    if members := [name for name in names if name.startswith(HOLDOUT_PREFIX)]:
        pairs = records.fields(connection, "experiment", ["holdout", "unit"]).values()
        by_holdout = {holdout: unit for holdout, unit in pairs}  # noqa: C416
        found |= {name: by_holdout.get(exposures.holdout_key(name)) or USER_ID for name in members}
    return found


def meet_events(
    connection: Connection, rows: Sequence[NewRow], units: Mapping[str, str], since: dict[str, int]
) -> None:
    """Before the rows are stored: sets `counts_from`, and has them catch up on held events."""
    last, let_go, _ = events.numbers(connection)
    if not (last or any(since.values())):
        return
    own = [row for row in rows if not row.experiment.startswith(HOLDOUT_PREFIX)]
    if not own:
        return
    keys = [holds.unit_key(units[row.experiment], row.unit_id) for row in own]
    gone, held = holds.newest_gone(connection, keys), holds.having_filed(connection, keys)
    earlier = exposures.first_seconds(connection, [row.replaces for row in own if row.replaces])
    catch_ups = []
    for row, key in zip(own, keys, strict=True):
        # The row that it replaces has taken the events from its own first second on.
        until = earlier.get(row.replaces or 0, _FOR_EVER)
        row.counts_from = _counts_from(
            row.time, min(since[units[row.experiment]], until), min(gone.get(key, -1), until - 1)
        )
        first = (row.counts_from or row.time) // MICROSECONDS
        if key in held and first < until:
            where = row.experiment, row.phase, row.group_key
            catch_ups.append((key, *where, first, until, let_go, last))
    holds.add_catch_ups(connection, catch_ups)


def _counts_from(microseconds: int, since: int, newest_gone: int) -> int | None:
    first = max(since, newest_gone + 1) * MICROSECONDS
    return first if microseconds < first else None
