"""Reading the history of config changes."""

from collections.abc import Collection
from typing import Annotated, Any

from pydantic import Field

from assign.audit.events.abridging import SHARED
from assign.errors import Forbidden
from assign.services.access.roles import PERMITTED_ROLES, Permission
from assign.services.config.records import UNSTORED_DEFAULTS
from assign.services.fields import Line, Model, Time
from assign.services.json_input import same_json
from assign.store.config import history
from assign.store.config.records import Document
from assign.store.database import Connection, Database

_BOOKKEEPING = {"revision", "created_at", "updated_at", SHARED}
# Only admins can list these, so only they can read their changes.
_ADMINISTERED = ("token", "account", "erasure", "webhook")
_CONSEQUENCES = {"layer_share", "phases", "meanings", "conclusion", "ramp_progress"}
_STEPS = {"running": "resumed", "paused": "paused", "stopped": "stopped", "archived": "archived"}
_ACTS_BY_FIELD = {
    "winner": "changed the winner of",
    "winner_for": "changed the winner of",
    "traffic": "ramped",
    "ramp_plan": "changed the ramp plan of",
    "overrides": "changed the overrides of",
    "targeting": "retargeted",
    "metrics": "changed the metrics of",
    "holdout_share": "resized the holdout of",
}


class Paging(Model):
    before_id: Annotated[int, Field(ge=0, le=2**53)] | None = None
    """Continues from the previous page's `next_before_id`."""
    limit: Annotated[int, Field(ge=1, le=500)] = 100


class HistoryQuery(Paging):
    kind: Line | None = None
    """`experiment`, `layer`, `holdout`, `metric` or `store`. For admins, also `token`, `account`,
    `erasure` or `webhook`."""
    key: Line | None = None


class Difference(Model):
    field: str
    before: Any
    after: Any


class Change(Model):
    id: int
    config_version: int
    time: Time
    actor: str
    approved_by: str | None = None
    """Who approved it, if `actor` had to propose it."""
    proposal_id: str | None = None
    action: str
    act: str
    """The action, or for a change the step that it took, such as `started` or `paused`."""
    kind: str
    key: str
    reason: str
    differences: list[Difference]
    """Of a list of overrides longer than 8 kB, only those that changed."""


class HistoryPage(Model):
    changes: list[Change]
    """Newest first."""
    next_before_id: int | None


def read_history(database: Database, query: HistoryQuery, role: str = "admin") -> HistoryPage:
    hidden = () if role in PERMITTED_ROLES[Permission.ADMINISTER] else _ADMINISTERED
    if query.kind in hidden:
        raise Forbidden(f"only an admin may read the history of {query.kind}s")
    with database.read() as connection:
        changes = stored_changes(
            connection, query.kind, query.key, query.before_id, query.limit + 1, hidden
        )
    more, changes = len(changes) > query.limit, changes[: query.limit]
    return HistoryPage(changes=changes, next_before_id=changes[-1].id if more else None)


def stored_changes(
    connection: Connection,
    kind: str | None,
    key: str | None,
    before_id: int | None,
    limit: int,
    hidden: Collection[str] = (),
) -> list[Change]:
    rows = history.page(
        connection, kind=kind, key=key, before_id=before_id, limit=limit, without_kinds=hidden
    )
    changes = []
    for row in rows:
        changed = differences(row.pop("before"), row.pop("after"))
        changes.append(Change(**row, act=_act(row, changed), differences=changed))
    return changes


def _act(row: dict[str, Any], changed: list[Difference]) -> str:
    """Worked out when it is read, so that the rows of earlier releases have one too."""
    action: str = row["action"]
    if (row["kind"], action) != ("experiment", "changed"):
        return action
    fields = {difference.field: difference for difference in changed}
    if status := fields.get("status"):
        steps = {("draft", "running"): "started", ("archived", "stopped"): "restored"}
        before, after = str(status.before), str(status.after)
        return steps.get((before, after)) or _STEPS.get(after, action)
    if fields.keys() == {"ramp_progress"}:
        is_halted = (fields["ramp_progress"].after or {}).get("state") == "halted"
        return f"{'halted' if is_halted else 'resumed'} the ramp plan of"
    if fields.keys() == {"groups", "phases"}:
        return "reweighted"
    acts = {_ACTS_BY_FIELD.get(name, action) for name in fields.keys() - _CONSEQUENCES}
    return acts.pop() if len(acts) == 1 else action


def differences(before: Document | None, after: Document | None) -> list[Difference]:
    before, after = before or {}, after or {}
    if "phases" in before and "phases" in after:  # Two revisions of an experiment.
        before, after = UNSTORED_DEFAULTS | before, UNSTORED_DEFAULTS | after
    return [
        Difference(field=field, before=before.get(field), after=after.get(field))
        for field in before | after
        if field not in _BOOKKEEPING and not same_json(before.get(field), after.get(field))
    ]
