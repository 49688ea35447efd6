"""Reads stored results. An alarm of health takes their verdicts away at once."""

from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache

from assign.errors import Invalid, Unavailable
from assign.server.worker import Worker
from assign.services.config.records import Experiment
from assign.services.results import alarms, wording
from assign.services.results.compute_job import SEGMENTS, compute, read_setting, work_out
from assign.services.results.metric_events import missed_names
from assign.services.results.phases_and_holdouts import Address, Subject, find_subject
from assign.services.results.report import (
    Decision,
    Figures,
    FreshQuery,
    Results,
    ResultsQuery,
    State,
)
from assign.store.config import records
from assign.store.database import Connection, Database
from assign.store.health import counts
from assign.store.results import figures
from assign.store.results.figures import Basis

WAIT_SECONDS = 15
STATES_KEPT = 4_096

_PENDING = {"as_of": None, "outcome": "pending", "sentence": wording.PENDING}


def read_results(worker: Worker, key: str, query: ResultsQuery, *, wait: bool = True) -> Results:
    """With none stored yet, it computes them. Without `wait`, it answers `pending` instead."""
    return _results(worker, Address("experiment", key, query.phase), query.by, query.fresh, wait)


def read_holdout_results(
    worker: Worker, key: str, query: FreshQuery, *, wait: bool = True
) -> Results:
    """`included` against `held_out`, on the metrics of the holdout's experiments."""
    return _results(worker, Address("holdout", key), None, query.fresh, wait)


def read_states(database: Database, experiments: Sequence[Experiment]) -> dict[str, State]:
    """Of the current phases of those that have metrics. It computes nothing, and is cheap."""
    measured = {each.key: each for each in experiments if each.metrics}
    if not measured:
        return {}
    with database.read() as connection:
        stored = figures.states(connection, measured)
        every_counters = counts.counters(connection, measured)
    found = {}
    for key, each in measured.items():
        counters = every_counters.get((key, each.phase))
        if text := stored.get((key, each.phase)):
            state = _read_state(text)
        elif counts.has_units(counters):
            state = State.model_validate(_PENDING)
        else:
            state = State(as_of=None, outcome="no_units", sentence=wording.no_units(each.unit))
        found[key] = alarms.withheld(state, alarms.health_alarm(counters, each.phases[-1].shares))
    return found


@lru_cache(STATES_KEPT)
def _read_state(text: str) -> State:
    return State.model_validate_json(text)


def _results(worker: Worker, address: Address, by: str | None, fresh: bool, wait: bool) -> Results:
    if fresh and worker.backlog.catch_up(WAIT_SECONDS).behind:
        problem = "the store is behind: some exposures that were answered are not stored yet"
        raise Unavailable(f"{problem}. Try again, or leave out fresh=true", code="behind")
    with worker.database.read() as connection:
        subject, now = find_subject(connection, address), records.clock(connection)
        if by and by not in subject.segments:
            named = ", ".join(subject.segments) or "it has none"
            raise Invalid(f"{by!r} is not among the experiment's segments: {named}", field="by")
        basis = figures.bases(connection, subject.key).get(subject.key)
        if basis:
            must_compute = fresh and _is_stale(connection, subject, basis, basis.ripens_at, now)
        else:
            must_compute = (fresh or wait) and _has_data(connection, subject)
        stop = figures.decision(connection, subject.key)
        lacks_decision = (fresh or wait) and stop is not None and stop.figures is None
        if not (must_compute or lacks_decision):
            return _read(connection, subject, by or None)
    if fresh or not lacks_decision or not worker.backlog.catch_up(WAIT_SECONDS).behind:
        worker.results.run(compute, subject.address, now)
    with worker.database.read() as connection:
        return _read(connection, find_subject(connection, subject.address), by or None)


def _has_data(connection: Connection, subject: Subject) -> bool:
    counters = counts.counters(connection, [subject.key[0]]).get(subject.key)
    has_sums = figures.sums(connection, subject.key) is not None
    return bool(subject.roles) and (counts.has_units(counters) or has_sums)


def _is_stale(
    connection: Connection, subject: Subject, basis: Basis, until: datetime | None, now: datetime
) -> bool:
    has_expired = basis.computed_at > now or (until is not None and until <= now)
    is_missing_some = bool(missed_names(connection, subject.events))
    return has_expired or is_missing_some or subject.has_changed_in(connection, basis)


def _read(connection: Connection, subject: Subject, by: str | None) -> Results:
    key, basis = subject.key, figures.bases(connection, subject.key).get(subject.key)
    if basis and subject.roles:
        found = dict(Figures.model_validate_json(figures.document(connection, key, "figures")))
        now = records.clock(connection)
        found["is_stale"] = _is_stale(connection, subject, basis, basis.due_at, now)
        if by:
            segments = SEGMENTS.validate_json(figures.document(connection, key, "segments"))
            found["segments"] = segments.get(by, [])
    else:
        found = dict(work_out(read_setting(connection, subject), [])[0])
        if _has_data(connection, subject):
            found |= _PENDING | {"metrics": [], "plan": None, "notes": [], "is_stale": True}
    if (kept := figures.decision(connection, key)) and kept.figures:
        then = Figures.model_validate_json(kept.figures)
        found["decision"] = Decision(stopped_at=kept.stopped_at, actor=kept.actor, figures=then)
    results = Results(**found, by=by)
    if subject.is_holdout:
        return alarms.withheld(results, results.alarm)
    counters = counts.counters(connection, [key[0]]).get(key)
    shares = subject.experiments[0].phases[key[1] - 1].shares
    return alarms.withheld(results, alarms.health_alarm(counters, shares) or results.alarm)
