"""Redoing a draw from events, and saying how the result differs from its manifest."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from assign.audit.events.event import Event, content_digest, read_time
from assign.audit.events.manifest import DrawnGroup, Manifest, day_numbers, timeline_of
from assign.audit.events.redaction import erased_among
from assign.audit.events.sampler_scope import EventReservoir, add_events, new_reservoir
from assign.stats.sample import same_rank

Kind = Literal["missing", "unsampled", "omitted", "changed", "order", "threshold"]

_NOTHING = DrawnGroup(received=0, threshold=None, event_ids=[], event_digests=[], capped_users=[])


class Difference(NamedTuple):
    group: str
    kind: Kind
    event_id: str | None = None


@dataclass
class Redraw:
    """What some part of a log gives. Parts merge in any order."""

    reservoirs: dict[str, EventReservoir] = field(default_factory=dict)
    drawn_ids: set[str] = field(default_factory=set)
    """The manifest's ids that the log holds anywhere."""
    skipped: Counter[str] = field(default_factory=Counter)

    def add(self, manifest: Manifest, events: list[Event]) -> None:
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
        days = day_numbers(manifest.first, manifest.last)
        groups: dict[str, list[Event]] = {}
        for (group, day), cell in timeline_of(manifest.config).file(accepted).items():
            if day in days:
                groups.setdefault(group, []).extend(manifest.sampler.covered(cell))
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
