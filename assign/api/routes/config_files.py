"""Config as a file: this service's own, and other systems'."""

from typing import Any, Literal

from pydantic import Field

from assign.api.endpoints import MAX_BATCH_BODY_BYTES, Call, Router
from assign.services.access.roles import Permission
from assign.services.config.previews import EditPreview, preview_edit
from assign.services.config.transfer import config_files, promotion
from assign.services.config.transfer.config_files import ConfigFile
from assign.services.fields import Flag, Line, Model, Prose
from assign.services.importing import growthbook, unleash
from assign.services.importing.importer import Outcome, import_experiments
from assign.services.importing.translation import GrowthBookSdk, ImportOptions

route = Router("Config files")


class ExportQuery(Model):
    experiment: Line | None = None
    """Only this experiment's settings, and the metrics, layer and holdout that it needs."""


class ApplyRequest(ConfigFile):
    """An export, with any options beside its own fields."""

    dry_run: Flag = False
    confirm_moves: Flag = False
    keep_status: Flag = False
    """Leaves each experiment's status and winner as they are. A new one is a draft."""
    reason: Prose = ""


class Applied(Model):
    changes: list[EditPreview]
    needs_approval: bool
    """For a dry run: whether it would wait for approval."""


class ImportRequest(Model):
    system: Literal["growthbook", "unleash"]
    payload: Any
    """What that system's SDKs fetch."""
    id_attributes: list[Line] = Field(default_factory=list, max_length=100)
    code_points: Flag = False
    without_sticky_bucketing: Flag = False
    sdk: GrowthBookSdk | None = None
    dry_run: Flag = False
    reason: Prose = ""


class Imported(Model):
    outcomes: list[Outcome]


@route("GET /v1/export", Permission.EDIT)
def export_config(call: Call, query: ExportQuery) -> ConfigFile:
    """All config with its salts and seeds, or one experiment's settings without them."""
    if query.experiment is None:
        return config_files.export_config(call.database)
    return promotion.export_experiment(call.database, query.experiment)


@route("POST /v1/apply", Permission.EDIT, max_body_bytes=MAX_BATCH_BODY_BYTES, may_wait=True)
def apply_config(call: Call, body: ApplyRequest) -> Applied:
    """Make the store match an export, all or nothing.

    The answer has each value before and after, and who would move.
    """
    applied = config_files.apply_config(
        call.database,
        call.actor,
        config_files.without_status(body) if body.keep_status else body,
        reason=body.reason,
        confirm_moves=body.confirm_moves,
        dry_run=body.dry_run,
    )
    changes = list(map(preview_edit, applied.edits))
    return Applied(changes=changes, needs_approval=applied.needs_approval)


@route("POST /v1/import", Permission.EDIT, max_body_bytes=MAX_BATCH_BODY_BYTES, may_wait=True)
def import_flags(call: Call, body: ImportRequest) -> Imported:
    """Move experiments in from GrowthBook or Unleash, with every user in the same group."""
    options = ImportOptions(
        tuple(body.id_attributes), body.code_points, body.without_sticky_bucketing, body.sdk
    )
    system = growthbook if body.system == "growthbook" else unleash
    candidates = system.candidates(body.payload, options)
    outcomes = import_experiments(
        call.database, call.actor, candidates, reason=body.reason, dry_run=body.dry_run
    )
    return Imported(outcomes=outcomes)
