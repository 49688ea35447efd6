"""A change that is shown before it is saved.

The page carries a digest of the change and the revision that it showed. A request with any other
digest gets a fresh preview and saves nothing, so nobody saves what they have not seen.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from assign.services.config import experiments, history, previews, revisions
from assign.services.config.audiences import estimate_audience
from assign.services.config.edits import Edit
from assign.services.config.previews import EditPreview, Preview, PreviewRequest
from assign.services.config.records import Experiment
from assign.services.config.settings.experiment_settings import ExperimentChange, Restart
from assign.services.json_input import same_json
from assign_admin.forms.field_codecs import PROSE
from assign_admin.forms.form import Form, digest
from assign_admin.presenters import buckets, charts, differences
from assign_admin.web import current

_MAX_MISSED = 10
_MAX_CHARTED = 3


class Bars(NamedTuple):
    percent: float
    traffic: list[buckets.Segment]
    groups: list[buckets.Segment]


@dataclass(frozen=True)
class Comparison:
    before: Experiment
    after: Experiment
    preview: Preview

    @property
    def colours(self) -> dict[str, str]:
        return charts.group_colours(self.after, self.before)

    def lines(self) -> list[differences.Line]:
        changed = history.differences(self.before.document(), self.after.document())
        return differences.readable(changed)

    def new_payloads(self) -> list[str]:
        """The groups whose users stay put but get another payload."""
        old = {group.key: group.payload for group in self.before.groups}
        return [
            g.key for g in self.after.groups if not same_json(old.get(g.key, g.payload), g.payload)
        ]

    def bars(self) -> dict[str, Bars]:
        drawn, groups_shown = {}, self.preview.groups
        for name, side, is_live in (
            ("Before", self.before, any(group.percent_before for group in groups_shown)),
            ("After", self.after, any(group.percent_after for group in groups_shown)),
        ):
            traffic, groups = buckets.served(side, is_live)
            drawn[name] = Bars(
                buckets.percent_of(traffic),
                buckets.segments(traffic, "accent", "Gets a group"),
                buckets.group_segments(groups, self.colours),
            )
        return drawn

    def audience(self) -> float:
        """An estimate of the users who match the targeting, from those exposed; 0 if unknown."""
        return estimate_audience(current.worker(), self.before)

    def is_displaced(self) -> bool:
        return revisions.is_displaced(self.before, self.after)


@dataclass(frozen=True)
class PendingChange(Comparison):
    request: PreviewRequest

    @property
    def digest(self) -> str:
        # Words for the record are typed after the preview, and change nobody's group.
        change = self.request.model_dump(exclude_unset=True, exclude={"conclusion"})
        return digest([self.before.revision, self.after.phase, change])

    def needs_approval(self) -> bool:
        edit = Edit("changed", self.before, self.after)
        return current.config().settings.require_approval and edit.needs_approval

    def save(self, form: Form, revision: int) -> None:
        """`revision` is the one that the view worked the change out from."""
        database, actor, key = current.database(), current.actor(), self.before.key
        basis = {"revision": revision, "reason": form.get("reason", PROSE)}
        if self.request.restart:
            experiments.restart_experiment(database, actor, key, Restart(**basis))
        else:
            change = ExperimentChange(
                **self.request.given(),
                **basis,
                confirm_moves=True,
                free_layer=self.request.free_layer,
                resume_ramp=self.request.resume_ramp,
            )
            experiments.change_experiment(database, actor, key, change)


class ShownEdit(NamedTuple):
    change: EditPreview
    lines: list[differences.Line]
    settings: list[differences.Line]
    """Of an experiment that begins to serve, as nobody may have approved them yet."""
    comparison: Comparison | None
    """Unless there are too many to chart."""


def shown_edits(edits: list[Edit]) -> list[ShownEdit]:
    """Those of a file or a proposal, with its experiments first."""
    are_few = sum(isinstance(edit.after, Experiment) for edit in edits) <= _MAX_CHARTED
    shown = []
    for edit in sorted(edits, key=lambda edit: not isinstance(edit.after, Experiment)):
        change, sides = previews.preview_edit(edit), previews.experiment_sides(edit)
        comparison = Comparison(*sides, change.preview) if sides and change.preview else None
        lines, settings = differences.edit_lines(change), differences.unchanged_lines(change)
        shown.append(ShownEdit(change, lines, settings, comparison if are_few else None))
    return shown


def prepare(key: str, form: Form, changes: dict[str, Any]) -> PendingChange | None:
    """None, with errors on the form, if the change would be refused."""
    with form.checking():
        request = PreviewRequest.model_validate(changes)
        if not form.errors:
            before, after = previews.before_and_after(current.database(), key, request)
            return PendingChange(before, after, previews.compare(before, after), request)
    return None


def missed_changes(kind: str, key: str, revision: int, form: Form) -> list[history.Change]:
    """What has been saved since the form was opened, newest first."""
    opened_at = form["revision"]
    if opened_at == str(revision):
        return []
    missed = revision - int(opened_at) if opened_at.isdecimal() and len(opened_at) < 16 else 1
    query = history.HistoryQuery(kind=kind, key=key, limit=min(max(missed, 1), _MAX_MISSED))
    changes = history.read_history(current.database(), query).changes
    if {change.actor for change in changes} == {current.actor()}:
        form.changed_by = "your earlier save"
    return changes
