"""What a change does to one record, and whether that must wait for approval.

The rule lists what is harmless, so a setting that is added later waits unless it is listed here.
"""

import json
from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple, Self

from pydantic_core import to_jsonable_python

from assign.services.config import catalog
from assign.services.config.records import Experiment, Holdout, Layer, Metric, Record
from assign.services.json_input import same_json
from assign.store.database import Connection

# These change no decision.
REACH_NO_USER = frozenset(
    {"name", "hypothesis", "owner", "tags", "conclusion", "description"}
    | {"metrics", "control", "planned_units", "segments", "samplers", "retired_samplers"}
)
# Beside its guardrails, these decide whether an experiment's results show harm.
_JUDGE_HARM = frozenset({"control", "planned_units"})
_BOOKKEEPING = frozenset({"revision", "created_at", "updated_at"})
# These change along with the status.
_LIFE = frozenset({"status", "winner", "winner_for", "layer_share"})
_KINDS = {kind.kind: kind for kind in (Experiment, Holdout, Layer, Metric)}


class Edit(NamedTuple):
    action: str
    before: Record | None
    after: Record

    @classmethod
    def read(cls, stored: dict[str, Any]) -> Self:
        def side(name: str) -> Record:
            kind = _KINDS[stored["kind"]]
            return catalog.required(catalog.parse(kind, stored["key"], stored[name]))

        return cls(stored["action"], side("before") if stored["before"] else None, side("after"))

    def stored(self) -> dict[str, Any]:
        sides = {"before": self.before and self.before.document(), "after": self.after.document()}
        return self.subject | {"action": self.action} | sides

    @property
    def subject(self) -> dict[str, str]:
        return {"kind": self.after.kind, "key": self.after.key}

    @property
    def needs_approval(self) -> bool:
        """By itself. `need_approval` also knows what a metric guards."""
        before, after = self.before, self.after
        if not isinstance(after, Experiment):
            # A new layer or holdout has no experiments, and no decision reads a metric.
            return bool(before and not isinstance(after, Metric) and _changed(before, after))
        if not isinstance(before, Experiment):
            return _serves(after)
        if not (changed := _changed(before, after)):
            return False
        if after.assigned_elsewhere:
            return after.public and not before.public and before.status != "draft"
        if _serves(after) or (_serves(before) and after.status != "paused"):
            return True
        # Whoever approves a draft's start sees all its settings.
        return before.status != "draft" and not changed <= _LIFE


def need_approval(connection: Connection, edits: Collection[Edit]) -> bool:
    """Once they are written."""
    if any(edit.needs_approval for edit in edits):
        return True
    redefined = {
        after.key
        for _, before, after in edits
        if isinstance(before, Metric) and _changed(before, after)
    }
    return bool(redefined and redefined & _guarding_metrics(connection))


def redated(stored: list[dict[str, Any]], old: datetime, new: datetime) -> list[dict[str, Any]]:
    """Stored edits as if made at another time: a new phase, say, begins when it is approved."""
    old_text, new_text = (json.dumps(to_jsonable_python(time)) for time in (old, new))
    return [
        edit | {"after": json.loads(json.dumps(edit["after"]).replace(old_text, new_text))}
        for edit in stored
    ]


def _serves(experiment: Experiment) -> bool:
    is_live = experiment.status == "running" or experiment.serves_winner
    return is_live and not experiment.assigned_elsewhere


def _is_guarded(experiment: Experiment) -> bool:
    """Whether harm would halt or pause it. It was approved on that condition."""
    return bool(experiment.guardrails and (experiment.next_step or experiment.pause_on_harm))


def _guarding_metrics(connection: Connection) -> set[str]:
    """With the parts of ratios."""
    keys = {
        key
        for experiment in catalog.every(connection, Experiment)
        if experiment.status in ("running", "paused") and _is_guarded(experiment)
        for key in experiment.guardrails
    }
    return keys.union(*(m.parts for m in catalog.every(connection, Metric) if m.key in keys))


def _changed(before: Record, after: Record) -> set[str]:
    """The fields that differ and can reach a user."""
    old, new = before.document(), after.document()
    for group in (*old.get("groups", ()), *new.get("groups", ())):
        del group["name"]
    fields = (old.keys() | new.keys()) - REACH_NO_USER - _BOOKKEEPING
    if isinstance(before, Experiment) and isinstance(after, Experiment) and _is_guarded(before):
        fields |= _JUDGE_HARM
        if before.guardrails - after.guardrails:
            fields.add("metrics")
    return {field for field in fields if not same_json(old.get(field), new.get(field))}
