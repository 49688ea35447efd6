"""What a change would do to users, before it is saved."""

from datetime import UTC, datetime

from assign.engine.impact import impact
from assign.services import catalog, revisions
from assign.services.experiment_settings import ProposedChange
from assign.services.experiments import changed
from assign.services.fields import Flag, Model
from assign.services.records import Experiment
from assign.store.database import Database

_NOT_COUNTED = ("targeting", "overrides", "start_at", "end_at")


class PreviewRequest(ProposedChange):
    """The body of a change, with no need for its revision."""

    restart: Flag = False
    """Previews a restart, after any other change."""


class GroupShare(Model):
    key: str
    percent_before: float
    percent_after: float


class Preview(Model):
    """Percentages are of all the users who match the targeting."""

    percent_entering: float
    percent_leaving: float
    percent_moving: float
    percent_staying: float
    groups: list[GroupShare]
    needs_confirmation: bool
    not_counted: list[str]
    """Changed settings whose effect depends on who the users are, or on the time."""


def propose(database: Database, key: str, request: PreviewRequest) -> tuple[Experiment, Experiment]:
    """The experiment as it is, and as it would be."""
    now = datetime.now(UTC)
    with database.read() as connection:
        before = catalog.get(connection, Experiment, key)
        after = changed(connection, before, request, now)
    return before, revisions.restarted(after, now) if request.restart else after


def compare(before: Experiment, after: Experiment) -> Preview:
    effect = impact(before.definition(), after.definition())
    return Preview(
        percent_entering=float(100 * effect.enter),
        percent_leaving=float(100 * effect.leave),
        percent_moving=float(100 * effect.move),
        percent_staying=float(100 * effect.stay),
        groups=[
            GroupShare(
                key=key,
                percent_before=float(100 * effect.groups_before.get(key, 0)),
                percent_after=float(100 * effect.groups_after.get(key, 0)),
            )
            for key in before.weights | after.weights
        ],
        needs_confirmation=revisions.needs_confirmation(before, after),
        not_counted=[f for f in _NOT_COUNTED if getattr(before, f) != getattr(after, f)],
    )
