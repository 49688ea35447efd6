"""What the store has for a metric: the events' names and times, and a baseline to plan with."""

import time
from dataclasses import replace
from datetime import datetime
from functools import lru_cache, partial
from typing import NamedTuple

from assign.audit.events.event import DAY_MICROSECONDS, MICROSECONDS, from_microseconds
from assign.errors import Conflict
from assign.server.worker import Worker
from assign.services.config import catalog
from assign.services.config.records import Experiment, Metric
from assign.services.config.unit_nouns import unit_noun
from assign.services.results.metric_events import keep_held_events
from assign.services.results.phases_and_holdouts import measured, of_phase
from assign.services.results.plans import phase_plan
from assign.stats.lifts import MIN_NONZERO
from assign.stats.sample_size import Baseline
from assign.stats.sums import Estimate, estimate, total
from assign.store.config import records
from assign.store.database import Connection, Database
from assign.store.health import counts
from assign.store.results import kept_events
from assign.store.results.sums_question import Measured, Question

ACTIVE_DAYS = 28
EXPERIMENTS_TRIED = 3
MIN_UNITS = 100
REMEMBERED_SECONDS = 60


class SeenEvent(NamedTuple):
    first_seen: datetime
    last_seen: datetime
    first_kept: datetime | None
    last_kept: datetime | None
    may_be_held: bool
    """Some came before a metric read them. Any that are still held are about to be kept."""


class MetricBaseline(NamedTuple):
    baseline: Baseline
    source: str
    """Whose figures they are, as a sentence."""


def seen_events(database: Database) -> dict[str, SeenEvent]:
    """By name, in order."""

    def moment(microseconds: int) -> datetime:
        return from_microseconds(microseconds).replace(microsecond=0)

    with database.read() as connection:
        names = kept_events.names(connection)
    return {
        name: SeenEvent(
            moment(row.first_seen),
            moment(row.last_seen),
            None if row.first_kept is None else moment(row.first_kept),
            None if row.last_kept is None else moment(row.last_kept),
            row.is_missed,
        )
        for name, row in sorted(names.items())
    }


def read_baseline(worker: Worker, key: str, unit: str) -> MetricBaseline:
    """It is remembered for a minute, as the calculator asks at every keystroke."""
    moment = worker.config.current.identity, time.monotonic() // REMEMBERED_SECONDS
    return _remembered_baseline(worker, key, unit, moment)


@lru_cache(32)
def _remembered_baseline(worker: Worker, key: str, unit: str, moment: object) -> MetricBaseline:
    return worker.results.run(measure_baseline, key, unit)


def measure_baseline(database: Database, key: str, unit: str) -> MetricBaseline:
    """In the control of a recent experiment, as only exposures tell how many units did nothing."""
    from assign.store.results.sums_runner import run_sums  # SQLGlot is slow to load.

    with database.read() as connection:
        metric = catalog.get(connection, Metric, key)
        wanted = measured(metric, partial(catalog.get, connection, Metric))
    keep_held_events(database, [part.event for part in wanted.parts])
    with database.read() as connection:
        now = records.clock(connection)
        populations = _controls(connection, wanted, unit, now) + _active(
            connection, wanted, unit, now
        )
    for question, group, source in populations:
        rows = [row.sums for row in run_sums(database, question) if row.group == group]
        sums = total(rows)
        if question.active:  # Its first event is no exposure, so what came before predicts nothing.
            sums = sums._replace(xx=0)
        found = estimate({group: sums}, is_ratio=metric.is_ratio).groups[group]
        if baseline := _baseline(metric, found):
            return MetricBaseline(
                baseline, source.replace("{}", unit_noun(unit).counted(found.units), 1)
            )
    raise Conflict(
        f"{metric.name or key} has too little data for a baseline. It needs an experiment's "
        f"exposures, or events of {unit_noun(unit).many} both with and without it",
        code="too_little_data",
    )


def _baseline(metric: Metric, found: Estimate) -> Baseline | None:
    if found.support < MIN_NONZERO or not found.varies or not found.mean or found.mean < 0:
        return None
    return Baseline(found.mean, None if metric.measure == "conversion" else found.variance)


def _controls(
    connection: Connection, wanted: Measured, unit: str, now: datetime
) -> list[tuple[Question, str, str]]:
    """Those that name the metric come first, and then the newest."""
    experiments = [each for each in catalog.every(connection, Experiment) if each.unit == unit]
    counters = counts.counters(connection, [each.key for each in experiments])
    sizes = {key: sum(row.users.values()) - row.pruned_exposures for key, row in counters.items()}
    large = [each for each in experiments if sizes.get((each.key, each.phase), 0) >= MIN_UNITS]
    large.sort(key=lambda e: (any(m.key == wanted.key for m in e.metrics), e.phases[-1].started_at))
    found = []
    for each in reversed(large[-EXPERIMENTS_TRIED:]):
        subject = of_phase(each, each.phase, partial(catalog.get, connection, Metric))
        question = replace(subject.question(connection, now), metrics=[wanted], segments=())
        control = phase_plan(connection, each, each.phase, now).control
        found.append((question, control, f"From the {{}} in {control} of {each.name or each.key}."))
    return found


def _active(
    connection: Connection, wanted: Measured, unit: str, now: datetime
) -> list[tuple[Question, str, str]]:
    kept = {name: row.last_kept for name, row in kept_events.names(connection).items()}
    if not (last := max(kept.get(part.event) or 0 for part in wanted.parts)):
        return []
    wait = max(part.wait for part in wanted.parts)
    active = (
        [name for name, last_kept in kept.items() if last_kept],
        last - ACTIVE_DAYS * DAY_MICROSECONDS - wait,
    )
    # Where events stop, so does what can be known of a window.
    question = Question(
        "", 1, unit, [wanted], now=min(last, int(now.timestamp()) * MICROSECONDS), active=active
    )
    source = (
        f"From the {{}} that had any metric's event in its last {ACTIVE_DAYS} days of data. "
        "Those with none are not known, so it may be too high."
    )
    return [(question, "all", source)]
