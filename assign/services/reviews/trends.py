"""A standing review's weeks, each with the rates of its draw."""

from datetime import date, timedelta
from typing import Literal

from pydantic import Field

from assign.services.fields import Count, Model
from assign.services.reviews import route_guard, standing
from assign.services.reviews.queue import Progress
from assign.services.reviews.reports import Rate, read_report
from assign.store.database import Database
from assign.store.reviews import standing as store


class Week(Model):
    first_day: date
    last_day: date
    state: Literal["open", "closed", "withdrawn", "no_draw"]
    problem: str | None = None
    """Why there is no draw."""
    draw_id: str | None = None
    progress: Progress | None = None
    rates: list[Rate] | None = None
    """As in the draw's report. Null while an open, blind draw has any of its events."""


class WeekRange(Model):
    offset: Count = Field(0, strict=False)
    """How many of the newest weeks to leave out."""
    limit: int = Field(26, ge=1, le=104)


class Trend(Model):
    total: int
    """The weeks so far."""
    weeks: list[Week]
    """Newest first."""


def count_weeks(database: Database, standing_id: str) -> int:
    with database.read() as connection:
        return len(store.weeks(connection, standing.load(connection, standing_id).id))


def read_trend(database: Database, standing_id: str, wanted: WeekRange) -> Trend:
    with database.read() as connection:
        rows = store.weeks(connection, standing.load(connection, standing_id).id)
    shown = rows[wanted.offset :][: wanted.limit]
    weeks = [_week(database, row.first_day, row.draw_id, row.problem) for row in shown]
    return Trend(total=len(rows), weeks=weeks)


def _week(database: Database, first: date, draw_id: str | None, problem: str | None) -> Week:
    last = first + timedelta(days=6)
    if draw_id is None:
        return Week(first_day=first, last_day=last, state="no_draw", problem=problem)
    report = read_report(database, draw_id)
    review = report.review
    is_withheld = review.withdrawn or route_guard.shares_sealed_events(database, draw_id)
    return Week(
        first_day=first,
        last_day=last,
        state="withdrawn" if review.withdrawn else "closed" if review.closed_at else "open",
        draw_id=draw_id,
        progress=report.progress,
        rates=report.results.rates if report.results and not is_withheld else None,
    )
