"""Creating, cloning and editing an experiment."""

from datetime import UTC, datetime

from flask import request, url_for

from assign.engine.units import USER_ID
from assign.errors import Invalid
from assign.services.access.roles import Permission
from assign.services.config import experiments
from assign.services.config.attachments import shared_unit
from assign.services.config.edits import REACH_NO_USER
from assign.services.config.records import Experiment, Holdout, Layer
from assign.services.config.settings.experiment_settings import (
    ExperimentSettings,
    Group,
    NewExperiment,
)
from assign.services.results.plans import phase_plan
from assign_admin.forms import pending_changes, sample_size_form
from assign_admin.forms.experiment_form import SETTINGS, ExperimentForm
from assign_admin.forms.field_codecs import NUMBER
from assign_admin.presenters import conditions, formats
from assign_admin.views.layers import percent_free
from assign_admin.web import cookies, current
from assign_admin.web.routing import Answer, Pages

_SAVED_WITHOUT_PREVIEW = REACH_NO_USER - {"samplers"}

page = Pages()


# Not under /experiments/, where any word may be a key.
@page("GET POST /new-experiment", Permission.EDIT)
def create() -> Answer:
    if request.method != "POST":
        form = _first_form(request.args.get("from"))
        for name in ("planned_units", "unit"):  # From the calculator.
            form.values[name] = request.args.get(name) or form[name]
        return _show(form)
    form = ExperimentForm.submitted()
    if form["do"] == "save":
        with form.checking():
            given = form.read(SETTINGS)
            if given.get("ramp_plan") and given["traffic"] == 100:  # The field's default.
                del given["traffic"]
            settings = NewExperiment(key=form["key"].strip(), **given)
            if settings.key in current.experiments():
                raise Invalid("another experiment has this key", field="key")
            if not form.errors:
                experiments.create_experiment(current.database(), current.actor(), settings)
                return _done("Saved as a draft. Nobody is in it until you start it.", settings.key)
    return _show(form)


@page("GET POST /experiments/<key>/edit", Permission.EDIT)
def edit(key: str) -> Answer:
    experiment = current.experiment(key)
    if request.method != "POST":
        return _show(ExperimentForm.editing(experiment), experiment)
    form = ExperimentForm.submitted()
    if form["do"] != "save":
        return _show(form, experiment)
    touched = form.touched(SETTINGS)
    if not touched:
        return _done("Nothing was changed.", key)
    if missed := pending_changes.missed_changes("experiment", key, experiment.revision, form):
        form.rebase(ExperimentForm.editing(experiment))
        return _show(form, experiment, missed=missed)
    if pending := pending_changes.prepare(key, form, form.read(touched)):
        affects_users = experiment.status != "draft" and set(touched) - _SAVED_WITHOUT_PREVIEW
        if affects_users and form["previewed"] != pending.digest:
            return form.render("experiments/review.html", experiment=experiment, pending=pending)
        with form.checking():
            pending.save(form, experiment.revision)
            return _done("Your changes are saved.", key)
    return _show(form, experiment)


def _first_form(original_key: str | None) -> ExperimentForm:
    if original_key:
        original = current.experiment(original_key)
        settings = original.document() | {
            "key": f"{original.key}-copy",
            "name": original.name and f"{original.name} (copy)",
            "start_at": None,
            "end_at": None,
        }
    else:
        halves = [Group(key="control", weight=50), Group(key="treatment", weight=50)]
        settings = ExperimentSettings(groups=halves).model_dump(mode="json") | {"key": ""}
    return ExperimentForm.new(settings | {"owner": current.account().label})


def _show(form: ExperimentForm, experiment: Experiment | None = None, **context: object) -> Answer:
    form.values = sample_size_form.DEFAULTS | form.values
    form.rearrange(form["do"])
    layers, members = current.records(Layer), current.members(Layer)
    holdouts, held = current.records(Holdout), current.members(Holdout)
    free = {layer.key: percent_free(members[layer.key]) for layer in layers}
    return form.render(
        "experiments/edit.html",
        experiment=experiment,
        operators=conditions.OPERATOR_WORDS,
        layers={
            layer.key: _choice(layer, members, f"{formats.percent(free[layer.key], 2)} free")
            for layer in layers
        },
        holdouts={h.key: _choice(h, held, formats.percent(h.traffic, 4)) for h in holdouts},
        metrics={key: metric.name or key for key, metric in current.config().metrics.items()},
        plan=_plan(form, holdouts, experiment) if form["do"] == "plan" else None,
        **context,
    )


def _choice(record: Layer | Holdout, members: dict[str, list[Experiment]], size: str) -> str:
    unit = shared_unit(record, members[record.key])
    return f"{record.key} ({size}{'' if unit in (None, USER_ID) else f', by {unit}'})"


def _plan(
    form: ExperimentForm, holdouts: list[Holdout], experiment: Experiment | None
) -> sample_size_form.SampleSize | None:
    """Also puts the size into the form's `planned_units`."""
    rows = sorted(form.rows("groups"), key=lambda row: form[f"{row}.key"] != form["control"])
    held = sum(holdout.traffic for holdout in holdouts if holdout.key == form["holdout"])
    roles = [form[f"{row}.role"] for row in form.rows("metrics")]
    size = sample_size_form.calculate(
        form,
        [form.get(f"{row}.weight", NUMBER) for row in rows],
        (form.get("traffic", NUMBER) or 0) * (1 - held / 100),
        goals=roles.count("goal") or 1,
        has_planned_end=_has_planned_end(form, experiment),
    )
    if size:
        form.values["planned_units"] = formats.number(sum(size.units))
    return size


def _has_planned_end(form: ExperimentForm, experiment: Experiment | None) -> bool:
    if experiment:
        with current.database().read() as connection:
            planned = phase_plan(connection, experiment, experiment.phase, datetime.now(UTC))
        if planned.began_at:
            return planned.plan.has_planned_end and not form.touched(["end_at"])
    return bool(form["end_at"])


def _done(notice: str, key: str) -> Answer:
    return cookies.done(notice, url_for("experiment.overview", key=key))
