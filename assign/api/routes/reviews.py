from flask import Response

from assign.api.downloads import DOWNLOAD, FormatQuery, download
from assign.api.endpoints import Call, Router
from assign.services.access.roles import Permission
from assign.services.fields import Model
from assign.services.reviews import queue, reports, reviews, verdicts
from assign.services.reviews.reviews import ReviewChange

route = Router("Reviews")

_DRAW = "/v1/draws/{draw_id}"


class ClaimQuery(Model):
    take_over: bool = False
    """Hands out the first gap, if there is one, even though someone else holds it."""


class Claim(Model):
    item: verdicts.Item | None
    """Null if every item is reviewed, or held by someone else."""


class VerdictList(Model):
    verdicts: list[verdicts.Verdict]


@route(f"GET {_DRAW}/review", Permission.READ)
def get_review(call: Call, draw_id: str) -> reviews.Review:
    """A draw's review settings."""
    return reviews.get_review(call.database, draw_id)


@route(f"PATCH {_DRAW}/review", Permission.REVIEW)
def change_review(call: Call, draw_id: str, body: ReviewChange) -> reviews.Review:
    """Change the instructions, verdicts or number of reviewers."""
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


@route(f"POST {_DRAW}/close", Permission.REVIEW)
def close_draw(call: Call, draw_id: str) -> reviews.Review:
    """End the review for good, and reveal its groups and verdicts."""
    return reviews.close_review(call.database, call.actor, draw_id)


@route(f"GET {_DRAW}/report", Permission.READ)
def get_report(call: Call, draw_id: str) -> reports.Report:
    """Progress, rates for each group, and agreement between reviewers."""
    return reports.read_report(call.database, draw_id)


@route(f"GET {_DRAW}/report/export", Permission.READ, responses=DOWNLOAD)
def export_report(call: Call, draw_id: str, query: FormatQuery) -> Response:
    """The report's rates as CSV or JSON Lines."""
    lines = reports.rate_lines(call.database, draw_id, query.format)
    return download(f"draw-{draw_id}-report", query.format, lines)
