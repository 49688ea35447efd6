"""What calls for attention now. Webhooks and the list of experiments both learn it here."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, get_args
from urllib.parse import quote

from assign.services.alerts.messages import Alert, AlertType
from assign.services.config.records import Experiment
from assign.services.config.snapshots import LoadedConfig
from assign.services.results import wording
from assign.services.results.alarms import split_alarm
from assign.services.results.reading import read_states
from assign.services.results.report import State
from assign.store.config import proposals
from assign.store.database import Connection, Database
from assign.store.health import counts
from assign.store.reviews import seals
from assign.store.reviews.waiting import waiting_draws

_MAX_NAMED = 5


def open_alerts(database: Database, config: LoadedConfig) -> list[Alert]:
    """The gravest first."""
    watched = [e for e in config.experiments.values() if e.status in ("running", "paused")]
    states = read_states(database, watched)
    with database.read() as connection:
        alerts = experiment_alerts(connection, watched, states)
        alerts += map(_proposal_alert, proposals.waiting(connection))
        alerts += map(_review_alert, waiting_draws(connection))
    order = get_args(AlertType)
    return sorted(alerts, key=lambda alert: order.index(alert.type))


def experiment_alerts(
    connection: Connection, experiments: Sequence[Experiment], states: Mapping[str, State]
) -> list[Alert]:
    counters = counts.counters(connection, [experiment.key for experiment in experiments])
    blind = set(seals.sealed(connection).values())
    alerts: list[Alert] = []
    for experiment in experiments:
        key = experiment.key
        if found := counters.get((key, experiment.phase)):
            alerts += _health_alerts(experiment, found)
        if state := states.get(key):
            alerts += _result_alerts(experiment, state, key in blind)
        alerts += halt_alerts(experiment)
    return alerts


def halt_alerts(experiment: Experiment) -> list[Alert]:
    """One, if its ramp plan is halted."""
    progress, traffic = experiment.ramp_progress, experiment.traffic
    if not progress or progress.state != "halted":
        return []
    text = f"The ramp plan of {experiment.key} is halted at {traffic:g}%: {progress.reason}."
    since, data = progress.since, {"traffic": traffic, "reason": progress.reason}
    return [_alert("ramp_halted", experiment, text, "", data, since.isoformat(), since)]


def experiment_path(key: str) -> str:
    return f"/experiments/{quote(key)}"


def named(subjects: Sequence[Mapping[str, str]]) -> str:
    """Such as `checkout, holdout quarter and 3 more`."""
    names = [
        each["key"] if each["kind"] == Experiment.kind else f"{each['kind']} {each['key']}"
        for each in subjects[:_MAX_NAMED]
    ]
    more = len(subjects) - len(names)
    return ", ".join(names) + (f" and {more:,} more" if more else "")


def _alert(
    type: AlertType,
    experiment: Experiment,
    text: str,
    tab: str,
    data: Mapping[str, Any],
    detail: str = "",
    time: datetime | None = None,
) -> Alert:
    """`detail` tells several causes of one type and phase apart."""
    key, phase = experiment.key, experiment.phase
    about = {"experiment": key, "phase": phase, "owner": experiment.owner or None}
    path = experiment_path(key) + tab
    return Alert(type, f"{key}/{phase}/{detail}", text, path, {**about, **data}, time)


def _health_alerts(experiment: Experiment, counters: Any) -> Iterator[Alert]:
    key, users = experiment.key, counters.users
    if split_alarm(users, experiment.phases[-1].shares):
        text = f"{key} has an uneven split: its groups' sizes are too far from their weights."
        yield _alert("srm_alarm", experiment, text, "/health", {"units": sum(users.values())})
    if count := counters.mismatches:
        text = f"{key} has mismatches: a client served another group than the salt gives."
        yield _alert("mismatches", experiment, text, "/health", {"mismatches": count})
    if count := counters.refused_reports:
        text = f"{key} has refused reports: exposures or events that named it were not stored."
        yield _alert("refusals", experiment, text, "/health", {"refused_reports": count})


def _result_alerts(experiment: Experiment, state: State, is_blind: bool) -> Iterator[Alert]:
    key, roles = experiment.key, {metric.key: metric.role for metric in experiment.metrics}
    harms = state.harms + (state.suspected_harms if experiment.pause_on_harm else [])
    caveat = " Health has an alarm, whose cause may be why." if state.alarm else ""
    for verdict, findings in (("worse", harms), ("better", state.wins)):
        for finding in findings:
            metric = finding.metric
            group, lift = (None, None) if is_blind else (finding.group, finding.lift)
            if roles.get(metric) != finding.role:  # The figures are from before an edit.
                continue
            is_guardrail = finding.role == "guardrail"
            what = "has a harmed guardrail" if is_guardrail else "has a decided goal"
            size = "" if lift is None else f" ({wording.lift(lift)})"
            yield _alert(
                "guardrail_harmed" if is_guardrail else "goal_decided",
                experiment,
                f"{key} {what}: {metric} is {verdict} in {group or 'one group'}{size}.{caveat}",
                "/results",
                {"metric": metric, "group": group, "verdict": verdict, "lift": lift},
                f"{metric}/{verdict}/{finding.group}",
            )
    if state.outcome == "no_effect":
        text = f"{key} has run as planned, and its goals show no effect."
        data = {"metric": None, "group": None, "verdict": "no_effect", "lift": None}
        yield _alert("goal_decided", experiment, text, "/results", data)


def _proposal_alert(row: Mapping[str, Any]) -> Alert:
    id, author, subjects = row["id"], row["author"], row["subjects"]
    text = f"{author} proposed a change to {named(subjects)}, which waits for approval."
    data = {"proposal_id": id, "actor": author, "subjects": subjects}
    return Alert("proposal", id, text, f"/proposals/{id}", data, row["created_at"])


def _review_alert(draw: Any) -> Alert:
    text = f"A review of {draw.experiment} waits for verdicts, from the sampler {draw.sampler}."
    data = {"experiment": draw.experiment, "draw_id": draw.id, "sampler": draw.sampler}
    return Alert("review_waiting", draw.id, text, f"/draws/{draw.id}", data, draw.frozen_at)
