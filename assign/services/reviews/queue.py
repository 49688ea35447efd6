"""Handing items to reviewers, and counting how far they have come."""

import secrets
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import pairwise

from assign.audit.reservoirs.base import T
from assign.services.fields import Model
from assign.services.reviews.blinding import settled
from assign.services.reviews.reviews import Review, load, while_open
from assign.store.database import Connection, Database
from assign.store.reviews import claims, items, reviews, verdicts

CLAIM_LIFE = timedelta(minutes=10)


class Progress(Model):
    """Of the whole draw. A count for one group would show whose item was just reviewed."""

    items: int
    reviewed: int
    """Items with a verdict or a skip."""
    complete: int
    """Items with as many reviewers as are wanted."""
    verdicts: int
    """Skips included, but none beyond those wanted for an item."""
    verdicts_wanted: int
    claimed: int
    gaps: int
    """Unreviewed items that come before a reviewed one. Rates stop at a group's first gap."""
    reviewers: dict[str, int]
    """Each one's verdicts and skips."""


def claim(
    database: Database, reviewer: str, draw_id: str, *, take_over: bool = False
) -> str | None:
    """The id of the reviewer's item, or None if none is free. Asking again renews the claim."""
    with while_open(database, draw_id) as (connection, review):
        now = datetime.now(UTC)
        if not review.started_at:
            _begin(connection, review, now)
        gaps = claims.gaps(connection, draw_id) if take_over else []
        item_id = (
            next(iter(gaps), None)
            or claims.live(connection, draw_id, now).get(reviewer)
            or claims.first_free(connection, draw_id, reviewer, review.reviewers_per_item, now)
        )
        if item_id:
            claims.expire(connection, draw_id, reviewer, now)
            key = {"draw_id": draw_id, "item_id": item_id, "reviewer": reviewer}
            claims.put(connection, now + CLAIM_LIFE, **key)
        return item_id


def release(database: Database, reviewer: str, draw_id: str) -> None:
    """The item is first in line again, for this reviewer too, so releasing cannot dodge it."""
    with database.write() as connection:
        load(connection, draw_id)
        reviews.lock(connection, draw_id)
        claims.expire(connection, draw_id, reviewer, datetime.now(UTC))


def count_waiting(database: Database, reviewer: str, draw_id: str) -> tuple[Review, int]:
    """With how many items of an open draw could still use the reviewer's verdict."""
    with database.read() as connection:
        review = load(connection, draw_id)
        if not review.started_at:
            return review, review.items
        return review, claims.count_waiting(
            connection, draw_id, reviewer, review.reviewers_per_item
        )


def read_progress(database: Database, draw_id: str) -> tuple[Review, Progress]:
    with database.read() as connection:
        review = load(connection, draw_id)
        return review, progress(connection, review)


def progress(connection: Connection, review: Review) -> Progress:
    depths, wanted = verdicts.depths(connection, review.draw_id), review.reviewers_per_item
    return Progress(
        items=review.items,
        reviewed=sum(depths.values()),
        complete=sum(count for depth, count in depths.items() if depth >= wanted),
        verdicts=sum(count * min(depth, wanted) for depth, count in depths.items()),
        verdicts_wanted=review.items * wanted,
        claimed=len(set(claims.live(connection, review.draw_id, datetime.now(UTC)).values())),
        gaps=len(claims.gaps(connection, review.draw_id)),
        reviewers=verdicts.by_reviewer(connection, review.draw_id),
    )


def interleave(queues: Mapping[str, Sequence[T]]) -> list[T]:
    """Keeps each queue's order. Every way to merge them is as likely, so a place tells nothing."""
    turns = [key for key, queue in queues.items() for _ in queue]
    # Not from the draw's seed, which reviewers can read.
    secrets.SystemRandom().shuffle(turns)
    rest = {key: iter(queue) for key, queue in queues.items()}
    return [next(rest[key]) for key in turns]


def interleave_like(queues: Mapping[str, Sequence[T]], others: Iterable[Sequence[T]]) -> list[T]:
    """Items that one of the `others` also has keep its order.

    Both keep the order within a group, so two items that changed places would differ in group.
    """
    places = {item: place for place, item in enumerate(interleave(queues))}
    follows = defaultdict(set)
    for other in others:
        for earlier, later in pairwise(item for item in other if item in places):
            follows[later].add(earlier)
    rest, merged = [deque(queue) for queue in queues.values()], dict[T, None]()
    while rest := [queue for queue in rest if queue]:
        free = [queue for queue in rest if follows[queue[0]] <= merged.keys()]
        # None is free where the others contradict each other.
        merged[min(free or rest, key=lambda queue: places[queue[0]]).popleft()] = None
    return list(merged)


def _begin(connection: Connection, review: Review, now: datetime) -> None:
    spans = items.spans(connection, review.draw_id, by_user=review.kind == "users")
    queues = defaultdict(list)
    for span in spans:
        queues[span.group_key].append(span)
    # An item has the same rank in every draw of its sampler.
    by_rank = {(span.group_key, span.rank): span for span in spans}
    others = [
        [by_rank[key] for key in order if key in by_rank]
        for order in items.sealed_orders(connection, review.experiment, review.sampler)
    ]
    rows = [
        {"id": secrets.token_hex(12), "draw_id": review.draw_id, "turn": turn}
        | {"group_key": span.group_key, "position": span.position, "events": span.events}
        for turn, span in enumerate(interleave_like(queues, others))
    ]
    reviews.put(connection, dict(settled(connection, review)) | {"started_at": now})
    items.add(connection, rows)
