"""Keeps the events that metrics read, and notes the names of all others.

An id is one event of its name, however often and in whatever order its copies come. The copy
that is kept is the earliest, and then the fullest. It may name several experiments, once each.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from operator import itemgetter

import msgspec
from mmh3 import hash64

from assign.audit.events.event import DAY_SECONDS, Event, to_microseconds
from assign.services.data.erased_samples import without_erased
from assign.store.data import retention
from assign.store.database import Connection, Database
from assign.store.ingest import events, writer_lock
from assign.store.results import kept_events
from assign.store.results.kept_events import Kept, Name
from assign.store.results.sums_question import VALUE_LIMIT

# Some senders put an id into each name.
MAX_UNREAD_NAMES = 1_000
HELD_PER_WRITE = 2_000

_user, _key = itemgetter(0), itemgetter(0, 1, 2)
_encode = msgspec.json.Encoder().encode


def keep_events(
    connection: Connection, arrived: Sequence[Event], read_names: Collection[str], first_day: int
) -> None:
    """Under the writer lock. Retention has closed the days before `first_day`."""
    by_name, start = defaultdict(list), first_day * DAY_SECONDS
    for event in arrived:
        if event.name and event.time >= start:
            by_name[event.name].append(event)
    if not by_name:
        return
    _note_names(connection, by_name, read_names)
    if rows := [_row(name, e) for name, own in by_name.items() if name in read_names for e in own]:
        _keep(connection, rows)


def without_rivals(connection: Connection, arrived: list[Event]) -> list[Event]:
    """Copies are found by their user. So this drops those whose id is held for another one."""
    firsts = events.counted(connection, map(events.identity_of, arrived))
    return [
        event
        for event in arrived
        if (first := firsts.get(events.identity_of(event), event)).user_id == event.user_id
        or first.name != event.name
    ]


def missed_names(connection: Connection, read_names: Collection[str]) -> set[str]:
    """Those that came before a metric read them, and have not been looked for since."""
    return {
        name for name, row in kept_events.names(connection, read_names).items() if row.is_missed
    }


def keep_held_events(database: Database, read_names: Collection[str]) -> None:
    """Gives a new metric the events that are still held, such as a file that was just loaded."""
    with database.read() as connection:
        names, numbers = missed_names(connection, read_names), events.numbers(connection)
    if not names:
        return
    for after in range(numbers.swept, numbers.last, HELD_PER_WRITE):
        with database.read() as connection:
            held = events.load(connection, range(after + 1, after + 1 + HELD_PER_WRITE))
        if wanted := [each.event for each in held.values() if each.event.name in names]:
            with database.write(incidental=True, gives_way=True) as connection:
                writer_lock.take(connection)
                first_day = retention.first_day(connection, "exposures")
                wanted = without_rivals(connection, without_erased(connection, wanted))
                keep_events(connection, wanted, names, first_day)
    with database.write(incidental=True, gives_way=True) as connection:
        writer_lock.take(connection)
        found = kept_events.names(connection, names).values()
        kept_events.put_names(
            connection, [msgspec.structs.replace(n, is_missed=False) for n in found]
        )


def _note_names(
    connection: Connection, by_name: dict[str, list[Event]], read_names: Collection[str]
) -> None:
    known, rows = kept_events.names(connection, by_name), []
    room = MAX_UNREAD_NAMES - kept_events.count_names(connection) if by_name.keys() - known else 0
    for name, own in by_name.items():
        is_new = name not in known and name not in read_names
        # Anyone can send from a browser, and could fill the list with names of their own.
        if is_new and (all(e.only_in is not None for e in own) or (room := room - 1) < 0):
            continue
        times = [event.time for event in own]
        first, last = to_microseconds(min(times)), to_microseconds(max(times))
        row = known.get(name) or Name(name, first, last)
        row.first_seen, row.last_seen = min(row.first_seen, first), max(row.last_seen, last)
        if name in read_names:
            row.first_kept = first if row.first_kept is None else min(row.first_kept, first)
            row.last_kept = max(row.last_kept or 0, last)
        else:
            row.is_missed = True
        rows.append(row)
    kept_events.put_names(connection, rows)


def _row(name: str, event: Event) -> Kept:
    value = event.value
    if value and not 1 / VALUE_LIMIT <= abs(value) <= VALUE_LIMIT:
        value = math.copysign(VALUE_LIMIT, value) if abs(value) > 1 else 0.0
    return Kept(
        event.user_id,
        name,
        hash64(event.id)[0],
        event.experiment or "",
        event.group or "",
        to_microseconds(event.time),
        value,
        _encode(event.attributes).decode() if event.attributes else None,
        None if event.only_in is None else f",{','.join(event.only_in)},",
    )


def _keep(connection: Connection, rows: list[Kept]) -> None:
    rows.sort(key=_user)  # As the table is, so that pages are read in their order.
    keys = dict.fromkeys(map(_key, rows))
    stored = kept_events.copies(connection, keys)
    if not stored and len(keys) == len(rows):
        kept_events.replace(connection, [], rows)
        return
    copies = defaultdict(list)
    for row in rows + stored:
        copies[_key(row)].append(row)
    best = {row for own in copies.values() for row in _best(own)}
    kept_events.replace(connection, list(set(stored) - best), list(best - set(stored)))


def _best(copies: list[Kept]) -> list[Kept]:
    """One for each experiment. One that names none counts in them all, so it stands alone."""
    best: dict[str, Kept] = {}
    for row in sorted(copies, key=_preference):
        best.setdefault(row.experiment, row)
    rows = [best[""]] if "" in best else best.values()
    return [row._replace(is_extra=place > 0) for place, row in enumerate(rows)]


def _preference(row: Kept) -> tuple[object, ...]:
    """The query for a warehouse chooses alike."""
    attributes = row.attributes or ""
    fullness = row.value is None, row.value or 0, -len(attributes)
    return row.time, *fullness, row.group_key, attributes, row.experiment, row.only_in or ""
