"""Which groups an event belongs to. The service and replay both ask here.

| The event names | It belongs to |
|---|---|
| a group | that group |
| an experiment alone | the group that the config in force at its time gives |
| neither | each group to which its unit had been exposed, while that phase is open |

An experiment that is assigned elsewhere has no config to ask, so there the second row goes by
exposure too. The answer depends on the events, exposures and revisions, never on their arrival.

An event with `only_in`, as a browser's has, affects nothing that is not listed there.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple, TypeVar

from assign.audit.events.event import DAY_SECONDS, MICROSECONDS, Event, to_microseconds
from assign.audit.events.legacy import NO_PHASE, LegacyRule
from assign.audit.events.timeline import Timeline
from assign.engine.units import unit_of

T = TypeVar("T")

# An experiment, a phase, a group, and a UTC day counted from 1970.
Cell = tuple[str, int, str, int]
# Of one unit: an experiment, a phase, a group, and the first second whose events it takes.
Exposure = tuple[str, int, str, int]


class Link(NamedTuple):
    """A user was seen with a unit, in an exposure or an event. Times are microseconds."""

    time: int
    unit_id: str
    counts_from: int | None = None
    """In place of `time`, if it came after some of the user's later events had been let go."""


def linking_name(unit: str) -> str:
    """In an event's `only_in`, it lets the event tie its user to this unit."""
    return f"unit/{unit}"


def links_in(events: Iterable[Event], unit: str) -> list[tuple[str, Link]]:
    """Each with its user."""
    name = linking_name(unit)
    return [
        (event.user_id, Link(to_microseconds(event.time), unit_id))
        for event in events
        if may_reach(event, name)
        and (unit_id := unit_of(unit, event.user_id, event.attributes)) is not None
    ]


def unit_id_of(event: Event, unit: str, links: Mapping[str, Sequence[Link]]) -> str | None:
    """Its own, or the one that its user was last seen with. Each user's links are in order."""
    if (own := unit_of(unit, event.user_id, event.attributes)) is not None:
        return own
    history, next_second = links.get(event.user_id, ()), (int(event.time) + 1) * MICROSECONDS
    for index in reversed(range(bisect_right(history, next_second - 1, key=itemgetter(0)))):
        if (history[index].counts_from or 0) < next_second:
            return history[index].unit_id
    return None


def without_repeats(history: Sequence[Link]) -> list[Link]:
    """Gives every event the same unit. A run keeps its last link, for those that arrive late."""
    kept = list(history[:1])
    for link, following in pairwise(history[1:]):
        is_inside_run = kept[-1].unit_id == link.unit_id == following.unit_id
        if not is_inside_run or (kept[-1].counts_from or 0) > (link.counts_from or link.time):
            kept.append(link)
    return [*kept, *history[1:][-1:]]


def goes_by_exposure(event: Event, timelines: Mapping[str, Timeline]) -> bool:
    if event.experiment is None:
        return True
    timeline = timelines.get(event.experiment)
    return event.group is None and timeline is not None and timeline.is_assigned_elsewhere


def may_reach(event: Event, key: str) -> bool:
    return event.only_in is None or key in event.only_in


def takes(timeline: Timeline, phase: int, event: Event) -> bool:
    """Whether an exposure in this phase takes an event that follows it."""
    return (
        event.experiment in (None, timeline.key)
        and may_reach(event, timeline.key)
        and event.time > timeline.legacy_until
        and timeline.is_open(phase, event.time)
    )


def attribute(
    timelines: Mapping[str, Timeline],
    events: Iterable[tuple[T, Event, str | None]],
    exposures: Mapping[str, Sequence[Exposure]],
) -> dict[Cell, list[T]]:
    """Sorts items by their events, each given with its unit's id. `timelines` share one unit."""
    cells: dict[Cell, list[T]] = defaultdict(list)
    legacy = {key: LegacyRule(each) for key, each in timelines.items() if each.legacy_until >= 0}
    legacy_until = max((timelines[key].legacy_until for key in legacy), default=-1)
    for item, event, unit_id in events:
        named, time = event.experiment, event.time
        second, day = int(time), int(time) // DAY_SECONDS
        if time <= legacy_until:
            for key in legacy if named is None else legacy.keys() & {named}:
                group = legacy[key].group_of(event) if time <= timelines[key].legacy_until else None
                if group in timelines[key].groups and may_reach(event, key):
                    cells[key, NO_PHASE, group, day].append(item)
        if goes_by_exposure(event, timelines):
            for key, phase, group, since in exposures.get(unit_id or "", ()):
                if since <= second and key in timelines and takes(timelines[key], phase, event):
                    cells[key, phase, group, day].append(item)
        elif (timeline := timelines.get(named or "")) and time > timeline.legacy_until:
            if event.group is None:
                group, phase = timeline.group_at(event, unit_id), timeline.phase_at(time)
            else:
                group, phase = event.group, timeline.phase_at(time, event.config_version)
            if group in timeline.groups and may_reach(event, timeline.key):
                cells[timeline.key, phase, group, day].append(item)
    return cells
