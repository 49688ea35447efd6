"""Reviewing one item at a time."""

from flask import redirect, request, url_for

from assign.services.access.roles import Permission
from assign.services.reviews import queue, reviews, verdicts
from assign_admin.forms.verdict_form import VerdictForm
from assign_admin.presenters import charts
from assign_admin.web import cookies, current
from assign_admin.web.routing import Answer, Pages

page = Pages()


@page("POST /draws/<draw_id>/claim", Permission.REVIEW)
def claim(draw_id: str) -> Answer:
    take_over = "take_over" in request.form
    if item_id := queue.claim(current.database(), current.actor(), draw_id, take_over=take_over):
        return _show(draw_id, item_id)
    overview = url_for("reviews.overview", draw_id=draw_id)
    return cookies.done("Nothing is left for you to review.", overview)


@page("GET POST /draws/<draw_id>/items/<item_id>", Permission.REVIEW)
def item(draw_id: str, item_id: str) -> Answer:
    database, reviewer = current.database(), current.actor()
    shown = verdicts.read_item(database, reviewer, draw_id, item_id)
    own = next((given for given in shown.verdicts if given.reviewer == reviewer), None)
    form = VerdictForm.over(own)
    if form.is_sent:
        with form.checking():
            _save(form, draw_id, item_id)
        if not form.errors:
            return _go_on(form["then"], draw_id, shown)
    review = reviews.get_review(database, draw_id)
    return form.render(
        "reviews/workbench.html",
        review=review,
        item=shown,
        own=own,
        colours=charts.group_colours(current.experiment(review.experiment)),
    )


def _save(form: VerdictForm, draw_id: str, item_id: str) -> None:
    """Going back and stopping save a chosen verdict too, but do not ask for one."""
    if form["then"] and "verdict" not in form.values:
        if form["note"]:
            cookies.write_notice("Your note is not saved, as it has no verdict. This tab keeps it.")
    elif new := form.change():
        verdicts.give_verdict(current.database(), current.actor(), draw_id, item_id, new)
        if form["then"]:
            cookies.write_notice("Your verdict is saved.")


def _go_on(then: str, draw_id: str, shown: verdicts.Item) -> Answer:
    if then == "stop":
        queue.release(current.database(), current.actor(), draw_id)
        return redirect(url_for("reviews.overview", draw_id=draw_id), 303)
    if then == "back":
        return _show(draw_id, shown.previous or shown.id)
    return _show(draw_id, shown.next) if shown.next else claim(draw_id)


def _show(draw_id: str, item_id: str) -> Answer:
    return redirect(url_for("workbench.item", draw_id=draw_id, item_id=item_id), 303)
