"""The rule by which 0.1.0 filed events, for its manifests and for the samples that it stored.

It put an event that named no experiment wherever the hash enrolled its user, and kept no phases.
A revision took effect only after the newest event that had arrived before it.
"""

from bisect import bisect_right

from assign.audit.events.event import DAY_SECONDS, Event, read_time
from assign.audit.events.timeline import Timeline

NO_PHASE = 0


class LegacyRule:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._starts = [read_time(period.get("start")) for period in timeline.periods]
        self._unaddressed_starts = [
            read_time(period.get("start_unaddressed")) for period in timeline.periods
        ]

    def group_of(self, event: Event) -> str | None:
        starts = self._unaddressed_starts if event.experiment is None else self._starts
        index = bisect_right(starts, event.time) - 1
        return event.group or self._timeline.group_under(index, event, event.user_id)


def phases_of(timeline: Timeline, phase: int, day: int) -> list[int]:
    """Events that were filed under no phase may be of any that was in force on their day."""
    if phase != NO_PHASE:
        return [phase]
    start, end = day * DAY_SECONDS, min((day + 1) * DAY_SECONDS, timeline.legacy_until)
    return list(range(timeline.phase_at(start), timeline.phase_at(end) + 1))


def is_in_phase(timeline: Timeline, wanted: int | None, phase: int, day: int) -> bool:
    return wanted is None or phases_of(timeline, phase, day) == [wanted]
