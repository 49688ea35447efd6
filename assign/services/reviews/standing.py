"""Standing reviews: a draw of each week's events, at a moment that nobody picks."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Literal, get_args

import structlog
from pydantic import Field

from assign.errors import AssignError, Conflict, Invalid, NotFound
from assign.services.config import catalog
from assign.services.config.records import Experiment
from assign.services.fields import Count, Key, Time, is_id, require_revision
from assign.services.periodic import PeriodicTask, for_each
from assign.services.reviews import reviews
from assign.services.reviews.reviews import ReviewSettings
from assign.services.samples.draws import NewDraw
from assign.store.database import Connection, Database
from assign.store.reviews import standing as store

Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
WEEKDAYS: tuple[Weekday, ...] = get_args(Weekday)
WEEK = timedelta(weeks=1)
# After midnight, for the events that are still on their way.
GRACE = timedelta(hours=1)
MAX_WEEKS_BACK = 12
MAX_WEEKS_AHEAD = 52
CHECK_SECONDS = 30
ACTOR = "standing review"
_MAX_TITLE_START = 175

log = structlog.get_logger()


class StandingSettings(ReviewSettings):
    size: Annotated[int, Field(strict=True, ge=1)] = 50
    """For each group and week."""


class NewStanding(StandingSettings):
    sampler: Key
    weekday: Weekday = "monday"
    """At 01:00 UTC on this day, the seven UTC days before it are frozen."""
    starts_on: date | None = None
    """The first draw is that of the first `weekday` from this day on; today, by default.
    Draws that are already due are frozen at once."""


class StandingChange(StandingSettings):
    """For the weeks to come. A field that is left out keeps its value."""

    revision: Count
    """The revision that the change was made from."""


class Standing(StandingSettings):
    id: str
    revision: int
    experiment: str
    sampler: str
    weekday: Weekday
    next_draw_on: date
    created_at: Time
    created_by: str
    ended_at: Time | None = None
    ended_by: str | None = None

    @property
    def label(self) -> str:
        return self.title or f"{self.experiment} · {self.sampler}"

    @property
    def next_draw_at(self) -> datetime:
        return datetime.combine(self.next_draw_on, time(), UTC) + GRACE


class _Overtaken(Exception):
    """Another worker has dealt with this week, or the standing review has ended."""


def create_standing(database: Database, actor: str, key: str, new: NewStanding) -> Standing:
    now = datetime.now(UTC)
    start = new.starts_on or now.date()
    if not -MAX_WEEKS_BACK * WEEK <= start - now.date() <= MAX_WEEKS_AHEAD * WEEK:
        problem = f"must be at most {MAX_WEEKS_BACK} weeks ago, or {MAX_WEEKS_AHEAD} weeks ahead"
        raise Invalid(problem, field="starts_on")
    standing = Standing(
        **new.model_dump(exclude={"starts_on"}),
        id=secrets.token_hex(8),
        revision=1,
        experiment=key,
        next_draw_on=start + timedelta((WEEKDAYS.index(new.weekday) - start.weekday()) % 7),
        created_at=now,
        created_by=actor,
    )
    with database.write() as connection:
        _check(connection, standing)
        store.add(connection, dict(standing))
    log.info("standing_review_created", standing=standing.id, experiment=key, actor=actor)
    with suppress(AssignError):  # It is saved, and the periodic task tries again.
        _freeze_weeks(database, standing.id, now)
        return get_standing(database, standing.id)
    return standing


def get_standing(database: Database, standing_id: str) -> Standing:
    with database.read() as connection:
        return load(connection, standing_id)


def list_standing(database: Database, experiment: str | None = None) -> list[Standing]:
    """Those that go on come first, and then the newest."""
    with database.read() as connection:
        if experiment is not None:
            catalog.get(connection, Experiment, experiment)
        return [Standing(**row) for row in store.every(connection, experiment)]


def change_standing(
    database: Database, actor: str, standing_id: str, change: StandingChange
) -> Standing:
    with database.write() as connection:
        before = load(connection, standing_id, lock=True)
        if before.ended_at:
            raise Conflict("this standing review has ended, and cannot change", code="ended")
        require_revision("the review", before.revision, change.revision)
        given = change.model_dump(exclude_unset=True)
        after = before.model_copy(update=given | {"revision": before.revision + 1})
        _check(connection, after)
        store.put(connection, dict(after))
    log.info("standing_review_changed", standing=standing_id, actor=actor, revision=after.revision)
    return after


def end_standing(database: Database, actor: str, standing_id: str) -> Standing:
    """No more weeks are frozen. It stays listed, and its draws stay as they are."""
    with database.write() as connection:
        standing = load(connection, standing_id, lock=True)
        if standing.ended_at:
            return standing
        standing = standing.model_copy(update={"ended_at": datetime.now(UTC), "ended_by": actor})
        store.put(connection, dict(standing))
    log.info("standing_review_ended", standing=standing_id, actor=actor)
    return standing


def freezing_task(database: Database, store_backlog: Callable[[], None]) -> PeriodicTask:
    """It takes no `claim`: a week is claimed in its draw's own commit, so a crash loses none.

    Nor does it run at the start, so that after downtime senders first deliver what they have kept.
    """

    def work() -> None:
        freeze_due(database, datetime.now(UTC), store_backlog)

    return PeriodicTask("standing_reviews", CHECK_SECONDS, work)


def freeze_due(
    database: Database, now: datetime, store_backlog: Callable[[], None] = lambda: None
) -> None:
    """Every week that is due, however long ago. One that fails holds up no other review."""
    with database.read() as connection:
        due = store.due(connection, (now - GRACE).date())
    if due:
        store_backlog()
    for_each(due, lambda standing_id: _freeze_weeks(database, standing_id, now))


def load(connection: Connection, standing_id: str, *, lock: bool = False) -> Standing:
    row = store.get(connection, standing_id, lock=lock) if is_id(standing_id) else None
    if row is None:
        raise NotFound(f"no standing review {standing_id[:200]!r}", code="unknown_standing_review")
    return Standing(**row)


def _check(connection: Connection, standing: Standing) -> None:
    reviews.check_settings(standing)
    experiment = catalog.get(connection, Experiment, standing.experiment)
    sizes = {sampler.key: sampler.size for sampler in experiment.samplers}
    if standing.sampler not in sizes:
        problem = f"{experiment.key!r} has no active sampler {standing.sampler!r}"
        raise Invalid(problem, field="sampler")
    if standing.size > (most := sizes[standing.sampler]):
        raise Invalid(f"must be at most the sampler's size, {most:,}", field="size")


def _freeze_weeks(database: Database, standing_id: str, now: datetime) -> None:
    """When it returns, every week that is due is done, by this worker or another."""
    while (standing := get_standing(database, standing_id)).next_draw_at <= now:
        if standing.ended_at:
            return
        with suppress(_Overtaken):
            _freeze_week(database, standing)


def _freeze_week(database: Database, standing: Standing) -> None:
    day, first = standing.next_draw_on, standing.next_draw_on - WEEK

    def record(connection: Connection, **outcome: str) -> None:
        if not store.advance(connection, standing.id, day, day + WEEK):
            raise _Overtaken
        store.add_week(connection, standing.id, first, **outcome)

    def record_draw(connection: Connection, draw_id: str) -> None:
        record(connection, draw_id=draw_id)

    days = {"from": first, "to": day - timedelta(days=1)}
    new = NewDraw.model_validate(days | {"sampler": standing.sampler, "size": standing.size})
    title = f"{standing.label[:_MAX_TITLE_START]}, week of {first}"
    fields = standing.model_dump(include=set(ReviewSettings.model_fields))
    settings = ReviewSettings(**fields | {"title": title})
    try:
        reviews.freeze(database, ACTOR, standing.experiment, new, settings, record_draw)
    except (Invalid, NotFound) as error:  # Such as a week without events. No retry would help.
        with database.write() as connection:
            record(connection, problem=f"{error.field or ''} {error.message}".strip())
