"""The fields that choose a sample's days and phase, and those that set up its review."""

from datetime import datetime
from typing import Any

from flask import request

from assign.errors import Invalid
from assign.services.config.records import Experiment
from assign.services.config.settings.sampler_settings import StoredSampler
from assign.services.reviews.previews import ReviewPreview, preview_review
from assign.services.reviews.reviews import MAX_VERDICTS, ReviewSettings
from assign.services.samples.answers import Samples
from assign_admin.forms.field_codecs import WHOLE
from assign_admin.forms.form import Form
from assign_admin.web import current

ALL_PHASES = "all"

_NAME_CHOICES = {"": None, "hide": True, "show": False}


def samplers(experiment: Experiment) -> dict[str, StoredSampler]:
    """Retired ones last: they keep their samples."""
    return {sampler.key: sampler for sampler in experiment.samplers + experiment.retired_samplers}


def days(form: Form) -> dict[str, str | None]:
    phase = None if form["phase"] == ALL_PHASES else form["phase"] or None
    return {name: form[name] or None for name in ("from", "to")} | {"phase": phase}


def phases(form: Form, experiment: Experiment) -> dict[str, str]:
    """The choices, if there is more than one phase. The current one is chosen unless another is."""
    if experiment.phase == 1:
        return {}
    form.values["phase"] = form["phase"] or str(experiment.phase)
    numbers = range(experiment.phase, 0, -1)
    return {str(number): f"Phase {number}" for number in numbers} | {ALL_PHASES: "All phases"}


def show_settings(settings: ReviewSettings) -> dict[str, str]:
    return {
        "title": settings.title,
        "instructions": settings.instructions,
        "verdicts": "\n".join(settings.verdicts),
        "reviewers_per_item": str(settings.reviewers_per_item),
        "visibility": "open" if not settings.blind else "ids" if settings.show_ids else "blind",
        "hidden_fields": "\n".join(settings.hidden_fields or ()),
        "hide_group_names": {None: "", True: "hide", False: "show"}[settings.hide_group_names],
    }


def read_settings(form: Form) -> dict[str, Any]:
    verdicts = [line.strip() for line in form["verdicts"].splitlines() if line.strip()]
    if not 2 <= len(verdicts) <= MAX_VERDICTS:
        form.fail(Invalid(f"needs 2 to {MAX_VERDICTS} verdicts, one to a line", field="verdicts"))
    return {
        "title": form["title"].strip(),
        "instructions": form["instructions"].strip(),
        "verdicts": verdicts,
        "reviewers_per_item": form.get("reviewers_per_item", WHOLE),
    } | _read_visibility(form)


def is_saving(form: Form) -> bool:
    """The form is also posted to redraw its preview."""
    return request.method == "POST" and form["do"] != "look"


def preview(form: Form, samples: Samples, frozen_at: datetime | None = None) -> ReviewPreview:
    """A field that the form had not yet listed starts out ticked if it names the group."""
    settings = ReviewSettings(**_read_visibility(form))
    shown = preview_review(current.database(), samples, settings, frozen_at)
    listed = _values(form, "listed.")
    new = [field.path for field in shown.fields if field.suggested and field.path not in listed]
    if not (listed and new):
        return shown
    settings = settings.model_copy(update={"hidden_fields": shown.hidden_fields + new})
    return preview_review(current.database(), samples, settings, frozen_at)


def _read_visibility(form: Form) -> dict[str, Any]:
    """The fields to hide are ticked where the form has a preview, and typed where it has none."""
    typed = [line.strip() for line in form["hidden_fields"].splitlines() if line.strip()]
    return {
        "blind": form["visibility"] != "open",
        "show_ids": form["visibility"] == "ids",
        "hidden_fields": _values(form, "hide.") if _values(form, "listed.") else typed or None,
        "hide_group_names": _NAME_CHOICES.get(form["hide_group_names"]),
    }


def _values(form: Form, prefix: str) -> list[str]:
    return sorted(value for name, value in form.values.items() if name.startswith(prefix))
