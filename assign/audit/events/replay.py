"""Redoing a draw from events, and saying how the result differs from its manifest."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from assign.audit.events.attribution import (
    Exposure,
    Link,
    attribute,
    unit_id_of,
    without_repeats,
)
from assign.audit.events.event import (
    MICROSECONDS,
    Event,
    content_digest,
    read_time,
    to_microseconds,
)
from assign.audit.events.legacy import is_in_phase
from assign.audit.events.manifest import DrawnGroup, Manifest, day_numbers
from assign.audit.events.redaction import erased_among
from assign.audit.events.sampler_scope import EventReservoir, add_events, new_reservoir
from assign.engine.units import USER_ID
from assign.stats.sample import same_rank

Kind = Literal["missing", "unsampled", "omitted", "changed", "order", "threshold"]

_NOTHING = DrawnGroup(received=0, threshold=None, event_ids=[], event_digests=[], capped_users=[])


class Difference(NamedTuple):
    group: str
    kind: Kind
    event_id: str | None = None


class LoggedExposure(NamedTuple):
    """A row of the export, or an exposure as it was sent, which has no phase. Times are seconds."""

    unit_id: str
    user_id: str | None
    group: str
    time: float
    phase: int | None = None
    config_version: int | None = None
    counts_from: float | None = None
    cursor: int | None = None


class Evidence:
    """What attributes a log's events: the experiment's exposures, and the users' links."""

    def __init__(self, manifest: Manifest) -> None:
        self.exposures: dict[str, list[Exposure]] = {}
        self.links: dict[str, list[Link]] = dict(manifest.links or {})
        self.after_freeze = 0
        self._manifest = manifest

    def add_exposures(self, logged: Iterable[LoggedExposure]) -> None:
        timeline, cursor = self._manifest.timeline(), self._manifest.exposures_cursor
        seen = []
        for unit_id, user_id, group, time, phase, version, counts_from, own_cursor in logged:
            if cursor is not None and (own_cursor or 0) > cursor:
                self.after_freeze += 1
                continue
            if phase is None:
                check = timeline.check(user_id or unit_id, group, time, version, unit_id)
                if not check.is_counted or group not in timeline.groups:
                    continue
                phase = check.phase
            own = self.exposures.setdefault(unit_id, [])
            own.append((timeline.key, phase, group, int(counts_from or time)))
            # Of those for one group, the earliest stays.
            own[:] = {each[:3]: each for each in sorted(own, reverse=True)}.values()
            if user_id is not None and timeline.unit != USER_ID:
                seen.append((user_id, Link(to_microseconds(time), unit_id)))
        self.add_links(seen)

    def add_links(self, seen: Iterable[tuple[str, Link]]) -> None:
        """Each is a user's. What the manifest says of a user stands."""
        listed, links_from = self._manifest.links or {}, self._manifest.links_from
        since = read_time(links_from) * MICROSECONDS if links_from else 0
        by_user = defaultdict(set)
        for user_id, link in seen:
            if user_id not in listed and link.time >= since:
                by_user[user_id].add(link)
        for user_id, new in by_user.items():
            self.links[user_id] = sorted(new.union(self.links.get(user_id, ())))

    def thin_out(self) -> None:
        """Once it has every link."""
        self.links = {user: without_repeats(history) for user, history in self.links.items()}


@dataclass
class Redraw:
    """What some part of a log gives. Parts merge in any order."""

    reservoirs: dict[str, EventReservoir] = field(default_factory=dict)
    drawn_ids: set[str] = field(default_factory=set)
    """The manifest's ids that the log holds anywhere."""
    skipped: Counter[str] = field(default_factory=Counter)
    unaddressed: int = 0
    """Events that only an exposure can place."""

    def add(
        self, manifest: Manifest, events: list[Event], evidence: Evidence | None = None
    ) -> None:
        drawn = {id for group in manifest.groups.values() for id in group.event_ids}
        self.drawn_ids |= drawn.intersection([event.id for event in events])
        newest = read_time(manifest.newest_event) if manifest.newest_event else -math.inf
        in_time = [event for event in events if event.time <= newest]
        self.skipped["later"] += len(events) - len(in_time)
        refused = {(each.id, each.digest) for each in manifest.refused}
        refused_ids = {id for id, _ in refused}
        accepted = [
            event
            for event in in_time
            if event.id not in refused_ids
            or (event.id, content_digest(event.content())) not in refused
        ]
        self.skipped["refused"] += len(in_time) - len(accepted)
        if manifest.erased_users:
            erased = erased_among(manifest, {event.user_id for event in accepted})
            self.skipped["erased"] += sum(event.user_id in erased for event in accepted)
            accepted = [event for event in accepted if event.user_id not in erased]
        evidence, timeline = evidence or Evidence(manifest), manifest.timeline()
        self.unaddressed += sum(
            event.experiment is None and event.time > timeline.legacy_until for event in accepted
        )
        found = [(each, each, unit_id_of(each, timeline.unit, evidence.links)) for each in accepted]
        cells = attribute({timeline.key: timeline}, found, evidence.exposures)
        days = day_numbers(manifest.first, manifest.last)
        groups: dict[str, list[Event]] = {}
        for (_, phase, group, day), cell in cells.items():
            if day in days and is_in_phase(timeline, manifest.phase, phase, day):
                groups.setdefault(group, []).extend(filter(manifest.sampler.covers, cell))
        for group, covered in groups.items():
            if group not in self.reservoirs:
                formula = manifest.sampler.formula(manifest.seed, manifest.size)
                self.reservoirs[group] = new_reservoir(formula)
            add_events(self.reservoirs[group], covered)

    def absorb(self, other: "Redraw") -> None:
        for group, theirs in other.reservoirs.items():
            if (ours := self.reservoirs.setdefault(group, theirs)) is not theirs:
                ours.absorb(theirs, 0)  # type: ignore[arg-type]  # One manifest gives one type.
        self.drawn_ids |= other.drawn_ids
        self.skipped += other.skipped
        self.unaddressed += other.unaddressed

    def group(self, key: str, threshold: float | None = None) -> DrawnGroup:
        if key not in self.reservoirs:
            return _NOTHING.model_copy(update={"threshold": threshold})
        return DrawnGroup.of(self.reservoirs[key].sample().below(threshold))

    def differences(self, manifest: Manifest) -> list[Difference]:
        """None, if the sample is reproduced. Counts may differ: a log can hold repeats."""
        return [
            difference
            for key in dict.fromkeys([*manifest.groups, *self.reservoirs])
            for difference in self._compare(key, manifest)
        ]

    def _compare(self, key: str, manifest: Manifest) -> Iterator[Difference]:
        drawn = manifest.groups.get(key, _NOTHING)
        # Erased events keep their places, so the events that are next in line do not move up.
        redone = self.group(key, drawn.threshold if manifest.erased_users else None)
        theirs = list(zip(drawn.event_ids, drawn.event_digests, strict=True))
        ours = list(zip(redone.event_ids, redone.event_digests, strict=True))
        if theirs == ours:
            if not same_rank(drawn.threshold, redone.threshold) or (
                drawn.capped_users != redone.capped_users
            ):
                yield Difference(key, "threshold")
            return
        their_ids, our_ids = set(drawn.event_ids), set(redone.event_ids)
        their_set, our_set = set(theirs), set(ours)
        if their_set == our_set:
            yield Difference(key, "order")
        for id, digest in theirs:
            if id not in our_ids:
                yield Difference(key, "unsampled" if id in self.drawn_ids else "missing", id)
            elif (id, digest) not in our_set:
                yield Difference(key, "changed", id)
        for id, digest in ours:
            if id not in their_ids or ((id, digest) not in their_set and their_set < our_set):
                yield Difference(key, "omitted", id)
