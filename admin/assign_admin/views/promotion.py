"""Taking an experiment's settings from one store to another, as from staging to production."""

from io import BytesIO

from flask import render_template, request, url_for

from assign.errors import AssignError, Conflict, Invalid
from assign.services.access.roles import Permission
from assign.services.config.transfer.config_files import (
    Applied,
    ConfigFile,
    apply_config,
    without_status,
)
from assign.services.config.transfer.promotion import export_experiment
from assign.services.fields import Model, Prose, validate
from assign.services.json_input import read_json_file
from assign_admin.forms.form import Form
from assign_admin.forms.pending_changes import shown_edits
from assign_admin.web import cookies, current
from assign_admin.web.downloads import attachment
from assign_admin.web.routing import Answer, Pages

page = Pages()


class _Reason(Model):
    reason: Prose


@page("GET /experiments/<key>/promote", Permission.EDIT)
def export(key: str) -> Answer:
    experiment = current.experiment(key)
    return render_template("promotion/export.html", experiment=experiment, text=_exported(key))


@page("GET /experiments/<key>/settings.json", Permission.EDIT)
def download(key: str) -> Answer:
    return attachment(f"{key}.json", [_exported(key)])


@page("GET POST /apply", Permission.EDIT)
def apply() -> Answer:
    form = Form.submitted() if request.method == "POST" else Form()
    if form["do"] not in ("preview", "save"):
        return form.render("promotion/apply.html")
    with form.checking():
        file = _read(form)
        if form["do"] == "save" and (done := _save(form, file)):
            return done
        trial = _apply(form, file, dry_run=True)
        return form.render("promotion/review.html", trial=trial, edits=shown_edits(trial.edits))
    return form.render("promotion/apply.html")


def _exported(key: str) -> str:
    return export_experiment(current.database(), key).model_dump_json(indent=2) + "\n"


def _read(form: Form) -> ConfigFile:
    """A file that was chosen takes the place of the text, which the next page carries on."""
    chosen = request.files.get("file")
    if not chosen and not form["text"].strip():
        raise Invalid("paste the settings, or choose their file", field="text")
    content = chosen.read() if chosen else form["text"].encode()
    try:
        file = validate(ConfigFile, read_json_file(BytesIO(content)))
    except AssignError as error:
        raise Invalid(str(error), field="text") from error
    if chosen:
        form.values["text"] = file.model_dump_json()
    return without_status(file) if form["keep_status"] else file


def _save(form: Form, file: ConfigFile) -> Answer | None:
    """None if the store is no longer as the preview found it."""
    try:
        edits = _apply(form, file, dry_run=False).edits
    except Conflict as error:
        if error.code != "stale_preview":
            raise
        form.fail(Conflict("nothing was saved, as the store has changed; check it again"))
        return None
    keys = [edit.after.key for edit in edits if edit.after.kind == "experiment"]
    url = (
        url_for("experiment.overview", key=keys[0]) if len(keys) == 1 else url_for("listing.index")
    )
    return cookies.done("The settings are applied.", url)


def _apply(form: Form, file: ConfigFile, *, dry_run: bool) -> Applied:
    reason = validate(_Reason, form.pick("reason")).reason
    return apply_config(
        current.database(),
        current.actor(),
        file,
        reason=reason,
        confirm_moves=True,
        dry_run=dry_run,
        basis=None if dry_run else form["previewed"],
    )
