"""Which group an event belongs to, and whether the group that a sender served was right.

Filing depends on the event and the experiment's timeline alone, never on when the event arrived.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from typing_extensions import TypedDict

from assign.audit.events.event import DAY_SECONDS, Event, read_time
from assign.engine import Attributes, Decision, Definition, Reason, compile_experiment
from assign.engine.evaluation import Decide
from assign.errors import Invalid

# How far a sender's config, or its clock, may be from ours around a change.
GRACE_SECONDS = 120

# A group and a UTC day, counted from 1970.
Cell = tuple[str, int]

_NONE: Attributes = {}
_ENROLLED = (Reason.ASSIGNED, Reason.OVERRIDE)
_UNCOUNTED = (Reason.OVERRIDE, Reason.HOLDOUT, Reason.WINNER)


class Period(TypedDict):
    """One revision of an experiment, and the events that it files: from `start` to the next.

    `start` is `changed_at`, unless events dated later than that had already arrived. Events that
    name no experiment have their own start, so that one fast clock cannot delay all the others.
    """

    changed_at: str
    start: str
    start_unaddressed: str
    config_version: int
    definition: Definition


class Check(NamedTuple):
    phase: int
    expected: str | None
    is_mismatch: bool
    is_counted: bool
    """False for a user whom the salt did not place: an override, a holdout or a winner."""


class Timeline:
    """Every revision of one experiment, oldest first. Each is compiled when first needed."""

    def __init__(self, periods: Sequence[Period]) -> None:
        self.periods = list(periods)
        definitions = [period["definition"] for period in periods]
        self.key = definitions[0]["key"]
        self.groups = {group["key"] for each in definitions for group in each["groups"]}
        self._starts = [read_time(period["start"]) for period in periods]
        self._unaddressed_starts = [read_time(period["start_unaddressed"]) for period in periods]
        self._changes = [read_time(period["changed_at"]) for period in periods]
        self._versions = [period["config_version"] for period in periods]
        self._running = [definition["status"] == "running" for definition in definitions]
        # A draft serves nobody, so earlier exposures are held against the revision that launched.
        launches = (index for index, each in enumerate(definitions) if each["status"] != "draft")
        self._launch = next(launches, len(periods) - 1)
        self._deciders: list[Decide | None] = [None] * len(periods)
        self._checkers: list[Decide | None] = [None] * len(periods)

    def runs_after(self, time: float) -> bool:
        """Whether it can enrol an event of this time, or a later one, that names no experiment."""
        return any(self._running[max(bisect_right(self._unaddressed_starts, time) - 1, 0) :])

    def file(self, events: Iterable[Event]) -> dict[Cell, list[Event]]:
        """Leaves out the events of other experiments, and of users who are not enrolled."""
        cells: dict[Cell, list[Event]] = defaultdict(list)
        key, groups, deciders = self.key, self.groups, self._deciders
        for event in events:
            experiment, group, time = event.experiment, event.group, event.time
            if experiment is not None and experiment != key:
                continue
            if group is None:
                starts = self._unaddressed_starts if experiment is None else self._starts
                index = bisect_right(starts, time) - 1
                if index < 0:
                    continue
                decide = deciders[index] or self._decider(index)
                decision = decide(event.user_id, event.attributes or _NONE, time)
                if decision.reason not in _ENROLLED:
                    continue
                group = decision.group
            if group in groups:
                cells[group, int(time) // DAY_SECONDS].append(event)
        return cells

    def check(self, user_id: str, group: str, time: float, config_version: int | None) -> Check:
        """Asks what the salt gives. Status and targeting play no part: senders omit attributes."""
        current = self._index_at(time)
        decision = self._central(current, user_id, time)
        if decision.group == group and (
            config_version is None or current == self._index_of(config_version)
        ):
            return _checked(decision, is_mismatch=False)
        for index in self._plausible(current, time, config_version):
            for moment in (time, time - GRACE_SECONDS):  # An override may have just expired.
                if (found := self._central(index, user_id, moment)).group == group:
                    return _checked(found, is_mismatch=False)
        return _checked(decision, is_mismatch=decision.group != group)

    def _plausible(self, current: int, time: float, config_version: int | None) -> list[int]:
        """The revisions that an up-to-date sender may have held, likeliest first."""
        first, last = self._index_at(time - GRACE_SECONDS), self._index_at(time + GRACE_SECONDS)
        if config_version is None:
            return sorted(range(first, last + 1), key=lambda index: abs(index - current))
        claimed = self._index_of(config_version)
        return [claimed] if claimed >= first else []

    def _index_at(self, time: float) -> int:
        return max(bisect_right(self._changes, time) - 1, self._launch)

    def _index_of(self, config_version: int) -> int:
        return max(bisect_right(self._versions, config_version) - 1, self._launch)

    def _decider(self, index: int) -> Decide:
        decide = self._deciders[index] = self._compile(index, self.periods[index]["definition"])
        return decide

    def _central(self, index: int, user_id: str, time: float) -> Decision:
        decide = self._checkers[index]
        if decide is None:
            definition = self.periods[index]["definition"].copy()
            definition["status"] = "running" if definition["winner"] is None else "stopped"
            definition["targeting"] = []
            definition["start_at"] = definition["end_at"] = None
            decide = self._checkers[index] = self._compile(index, definition)
        return decide(user_id, {}, time)

    def _compile(self, index: int, definition: Definition) -> Decide:
        compiled = compile_experiment(definition, self._versions[index])
        if compiled.problem:
            raise Invalid(f"this release cannot decide {self.key!r}: {compiled.problem}")
        return compiled.decide


def _checked(decision: Decision, *, is_mismatch: bool) -> Check:
    assert decision.phase is not None
    return Check(decision.phase, decision.group, is_mismatch, decision.reason not in _UNCOUNTED)
