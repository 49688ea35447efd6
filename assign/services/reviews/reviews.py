"""Every draw has a review: with the default settings until they are changed, open until closed."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Annotated, Literal

import structlog
from pydantic import AfterValidator, Field

from assign.audit import Kind
from assign.audit.events.manifest import Manifest
from assign.errors import Conflict, Invalid, NotFound
from assign.services.fields import (
    Count,
    Flag,
    Label,
    Line,
    Model,
    Prose,
    Time,
    is_id,
    refuse_repeats,
    require_revision,
)
from assign.services.reviews.giveaway_fields import HIDEABLE
from assign.services.samples.draws import NewDraw, create_draw
from assign.services.samples.live_samples import read_samples
from assign.store.database import Connection, Database
from assign.store.reviews import claims, reviews, seals, verdicts
from assign.store.samples import draws

# Each has a digit key in the workbench.
MAX_VERDICTS = 9
MAX_REVIEWERS = 10
MAX_HIDDEN_FIELDS = 1_000

log = structlog.get_logger()


def _field_path(path: str) -> str:
    if path not in HIDEABLE and not re.fullmatch(r"(attributes|payload)\..+", path):
        raise ValueError("must be name, value, attributes, payload, or a path such as payload.url")
    return path


FieldPath = Annotated[Line, AfterValidator(_field_path)]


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
    """Shows event and user ids in a blind review, unless its experiment is public: there,
    anyone can ask for an id's group."""
    hidden_fields: Annotated[list[FieldPath], Field(max_length=MAX_HIDDEN_FIELDS)] | None = None
    """Left out of a blind review, such as `payload.url`. A path reaches into every item of a list.
    If null when reviewing begins, it becomes the fields that name their event's group, and
    the attributes, model names and system prompts that differ by group."""
    hide_group_names: Flag | None = None
    """Text that is a group's key reads `[group]` in a blind review. If null when reviewing begins,
    it becomes true unless that would hide something else, such as an answer `A`."""


class Withdrawal(Model):
    reason: Prose = ""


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
    withdrawn: bool = False
    """It was closed as a mistake, before anyone had reviewed it."""
    withdrawal_reason: str = ""
    known_items: int | None = None
    """Those that an earlier draw had shown beside their group when this one was frozen."""
    ties: Literal["unresolved", "first"] | None = None
    """Set on closing. In a draw that 0.1.0 closed, a tie goes to the `first` verdict given."""

    @property
    def sealed(self) -> bool:
        return self.blind and self.closed_at is None

    @property
    def noun(self) -> str:
        return "user" if self.kind == "users" else "event"

    @property
    def label(self) -> str:
        return self.title or f"{self.experiment} · {self.sampler}"


def get_review(database: Database, draw_id: str) -> Review:
    with database.read() as connection:
        return load(connection, draw_id)


def list_draw_ids(database: Database, experiment: str | None = None) -> list[tuple[str, bool]]:
    """Each with whether it is closed. Newest first."""
    with database.read() as connection:
        return reviews.draw_ids(connection, experiment)


def freeze(
    database: Database,
    actor: str,
    key: str,
    new: NewDraw,
    settings: ReviewSettings,
    save_along: Callable[[Connection, str], None] | None = None,
) -> Review:
    """A draw along with its review's settings. Nothing is frozen if either is refused."""
    check_settings(settings)
    live = read_samples(database, key, new.sampler, new)
    if not any(sample.events for sample in live.groups.values()):
        raise Invalid("has no events on these days, so there is nothing to review", field="sampler")

    def save_settings(connection: Connection, draw_id: str) -> None:
        reviews.put(connection, dict(load(connection, draw_id)) | dict(settings) | {"revision": 2})
        if save_along:
            save_along(connection, draw_id)

    return get_review(database, create_draw(database, actor, key, new, save_settings).id)


def change_review(database: Database, actor: str, draw_id: str, change: ReviewChange) -> Review:
    with while_open(database, draw_id) as (connection, before):
        require_revision("the review", before.revision, change.revision)
        given = change.model_dump(exclude_unset=True)
        after = before.model_copy(update=given | {"revision": before.revision + 1})
        check_settings(after)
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
        review = _close(connection, review, actor)
    log.info("draw_closed", draw=draw_id, actor=actor)
    return review


def withdraw(database: Database, actor: str, draw_id: str, withdrawal: Withdrawal) -> Review:
    """The draw stays listed, so that nobody can quietly try draws until one suits."""
    with _locked(database, draw_id) as (connection, review):
        if review.withdrawn:
            return review
        _require_open(review)
        if verdicts.by_reviewer(connection, draw_id):
            problem = "this draw has verdicts, so it can be closed but not withdrawn"
            raise Conflict(problem, code="reviewed")
        marks = {"withdrawn": True, "withdrawal_reason": withdrawal.reason}
        review = _close(connection, review.model_copy(update=marks), actor)
    log.info("draw_withdrawn", draw=draw_id, actor=actor)
    return review


def count_known(
    connection: Connection, experiment: str, kind: Kind, units: Iterable[str], time: datetime
) -> int:
    """How many of these events, or users, a draw had shown beside their group by then."""
    shown = seals.revealed(connection, experiment, time)
    known = {row.user_id if kind == "users" else row.event_id for row in shown}
    return sum(unit in known for unit in units)


def require_unsealed(review: Review) -> None:
    if review.sealed:
        problem = "this review is blind, so its groups and verdicts are hidden until it is closed"
        raise Conflict(problem, code="blind")


def load(connection: Connection, draw_id: str) -> Review:
    draw = reviews.draw(connection, draw_id) if is_id(draw_id) else None
    if draw is None:
        raise NotFound(f"no draw {draw_id[:200]!r}", code="unknown_draw")
    if stored := reviews.get(connection, draw_id):
        if stored["closed_at"] and not stored["ties"]:
            stored["ties"] = "first"
        return Review(**draw, **stored)
    manifest = Manifest.model_validate_json(draws.manifest(connection, draw_id) or "")
    kind = manifest.sampler.kind
    units = reviews.units(connection, draw_id, by_user=kind == "users")
    return Review(
        **draw,
        draw_id=draw_id,
        revision=1,
        kind=kind,
        groups=list(manifest.groups),
        items=len(units),
        known_items=count_known(connection, draw["experiment"], kind, units, draw["frozen_at"]),
    )


@contextmanager
def while_open(database: Database, draw_id: str) -> Iterator[tuple[Connection, Review]]:
    """A write that no other write to this review, such as its closing, can overlap."""
    with _locked(database, draw_id) as (connection, review):
        _require_open(review)
        yield connection, review


@contextmanager
def _locked(database: Database, draw_id: str) -> Iterator[tuple[Connection, Review]]:
    with database.write() as connection:
        if is_id(draw_id):
            reviews.lock(connection, draw_id)
        yield connection, load(connection, draw_id)


def _require_open(review: Review) -> None:
    if review.closed_at:
        state = "withdrawn" if review.withdrawn else "closed"
        raise Conflict(f"this draw is {state}, and its review cannot change", code="closed")


def _close(connection: Connection, review: Review, actor: str) -> Review:
    closing = {"closed_at": datetime.now(UTC), "closed_by": actor, "ties": "unresolved"}
    review = review.model_copy(update=closing)
    reviews.put(connection, dict(review))
    claims.remove(connection, draw_id=review.draw_id)
    return review


def check_settings(settings: ReviewSettings) -> None:
    refuse_repeats((verdict.casefold() for verdict in settings.verdicts), "verdicts[{}]")


def _check_begun(before: Review, after: Review) -> None:
    for name in ("blind", "show_ids", "hidden_fields", "hide_group_names"):
        if getattr(before, name) != getattr(after, name):
            raise Conflict("cannot change once reviewing has begun", field=name, code="begun")
    # Even an unused one: being able to drop it would tell that nobody has given it.
    if lost := [verdict for verdict in before.verdicts if verdict not in after.verdicts]:
        problem = f"must keep {lost[0]!r}; once reviewing has begun, verdicts can only be added"
        raise Conflict(problem, field="verdicts", code="begun")
