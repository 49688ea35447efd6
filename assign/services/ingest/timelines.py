"""Loads each experiment's past: its revisions, and what each of its samplers covers.

A sampler that is added or retired takes effect after the newest event that was filed before the
change. None can be filed under an old config once a change has committed, so that time is final.
"""

import json
import math
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate, groupby
from typing import TYPE_CHECKING, Any, cast

from assign.audit import Sampler
from assign.audit.events.abridging import abridged, restored
from assign.audit.events.event import read_time, time_text
from assign.audit.events.manifest import AbridgedPeriod, timeline_of
from assign.audit.events.sampler_scope import SamplerScope
from assign.audit.events.timeline import Timeline
from assign.engine import Definition
from assign.engine.times import format_time
from assign.services.config import catalog
from assign.services.config.records import Experiment
from assign.services.config.settings import sampler_settings
from assign.store.config import history
from assign.store.config.records import Document
from assign.store.database import Connection, Database
from assign.store.ingest import progress

if TYPE_CHECKING:  # It imports the config transaction, which reads results at a stop.
    from assign.services.config.snapshots import LoadedConfig

_MICROSECOND = 1e-6


@dataclass(frozen=True)
class Audited:
    """An experiment with its past."""

    updated_at: datetime
    config_version: int
    periods: list[AbridgedPeriod]
    """One for each revision that decides otherwise than the one before."""
    timeline: Timeline
    samplers: dict[str, tuple[SamplerScope, Sampler]]
    """Retired ones too: a late event from their time still belongs to them."""


class Timelines:
    """Holds each experiment's past until the experiment changes, or the store is replaced."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._held: dict[str, tuple[int, Audited]] = {}

    def get(self, config: "LoadedConfig", keys: Collection[str]) -> dict[str, Audited]:
        """Those of `keys` that `config` has, as it has them or newer."""
        found, outdated = {}, []
        for key in config.experiments.keys() & keys:
            lineage, held = self._held.get(key, (None, None))
            is_same = held and held.updated_at == config.experiments[key].updated_at
            if held and is_same and lineage == config.lineage:
                found[key] = held
            else:
                outdated.append(key)
        if outdated:
            with self._database.read() as connection:
                loaded = load_audited(connection, outdated)
            found |= loaded
            self._held |= {key: (config.lineage, each) for key, each in loaded.items()}
        return found


def load_audited(connection: Connection, keys: Collection[str]) -> dict[str, Audited]:
    marks = progress.marks(connection, [*keys, progress.LEGACY_UNADDRESSED])
    return {
        key: _audited(connection, revisions, marks[key], marks[progress.LEGACY_UNADDRESSED])
        for key, revisions in groupby(history.revisions(connection, keys), lambda each: each.key)
    }


def _newest_before(marks: list[Any], column: str = "newest") -> Callable[[float], float]:
    """The newest event time that was filed before a config version. Negative if there was none."""
    versions = [mark.config_version for mark in marks]
    times = [getattr(mark, column) for mark in marks]
    newest = list(accumulate((-1 if time is None else time for time in times), max, initial=-1))
    return lambda version: newest[bisect_left(versions, version)]


def _audited(
    connection: Connection,
    revisions: Iterable[history.Revision],
    marks: list[Any],
    unaddressed_marks: list[Any],
) -> Audited:
    own = _newest_before(marks)
    periods: list[AbridgedPeriod] = []
    added: dict[str, float] = {}
    retired: dict[str, float] = {}
    last_document: Document = {}
    last: dict[str, Any] = {}
    for key, version, time, _, document in revisions:
        # Only the overrides that are new are read again.
        rest, known = abridged(last_document, document, ["overrides"])
        if isinstance(found := catalog.parse(Experiment, key, rest), Experiment):
            experiment = found
        else:
            experiment, known = _stand_in(connection, key, document, last_document), {}
            document = experiment.document()
        _bring_forward(periods, time)
        definition = restored(last, experiment.definition(), known)
        for group in definition["groups"]:
            group["payload"] = None  # It decides nothing.
        if not _decides_alike(last, definition):
            rest, shared = abridged(last, definition)
            period = AbridgedPeriod(
                changed_at=format_time(time),
                config_version=version,
                definition=cast(Definition, rest),
            )
            if shared:
                period["shared"] = shared
            periods.append(period)
        last_document, last = document, definition
        for sampler in experiment.samplers + experiment.retired_samplers:
            added.setdefault(sampler.key, own(version))
        for sampler in experiment.retired_samplers:
            retired.setdefault(sampler.key, own(version))
    samplers = {}
    for sampler in experiment.samplers + experiment.retired_samplers:
        scope = _scope(sampler, added[sampler.key], retired.get(sampler.key))
        samplers[sampler.key] = scope, scope.formula(sampler.seed)
    timeline = timeline_of(periods, _add_legacy_starts(periods, marks, unaddressed_marks))
    return Audited(experiment.updated_at, version, periods, timeline, samplers)


def _stand_in(connection: Connection, key: str, unreadable: Document, last: Document) -> Experiment:
    """For a revision that this release cannot read. A past one enrols nobody."""
    current = catalog.get(connection, Experiment, key)
    if current.revision == unreadable.get("revision"):
        return current
    if last:
        return Experiment.model_validate(last).model_copy(
            update={"status": "paused", "winner": None}
        )
    unserved: Document = {"status": "draft", "winner": None, "retired_samplers": []}
    return current.model_copy(update=unserved)


def _bring_forward(periods: list[AbridgedPeriod], next_change: datetime) -> None:
    """A revision that a fast clock dated cannot begin after the one that follows it."""
    for period in reversed(periods):
        if read_time(period["changed_at"]) <= next_change.timestamp():
            break
        period["changed_at"] = format_time(next_change)


def _add_legacy_starts(
    periods: list[AbridgedPeriod], marks: list[Any], unaddressed_marks: list[Any]
) -> float:
    """Gives the newest time that 0.1.0 filed, or could have filed, here. Negative if none."""
    own = _newest_before(marks, "legacy_newest")
    unaddressed = _newest_before(unaddressed_marks, "legacy_newest")
    until = own(math.inf)
    if any(mark.config_version >= periods[0]["config_version"] for mark in unaddressed_marks):
        until = max(until, unaddressed(math.inf))
    for period in periods if until >= 0 else ():
        changed_at, version = read_time(period["changed_at"]), period["config_version"]
        period["start"] = time_text(max(changed_at, own(version) + _MICROSECOND))
        period["start_unaddressed"] = time_text(
            max(changed_at, unaddressed(version) + _MICROSECOND)
        )
    return until


def _decides_alike(first: dict[str, Any], second: dict[str, Any]) -> bool:
    """`==` alone would take a condition's `true` for `1`."""
    return first == second and json.dumps(first["targeting"]) == json.dumps(second["targeting"])


def _scope(
    sampler: sampler_settings.StoredSampler, after: float, until: float | None
) -> SamplerScope:
    if until is not None and until < 0:  # Retired before any event came: it covers no time.
        after = until = 0
    return SamplerScope(
        sampler.key,
        sampler.kind,
        sampler.size,
        sampler.event_names,
        sampler.half_life_seconds,
        covers_after=None if after < 0 else time_text(after),
        covers_until=None if until is None else time_text(until),
    )
