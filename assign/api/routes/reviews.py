from typing import Literal

from flask import Response

from assign.api.downloads import DOWNLOAD, XLSX_DOWNLOAD, FormatQuery, download
from assign.api.endpoints import Call, Router
from assign.services.access.roles import Permission
from assign.services.fields import Model
from assign.services.reviews import previews, queue, reports, reviews, rulings, verdicts
from assign.services.reviews.reviews import ReviewChange, ReviewSettings
from assign.services.reviews.route_guard import Request, Tells, guarding
from assign.services.reviews.spreadsheets import report_workbook
from assign.services.samples.draws import NewDraw

route = Router("Reviews")

_DRAW = "/v1/draws/{draw_id}"


class ClaimQuery(Model):
    take_over: bool = False
    """Hands out the first gap, if there is one, even though someone else holds it."""


class ReportFormatQuery(Model):
    format: Literal["csv", "jsonl", "xlsx"] = "csv"


class Claim(Model):
    item: verdicts.Item | None
    """Null if every item is reviewed, or held by someone else."""


class VerdictList(Model):
    verdicts: list[verdicts.Verdict]


class Closing(reviews.Review):
    missing: reports.Missing


class DrawPlan(NewDraw):
    review: ReviewSettings = ReviewSettings()


@route("POST /v1/experiments/{key}/draws/preview", Permission.EDIT)
def preview_draw(call: Call, key: str, body: DrawPlan) -> previews.ReviewPreview:
    """What a blind reviewer would see of a draw, and which fields give the group away.

    It takes the body that would freeze the draw, and saves nothing.
    """
    samples = previews.samples_to_freeze(call.database, key, body)
    return previews.preview_review(call.database, samples, body.review)


@route(f"GET {_DRAW}/review", Permission.READ)
def get_review(call: Call, draw_id: str) -> reviews.Review:
    """A draw's review settings."""
    return reviews.get_review(call.database, draw_id)


@route(f"PATCH {_DRAW}/review", Permission.EDIT)
def change_review(call: Call, draw_id: str, body: ReviewChange) -> reviews.Review:
    """Change the instructions, verdicts, number of reviewers or what is hidden."""
    return reviews.change_review(call.database, call.actor, draw_id, body)


@route(f"POST {_DRAW}/claim", Permission.REVIEW)
def claim_item(call: Call, draw_id: str, query: ClaimQuery) -> Claim:
    """Take the next item to review.

    Until it has your verdict, asking again gives the same item and renews the claim.
    """
    item_id = queue.claim(call.database, call.actor, draw_id, take_over=query.take_over)
    item = verdicts.read_item(call.database, call.actor, draw_id, item_id) if item_id else None
    return Claim(item=item)


@route(f"DELETE {_DRAW}/claim", Permission.REVIEW, status=204)
def release_item(call: Call, draw_id: str) -> None:
    """Hand your item back."""
    queue.release(call.database, call.actor, draw_id)


@route(f"GET {_DRAW}/items/{{item_id}}", Permission.REVIEW)
def get_item(call: Call, draw_id: str, item_id: str) -> verdicts.Item:
    """An item. In an open, blind review, only one that was handed to you."""
    return verdicts.read_item(call.database, call.actor, draw_id, item_id)


@route(f"PUT {_DRAW}/items/{{item_id}}/verdict", Permission.REVIEW)
def give_verdict(
    call: Call, draw_id: str, item_id: str, body: verdicts.NewVerdict
) -> verdicts.Verdict:
    """Give or revise your verdict."""
    return verdicts.give_verdict(call.database, call.actor, draw_id, item_id, body)


@route(f"GET {_DRAW}/verdicts", Permission.READ)
def list_verdicts(call: Call, draw_id: str) -> VerdictList:
    """The verdicts. In an open, blind review, only yours."""
    return VerdictList(verdicts=verdicts.list_verdicts(call.database, call.actor, draw_id))


@route(f"GET {_DRAW}/verdicts/export", Permission.READ, responses=DOWNLOAD)
def export_verdicts(call: Call, draw_id: str, query: FormatQuery) -> Response:
    """The verdicts and notes as CSV or JSON Lines."""
    lines = reports.verdict_lines(call.database, call.actor, draw_id, query.format)
    return download(f"draw-{draw_id}-verdicts", query.format, lines)


@route(f"GET {_DRAW}/disputes", Permission.EDIT)
def list_disputes(call: Call, draw_id: str) -> rulings.Disputes:
    """The items on which reviewers disagree, with their rulings."""
    return rulings.list_disputes(call.database, draw_id)


@route(f"GET {_DRAW}/disputes/{{item_id}}", Permission.EDIT)
def get_dispute(call: Call, draw_id: str, item_id: str) -> rulings.DisputedItem:
    """A disputed item, with its events as reviewers saw them."""
    return rulings.read_dispute(call.database, draw_id, item_id)


@route(f"PUT {_DRAW}/items/{{item_id}}/ruling", Permission.EDIT)
def give_ruling(call: Call, draw_id: str, item_id: str, body: rulings.NewRuling) -> verdicts.Ruling:
    """Settle a disputed item, or revise its ruling."""
    return rulings.give_ruling(call.database, call.actor, draw_id, item_id, body)


@route(f"POST {_DRAW}/close", Permission.EDIT)
def close_draw(call: Call, draw_id: str) -> Closing:
    """End the review for good, and reveal its groups and verdicts."""
    review = reviews.close_review(call.database, call.actor, draw_id)
    return Closing(**dict(review), missing=reports.read_missing(call.database, draw_id))


@route(f"POST {_DRAW}/withdraw", Permission.EDIT)
def withdraw_draw(call: Call, draw_id: str, body: reviews.Withdrawal) -> reviews.Review:
    """Withdraw a draw that has no verdicts. It stays on the record."""
    return reviews.withdraw(call.database, call.actor, draw_id, body)


@route(f"GET {_DRAW}/report", Permission.READ)
def get_report(call: Call, draw_id: str) -> reports.Report:
    """Progress, rates for each group, and agreement between reviewers."""
    return reports.read_report(call.database, draw_id)


@route(f"GET {_DRAW}/report/export", Permission.READ, responses=XLSX_DOWNLOAD)
def export_report(call: Call, draw_id: str, query: ReportFormatQuery) -> Response:
    """The report's rates as CSV or JSON Lines, or all of the report as a spreadsheet."""
    if query.format == "xlsx":
        # Unlike the rates, it has each verdict's user and group.
        asked = Request(call.actor, call.role, f"GET {call.path}", Tells.DRAW, draw_id=draw_id)
        with guarding(call.database, asked):
            book = report_workbook(call.database, call.actor, draw_id)
        return download(f"draw-{draw_id}-report", query.format, iter([book]))
    lines = reports.rate_lines(call.database, draw_id, query.format)
    return download(f"draw-{draw_id}-report", query.format, lines)
