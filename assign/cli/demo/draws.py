"""The demo's draws: one that waits for review, and a finished one with generated verdicts."""

import json
import random
from datetime import UTC, datetime
from typing import Any

from assign.cli.demo import tickets
from assign.cli.demo.history import ACTOR, HEALTHY, TO_REVIEW
from assign.services.audit.draws import NewDraw
from assign.services.reviews import queue, reviews
from assign.services.reviews.settings import ReviewSettings
from assign.store.database import Database
from assign.store.reviews import claims, items, verdicts

_CORRECT, _SHIPPING, _COUPON = "Correct", "Shipping charged twice", "Coupon ignored"
_REVIEWERS = ("generated-reviewer-1", "generated-reviewer-2")


def freeze_draws(database: Database) -> None:
    finished = ReviewSettings(
        title="Order totals audit",
        instructions=(
            "Shipping is 4.90 an order, and the discount must equal the coupon. "
            "These orders and their verdicts are generated."
        ),
        verdicts=[_CORRECT, _SHIPPING, _COUPON],
        reviewers_per_item=2,
    )
    orders = NewDraw(sampler="weighted", size=80)
    draw_id = reviews.freeze(database, ACTOR, HEALTHY, orders, finished).draw_id
    _review(database, draw_id)
    reviews.close_review(database, ACTOR, draw_id)

    waiting = ReviewSettings(
        title="Are support replies accurate?",
        instructions=tickets.INSTRUCTIONS,
        verdicts=tickets.VERDICTS,
    )
    reviews.freeze(database, ACTOR, TO_REVIEW, NewDraw(sampler="uniform", size=20), waiting)


def _review(database: Database, draw_id: str) -> None:
    """In one transaction: a commit for each claim and verdict would take seconds."""
    rng, now = random.Random(1), datetime.now(UTC)
    item_id = queue.claim(database, _REVIEWERS[0], draw_id)
    with reviews.while_open(database, draw_id) as (connection, _):
        while item_id:
            item = items.get(connection, draw_id, item_id)
            order = json.loads(items.events(connection, item)[0].event)["payload"]
            for reviewer in _REVIEWERS:
                verdicts.put(connection, item, reviewer, *_judge(order, rng), now)
            item_id = claims.first_free(connection, draw_id, _REVIEWERS[0], len(_REVIEWERS), now)


def _judge(order: dict[str, Any], rng: random.Random) -> tuple[str | None, str]:
    """Overlooks a fault now and then, so that the two reviewers do not always agree."""
    verdict, note = _CORRECT, ""
    if order["goods"] > 300:
        return None, "A trade order, with its own price list."
    if order["shipping"] > 5:
        verdict, note = _SHIPPING, f"Shipping is {order['shipping']:.2f} for one parcel."
    elif order["discount"] != order["coupon"]:
        verdict, note = _COUPON, f"A coupon for {order['coupon']:.2f} was not taken off."
    if rng.random() < 0.08:
        verdict, note = _CORRECT, ""
    return verdict, note if rng.random() < 0.08 else ""
