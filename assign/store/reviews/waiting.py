"""The open reviews that still lack verdicts."""

from typing import Any

from sqlalchemy import Connection, func, or_, select

from assign.store.reviews.reviews import reviews
from assign.store.reviews.verdicts import review_verdicts
from assign.store.samples.draws import draws

_given = select(func.count()).where(review_verdicts.c.draw_id == draws.c.id).scalar_subquery()
_WAITING = (
    select(*draws.c["id", "experiment", "sampler", "frozen_at"])
    .select_from(draws.outerjoin(reviews))
    .where(draws.c.events > 0, reviews.c.closed_at.is_(None))
    .where(
        or_(reviews.c.draw_id.is_(None), _given < reviews.c["items"] * reviews.c.reviewers_per_item)
    )
    .order_by(draws.c.frozen_at)
)


def waiting_draws(connection: Connection) -> list[Any]:
    """Oldest first."""
    return list(connection.execute(_WAITING))
