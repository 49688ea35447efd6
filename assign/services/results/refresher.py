"""Keeps stored results up to date in the background. Of all workers, one at a time does so.

While nothing changes, a round is two small reads: no write, no process and no query.

The experiments that a harmed guardrail would halt or pause have a lane of their own, with its own
thread and process, so that no amount of other work makes them wait.
"""

import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import TypeVar, TypeVarTuple

import structlog

from assign.errors import Unavailable
from assign.services.config.records import Experiment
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
from assign.store.results import changes, figures, lease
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
# In a long queue, for an experiment whose guardrails may raise an alert.
HEAD_START = timedelta(minutes=5)
SPOOL_WAIT_SECONDS = 5
LEASE = timedelta(seconds=30)
RETRY_AFTER = timedelta(minutes=5)
LOOK_ANYWAY_AFTER = timedelta(minutes=10)

Arguments = TypeVarTuple("Arguments")
T = TypeVar("T")

log = structlog.get_logger()


@dataclass
class _Lane:
    is_guarded: bool
    process: JobProcess
    config: LoadedConfig | None = None
    subjects: list[Subject] = field(default_factory=list)
    # The config and the version of the data that were last looked at, and when to look again.
    seen: tuple[object, int, datetime] | None = None
    # Every change up to this version is in its subjects' stored results.
    settled: int = 0

    def follow(self, config: LoadedConfig) -> None:
        if self.config is not config:
            subjects = _guarded_subjects_in if self.is_guarded else _other_subjects_in
            # One that comes from the other lane may lack changes that this lane has passed.
            self.config, self.subjects, self.settled = config, list(subjects(config)), 0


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
        self._lanes = {guarded: _Lane(guarded, JobProcess(settings)) for guarded in (False, True)}
        self._for_requests = JobProcess(settings)
        self._task = PeriodicTask("results", ROUND_SECONDS, self.refresh)
        self._guarded_task = PeriodicTask(
            "guarded_results", ROUND_SECONDS, partial(self.refresh, guarded=True)
        )
        self._is_started = False
        # The arguments of the jobs that requests are waiting for.
        self._asked: list[tuple[object, ...]] = []
        self._lease_ends = 0.0
        self._failed: dict[Key, tuple[str, datetime]] = {}

    def start(self) -> None:
        self._is_started = True
        self._task.start()
        self._guarded_task.start()

    def stop(self) -> None:
        self._task.stopping.set()
        self._guarded_task.stopping.set()
        for lane in self._lanes.values():
            lane.process.stop()
        self._for_requests.stop()
        self._task.stop()
        self._guarded_task.stop()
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

    def refresh(self, *, guarded: bool = False) -> None:
        """One round of one lane."""
        lane, config = self._lanes[guarded], self._live.current
        lane.process.end_if_idle()
        self._for_requests.end_if_idle()
        if not config.metrics or config.is_moved:
            return
        lane.follow(config)
        if guarded and not lane.subjects:
            return
        with self._database.read() as connection:
            now, version = records.clock(connection), changes.version(connection)
            if lane.seen and lane.seen[:2] == (config.identity, version) and now < lane.seen[2]:
                return
            if lease.holder(connection, now) not in (None, self._id):
                return
            missed = None if guarded else missed_names(connection, config.metric_events)
            stops = figures.unsettled_decisions(connection)
            due, look_at = self._due(connection, lane, version, now, stops)
        lane.seen = config.identity, version, now if due or missed else look_at
        if missed and self._hold_lease():
            lane.process.run(keep_held_events, missed, meanwhile=self._hold_lease)
        # What a stop keeps must have every exposure that was answered before it.
        has_stop = any(subject.key in stops for subject in due)
        if has_stop and self._backlog.catch_up(SPOOL_WAIT_SECONDS).behind:
            due = [subject for subject in due if subject.key not in stops]
        deadline = time.monotonic() + BATCH_SECONDS
        for subject in due:
            if time.monotonic() > deadline or not self._hold_lease():
                return
            if not any(subject.address in arguments for arguments in self._asked.copy()):
                self._compute(lane, subject, now, QUEUE_REST_SECONDS / len(due))

    def _due(
        self,
        connection: Connection,
        lane: _Lane,
        version: int,
        now: datetime,
        stops: set[Key],
    ) -> tuple[list[Subject], datetime]:
        """The most urgent first. Also when the next is due, if nothing changes."""
        bases, changed = figures.bases(connection), changes.since(connection, lane.settled)
        new = {subject.key[0] for subject in lane.subjects if subject.key not in bases}
        counters = counts.counters(connection, new)
        due, look_at, lane.settled = [], now + LOOK_ANYWAY_AFTER, version
        for subject in lane.subjects:
            basis, wanted_at = bases.get(subject.key), None
            if subject.key in stops:
                wanted_at = now
            elif basis is None:
                wanted_at = now if counts.has_units(counters.get(subject.key)) else None
            elif basis.computed_at > now:  # By a command whose clock was fast.
                wanted_at = now
            elif subject.has_changed(basis, changed):
                lane.settled = min(lane.settled, basis.version)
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

    def _compute(self, lane: _Lane, subject: Subject, now: datetime, longest_rest: float) -> None:
        began = time.monotonic()
        try:
            lane.process.run(compute, subject.address, now, meanwhile=self._hold_lease)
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
            is_ours = lease.take(connection, self._id, now, now + length)
        self._lease_ends = asked_at + length.total_seconds() if is_ours else 0
        return is_ours


def _guarded_phase(experiment: Experiment) -> int | None:
    """The one in which a harmed guardrail would halt or pause it."""
    acts = experiment.step_due_at or (experiment.pause_on_harm and experiment.status == "running")
    return experiment.phase if acts and experiment.guardrails else None


def _guarded_subjects_in(config: LoadedConfig) -> Iterator[Subject]:
    for each in config.experiments.values():
        with suppress(KeyError):
            if phase := _guarded_phase(each):
                yield of_phase(each, phase, config.metrics.__getitem__)


def _other_subjects_in(config: LoadedConfig) -> Iterator[Subject]:
    """Those with metrics, all of which this release can read."""
    find_metric, holdouts = config.metrics.__getitem__, defaultdict(list)
    for each in config.experiments.values():
        if each.holdout and each.holdout_share:
            holdouts[each.holdout, each.holdout_share.salt].append(each)
        with suppress(KeyError):
            for phase in each.phases if each.metrics else ():
                if phase.number != _guarded_phase(each):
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
    may_alert = not (has_ended or subject.is_holdout) and "guardrail" in subject.roles.values()
    return (basis.computed_at - HEAD_START * may_alert).timestamp()
