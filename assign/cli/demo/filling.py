"""Fills a new store, through the services that real traffic goes through.

One draw waits for review. Another, and two weeks of a standing review, have generated verdicts.
"""

import json
import random
from datetime import UTC, datetime, timedelta
from typing import Any

from assign.audit.events.event import MAX_BATCH
from assign.cli.demo import tickets
from assign.cli.demo.experiments import ACTOR, HARMFUL, SHIPPED, TO_REVIEW, save_history
from assign.cli.demo.traffic import ANDROID, WEB, Traffic
from assign.server.worker import Worker
from assign.services.access.tokens import NewToken, create_token
from assign.services.config.experiments import change_experiment
from assign.services.config.settings.experiment_settings import ExperimentChange
from assign.services.ingest.events import ingest_events
from assign.services.ingest.exposures import report_exposures
from assign.services.results.compute_job import compute
from assign.services.results.phases_and_holdouts import Address
from assign.services.reviews import queue, reviews, standing, trends
from assign.services.reviews.reviews import ReviewSettings
from assign.services.samples.draws import NewDraw
from assign.store.database import Database
from assign.store.reviews import claims, items, verdicts

_CORRECT, _SHIPPING, _COUPON = "Correct", "Shipping charged twice", "Coupon ignored"
_REVIEWERS = ("generated-reviewer-1", "generated-reviewer-2")


def fill(worker: Worker) -> None:
    now = datetime.now(UTC)
    database = worker.database
    history = save_history(database, now)
    traffic = Traffic(history, now)
    tokens = [
        create_token(database, ACTOR, NewToken(name=n, role="service")) for n in (WEB, ANDROID)
    ]
    worker.config.refresh()
    for send, records in (report_exposures, traffic.exposures), (ingest_events, traffic.events):
        for token in tokens:
            own = records[token.name]
            for start in range(0, len(own), MAX_BATCH):
                receipt = send(worker, token, own[start : start + MAX_BATCH])
                assert not receipt.rejected, receipt.rejected[0]
    _freeze_draws(database)
    # So that the first page has them, and the stop has figures to keep.
    for key, revisions in history.items():
        if revisions[-1].metrics:
            compute(database, Address("experiment", key))
    decision = ExperimentChange(
        revision=history[SHIPPED][-1].revision,
        status="stopped",
        winner="banner",
        conclusion="Orders are larger, and no fewer. Keep the banner. (Generated.)",
    )
    change_experiment(database, ACTOR, SHIPPED, decision)


def _freeze_draws(database: Database) -> None:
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
    draw_id = reviews.freeze(database, ACTOR, HARMFUL, orders, finished).draw_id
    _review(database, draw_id)

    start = datetime.now(UTC).date() - timedelta(days=8)
    weekly = standing.NewStanding(
        **dict(finished) | {"title": "Weekly order totals", "size": 25},
        sampler="weighted",
        weekday=standing.WEEKDAYS[start.weekday()],
        starts_on=start,
    )
    standing_id = standing.create_standing(database, ACTOR, HARMFUL, weekly).id
    for week in trends.read_trend(database, standing_id, trends.WeekRange()).weeks:
        assert week.draw_id, week.problem
        _review(database, week.draw_id)

    waiting = ReviewSettings(
        title="Are support replies accurate?",
        instructions=tickets.INSTRUCTIONS,
        verdicts=tickets.VERDICTS,
    )
    reviews.freeze(database, ACTOR, TO_REVIEW, NewDraw(sampler="uniform", size=20), waiting)


def _review(database: Database, draw_id: str) -> None:
    """And closes it. In one transaction: a commit for each verdict would take seconds."""
    rng, now = random.Random(1), datetime.now(UTC)
    item_id = queue.claim(database, _REVIEWERS[0], draw_id)
    with reviews.while_open(database, draw_id) as (connection, _):
        while item_id:
            item = items.get(connection, draw_id, item_id)
            order = json.loads(items.events(connection, item)[0].event)["payload"]
            for reviewer in _REVIEWERS:
                verdicts.put(connection, item, reviewer, *_judge(order, rng), now)
            item_id = claims.first_free(connection, draw_id, _REVIEWERS[0], len(_REVIEWERS), now)
    reviews.close_review(database, ACTOR, draw_id)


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
