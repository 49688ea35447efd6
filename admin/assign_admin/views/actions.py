"""The steps of an experiment's life. Each shows who is affected before it can be saved."""

from collections.abc import Callable
from typing import Any, NamedTuple

from flask import request, url_for

from assign.errors import Conflict, Invalid, NotFound
from assign.services.access.roles import Permission
from assign.services.config.records import Experiment
from assign_admin.forms import pending_changes
from assign_admin.forms.field_codecs import LINE, NUMBER, PROSE, optional
from assign_admin.forms.form import Form, RevisionForm
from assign_admin.views.results import figures_to_keep
from assign_admin.web import cookies, current
from assign_admin.web.routing import Answer, Pages


class Step(NamedTuple):
    status: str
    notice: str


_STEPS = {
    "start": Step("running", "The experiment is started."),
    "pause": Step("paused", "The experiment is paused."),
    "resume": Step("running", "The experiment is running again."),
    "archive": Step("archived", "It is archived."),
    "restore": Step("stopped", "It is restored, as a stopped experiment."),
}
_ALLOWED_STATUSES = {
    "start": ("draft",),
    "pause": ("running",),
    "resume": ("paused", "stopped"),
    "archive": ("draft", "running", "paused", "stopped"),
    "restore": ("archived",),
    "ramp": ("running", "paused"),
    "resume_ramp": ("running", "paused"),
    "reweight": ("running", "paused"),
    "restart": ("running", "paused"),
    "stop": ("running", "paused", "stopped"),
}

page = Pages()


@page("GET POST /experiments/<key>/status/<action>", Permission.EDIT)
def status(key: str, action: str) -> Answer:
    if action not in _STEPS:
        raise NotFound("there is no page at this address")
    experiment, step = current.experiment(key), _STEPS[action]
    return _act(
        experiment, action, RevisionForm(), lambda form: {"status": step.status}, step.notice
    )


@page("GET POST /experiments/<key>/ramp", Permission.EDIT)
def ramp(key: str) -> Answer:
    def read(form: Form) -> dict[str, Any]:
        return {"traffic": form.get("traffic", NUMBER)}

    experiment, first = current.experiment(key), RevisionForm()
    first.put("traffic", experiment.traffic, NUMBER)
    return _act(experiment, "ramp", first, read, "The traffic is changed.")


@page("GET POST /experiments/<key>/resume-ramp", Permission.EDIT)
def resume_ramp(key: str) -> Answer:
    experiment, notice = current.experiment(key), "The ramp plan is resumed."
    return _act(experiment, "resume_ramp", RevisionForm(), lambda _: {"resume_ramp": True}, notice)


@page("GET POST /experiments/<key>/reweight", Permission.EDIT)
def reweight(key: str) -> Answer:
    def read(form: Form) -> dict[str, Any]:
        # A colleague may have changed the groups meanwhile, so weights are matched by key.
        typed = {}
        for row in (f"groups[{index}]" for index in range(len(form.values))):
            if form[f"{row}.weight"] != form[f"{row}.opened"]:
                typed[form[f"{row}.key"]] = form[f"{row}.weight"]
        groups = []
        for index, group in enumerate(experiment.groups):
            row, stored = f"groups[{index}]", NUMBER.show(group.weight)
            fields = {"key": group.key, "opened": stored, "weight": typed.get(group.key, stored)}
            form.values |= {f"{row}.{name}": text for name, text in fields.items()}
            groups.append(dict(group) | {"weight": form.get(f"{row}.weight", NUMBER)})
        return {"groups": groups}

    experiment = current.experiment(key)
    return _act(experiment, "reweight", RevisionForm(), read, "The weights are changed.")


@page("GET POST /experiments/<key>/restart", Permission.EDIT)
def restart(key: str) -> Answer:
    experiment = current.experiment(key)
    notice = "The experiment has a new salt and a new phase."
    return _act(experiment, "restart", RevisionForm(), lambda form: {"restart": True}, notice)


@page("GET POST /experiments/<key>/stop", Permission.EDIT)
def stop(key: str) -> Answer:
    def read(form: Form) -> dict[str, Any]:
        winner, conclusion = form.get("winner", optional(LINE)), form.get("conclusion", PROSE)
        return {
            "status": "stopped",
            "winner": winner,
            "winner_for": form["winner_for"] or None,
            "conclusion": conclusion,
            "free_layer": bool(form["free_layer"]),
        }

    experiment, first = current.experiment(key), RevisionForm()
    first.put("winner", experiment.winner or request.args.get("winner"), optional(LINE))
    audience = experiment.winner_for or ("everyone" if experiment.winner else "audience")
    first.put("winner_for", audience, LINE)
    first.put("conclusion", experiment.conclusion, PROSE)
    notice = "It is stopped, and the decision is recorded."
    return _act(experiment, "stop", first, read, notice, sheet=figures_to_keep(experiment))


def _act(
    experiment: Experiment,
    action: str,
    first: RevisionForm,
    read: Callable[[Form], dict[str, Any]],
    notice: str,
    **context: object,
) -> Answer:
    key, revision = experiment.key, experiment.revision
    form = first.opened_at(revision, [name for name in first.values if ":" not in name])
    if request.method == "POST":
        form = RevisionForm.submitted()
    missed = pending_changes.missed_changes("experiment", key, revision, form)
    is_saving, is_unseen = form["do"] == "save", False
    if is_saving and missed:
        form.rebase(first)
    changes, pending = read(form), None
    if experiment.status in _ALLOWED_STATUSES[action]:
        pending = pending_changes.prepare(key, form, changes)
    else:
        verb = "resume the ramp plan of" if action == "resume_ramp" else action
        problem = f"you cannot {verb} this experiment, as its status is {experiment.status}"
        if request.method != "POST":
            raise Conflict(problem)
        form.fail(Conflict(problem))  # A colleague changed the status, and what was typed stays.
    if is_saving and not missed:
        if action == "stop" and not form["conclusion"].strip():
            form.fail(Invalid("say what was decided, and why", field="conclusion"))
        elif pending and form["previewed"] == pending.digest:
            with form.checking():
                pending.save(form, revision)
                return cookies.done(notice, url_for("experiment.overview", key=key))
        else:
            is_unseen = pending is not None
    return form.render(
        "experiments/action.html",
        experiment=experiment,
        action=action,
        pending=pending,
        missed=missed,
        is_unseen=is_unseen,
        **context,
    )
