"""Every exposure passes through here, from the spool or from a sender. A unit's first is stored."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from assign.audit.events.attribution import Link
from assign.audit.events.event import (
    DAY_MICROSECONDS,
    MAX_NAME_LENGTH,
    MAX_VERSION,
    MICROSECONDS,
)
from assign.engine import Attributes, Definition
from assign.engine.exposures import segments_of
from assign.engine.hashing import fingerprint
from assign.engine.units import USER_ID, unit_name, unit_of
from assign.engine.user_ids import MAX_ID_LENGTH
from assign.services.ingest import unit_links
from assign.store.data import erasures, retention
from assign.store.database import Connection
from assign.store.health import counts
from assign.store.ingest import exposures, writer_lock
from assign.store.ingest.exposures import NewRow
from assign.store.results import changes

_Key = Annotated[str, Meta(max_length=MAX_NAME_LENGTH)]
_Id = Annotated[str, Meta(max_length=MAX_ID_LENGTH)]


class Sighting(msgspec.Struct, array_like=True, forbid_unknown_fields=True, gc=False):
    """A unit was served a group, perhaps not for the first time. It is a line of the spool too."""

    experiment: _Key
    phase: Annotated[int, Meta(ge=1, lt=2**31)]
    group: _Key
    config_version: Annotated[int, Meta(ge=0, le=MAX_VERSION)] | None
    user_id: _Id
    time: Annotated[int, Meta(ge=0, le=10**11 * MICROSECONDS)]
    unit_id: _Id | None = None
    """May be left out where it is the user id."""
    segments: dict[str, str] | None = None


# For each group, by unit id.
_Earliest = dict[str, dict[str, Sighting]]


def sighting_in_experiment(
    definition: Definition,
    phase: int,
    group: str,
    version: int | None,
    user_id: str,
    attributes: Attributes | None,
    time: int,
) -> Sighting:
    """Of all the attributes, it keeps the unit's id and the segments."""
    unit_id = unit_of(unit_name(definition), user_id, attributes)
    segments = segments_of(definition.get("segments", ()), attributes) or None
    return Sighting(definition["key"], phase, group, version, user_id, time, unit_id, segments)


def sighting_in_holdout(
    definition: Definition,
    side: str,
    version: int | None,
    user_id: str,
    attributes: Attributes | None,
    time: int,
) -> Sighting:
    """`definition` is of any of the holdout's experiments. A holdout has one phase."""
    holdout = definition["holdout"]
    assert holdout
    name = exposures.holdout_name(holdout["key"], fingerprint(holdout["salt"]))
    unit_id = unit_of(unit_name(definition), user_id, attributes)
    return Sighting(name, 1, side, version, user_id, time, unit_id)


def save_sightings(connection: Connection, sightings: list[Sighting]) -> None:
    """Health's counters keep in step. Saving the same ones again changes nothing."""
    if not sightings:
        return
    writer_lock.take(connection)
    unit_names = unit_links.units_of(connection, {each.experiment for each in sightings})
    sightings = _without_erased(connection, sightings, unit_names)
    phases: dict[tuple[str, int], _Earliest] = defaultdict(lambda: defaultdict(dict))
    last: dict[tuple[str, int], int] = defaultdict(int)
    for each in sightings:
        key = each.experiment, each.phase
        units, unit_id = phases[key][each.group], each.unit_id
        if each.time > last[key]:
            last[key] = each.time
        if each.time < units.setdefault(unit_id or each.user_id, each).time:
            units[unit_id or each.user_id] = each
    firsts = [
        row for key in sorted(phases) for row in _count(connection, *key, phases[key], last[key])
    ]
    since = unit_links.know_units(connection, unit_names.values())
    for unit in set(unit_names.values()) - {USER_ID}:
        seen = [
            (each.user_id, Link(each.time, each.unit_id or each.user_id))
            for each in sightings
            if unit_names[each.experiment] == unit and each.user_id
        ]
        unit_links.save_links(connection, unit, since[unit], seen)
    unit_links.meet_events(connection, firsts, unit_names, since)
    exposures.add(connection, firsts)
    changes.note_phases(connection, {(row.experiment, row.phase) for row in firsts})


def _without_erased(
    connection: Connection, sightings: list[Sighting], unit_names: dict[str, str]
) -> list[Sighting]:
    if users := erasures.among(connection, (each.user_id for each in sightings)):
        sightings = [each for each in sightings if each.user_id not in users]
    for unit in set(unit_names.values()) - {USER_ID}:
        if erased := erasures.among(connection, (e.unit_id or e.user_id for e in sightings), unit):
            sightings = [
                each
                for each in sightings
                if unit_names[each.experiment] != unit
                or (each.unit_id or each.user_id) not in erased
            ]
    return sightings


def _count(
    connection: Connection, experiment: str, phase: int, seen: _Earliest, last_time: int
) -> list[NewRow]:
    """Updates the phase's counters, and gives the rows that are new or better than those stored."""
    key, units = (experiment, phase), set(chain(*seen.values()))
    before = counts.lock(connection, *key)
    known = exposures.known(connection, *key, units)
    if before.pruned_exposures and not before.is_final:
        own_unit = unit_links.units_of(connection, [experiment])[experiment]
        for group, pruned in retention.pruned_among(connection, *key, own_unit, units).items():
            known.setdefault(group, {}).update(dict.fromkeys(pruned, -1))
    rows, replaced = _better_rows(connection, experiment, phase, seen, known)
    new_units: Counter[str] = Counter()
    days = Counter((row.group_key, row.time // DAY_MICROSECONDS) for row in rows)
    days.subtract((row.group_key, row.time // DAY_MICROSECONDS) for row in replaced)
    for group, sightings in seen.items():
        stored = known.get(group, {})
        new = _rows({unit: each for unit, each in sightings.items() if unit not in stored})
        by_day = Counter([row.time // DAY_MICROSECONDS for row in new])
        days.update({(group, day): count for day, count in by_day.items()})
        new_units[group] = len(new)
        rows += new
    changed: dict[str, object] = {}
    if last_time > (before.last_exposure or 0):
        changed["last_exposure"] = last_time
    if rows and before.is_final:
        changed["late_users"] = before.late_users + new_units.total()
    elif rows:
        counts.add_days(connection, *key, days)
        after = ({*known.get(group, ()), *seen.get(group, ())} for group in known.keys() | seen)
        several = before.users_in_several_groups + _in_several(after) - _in_several(known.values())
        users = dict(Counter(before.users) + new_units)
        changed |= {"users": users, "users_in_several_groups": several}
    if changed:
        counts.update(connection, experiment, phase, **changed)
    return rows


def _better_rows(
    connection: Connection,
    experiment: str,
    phase: int,
    seen: _Earliest,
    known: dict[str, dict[str, int]],
) -> tuple[list[NewRow], list[Any]]:
    """Those that are earlier, or the same with segments added, and the rows that they replace."""
    candidates = {
        (group, unit): each
        for group, times in known.items()
        for unit, time in times.items()
        if (each := seen.get(group, {}).get(unit))
        and (each.time < time or (each.time == time and each.segments))
    }
    if not candidates:
        return [], []
    better, replaced = [], []
    for old in exposures.of_units(connection, experiment, phase, {unit for _, unit in candidates}):
        each = candidates.get((old.group_key, old.unit_id))
        if each and (each.time < old.time or old.segments is None):
            better += _rows({old.unit_id: each}, replaces=old.sequence)
            replaced.append(old)
    return better, replaced


def _rows(by_unit: dict[str, Sighting], replaces: int | None = None) -> list[NewRow]:
    return [
        NewRow(
            each.experiment,
            each.phase,
            each.group,
            unit_id,
            each.user_id or None,
            each.time,
            each.config_version,
            msgspec.json.encode(each.segments).decode() if each.segments else None,
            None,
            replaces,
        )
        for unit_id, each in by_unit.items()
    ]


def _in_several(groups: Iterable[Iterable[str]]) -> int:
    seen: set[str] = set()
    again: set[str] = set()
    for units in groups:
        again |= seen.intersection(units)
        seen.update(units)
    return len(again)
