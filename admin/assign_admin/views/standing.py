"""Standing reviews: setting one up, and its rates over the weeks."""

from typing import Any

from flask import render_template, request, url_for

from assign.errors import Conflict
from assign.services.access.roles import Permission
from assign.services.reviews import previews, standing, trends
from assign.services.reviews.previews import ReviewPreview
from assign.services.reviews.standing import NewStanding, StandingChange, StandingSettings
from assign.services.samples.draws import NewDraw
from assign_admin.forms import review_form
from assign_admin.forms.field_codecs import WHOLE
from assign_admin.forms.form import Form, RevisionForm
from assign_admin.presenters import charts
from assign_admin.presenters.trends import main_rates, rate_charts
from assign_admin.web import cookies, current
from assign_admin.web.paging import Paged
from assign_admin.web.routing import Answer, Pages

PAGE_SIZE = 26

page = Pages()


@page("GET POST /experiments/<key>/standing-reviews/new", Permission.EDIT)
def create(key: str) -> Answer:
    experiment, form = current.experiment(key), Form.submitted()
    if request.method != "POST":
        usual = StandingSettings()
        form.values = _show(usual)
        for sampler in experiment.samplers[:1]:
            form.values |= {"sampler": sampler.key, "size": str(min(usual.size, sampler.size))}
    preview, kind = _preview(form, key, form["sampler"])
    if review_form.is_saving(form):
        schedule = form.pick("sampler", "weekday") | {"starts_on": form["starts_on"] or None}
        with form.checking():
            new = NewStanding(**_read(form, preview) | schedule)
            if not form.errors:
                current.worker().catch_up()
                made = standing.create_standing(current.database(), current.actor(), key, new)
                return cookies.done("The standing review is set up.", _page(made.id))
    return form.render(
        "reviews/standing_form.html",
        experiment=experiment,
        standing=None,
        samplers={sampler.key: sampler.key for sampler in experiment.samplers},
        weekdays={day: day.capitalize() for day in standing.WEEKDAYS},
        preview=preview,
        kind=kind,
    )


@page("GET /standing-reviews/<standing_id>", Permission.READ)
def show(standing_id: str) -> Answer:
    database = current.database()
    found = standing.get_standing(database, standing_id)
    paged = Paged(range(trends.count_weeks(database, standing_id)), PAGE_SIZE)
    wanted = trends.WeekRange(offset=paged.first - 1, limit=PAGE_SIZE)
    weeks = trends.read_trend(database, standing_id, wanted).weeks
    return render_template(
        "reviews/standing.html",
        standing=found,
        paged=paged,
        weeks=weeks,
        main_rates=main_rates,
        rate_charts=rate_charts(weeks),
        colours=charts.group_colours(current.experiment(found.experiment)),
    )


@page("GET POST /standing-reviews/<standing_id>/settings", Permission.EDIT)
def settings(standing_id: str) -> Answer:
    found = standing.get_standing(current.database(), standing_id)
    shown = _show(found)
    fresh = RevisionForm(shown).opened_at(found.revision, shown)
    if found.hidden_fields == []:  # Not the same as an empty text, which leaves the choice open.
        fresh.values["listed.none"] = ""
    form = RevisionForm.submitted() if request.method == "POST" else fresh
    is_stale = form["revision"] != fresh["revision"] and review_form.is_saving(form)
    if is_stale:
        form.rebase(fresh)
        form.fail(Conflict("a colleague has saved; both changes are now here, so save again"))
    preview, kind = _preview(form, found.experiment, found.sampler)
    if review_form.is_saving(form) and not is_stale:
        with form.checking():
            change = StandingChange(**_read(form, preview), revision=found.revision)
            if not form.errors:
                standing.change_standing(current.database(), current.actor(), standing_id, change)
                return cookies.done("Saved for the weeks to come.", _page(standing_id))
    return form.render(
        "reviews/standing_form.html",
        experiment=current.experiment(found.experiment),
        standing=found,
        preview=preview,
        kind=kind,
    )


@page("POST /standing-reviews/<standing_id>/end", Permission.EDIT)
def end(standing_id: str) -> Answer:
    standing.end_standing(current.database(), current.actor(), standing_id)
    return cookies.done("The standing review has ended.", _page(standing_id))


def _show(settings: StandingSettings) -> dict[str, str]:
    return review_form.show_settings(settings) | {"size": str(settings.size)}


def _read(form: Form, preview: ReviewPreview | None) -> dict[str, Any]:
    fields = review_form.read_settings(form) | {"size": form.get("size", WHOLE)}
    if preview and preview.fields:
        # Left as suggested, the fields are found anew each week, so that a new one is hidden too.
        suggested = {field.path for field in preview.fields if field.suggested}
        is_chosen = set(preview.hidden_fields) != suggested
        fields["hidden_fields"] = preview.hidden_fields if is_chosen else None
    return fields


def _preview(form: Form, key: str, sampler: str) -> tuple[ReviewPreview | None, str | None]:
    """Of the events so far, with the sampler's kind. Those of the weeks to come will be others."""
    with form.checking():
        new = NewDraw(sampler=sampler, size=form.get("size", WHOLE))
        samples = previews.samples_to_freeze(current.database(), key, new)
        preview = review_form.preview(form, samples).model_copy(update={"known_items": 0})
        return preview, samples.sampler.kind
    return None, None


def _page(standing_id: str) -> str:
    return url_for("standing.show", standing_id=standing_id)
