"""Deleting old exposures, events and daily reservoirs. Draws have their own copies, and stay."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

import structlog

from assign.audit.events.event import DAY_MICROSECONDS, DAY_SECONDS, MICROSECONDS, read_time
from assign.audit.events.manifest import day_date
from assign.services.config import catalog
from assign.services.config.records import Experiment
from assign.services.config.transaction import config_transaction
from assign.services.ingest.unit_links import units_of
from assign.services.periodic import PeriodicTask
from assign.settings import Settings
from assign.store.data import retention
from assign.store.data.retention import Subject
from assign.store.database import Connection, Database
from assign.store.health import counts
from assign.store.ingest import batches, writer_lock
from assign.store.ingest.exposures import HOLDOUT_PREFIX
from assign.store.results import changes, kept_events

CHECK_SECONDS = 600
# Between two transactions, so that other processes get their turn to write to SQLite.
PAUSE_SECONDS = 0.02
KEPT_EVENTS_PER_WRITE = 10_000

# After each transaction, what it deleted and how many.
Steps = Iterator[tuple[str, int]]

log = structlog.get_logger()


class Pruner:
    """Once a UTC day, one worker of all that share the store does the pruning."""

    def __init__(self, database: Database, settings: Settings) -> None:
        wanted: dict[Subject, int | None] = {
            "exposures": settings.keep_exposures_days,
            "samples": settings.keep_samples_days,
        }
        self.kept_days = {subject: days for subject, days in wanted.items() if days}
        self._database = database
        self._claimed_days: dict[Subject, int] = {}
        self._task = PeriodicTask(
            "prune", CHECK_SECONDS, self._sweep_claimed, claim=self._claim_today, at_start=True
        )

    def start(self) -> None:
        if self.kept_days:
            self._task.start()

    def stop(self) -> None:
        self._task.stop()

    def prune(self, actor: str) -> Counter[str]:
        """Now, even if it was done today. Counts `exposures`, `metric_events` and `reservoirs`."""
        first_days = self._first_days()
        self._advance(actor, first_days)
        return self._sweep(first_days)

    def _claim_today(self) -> bool:
        self._claimed_days = self._first_days()
        return self._advance("retention", self._claimed_days)

    def _sweep_claimed(self) -> None:
        log.info("pruned", **self._sweep(self._claimed_days))

    def _first_days(self) -> dict[Subject, int]:
        today = _today()
        return {subject: today - days for subject, days in self.kept_days.items()}

    def _advance(self, actor: str, first_days: dict[Subject, int]) -> bool:
        """A config change, so that from its commit no event is filed under an earlier day."""
        with config_transaction(self._database, actor) as transaction:
            moved = {}
            for subject, day in first_days.items():
                if day > retention.first_day(transaction.connection, subject):
                    retention.set_first_day(transaction.connection, subject, day)
                    moved[f"{subject}_before"] = day_date(day).isoformat()
            if moved:
                transaction.record_for_store("pruned", moved)
        return bool(moved)

    def _sweep(self, first_days: dict[Subject, int]) -> Counter[str]:
        removed = Counter(exposures=0, reservoirs=0)
        for subject, day in first_days.items():
            steps = _exposure_steps if subject == "exposures" else _sample_steps
            for what, count in steps(self._database, day):
                removed[what] += count
                if self._task.stopping.wait(PAUSE_SECONDS):
                    return removed
        return removed


def _today() -> int:
    return int(time.time()) // DAY_SECONDS


def _sample_steps(database: Database, first_day: int) -> Steps:
    with database.read() as connection:
        old, refusals = (
            retention.old_reservoirs(connection, first_day),
            retention.refusal_times(connection),
        )
    with database.write() as connection:
        start = first_day * DAY_SECONDS
        batches.remove_refusals(
            connection, [i for i, t in refusals.items() if read_time(t) < start]
        )
    for reservoir in old:
        with database.write() as connection:
            writer_lock.take(connection)
            removed = retention.remove_reservoir(connection, reservoir, first_day)
        yield "reservoirs", removed
    while _remove(database, retention.remove_events, first_day):
        yield "reservoirs", 0


def _remove(database: Database, page: Callable[[Connection, int], int], before: int) -> int:
    with database.write(removes=True) as connection:
        writer_lock.take(connection)
        return page(connection, before)


def _exposure_steps(database: Database, first_day: int) -> Steps:
    start = datetime.fromtimestamp(first_day * DAY_SECONDS, UTC)
    with database.write() as connection:
        retention.remove_examples(connection, start)
    while _remove(database, retention.remove_links, first_day * DAY_MICROSECONDS):
        yield "exposures", 0
    with database.read() as connection:
        experiments = {each.key: each for each in catalog.every(connection, Experiment)}
        phases = list(counts.counters(connection, list(experiments)))
        phases += counts.named_like(connection, HOLDOUT_PREFIX)
    for key, phase in phases:
        ended_at = _ended_at(experiments[key], phase) if key in experiments else None
        yield from _phase_steps(database, key, phase, start, bool(ended_at and ended_at < start))
    yield from _kept_event_steps(database, first_day * DAY_MICROSECONDS)


def _kept_event_steps(database: Database, before_time: int) -> Steps:
    """The events that metrics read are of no use without the exposures before them."""
    with database.read() as connection:
        firsts = [name.first_kept for name in kept_events.names(connection).values()]
    after = "" if any(first is not None and first < before_time for first in firsts) else None
    while after is not None:
        with database.write(gives_way=True) as connection:
            writer_lock.take(connection)
            last = kept_events.page_end(connection, after, KEPT_EVENTS_PER_WRITE)
            removed = kept_events.remove_old(connection, after, last, before_time)
        after = last
        yield "metric_events", removed
    with database.write() as connection:
        writer_lock.take(connection)
        kept_events.forget_names_before(connection, before_time)


def _phase_steps(database: Database, key: str, phase: int, start: datetime, is_over: bool) -> Steps:
    before_time = int(start.timestamp()) * MICROSECONDS
    after: int | None = 0
    while after is not None:
        with database.write(removes=True) as connection:
            writer_lock.take(connection)
            counters = counts.lock(connection, key, phase)
            is_over = is_over or counters.is_final
            rows, after = retention.take_exposures(connection, key, phase, after, before_time)
            if rows and not is_over:
                unit = units_of(connection, [key])[key]
                retention.keep_fingerprints(connection, key, phase, unit, rows)
            pruned = counters.pruned_exposures + len(rows)
            counts.update(connection, key, phase, pruned_exposures=pruned, is_final=is_over)
            changes.note_phases(connection, [(key, phase)] if rows else [])
        yield "exposures", len(rows)
    while is_over:
        with database.write() as connection:
            writer_lock.take(connection)
            if not retention.forget_users(connection, key, phase):
                return
        yield "exposures", 0


def _ended_at(experiment: Experiment, phase: int) -> datetime | None:
    """No earlier than the phase's last decision. None, or a time to come, while it can go on."""
    if phase < experiment.phase:
        return experiment.phases[phase].started_at
    if experiment.status in ("stopped", "archived"):
        return experiment.updated_at
    return experiment.end_at and max(experiment.end_at, experiment.updated_at)
