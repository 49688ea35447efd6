"""What a change would do to users, before it is saved."""

from datetime import UTC, datetime
from typing import Any

from assign.engine.impact import impact
from assign.services.config import catalog, revisions
from assign.services.config.edits import Edit
from assign.services.config.experiments import changed
from assign.services.config.history import Difference, differences
from assign.services.config.records import Experiment
from assign.services.config.settings.experiment_settings import ExperimentSettings, SettingsChange
from assign.services.fields import Flag, Model, Time
from assign.store.database import Database

_NOT_COUNTED = ("targeting", "overrides", "start_at", "end_at")


class PreviewRequest(SettingsChange):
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
    """Changed settings whose effect depends on who the users are, or on a later time."""
    as_of: Time | None
    """The start time, if the figures are for then because nobody is served before it."""
    reaches_untargeted: bool
    """Whether users who do not match the targeting get a group afterwards. No figure has them."""


class EditPreview(Model):
    """What a change does to one record."""

    action: str
    kind: str
    key: str
    is_new: bool
    differences: list[Difference]
    unchanged_settings: dict[str, Any]
    """Of an experiment that begins to serve, as nobody may have approved them yet."""
    preview: Preview | None
    """For an experiment."""


def preview_edit(edit: Edit) -> EditPreview:
    sides = experiment_sides(edit)
    changes = differences(edit.before.document() if edit.before else None, edit.after.document())
    rest = ExperimentSettings.model_fields.keys() - {each.field for each in changes}
    settings = edit.after.document() if sides and _goes_live(*sides) else {}
    return EditPreview(
        action=edit.action,
        **edit.subject,
        is_new=edit.before is None,
        differences=changes,
        unchanged_settings={name: value for name, value in settings.items() if name in rest},
        preview=compare(*sides) if sides else None,
    )


def experiment_sides(edit: Edit) -> tuple[Experiment, Experiment] | None:
    """Before and after. Until it is created, an experiment is like a draft: nobody is in it."""
    if not isinstance(edit.after, Experiment):
        return None
    if isinstance(edit.before, Experiment):
        return edit.before, edit.after
    return edit.after.model_copy(update={"status": "draft", "winner": None}), edit.after


def _goes_live(before: Experiment, after: Experiment) -> bool:
    return before.status != "running" and (after.status == "running" or after.serves_winner)


def before_and_after(
    database: Database, key: str, request: PreviewRequest
) -> tuple[Experiment, Experiment]:
    """The experiment as it is, and as it would be."""
    now = datetime.now(UTC)
    with database.read() as connection:
        before = catalog.get(connection, Experiment, key)
        after = changed(connection, before, request, now)
    return before, revisions.restarted(after, now) if request.restart else after


def compare(before: Experiment, after: Experiment) -> Preview:
    waits = after.state == "scheduled" and before.state != "running" and not before.serves_winner
    as_of = after.start_at if waits else None
    at = as_of or datetime.now(UTC)
    effect = impact(before.definition(), after.definition(), at.timestamp())
    changes = {name for name in _NOT_COUNTED if getattr(before, name) != getattr(after, name)}
    if _reaches_untargeted(before) != _reaches_untargeted(after):
        changes.add("targeting")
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
        not_counted=[name for name in _NOT_COUNTED if name in changes],
        as_of=as_of,
        reaches_untargeted=_reaches_untargeted(after),
    )


def _reaches_untargeted(experiment: Experiment) -> bool:
    is_for_everyone = experiment.serves_winner and experiment.winner_for != "audience"
    return is_for_everyone and bool(experiment.targeting)
