"""Looking at an item, and giving it a verdict."""

import json
from datetime import UTC, datetime
from typing import Any

from assign.errors import Conflict, Invalid, NotFound
from assign.services.fields import Line, Model, Prose, Time, is_id
from assign.services.reviews.blinding import ShownEvent, shown_events
from assign.services.reviews.reviews import Review, load, while_open
from assign.store.database import Connection, Database
from assign.store.reviews import claims, items, rulings, verdicts


class NewVerdict(Model):
    verdict: Line | None
    """One of the review's verdicts, or null to skip an item that cannot be judged."""
    note: Prose = ""


class Verdict(NewVerdict):
    item: str
    reviewer: str
    time: Time
    """Of its latest revision."""
    group: str | None = None
    """Null in an open, blind review, as are the ids."""
    event_id: str | None = None
    """Null where the item is a user."""
    user_id: str | None = None


class Ruling(NewVerdict):
    ruled_by: str
    time: Time


class Item(Model):
    id: str
    group: str | None
    """Null in an open, blind review."""
    events: list[ShownEvent]
    """One event, or a user's events in order of time."""
    capped: bool
    """The user has more events than the sampler keeps, and these are a sample of them."""
    claimed_until: Time | None
    """When the caller's claim ends, or ended. Null once they have given a verdict."""
    verdicts: list[Verdict]
    """Only the caller's, in an open, blind review."""
    ruling: Ruling | None
    """Null in an open, blind review."""
    place: int
    """In the queue that all reviewers share, from 1."""
    previous: str | None
    """The item that the caller reviewed before this one."""
    next: str | None
    """The item that they reviewed after it."""


def read_item(database: Database, reviewer: str, draw_id: str, item_id: str) -> Item:
    with database.read() as connection:
        review = load(connection, draw_id)
        item = find_item(connection, draw_id, item_id)
        claimed_until = claims.expiry(connection, item_id, reviewer)
        earlier, later = verdicts.neighbours(connection, draw_id, reviewer, item_id)
        given = visible_verdicts(connection, review, reviewer, item_id)
        if review.sealed and not claimed_until and not given:
            raise _not_handed(review)
        events, capped = item_events(connection, review, item)
        ruled = {} if review.sealed else rulings.by_item(connection, item_id=item_id)
    return Item(
        id=item_id,
        group=None if review.sealed else item.group_key,
        events=events,
        capped=capped,
        claimed_until=claimed_until,
        verdicts=given,
        ruling=Ruling(**ruled[item_id]) if ruled else None,
        place=min(item.turn + 1, review.items),  # An erased item keeps its turn.
        previous=earlier,
        next=later,
    )


def give_verdict(
    database: Database, reviewer: str, draw_id: str, item_id: str, new: NewVerdict
) -> Verdict:
    """Returns once it is committed. It replaces the reviewer's earlier verdict on the item.

    An expired claim will do: the work is done, and at worst the item has a reviewer too many.
    """
    with while_open(database, draw_id) as (connection, review):
        item = find_item(connection, draw_id, item_id)
        check_verdict(review, new)
        own = {"item_id": item_id, "reviewer": reviewer}
        earlier = verdicts.every(connection, **own)
        if not earlier and not claims.expiry(connection, item_id, reviewer):
            raise _not_handed(review)
        if not any((row.verdict, row.note) == (new.verdict, new.note) for row in earlier):
            verdicts.put(connection, item, reviewer, new.verdict, new.note, datetime.now(UTC))
            claims.remove(connection, **own)
        return _verdict(verdicts.every(connection, **own)[0], review)


def list_verdicts(database: Database, reviewer: str, draw_id: str) -> list[Verdict]:
    with database.read() as connection:
        return visible_verdicts(connection, load(connection, draw_id), reviewer)


def visible_verdicts(
    connection: Connection, review: Review, reviewer: str, item_id: str | None = None
) -> list[Verdict]:
    """In the order in which they were first given."""
    equal = {"item_id": item_id} if item_id else {"draw_id": review.draw_id}
    if review.sealed:
        equal["reviewer"] = reviewer
    return [_verdict(row, review) for row in verdicts.every(connection, **equal)]


def find_item(connection: Connection, draw_id: str, item_id: str) -> Any:
    item = items.get(connection, draw_id, item_id) if is_id(item_id) else None
    if item is None:
        raise NotFound(f"this draw has no item {item_id[:200]!r}", code="unknown_item")
    return item


def item_events(connection: Connection, review: Review, item: Any) -> tuple[list[ShownEvent], bool]:
    """With whether they are only a sample of their user's."""
    rows = items.events(connection, item)
    events = shown_events(connection, review, [json.loads(row.event) for row in rows])
    return events, any(row.history_probability < 1 for row in rows)


def check_verdict(review: Review, new: NewVerdict) -> None:
    if new.verdict not in (None, *review.verdicts):
        allowed = ", ".join(map(repr, review.verdicts))
        raise Invalid(f"must be one of {allowed}, or null to skip", field="verdict")


def _verdict(row: Any, review: Review) -> Verdict:
    fields = {name: getattr(row, name) for name in ("verdict", "note", "reviewer", "time")}
    if not review.sealed:
        event_id = None if review.kind == "users" else row.event_id
        fields |= {"group": row.group_key, "event_id": event_id, "user_id": row.user_id}
    return Verdict(item=row.item_id, **fields)


def _not_handed(review: Review) -> Conflict:
    problem = f"this {review.noun} was not handed to you; ask for your next one"
    return Conflict(problem, code="not_claimed")
