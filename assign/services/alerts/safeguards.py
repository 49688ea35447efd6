"""Halting a ramp plan and pausing for harm. The change and its one alert share a transaction."""

from collections.abc import Mapping, Sequence

from assign.server.worker import Worker
from assign.services.alerts.change_alerts import change_alerts
from assign.services.alerts.messages import Alert
from assign.services.alerts.open_alerts import halt_alerts
from assign.services.alerts.outbox import announce
from assign.services.config import catalog
from assign.services.config.records import Experiment
from assign.services.config.settings.ramp_plans import RampProgress
from assign.services.config.transaction import Transaction, config_transaction
from assign.store.alerts import causes
from assign.store.database import Connection

RAMP_ACTOR = "ramp plan"
PAUSE_ACTOR = "guardrail"

# A plan halts for these as often as it is resumed. They name no group, as the history keeps them.
_ALARMS = {
    "guardrail_harmed": "the guardrail {metric} is harmed",
    "srm_alarm": "the split is uneven",
    "mismatches": "clients served other groups than the salt gives",
}


def alarms(alerts: Sequence[Alert]) -> list[Alert]:
    return [alert for alert in alerts if alert.type in _ALARMS]


def must_act(connection: Connection, experiment: Experiment, alarms: Sequence[Alert]) -> bool:
    return _is_ramping(experiment) or bool(causes.unknown(connection, _pauses(experiment, alarms)))


def act(
    worker: Worker,
    seen: Experiment,
    alarms: Sequence[Alert] = (),
    warnings: Mapping[str, str] = {},
    obstacle: str = "",
) -> None:
    """For what was found in `seen`. If that has changed since, it is left to the next look.

    `warnings` has the reason for each code. An `obstacle` is why a step could not be saved.
    """
    reasons = [_ALARMS[alarm.type].format(**alarm.data) for alarm in alarms]
    reason = "; ".join(dict.fromkeys(filter(None, [*reasons, *warnings.values(), obstacle])))[
        :2_000
    ]
    with config_transaction(worker.database, RAMP_ACTOR, needs_no_approval=True) as transaction:
        connection = transaction.connection
        before = after = catalog.get(connection, Experiment, seen.key)
        if before.revision != seen.revision:
            return
        if halts := _is_ramping(before):
            after = _halted(transaction, before, reason, warnings)
        if pauses := bool(causes.add(connection, _pauses(before, alarms), transaction.time)):
            after, transaction.actor = after.model_copy(update={"status": "paused"}), PAUSE_ACTOR
        transaction.reason = f"{'Paused' if pauses else 'Halted'}: {reason}"
        transaction.replace(before, after)

        halt = halt_alerts(after) if halts else []
        paused = " The experiment is paused." * pauses
        halted = f" Its ramp plan is halted at {after.traffic:g}%." * halts
        done = {"ramp_halted": halts, "paused": pauses}
        announce(
            connection,
            worker.settings.public_url,
            [
                each._replace(text=each.text + halted + paused, data={**each.data, **done})
                for each in alarms
            ],
            [each._replace(text=each.text + paused) for each in halt]
            + change_alerts(connection, transaction.config_version - 1),
        )


def _is_ramping(experiment: Experiment) -> bool:
    return experiment.step_due_at is not None and experiment.state == "running"


def _pauses(experiment: Experiment, alarms: Sequence[Alert]) -> list[str]:
    """A cause for each harm, so that an owner who resumes in spite of it is not overruled."""
    if not experiment.pause_on_harm or experiment.state != "running":
        return []
    return [f"pause/{alarm.subject}" for alarm in alarms if alarm.type == "guardrail_harmed"]


def _halted(
    transaction: Transaction, experiment: Experiment, reason: str, warnings: Mapping[str, str]
) -> Experiment:
    earlier = experiment.ramp_progress.warnings if experiment.ramp_progress else []
    progress = RampProgress(
        state="halted", since=transaction.time, reason=reason, warnings=[*earlier, *warnings]
    )
    return experiment.model_copy(update={"ramp_progress": progress})
