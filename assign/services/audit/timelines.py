"""What each revision and sampler of an experiment covers, in event time.

A change must not reach back over events that were filed without it, or replay would differ. So
it takes effect after the newest event received before it. No event can be received under an old
config once a change has committed, which makes that time final.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate

from assign.audit import Sampler
from assign.audit.events import time_text
from assign.audit.filing import Period, Timeline
from assign.audit.scope import SamplerScope
from assign.engine.times import format_time
from assign.services import sampler_settings
from assign.services.records import Experiment
from assign.services.snapshots import LoadedConfig
from assign.store.audit import streams
from assign.store.config import Document
from assign.store.database import Connection, Database

_MICROSECOND = 1e-6


@dataclass(frozen=True)
class Audited:
    """An experiment with its past."""

    updated_at: datetime
    timeline: Timeline
    samplers: dict[str, tuple[SamplerScope, Sampler]]
    """Retired ones too: a late event from their time still belongs to them."""

    @property
    def config_version(self) -> int:
        return self.timeline.periods[-1]["config_version"]


class Timelines:
    """Holds each experiment's past until the experiment changes, or the store is replaced."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._held: dict[str, tuple[int, Audited]] = {}

    def get(self, config: LoadedConfig, keys: Collection[str]) -> dict[str, Audited]:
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
    marks = streams.marks(connection, [*keys, streams.UNADDRESSED])
    unaddressed = _newest_before(marks[streams.UNADDRESSED])
    return {
        key: _audited(revisions, _newest_before(marks[key]), unaddressed)
        for key, revisions in streams.revisions(connection, keys).items()
    }


def _newest_before(marks: list[tuple[int, float]]) -> Callable[[int], float]:
    """The newest event time that was received before a config version."""
    versions = [version for version, _ in marks]
    newest = list(accumulate((time for _, time in marks), max, initial=-math.inf))
    return lambda version: newest[bisect_left(versions, version)]


def _audited(
    revisions: list[tuple[int, datetime, Document]],
    own: Callable[[int], float],
    unaddressed: Callable[[int], float],
) -> Audited:
    periods: list[Period] = []
    added: dict[str, float] = {}
    retired: dict[str, float] = {}
    for version, time, document in revisions:
        experiment = Experiment.model_validate(document)
        definition = experiment.definition()
        for group in definition["groups"]:
            group["payload"] = None  # It decides nothing, and manifests carry every revision.
        periods.append(
            Period(
                changed_at=format_time(time),
                start=_start(time, own(version)),
                start_unaddressed=_start(time, unaddressed(version)),
                config_version=version,
                definition=definition,
            )
        )
        for sampler in experiment.samplers + experiment.retired_samplers:
            added.setdefault(sampler.key, own(version))
        for sampler in experiment.retired_samplers:
            retired.setdefault(sampler.key, own(version))
    samplers = {}
    for sampler in experiment.samplers + experiment.retired_samplers:
        scope = _scope(sampler, added[sampler.key], retired.get(sampler.key))
        samplers[sampler.key] = scope, scope.formula(sampler.seed)
    return Audited(experiment.updated_at, Timeline(periods), samplers)


def _start(changed_at: datetime, newest_before: float) -> str:
    return time_text(max(changed_at.timestamp(), newest_before + _MICROSECOND))


def _scope(sampler: sampler_settings.Sampler, after: float, until: float | None) -> SamplerScope:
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
