"""Asks the rule of attribution about events, with the links and exposures that the store has.

Nothing here writes, so readers use it for the events that are not filed yet.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from assign.audit.events.attribution import (
    Cell,
    Exposure,
    attribute,
    goes_by_exposure,
    takes,
    unit_id_of,
)
from assign.audit.events.event import DAY_SECONDS
from assign.audit.events.timeline import Timeline
from assign.engine.units import USER_ID, unit_of
from assign.store.data import retention
from assign.store.database import Connection
from assign.store.ingest import events, exposures, holds, links
from assign.store.ingest.events import StoredEvent

EVENTS_PER_PAGE = 2_000

_ALL = 2**62


class Placed(NamedTuple):
    cells: dict[Cell, list[StoredEvent]]
    by_exposure: list[tuple[StoredEvent, str]]
    """The events that a later exposure could add to, each with its unit's id."""


class Cursors(NamedTuple):
    """With these, a long read passes by the exposures and links that are added during it."""

    exposures: int
    links: int


def cursors(connection: Connection) -> Cursors:
    return Cursors(exposures.last_sequence(connection), links.cursor(connection))


def place(
    connection: Connection,
    timelines: Mapping[str, Timeline],
    unit: str,
    stored: Sequence[StoredEvent],
    until: Cursors | None = None,
) -> Placed:
    """In `timelines`, all of which have this unit."""
    if unit == USER_ID:
        found: list[Any] = [(each, each.event, each.event.user_id) for each in stored]
    else:
        users = {each.event.user_id for each in stored if needs_link(each, unit)}
        histories = links.of_users(connection, unit, users, until.links if until else None)
        found = [(each, each.event, unit_id_of(each.event, unit, histories)) for each in stored]
    by_exposure = [
        (each, unit_id)
        for each, event, unit_id in found
        if unit_id is not None and goes_by_exposure(event, timelines)
    ]
    seen = _exposures(connection, timelines, unit, {id for _, id in by_exposure}, until)
    return Placed(attribute(timelines, found, seen), by_exposure)


def needs_link(stored: StoredEvent, unit: str) -> bool:
    event = stored.event
    return event.group is None and unit_of(unit, event.user_id, event.attributes) is None


def place_awaited(
    connection: Connection, timelines: Mapping[str, Timeline], awaited: Iterable[tuple[Any, int]]
) -> dict[Cell, list[StoredEvent]]:
    """Each pair is an exposure's catch-up, and the number of an event that follows the exposure."""
    pairs = [(row, number) for row, number in awaited if row.experiment in timelines]
    stored = events.load(connection, {number for _, number in pairs})
    cells = defaultdict(list)
    for row, number in pairs:
        if (each := stored.get(number)) and takes(timelines[row.experiment], row.phase, each.event):
            day = int(each.event.time) // DAY_SECONDS
            cells[row.experiment, row.phase, row.group_key, day].append(each)
    return cells


def unfiled_cells(
    connection: Connection, timeline: Timeline, until: Cursors
) -> Iterator[tuple[Cell, list[StoredEvent]]]:
    """Where the events that have yet to be filed belong, as things stand. A cell may come again.

    The call only notes which they are. Filing may go on while the cells are taken.
    """
    timelines = {timeline.key: timeline}
    catch_ups = holds.catch_ups_for(connection, timeline.key)
    waiting = holds.waiting_for(connection, timeline.unit)

    def was_waiting(number: int) -> bool:
        index = bisect_left(waiting, number)
        return number in waiting[index : index + 1]

    def cells() -> Iterator[tuple[Cell, list[StoredEvent]]]:
        awaited = (
            (row, number)
            for row in catch_ups
            for number in holds.awaited_by(connection, row, _ALL)[0]
            if not was_waiting(number)
        )
        while page := list(islice(awaited, EVENTS_PER_PAGE)):
            yield from place_awaited(connection, timelines, page).items()
        for start in range(0, len(waiting), EVENTS_PER_PAGE):
            own = list(events.load(connection, waiting[start : start + EVENTS_PER_PAGE]).values())
            yield from place(connection, timelines, timeline.unit, own, until).cells.items()

    return cells()


def _exposures(
    connection: Connection,
    keys: Collection[str],
    unit: str,
    unit_ids: Collection[str],
    until: Cursors | None,
) -> dict[str, list[Exposure]]:
    if not unit_ids or not keys:
        return {}
    if until is None:
        found = exposures.for_events(connection, unit_ids)
    else:
        found = {}
        for key in keys:
            for row in exposures.as_of(connection, key, unit_ids, until.exposures):
                found.setdefault(row.unit_id, []).append(
                    (key, row.phase, row.group_key, row.second)
                )
    for unit_id, exposure in retention.pruned_exposures(connection, keys, unit, unit_ids):
        found.setdefault(unit_id, []).append(exposure)
    return found
