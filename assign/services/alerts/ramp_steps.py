"""Taking the steps of ramp plans. Every worker tries, and the experiment's revision lets one win.

A hold counts from when its step was really taken, so downtime never makes a plan skip a step.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from assign.errors import AssignError, Unavailable
from assign.server.worker import Worker
from assign.services.alerts import safeguards
from assign.services.alerts.open_alerts import experiment_alerts
from assign.services.config import catalog
from assign.services.config.experiments import changed
from assign.services.config.records import Experiment
from assign.services.config.settings.experiment_settings import SettingsChange
from assign.services.config.transaction import config_transaction
from assign.services.health.checks import Health, read_health
from assign.services.periodic import PeriodicTask, for_each
from assign.services.results.reading import read_results
from assign.services.results.report import ResultsQuery, State

CHECK_SECONDS = 2
# For a step that fell due while no server ran: senders first deliver what they have kept.
GRACE = timedelta(minutes=1)


def ramping_task(worker: Worker) -> PeriodicTask:
    started_at = datetime.now(UTC)

    def work() -> None:
        now = datetime.now(UTC)
        due = [
            experiment
            for experiment in worker.config.current.experiments.values()
            if experiment.ramp_progress
            and (due_at := experiment.step_due_at)
            and (due_at if due_at > started_at else started_at + GRACE) <= now
            and experiment.state == "running"
        ]
        for_each(due, lambda experiment: step_or_halt(worker, experiment))

    return PeriodicTask("ramp_plans", CHECK_SECONDS, work, stop_seconds=0.5)


def step_or_halt(worker: Worker, experiment: Experiment) -> None:
    """It does neither until the figures hold all that was acknowledged."""
    try:
        _step_or_halt(worker, experiment)
    except Unavailable:
        raise
    except AssignError as error:  # Such as a layer with no room.
        obstacle = f"its next step cannot be taken, as {error.message}"
        safeguards.act(worker, experiment, obstacle=obstacle)


def _step_or_halt(worker: Worker, experiment: Experiment) -> None:
    key = experiment.key
    health = read_health(worker, key)
    if health.behind:
        return
    states: dict[str, State] = {}
    if experiment.guardrails:
        states[key] = read_results(worker, key, ResultsQuery(fresh=True))
    with worker.database.read() as connection:
        alarms = safeguards.alarms(experiment_alerts(connection, [experiment], states))
    accepted = experiment.ramp_progress.warnings if experiment.ramp_progress else []
    warnings = {
        code: reason
        for name, reason in _warnings(experiment, health, states.get(key))
        if (code := f"{name}/{experiment.phase}") not in accepted
    }
    if alarms or warnings:
        safeguards.act(worker, experiment, alarms, warnings)
    elif key in states and states[key].alarm:  # In sums from a warehouse, which health cannot see.
        safeguards.act(worker, experiment, obstacle="its results have an alarm, and no verdicts")
    else:
        _step(worker, experiment)


def _warnings(
    experiment: Experiment, health: Health, state: State | None
) -> Iterator[tuple[str, str]]:
    """These may well be harmless, but that is for an owner to say."""
    if experiment.traffic and not any(health.users.values()):
        yield "no_units", "nobody has been exposed, so nothing could be checked"
    if health.refused_from_services:
        yield "refusals", "reports that named it were refused"
    if health.users_in_several_groups:
        yield "mixed_groups", "some units were seen in several groups"
    if health.set_aside_exposures or health.dropped_exposures_in_phase:
        yield "lost_exposures", "exposures were lost"
    if health.has_too_old_clients:
        yield "old_clients", "some clients are too old to decide it"
    for doubt in state.doubts if state else ():
        if doubt.role == "guardrail":
            metric = doubt.metric
            yield f"doubt/{metric}", f"the guardrail {metric} looks worse, on too few units to tell"


def _step(worker: Worker, seen: Experiment) -> None:
    actor, reason = safeguards.RAMP_ACTOR, "Health and guardrails were clear"
    with config_transaction(worker.database, actor, reason, needs_no_approval=True) as transaction:
        connection, now = transaction.connection, transaction.time
        before = catalog.get(connection, Experiment, seen.key)
        step, due_at = before.next_step, before.step_due_at
        # By the store's clock, which all replicas share.
        if before.revision == seen.revision and step and due_at and due_at <= now:
            change = SettingsChange(traffic=step.traffic)
            transaction.replace(before, changed(connection, before, change, now))
