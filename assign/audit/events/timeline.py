"""An experiment's revisions in time: what it decided, and which phase was open, at any moment."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, NotRequired

from typing_extensions import TypedDict

from assign.audit.events.event import MICROSECONDS, Event, read_time
from assign.engine import Attributes, Decision, Definition, Reason, compile_experiment
from assign.engine.evaluation import Decide
from assign.engine.meanings import is_assigned_elsewhere
from assign.engine.times import parse_time
from assign.engine.units import USER_ID, unit_name
from assign.errors import Invalid

# How far a sender's config, or its clock, may be from ours around a change.
GRACE_SECONDS = 120

_NONE: Attributes = {}
_ENROLLED = (Reason.ASSIGNED, Reason.OVERRIDE)
_UNCOUNTED = (Reason.OVERRIDE, Reason.HOLDOUT, Reason.WINNER)


class Period(TypedDict):
    """One revision of an experiment, in force from `changed_at` until the next."""

    changed_at: str
    start: NotRequired[str]
    """With `start_unaddressed`, from when it files the events that go by the rule of 0.1.0."""
    start_unaddressed: NotRequired[str]
    config_version: int
    definition: Definition


class Check(NamedTuple):
    phase: int
    expected: str | None
    is_mismatch: bool
    is_counted: bool
    """False for a user whom the salt did not place: an override, a holdout or a winner."""


class Timeline:
    """Every revision of one experiment, oldest first. Each is compiled when first needed.

    A later revision never alters what this says of an earlier time, `check` aside. So an event
    whose time has come can be filed for good.
    """

    def __init__(self, periods: Sequence[Period], legacy_until: float) -> None:
        self.periods = list(periods)
        self.legacy_until = legacy_until
        """Events dated up to here go by the rule of 0.1.0, in `legacy`. Negative if none do."""
        definitions = [period["definition"] for period in periods]
        self.key = definitions[0]["key"]
        self.groups = {group["key"] for each in definitions for group in each["groups"]}
        self.unit = unit_name(definitions[-1])
        self.is_assigned_elsewhere = is_assigned_elsewhere(definitions[-1])
        self._changes = [read_time(period["changed_at"]) for period in periods]
        self._versions = [period["config_version"] for period in periods]
        # The phase in force, and when it ends: before the first revision, and then under each.
        self._phases = [definitions[0]["phase"], *(each["phase"] for each in definitions)]
        self._ends = [_end_time(definitions[0]), *map(_end, definitions)]
        self._phase_starts = dict(zip(self._phases[:0:-1], self._changes[::-1], strict=True))
        # A draft serves nobody, so earlier exposures are held against the revision that launched.
        launches = (index for index, each in enumerate(definitions) if each["status"] != "draft")
        self._launch = next(launches, len(periods) - 1)
        self._deciders: list[Decide | None] = [None] * len(periods)
        self._checkers: list[Decide | None] = [None] * len(periods)

    def phase_at(self, time: float, config_version: int | None = None) -> int:
        """A sender that still held an earlier phase's config was serving that phase."""
        phase = self._phases[bisect_right(self._changes, time)]
        if config_version is None:
            return phase
        return min(phase, self._phases[bisect_right(self._versions, config_version)])

    def is_open(self, phase: int, time: float) -> bool:
        """Whether an exposure in this phase still takes an event of this time."""
        index = bisect_right(self._changes, time)
        if phase <= self._phases[index]:
            return phase == self._phases[index] and time < self._ends[index]
        # The sender's clock is behind, or it cut the fraction off. But a fraction that puts the
        # event just before the phase began shows that it belongs to the phase before.
        return phase in self._phase_starts and time <= int(self._phase_starts[phase])

    def closed_spans(self, phase: int) -> list[tuple[float, float]]:
        """From and until when `is_open` is false, for a query to ask in its place."""
        start = self._phase_starts.get(phase, 0)
        turns = {0, *self._changes, *self._ends, (int(start) * MICROSECONDS + 1) / MICROSECONDS}
        times = sorted(time for time in turns if 0 <= time < math.inf)
        spans: list[tuple[float, float]] = []
        for since, until in pairwise([*times, math.inf]):
            if not self.is_open(phase, since):
                follows = spans and spans[-1][1] == since
                spans.append((spans.pop()[0] if follows else since, until))
        return spans

    def group_at(self, event: Event, unit_id: str | None) -> str | None:
        """What the config in force at the event's time gives, by salt or by override."""
        return self.group_under(bisect_right(self._changes, event.time) - 1, event, unit_id)

    def group_under(self, index: int, event: Event, unit_id: str | None) -> str | None:
        if index < 0:
            return None
        decide = self._deciders[index]
        if decide is None:
            decide = self._deciders[index] = self._compile(index, self.periods[index]["definition"])
        attributes = event.attributes or _NONE
        if self.unit != USER_ID:
            attributes = {**attributes, self.unit: unit_id}
        decision = decide(event.user_id, attributes, event.time)
        return decision.group if decision.reason in _ENROLLED else None

    def check(
        self,
        user_id: str,
        group: str,
        time: float,
        config_version: int | None,
        unit_id: str | None = None,
    ) -> Check:
        """Asks what the salt gives. Status and targeting play no part: senders omit attributes."""
        if self.is_assigned_elsewhere:
            return Check(self.phase_at(time), group, is_mismatch=False, is_counted=True)
        who = user_id, _NONE if self.unit == USER_ID else {self.unit: unit_id or user_id}
        current = self._index_at(time)
        decision = self._checker(current)(*who, time)
        if decision.group == group and (
            config_version is None or current == self._index_of(config_version)
        ):
            return _checked(decision, is_mismatch=False)
        for index in self._plausible(current, time, config_version):
            for moment in (time, time - GRACE_SECONDS):  # An override may have just expired.
                if (found := self._checker(index)(*who, moment)).group == group:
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

    def _checker(self, index: int) -> Decide:
        decide = self._checkers[index]
        if decide is None:
            definition = self.periods[index]["definition"].copy()
            definition["status"] = "running" if definition["winner"] is None else "stopped"
            definition["targeting"] = []
            definition["start_at"] = definition["end_at"] = None
            decide = self._checkers[index] = self._compile(index, definition)
        return decide

    def _compile(self, index: int, definition: Definition) -> Decide:
        compiled = compile_experiment(definition, self._versions[index])
        if compiled.problem:
            raise Invalid(f"this release cannot decide {self.key!r}: {compiled.problem}")
        return compiled.decide


def _end(definition: Definition) -> float:
    return -math.inf if definition["status"] in ("stopped", "archived") else _end_time(definition)


def _end_time(definition: Definition) -> float:
    return parse_time(definition["end_at"]).timestamp() if definition["end_at"] else math.inf


def _checked(decision: Decision, *, is_mismatch: bool) -> Check:
    assert decision.phase is not None
    return Check(decision.phase, decision.group, is_mismatch, decision.reason not in _UNCOUNTED)
