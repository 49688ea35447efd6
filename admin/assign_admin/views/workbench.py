"""Reviewing one item at a time."""

from flask import redirect, request, url_for

from assign.errors import Invalid
from assign.services.access.roles import Permission
from assign.services.reviews import queue, verdicts
from assign_admin.forms.form import Form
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


@page("POST /draws/<draw_id>/release", Permission.REVIEW)
def release(draw_id: str) -> Answer:
    queue.release(current.database(), current.actor(), draw_id)
    return redirect(url_for("reviews.overview", draw_id=draw_id), 303)


@page("GET POST /draws/<draw_id>/items/<item_id>", Permission.REVIEW)
def item(draw_id: str, item_id: str) -> Answer:
    database, reviewer = current.database(), current.actor()
    shown = verdicts.read_item(database, reviewer, draw_id, item_id)
    own = next((given for given in shown.verdicts if given.reviewer == reviewer), None)
    # A skip is the empty choice, which differs from no choice.
    form = Form({"verdict": own.verdict or "", "note": own.note} if own else {})
    if request.method == "POST":
        form = Form.submitted()
        with form.checking():
            if "verdict" not in form.values:
                raise Invalid("choose a verdict, or Skip")
            new = verdicts.NewVerdict(verdict=form["verdict"] or None, note=form["note"])
            verdicts.give_verdict(database, reviewer, draw_id, item_id, new)
        if not form.errors:
            return _show(draw_id, shown.next) if shown.next else claim(draw_id)
    review, progress = queue.read_progress(database, draw_id)
    return form.render(
        "reviews/workbench.html",
        review=review,
        progress=progress,
        item=shown,
        own=own,
        colours=charts.group_colours(current.experiment(review.experiment)),
    )


def _show(draw_id: str, item_id: str) -> Answer:
    return redirect(url_for("workbench.item", draw_id=draw_id, item_id=item_id), 303)
