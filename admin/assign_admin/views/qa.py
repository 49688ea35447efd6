"""Overrides, and trying a user without logging anything."""

from datetime import UTC, datetime
from typing import Any

from flask import url_for

from assign.engine import units
from assign.engine.meanings import Meaning
from assign.engine.targeting import attribute_names
from assign.engine.user_ids import user_id_text
from assign.errors import Conflict, Invalid
from assign.services.access.roles import Permission
from assign.services.config import experiments
from assign.services.config.explanations import explain_as_if_live, explain_decision
from assign.services.config.records import Experiment
from assign.services.config.settings.experiment_settings import ExperimentChange, Override
from assign_admin.forms.field_codecs import ATTRIBUTE, PROSE, TIME, USER_ID
from assign_admin.forms.form import Form, digest
from assign_admin.web import cookies, current
from assign_admin.web.paging import Paged
from assign_admin.web.routing import Answer, Pages

PAGE_SIZE = 25

page = Pages()


@page("GET /experiments/<key>/qa", Permission.READ)
def index(key: str) -> Answer:
    return _show(current.experiment(key), Form.submitted(), Form())


@page("POST /experiments/<key>/overrides", Permission.EDIT)
def add_override(key: str) -> Answer:
    experiment, form = current.experiment(key), Form.submitted()
    with form.checking():
        override = Override(
            user_id=form.get("user_id", USER_ID),
            group=form["group"],
            expires_at=form.get("expires_at", TIME),
        )
        if override.expires_at and override.expires_at <= (now := datetime.now(UTC)):
            raise Invalid(f"has already passed: it is {now:%H:%M} in UTC now", field="expires_at")
        if any(other.user_id == override.user_id for other in experiment.overrides):
            raise Conflict("this user has an override; remove that one first", field="user_id")
        if not form.errors:
            _save(experiment, [override, *experiment.overrides])
            return cookies.done("The override is added.", url_for("qa.index", key=key))
    return _show(experiment, Form(), form)


@page("POST /experiments/<key>/overrides/remove", Permission.EDIT)
def remove_override(key: str) -> Answer:
    experiment, chosen = current.experiment(key), Form.submitted()["override"]
    kept = [override for override in experiment.overrides if _handle(override) != chosen]
    if len(kept) == len(experiment.overrides):
        raise Conflict("this override has already been changed or removed")
    _save(experiment, kept)
    return cookies.done("The override is removed.", url_for("qa.index", key=key))


def _handle(override: Override) -> str:
    """Names one override as it was shown, whatever characters its user id holds."""
    return digest(dict(override))


def _save(experiment: Experiment, overrides: list[Override]) -> None:
    reason = Form.submitted().get("reason", PROSE)
    change = ExperimentChange(revision=experiment.revision, overrides=overrides, reason=reason)
    experiments.change_experiment(current.database(), current.actor(), experiment.key, change)


def _show(experiment: Experiment, trial: Form, form: Form) -> Answer:
    supplied = {Meaning.USER_ID.value}.intersection(experiment.meanings or ())
    names = sorted(attribute_names(experiment.targeting, frozenset(supplied)))
    if experiment.unit != units.USER_ID:
        names = list(dict.fromkeys([experiment.unit, *names]))
    outcome: dict[str, Any] = {}
    if "user" in trial.values:
        with trial.checking():
            outcome = _try(experiment, trial, names)
    form.status = max(form.status, trial.status)
    return form.render(
        "experiments/qa.html",
        experiment=experiment,
        trial=trial,
        names=names,
        outcome=outcome,
        paged=Paged(experiment.overrides, PAGE_SIZE),
        handle=_handle,
        groups={group.key: group.key for group in experiment.groups},
        now=datetime.now(UTC),
    )


def _try(experiment: Experiment, trial: Form, names: list[str]) -> dict[str, Any]:
    user_id = user_id_text(trial.get("user", USER_ID), "user")
    typed = {name: trial.get(f"attribute.{name}", ATTRIBUTE) for name in names}
    attributes = {name: value for name, value in typed.items() if value is not None}
    if trial.errors:
        return {}
    now = explain_decision(current.database(), experiment.key, user_id, attributes)
    if experiment.state == "running":
        return {"decision": now, "steps": now.steps}
    decision, steps = explain_as_if_live(experiment, user_id, attributes)
    return {"decision": decision, "steps": steps, "now": now}
