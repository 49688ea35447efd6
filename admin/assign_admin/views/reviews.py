"""Draws: listing, freezing, setting up, closing and withdrawing them."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from flask import render_template, request, url_for

from assign.errors import Conflict, Invalid
from assign.services.access.roles import Permission
from assign.services.fields import validate
from assign.services.reviews import previews, queue, reports, reviews, rulings, standing
from assign.services.reviews.reviews import ReviewChange, ReviewSettings
from assign.services.samples import draws
from assign.services.samples.exports import sample_lines
from assign_admin.forms import review_form
from assign_admin.forms.field_codecs import WHOLE
from assign_admin.forms.form import Form, RevisionForm
from assign_admin.views.listing import search
from assign_admin.web import cookies, current
from assign_admin.web.downloads import attachment
from assign_admin.web.paging import Paged
from assign_admin.web.routing import Answer, Pages

PAGE_SIZE = 15
MAX_WAITING = 9
# For each group: an hour or two of one reviewer's time.
USUAL_SIZE = 100
_HIDING = {"hidden_fields", "hide_group_names"}

page = Pages()


@page("GET /reviews", Permission.READ)
def index() -> Answer:
    key = request.args.get("experiment")
    experiment = current.experiment(key) if key else None
    found = reviews.list_draw_ids(current.database(), key or None)
    open_ids = [draw_id for draw_id, is_closed in found if not is_closed]
    paged = Paged(sorted(found, key=lambda draw: draw[1]), PAGE_SIZE)
    return render_template(
        "reviews/list.html",
        experiment=experiment,
        paged=paged,
        open_draws=len(open_ids),
        waiting=list(islice(_waiting(open_ids), MAX_WAITING)),
        standing_reviews=standing.list_standing(current.database(), key or None),
        rows=[queue.read_progress(current.database(), draw_id) for draw_id, _ in paged.shown],
    )


@page("GET /reviews/new", Permission.EDIT)
def choose() -> Answer:
    """A way to freeze a draw without first seeing its events beside their groups."""
    form = Form.submitted()
    found = [each for each in search(form["q"]) if review_form.samplers(each)]
    return form.render("reviews/choose.html", paged=Paged(found, PAGE_SIZE))


@page("GET POST /experiments/<key>/draws/new", Permission.EDIT)
def freeze(key: str) -> Answer:
    experiment, form = current.experiment(key), Form.submitted()
    samplers, phases = review_form.samplers(experiment), review_form.phases(form, experiment)
    if request.method != "POST":
        chosen = samplers.get(form["sampler"]) or next(iter(samplers.values()), None)
        size = min(chosen.size, USUAL_SIZE) if chosen else USUAL_SIZE
        form.values |= review_form.show_settings(ReviewSettings())
        form.values |= {"size": str(size), "sampler": chosen.key if chosen else ""}
    sample = {"sampler": form["sampler"], "size": form.get("size", WHOLE)}
    preview, kind = None, None
    with form.checking():
        if not samplers:
            raise Invalid("this experiment has no samplers; add one to it first", field="sampler")
        new = draws.NewDraw.model_validate(sample | review_form.days(form))
        current.worker().catch_up()
        samples = previews.samples_to_freeze(current.database(), key, new)
        preview, kind = review_form.preview(form, samples), samples.sampler.kind
    if review_form.is_saving(form):
        fields = review_form.read_settings(form)
        with form.checking():
            wanted = ReviewSettings(**fields | _as_previewed(preview))
            if not form.errors:
                review = reviews.freeze(current.database(), current.actor(), key, new, wanted)
                return cookies.done("The draw is frozen.", _overview(review.draw_id))
    options = {name: f"{name} (up to {each.size:,} per group)" for name, each in samplers.items()}
    return form.render(
        "reviews/freeze.html",
        experiment=experiment,
        options=options,
        phases=phases,
        preview=preview,
        kind=kind,
    )


@page("GET /draws/<draw_id>", Permission.READ)
def overview(draw_id: str) -> Answer:
    database = current.database()
    review, progress = queue.read_progress(database, draw_id)
    return render_template(
        "reviews/overview.html",
        review=review,
        progress=progress,
        manifest=draws.get_manifest(database, draw_id),
        looks=reports.read_looks(database, draw_id),
        disputes=rulings.list_disputes(database, draw_id) if current.can("EDIT") else None,
    )


@page("GET POST /draws/<draw_id>/settings", Permission.EDIT)
def settings(draw_id: str) -> Answer:
    review = reviews.get_review(current.database(), draw_id)
    shown = review_form.show_settings(review)
    fresh = RevisionForm(shown).opened_at(review.revision, shown)
    if review.hidden_fields == []:  # Not the same as an empty text, which leaves the choice open.
        fresh.values["listed.none"] = ""
    form = RevisionForm.submitted() if request.method == "POST" else fresh
    is_stale = form["revision"] != fresh["revision"] and review_form.is_saving(form)
    if is_stale:
        problem = "this was saved since you opened it; both changes are now here, so save again"
        form.rebase(fresh)
        form.fail(Conflict(problem))
    preview = None
    if not (review.started_at or review.closed_at):
        with form.checking():
            samples = draws.draw_samples(current.database(), draw_id)
            preview = review_form.preview(form, samples, review.frozen_at)
    if review_form.is_saving(form) and not is_stale:
        fields = review_form.read_settings(form) | _as_previewed(preview)
        if not form.touched(["visibility"]):  # Three choices cannot show all four pairs of flags.
            del fields["blind"], fields["show_ids"]
        # Once reviewing has begun, what the form leaves open has been chosen.
        fields = {k: v for k, v in fields.items() if v is not None or k not in _HIDING}
        with form.checking():
            change = ReviewChange(**fields, revision=review.revision)
            if not form.errors:
                reviews.change_review(current.database(), current.actor(), draw_id, change)
                return cookies.done("The settings are saved.", _overview(draw_id))
    return form.render("reviews/settings.html", review=review, preview=preview)


@page("POST /draws/<draw_id>/close", Permission.EDIT)
def close(draw_id: str) -> Answer:
    reviews.close_review(current.database(), current.actor(), draw_id)
    return cookies.done("The draw is closed.", url_for("reports.report", draw_id=draw_id))


@page("POST /draws/<draw_id>/withdraw", Permission.EDIT)
def withdraw(draw_id: str) -> Answer:
    withdrawal = validate(reviews.Withdrawal, Form.submitted().pick("reason"))
    reviews.withdraw(current.database(), current.actor(), draw_id, withdrawal)
    return cookies.done("The draw is withdrawn.", _overview(draw_id))


@page("GET /draws/<draw_id>/manifest.json", Permission.READ)
def manifest(draw_id: str) -> Answer:
    reviews.require_unsealed(reviews.get_review(current.database(), draw_id))
    text = draws.get_manifest(current.database(), draw_id).model_dump_json(indent=2)
    return attachment(f"draw-{draw_id}-manifest.json", [text])


@page("GET /draws/<draw_id>/events.csv", Permission.READ)
def events(draw_id: str) -> Answer:
    reviews.require_unsealed(reviews.get_review(current.database(), draw_id))
    samples = draws.draw_samples(current.database(), draw_id)
    return attachment(f"draw-{draw_id}-events.csv", sample_lines(samples, "csv"))


def _waiting(draw_ids: list[str]) -> Iterator[tuple[reviews.Review, int, int]]:
    """The draws that have work for whoever is signed in: items to review, disputes to rule on."""
    for draw_id in draw_ids:
        review, to_review = queue.count_waiting(current.database(), current.actor(), draw_id)
        may_rule = current.can("EDIT") and review.started_at
        to_rule = rulings.list_disputes(current.database(), draw_id).unruled if may_rule else 0
        if to_review or to_rule:
            yield review, to_review, to_rule


def _overview(draw_id: str) -> str:
    return url_for("reviews.overview", draw_id=draw_id)


def _as_previewed(preview: previews.ReviewPreview | None) -> dict[str, Any]:
    return preview.model_dump(include=_HIDING) if preview else {}
