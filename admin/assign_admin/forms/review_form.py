"""The fields that choose a sample's days, and those that set up its review."""

from typing import Any

from assign.errors import Invalid
from assign.services.config.records import Experiment
from assign.services.config.sampler_settings import StoredSampler
from assign.services.reviews.reviews import MAX_VERDICTS, ReviewSettings
from assign_admin.forms.field_codecs import WHOLE
from assign_admin.forms.form import Form


def samplers(experiment: Experiment) -> dict[str, StoredSampler]:
    """Retired ones last: they keep their samples."""
    return {sampler.key: sampler for sampler in experiment.samplers + experiment.retired_samplers}


def days(form: Form) -> dict[str, str | None]:
    return {name: form[name] or None for name in ("from", "to")}


def show_settings(settings: ReviewSettings) -> dict[str, str]:
    return {
        "title": settings.title,
        "instructions": settings.instructions,
        "verdicts": "\n".join(settings.verdicts),
        "reviewers_per_item": str(settings.reviewers_per_item),
        "visibility": "open" if not settings.blind else "ids" if settings.show_ids else "blind",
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
        "blind": form["visibility"] != "open",
        "show_ids": form["visibility"] == "ids",
    }
