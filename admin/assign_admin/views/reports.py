"""A draw's report, and its verdicts."""

from collections import Counter

from flask import render_template, request

from assign.services.access.roles import Permission
from assign.services.reviews import reports, reviews, rulings
from assign.services.reviews.spreadsheets import report_workbook
from assign.services.reviews.verdicts import list_verdicts
from assign.services.samples.draws import get_manifest
from assign_admin.presenters import charts
from assign_admin.web import current
from assign_admin.web.downloads import attachment
from assign_admin.web.paging import Paged
from assign_admin.web.routing import Answer, Pages

PAGE_SIZE = 50
MAX_NOTES = 20

page = Pages()


@page("GET /draws/<draw_id>/report", Permission.READ)
def report(draw_id: str) -> Answer:
    database = current.database()
    found = reports.read_report(database, draw_id)
    given = list_verdicts(database, current.actor(), draw_id) if found.results else []
    may_see_disputes = found.results or current.can("EDIT")
    notes = [verdict for verdict in given if verdict.note]
    return render_template(
        "reviews/report.html",
        **dict(found),
        manifest=get_manifest(database, draw_id),
        colours=charts.group_colours(current.experiment(found.review.experiment)),
        notes=notes[:MAX_NOTES],
        note_count=len(notes),
        disputes=rulings.list_disputes(database, draw_id) if may_see_disputes else None,
    )


@page("GET /draws/<draw_id>/verdicts", Permission.READ)
def verdicts(draw_id: str) -> Answer:
    review = reviews.get_review(current.database(), draw_id)
    given = list_verdicts(current.database(), current.actor(), draw_id)
    said = {(each.item, each.verdict) for each in given if each.verdict is not None}
    opinions = Counter(item for item, _ in said)
    # The prefix keeps a verdict's name apart from the other views.
    views = {
        "": ("All", given),
        **{f"is:{v}": (v, [e for e in given if e.verdict == v]) for v in review.verdicts},
        "skipped": ("Skipped", [each for each in given if each.verdict is None]),
        "noted": ("With a note", [each for each in given if each.note]),
        "disputed": (
            "Disputed",
            sorted((e for e in given if opinions[e.item] > 1), key=lambda each: each.item),
        ),
    }
    view = request.args.get("show", "")
    view = view if view in views else ""
    return render_template(
        "reviews/verdicts.html",
        review=review,
        views=views,
        view=view,
        paged=Paged(views[view][1], PAGE_SIZE),
        colours=charts.group_colours(current.experiment(review.experiment)),
    )


@page("GET /draws/<draw_id>/report.xlsx", Permission.READ)
def spreadsheet(draw_id: str) -> Answer:
    book = report_workbook(current.database(), current.actor(), draw_id)
    return attachment(f"draw-{draw_id}-report.xlsx", [book])


@page("GET /draws/<draw_id>/report.csv", Permission.READ)
def rates_csv(draw_id: str) -> Answer:
    lines = reports.rate_lines(current.database(), draw_id, "csv")
    return attachment(f"draw-{draw_id}-report.csv", lines)


@page("GET /draws/<draw_id>/verdicts.csv", Permission.READ)
def verdicts_csv(draw_id: str) -> Answer:
    lines = reports.verdict_lines(current.database(), current.actor(), draw_id, "csv")
    return attachment(f"draw-{draw_id}-verdicts.csv", lines)
