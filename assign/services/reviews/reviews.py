"""Every draw has a review: with the default settings until they are changed, open until closed."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Annotated

import structlog
from pydantic import Field

from assign.audit import Kind
from assign.audit.events.manifest import Manifest
from assign.errors import Conflict, Invalid, NotFound
from assign.services.fields import Count, Flag, Label, Line, Model, Prose, Time, refuse_repeats
from assign.services.samples.draws import NewDraw, create_draw
from assign.services.samples.live_samples import read_samples
from assign.store.database import Connection, Database
from assign.store.reviews import claims, items, reviews
from assign.store.samples import draws

# Each has a digit key in the workbench.
MAX_VERDICTS = 9
MAX_REVIEWERS = 10

log = structlog.get_logger()


class ReviewSettings(Model):
    title: Line = ""
    instructions: Prose = ""
    verdicts: list[Label] = Field(
        default_factory=lambda: ["OK", "Problem"], min_length=2, max_length=MAX_VERDICTS
    )
    reviewers_per_item: Annotated[int, Field(strict=True, ge=1, le=MAX_REVIEWERS)] = 1
    """An item is an event or, in a draw of a `users` sampler, a user."""
    blind: Flag = True
    """Hides groups and other reviewers' verdicts until the draw is closed."""
    show_ids: Flag = False
    """Shows event and user ids in a blind review. A user's id is enough to look up their group."""


class ReviewChange(ReviewSettings):
    """A field that is left out keeps its value."""

    revision: Count
    """The revision that the change was made from."""


class Review(ReviewSettings):
    draw_id: str
    revision: int
    experiment: str
    sampler: str
    kind: Kind
    groups: list[str]
    items: int
    frozen_at: Time
    frozen_by: str
    started_at: Time | None = None
    """When the first item was handed out."""
    closed_at: Time | None = None
    closed_by: str | None = None

    @property
    def sealed(self) -> bool:
        return self.blind and self.closed_at is None

    @property
    def noun(self) -> str:
        return "user" if self.kind == "users" else "event"

    @property
    def label(self) -> str:
        return self.title or f"{self.experiment} · {self.sampler}"


def is_id(text: str) -> bool:
    """Other text is never looked up: PostgreSQL would refuse a NUL."""
    return bool(re.fullmatch("[0-9a-f]{1,64}", text))


def get_review(database: Database, draw_id: str) -> Review:
    with database.read() as connection:
        return load(connection, draw_id)


def list_draw_ids(database: Database, experiment: str | None = None) -> list[tuple[str, bool]]:
    """Each with whether it is closed. Newest first."""
    with database.read() as connection:
        return reviews.draw_ids(connection, experiment)


def freeze(
    database: Database, actor: str, key: str, new: NewDraw, settings: ReviewSettings
) -> Review:
    """A draw along with its review's settings. Nothing is frozen if either is refused."""
    _check(settings)
    live = read_samples(database, key, new.sampler, new)
    if not any(sample.events for sample in live.groups.values()):
        raise Invalid("has no events on these days, so there is nothing to review", field="sampler")

    def save_settings(connection: Connection, draw_id: str) -> None:
        reviews.put(connection, dict(load(connection, draw_id)) | dict(settings) | {"revision": 2})

    return get_review(database, create_draw(database, actor, key, new, save_settings).id)


def change_review(database: Database, actor: str, draw_id: str, change: ReviewChange) -> Review:
    with while_open(database, draw_id) as (connection, before):
        if change.revision != before.revision:
            raise Conflict(
                f"the review is now at revision {before.revision}, not {change.revision}; "
                "read it again and redo the change",
                field="revision",
                code="stale_revision",
            )
        given = change.model_dump(exclude_unset=True)
        after = before.model_copy(update=given | {"revision": before.revision + 1})
        _check(after)
        if before.started_at:
            _check_begun(before, after)
        reviews.put(connection, dict(after))
    log.info("review_changed", draw=draw_id, actor=actor, revision=after.revision)
    return after


def close_review(database: Database, actor: str, draw_id: str) -> Review:
    """Final, since verdicts given after the groups were seen would not be blind."""
    with _locked(database, draw_id) as (connection, review):
        if review.closed_at:
            return review
        review = review.model_copy(update={"closed_at": datetime.now(UTC), "closed_by": actor})
        reviews.put(connection, dict(review))
        claims.remove(connection, draw_id=draw_id)
    log.info("draw_closed", draw=draw_id, actor=actor)
    return review


def require_unsealed(review: Review) -> None:
    if review.sealed:
        problem = "this review is blind, so its groups and verdicts are hidden until it is closed"
        raise Conflict(problem, code="blind")


def load(connection: Connection, draw_id: str) -> Review:
    draw = reviews.draw(connection, draw_id) if is_id(draw_id) else None
    if draw is None:
        raise NotFound(f"no draw {draw_id[:200]!r}", code="unknown_draw")
    if stored := reviews.get(connection, draw_id):
        return Review(**draw, **stored)
    manifest = Manifest.model_validate_json(draws.manifest(connection, draw_id) or "")
    kind = manifest.sampler.kind
    count = sum(len(group.event_ids) for group in manifest.groups.values())
    if kind == "users":
        count = len(items.spans(connection, draw_id, by_user=True))
    groups = list(manifest.groups)
    return Review(**draw, draw_id=draw_id, revision=1, kind=kind, groups=groups, items=count)


@contextmanager
def while_open(database: Database, draw_id: str) -> Iterator[tuple[Connection, Review]]:
    """A write that no other write to this review, such as its closing, can overlap."""
    with _locked(database, draw_id) as (connection, review):
        if review.closed_at:
            raise Conflict("this draw is closed, and its review cannot change", code="closed")
        yield connection, review


@contextmanager
def _locked(database: Database, draw_id: str) -> Iterator[tuple[Connection, Review]]:
    with database.write() as connection:
        if is_id(draw_id):
            reviews.lock(connection, draw_id)
        yield connection, load(connection, draw_id)


def _check(settings: ReviewSettings) -> None:
    refuse_repeats((verdict.casefold() for verdict in settings.verdicts), "verdicts[{}]")


def _check_begun(before: Review, after: Review) -> None:
    for name in ("blind", "show_ids"):
        if getattr(before, name) != getattr(after, name):
            raise Conflict("cannot change once reviewing has begun", field=name, code="begun")
    # Even an unused one: being able to drop it would tell that nobody has given it.
    if lost := [verdict for verdict in before.verdicts if verdict not in after.verdicts]:
        problem = f"must keep {lost[0]!r}; once reviewing has begun, verdicts can only be added"
        raise Conflict(problem, field="verdicts", code="begun")
