"""One alert for each config transaction, however many records it changed.

It names the fields that changed, but gives only values that can hold no user id.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from assign.services.alerts.messages import Alert
from assign.services.alerts.open_alerts import experiment_path, named
from assign.services.config.history import Change, stored_changes
from assign.store.alerts import causes
from assign.store.config import history
from assign.store.database import Connection

CAUSE_PREFIX = "change/"
_KINDS = ("experiment", "layer", "holdout", "metric")
_SHOWN_FIELDS = {"status": "{}", "traffic": "{}%", "require_approval": "{}"}


def change_alerts(connection: Connection, after_version: int) -> list[Alert]:
    """Those that have yet to be announced, oldest first."""
    headings = history.headings(connection, after_version)
    told = {
        f"{CAUSE_PREFIX}{version}": _told(list(rows))
        for version, rows in groupby(headings, lambda row: row.config_version)
    }
    new = causes.unknown(connection, [cause for cause, rows in told.items() if rows])
    return [_alert(connection, rows) for cause, rows in told.items() if cause in new]


def _told(rows: list[Any]) -> list[Any]:
    """Not what only admins may read, and no edit that an erasure made."""
    if any(row.kind == "erasure" for row in rows):
        return []
    return [
        row for row in rows if row.kind in _KINDS or (row.kind, row.action) == ("store", "changed")
    ]


def _alert(connection: Connection, rows: Sequence[Any]) -> Alert:
    first = rows[0]
    [change] = stored_changes(connection, first.kind, first.key, first.id + 1, limit=1)
    subjects = [{"kind": row.kind, "key": row.key} for row in rows]
    what = "the store's settings" if first.kind == "store" else named(subjects)
    is_single = len(rows) == 1
    values = _values(change) if is_single and change.action == "changed" else {}
    text = f"{change.actor} {change.act if is_single else 'changed'} {what}"
    for field, sides in values.items():
        before, after = (_SHOWN_FIELDS[field].format(side).lower() for side in sides.values())
        text += f", {field} {before} → {after}"
    if change.approved_by:
        text += f" (approved by {change.approved_by})"
    key = first.key if is_single and first.kind == "experiment" else None
    data = {
        "experiment": key,
        "actor": change.actor,
        "approved_by": change.approved_by,
        "act": change.act if is_single else "changed",
        "config_version": change.config_version,
        "subjects": subjects,
        "fields": [each.field for each in change.differences] if is_single else [],
        "values": values,
    }
    path = f"{experiment_path(key) if key else ''}/history"
    return Alert("change", str(change.config_version), f"{text}.", path, data, change.time)


def _values(change: Change) -> dict[str, dict[str, Any]]:
    shown = (each for each in change.differences if each.field in _SHOWN_FIELDS)
    return {each.field: {"before": each.before, "after": each.after} for each in shown}
