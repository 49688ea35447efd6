"""Keeps stored results up to date in the background. Of all workers, one at a time does so.

While nothing changes, a round is two small reads: no write, no process and no query.
"""

import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import TypeVar, TypeVarTuple

import structlog

from assign.errors import Unavailable
from assign.services.config.snapshots import LiveConfig, LoadedConfig
from assign.services.health.backlog import Backlog
from assign.services.periodic import PeriodicTask
from assign.services.results.compute_job import compute
from assign.services.results.job_process import JobProcess
from assign.services.results.metric_events import keep_held_events, missed_names
from assign.services.results.phases_and_holdouts import Subject, of_holdout, of_phase
from assign.settings import Settings
from assign.store.config import records
from assign.store.database import Connection, Database
from assign.store.health import counts
from assign.store.results import changes, figures
from assign.store.results.figures import Basis, Key

ROUND_SECONDS = 1
# New data alone does not have figures redone sooner than this.
MIN_AGE = timedelta(seconds=10)
# After each piece of work it rests this many times as long, to take a quarter of a core.
REST_FACTOR = 3
# But a whole queue's rests add up to no more than this, as alerts are due within a minute.
QUEUE_REST_SECONDS = 20
# It then looks again at what is due, as a stop or an edit should not wait for a long queue.
BATCH_SECONDS = 10
# In a long queue, for an experiment that a harmed guardrail would halt or pause.
HEAD_START = timedelta(minutes=5)
SPOOL_WAIT_SECONDS = 5
LEASE = timedelta(seconds=30)
RETRY_AFTER = timedelta(minutes=5)
LOOK_ANYWAY_AFTER = timedelta(minutes=10)

Arguments = TypeVarTuple("Arguments")
T = TypeVar("T")

log = structlog.get_logger()


class ResultsRefresher:
    def __init__(
        self,
        database: Database,
        live: LiveConfig,
        settings: Settings,
        backlog: Backlog,
    ) -> None:
        self._backlog = backlog
        self._database = database
        self._live = live
        self._id = secrets.token_hex(8)
        self._background = JobProcess(settings)
        self._for_requests = JobProcess(settings)
        self._task = PeriodicTask("results", ROUND_SECONDS, self.refresh)
        self._is_started = False
        # The arguments of the jobs that requests are waiting for.
        self._asked: list[tuple[object, ...]] = []
        self._lease_ends = 0.0
        self._subjects: tuple[LoadedConfig, list[Subject]] | None = None
        # The config and the version of the data that were last looked at, and when to look again.
        self._seen: tuple[object, int, datetime] | None = None
        # Every change up to this version is in the stored results.
        self._settled = 0
        self._failed: dict[Key, tuple[str, datetime]] = {}

    def start(self) -> None:
        self._is_started = True
        self._task.start()

    def stop(self) -> None:
        self._task.stopping.set()
        self._background.stop()
        self._for_requests.stop()
        self._task.stop()
        if time.monotonic() < self._lease_ends and self._database.is_prompt:
            with suppress(Unavailable):
                self._take_lease(timedelta())

    def run(self, job: Callable[[Database, *Arguments], T], *arguments: *Arguments) -> T:
        """For a request. A command has no decisions to protect, and does the job itself."""
        if not self._is_started:
            return job(self._database, *arguments)
        self._asked.append(arguments)
        try:
            answer: T = self._for_requests.run(job, *arguments)
        finally:
            self._asked.remove(arguments)
        return answer

    def refresh(self) -> None:
        """One round."""
        self._background.end_if_idle()
        self._for_requests.end_if_idle()
        config = self._live.current
        if not config.metrics or config.is_moved:
            return
        with self._database.read() as connection:
            now, version = records.clock(connection), changes.version(connection)
            if self._seen and self._seen[:2] == (config.identity, version) and now < self._seen[2]:
                return
            if figures.lease_holder(connection, now) not in (None, self._id):
                return
            missed = missed_names(connection, config.metric_events)
            stops = figures.unsettled_decisions(connection)
            due, look_at = self._due(connection, config, version, now, stops)
        self._seen = config.identity, version, now if due or missed else look_at
        if missed and self._hold_lease():
            self._background.run(keep_held_events, missed, meanwhile=self._hold_lease)
        # What a stop keeps must have every exposure that was answered before it.
        has_stop = any(subject.key in stops for subject in due)
        if has_stop and self._backlog.catch_up(SPOOL_WAIT_SECONDS).behind:
            due = [subject for subject in due if subject.key not in stops]
        deadline = time.monotonic() + BATCH_SECONDS
        for subject in due:
            if time.monotonic() > deadline or not self._hold_lease():
                return
            if not any(subject.address in arguments for arguments in self._asked.copy()):
                self._compute(subject, now, QUEUE_REST_SECONDS / len(due))

    def _due(
        self,
        connection: Connection,
        config: LoadedConfig,
        version: int,
        now: datetime,
        stops: set[Key],
    ) -> tuple[list[Subject], datetime]:
        """The most urgent first. Also when the next is due, if nothing changes."""
        if not self._subjects or self._subjects[0] is not config:
            self._subjects = config, list(_subjects_in(config))
        bases, changed = figures.bases(connection), changes.since(connection, self._settled)
        new = {subject.key[0] for subject in self._subjects[1] if subject.key not in bases}
        counters = counts.counters(connection, new)
        due, look_at, self._settled = [], now + LOOK_ANYWAY_AFTER, version
        for subject in self._subjects[1]:
            basis, wanted_at = bases.get(subject.key), None
            if subject.key in stops:
                wanted_at = now
            elif basis is None:
                wanted_at = now if counts.has_units(counters.get(subject.key)) else None
            elif basis.computed_at > now:  # By a command whose clock was fast.
                wanted_at = now
            elif subject.has_changed(basis, changed):
                self._settled = min(self._settled, basis.version)
                wanted_at = basis.computed_at + MIN_AGE if basis.config == subject.config else now
            else:
                wanted_at = basis.due_at
            failed_config, retry_at = self._failed.get(subject.key, ("", now))
            if wanted_at and failed_config == subject.config:
                wanted_at = max(wanted_at, retry_at)
            if wanted_at and wanted_at <= now:
                due.append(subject)
            elif wanted_at:
                look_at = min(look_at, wanted_at)
        return sorted(due, key=lambda each: _urgency(each, bases.get(each.key))), look_at

    def _compute(self, subject: Subject, now: datetime, longest_rest: float) -> None:
        began = time.monotonic()
        try:
            self._background.run(compute, subject.address, now, meanwhile=self._hold_lease)
        except Exception as error:
            if self._task.stopping.is_set():
                return
            log.error("results_not_computed", key=subject.address.key, error=str(error))
            retry_after = MIN_AGE if isinstance(error, Unavailable) else RETRY_AFTER
            self._failed[subject.key] = subject.config, now + retry_after
        rested_at = time.monotonic() + min(REST_FACTOR * (time.monotonic() - began), longest_rest)
        while (left := rested_at - time.monotonic()) > 0 and self._hold_lease():
            self._task.stopping.wait(min(left, ROUND_SECONDS))

    def _hold_lease(self) -> bool:
        if self._task.stopping.is_set():
            return False
        is_safe = time.monotonic() < self._lease_ends - LEASE.total_seconds() / 2
        return is_safe or self._take_lease(LEASE)

    def _take_lease(self, length: timedelta) -> bool:
        asked_at = time.monotonic()
        with self._database.write(incidental=True, gives_way=True) as connection:
            now = records.clock(connection)
            is_ours = figures.take_lease(connection, self._id, now, now + length)
        self._lease_ends = asked_at + length.total_seconds() if is_ours else 0
        return is_ours


def _subjects_in(config: LoadedConfig) -> Iterator[Subject]:
    """Those with metrics, all of which this release can read."""
    find_metric, holdouts = config.metrics.__getitem__, defaultdict(list)
    for each in config.experiments.values():
        if each.holdout and each.holdout_share:
            holdouts[each.holdout, each.holdout_share.salt].append(each)
        with suppress(KeyError):
            for phase in each.phases if each.metrics else ():
                yield of_phase(each, phase.number, find_metric)
    for (key, salt), members in holdouts.items():
        with suppress(KeyError):
            if (subject := of_holdout(key, salt, members, find_metric)).roles:
                yield subject


def _urgency(subject: Subject, basis: Basis | None) -> float:
    """What is new comes first, then what is live and was edited, and then the oldest."""
    if basis is None:
        return 0
    has_ended = basis.ends_at and basis.ends_at <= basis.computed_at
    if basis.config != subject.config and not has_ended:
        return 1
    is_guarded = any(each.step_due_at or each.pause_on_harm for each in subject.experiments)
    return (basis.computed_at - HEAD_START * (is_guarded and not has_ended)).timestamp()
