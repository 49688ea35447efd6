"""The queue of disputes, and ruling on one at a time."""

from flask import redirect, render_template, url_for

from assign.services.access.roles import Permission
from assign.services.reviews import reviews, rulings
from assign_admin.forms.verdict_form import VerdictForm
from assign_admin.web import cookies, current
from assign_admin.web.paging import Paged
from assign_admin.web.routing import Answer, Pages

PAGE_SIZE = 50

page = Pages()


@page("GET /draws/<draw_id>/disputes", Permission.EDIT)
def index(draw_id: str) -> Answer:
    queue = rulings.list_disputes(current.database(), draw_id)
    return render_template(
        "reviews/disputes.html",
        review=reviews.get_review(current.database(), draw_id),
        queue=queue,
        paged=Paged(queue.disputes, PAGE_SIZE),
    )


@page("GET POST /draws/<draw_id>/disputes/<item_id>", Permission.EDIT)
def item(draw_id: str, item_id: str) -> Answer:
    database = current.database()
    shown = rulings.read_dispute(database, draw_id, item_id)
    form = VerdictForm.over(shown.ruling)
    if form.is_sent:
        with form.checking():
            if typed := form.change():
                new = rulings.NewRuling(**dict(typed), replace=shown.ruling is not None)
                rulings.give_ruling(database, current.actor(), draw_id, item_id, new)
    queue = rulings.list_disputes(database, draw_id)
    onward = queue.next_unruled(after=item_id)
    if form.is_sent and not form.errors:
        if onward:
            return redirect(url_for("rulings.item", draw_id=draw_id, item_id=onward), 303)
        overview = url_for("reviews.overview", draw_id=draw_id)
        return cookies.done("Every dispute has a ruling.", overview)
    review = reviews.get_review(database, draw_id)
    return form.render("reviews/ruling.html", review=review, item=shown, queue=queue, onward=onward)
