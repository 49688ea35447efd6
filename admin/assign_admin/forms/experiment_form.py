"""An experiment's settings as fields, and back.

An edit sends only the settings whose fields were touched, so all else stays exactly as it is.
"""

from collections.abc import Iterable, Mapping
from typing import Any, Self

from assign.errors import AssignError, Invalid
from assign.services.config.records import UNSTORED_DEFAULTS, Experiment
from assign_admin.forms.field_codecs import (
    JSON,
    LINE,
    NAMES,
    NUMBER,
    PROSE,
    RAMP_PLAN,
    TIME,
    TRIMMED,
    UNIT,
    WHOLE,
    YES,
    optional,
)
from assign_admin.forms.list_form import CONDITION_ROWS, ListForm
from assign_admin.presenters.differences import describe_sampler

_NAME_LIST = NAMES._replace(
    show=lambda names: NAMES.show(names or None), read=lambda text: NAMES.read(text) or []
)
_SINGLE = {
    "name": LINE,
    "hypothesis": PROSE,
    "owner": LINE,
    "tags": _NAME_LIST,
    "unit": UNIT,
    "assigned_elsewhere": YES,
    "public": YES,
    "traffic": NUMBER,
    "ramp_plan": RAMP_PLAN,
    "pause_on_harm": YES,
    "layer": optional(LINE),
    "holdout": optional(LINE),
    "start_at": TIME,
    "end_at": TIME,
    "control": optional(TRIMMED),
    "planned_units": WHOLE,
    "segments": _NAME_LIST,
}
_GROUP = {"key": TRIMMED, "name": LINE, "weight": NUMBER, "payload": JSON}
_METRIC = {"key": LINE, "role": LINE}
_SAMPLER = {"key": TRIMMED, "kind": LINE, "size": WHOLE, "event_names": NAMES}
_HALF_LIFE = {"half_life_seconds": optional(WHOLE)}
_LISTS = ("groups", "targeting", "metrics", "samplers")
SETTINGS = (*_SINGLE, *_LISTS)


class ExperimentForm(ListForm):
    lists = _LISTS
    new_rows = CONDITION_ROWS | {
        "group": {"key": "", "weight": "50"},
        "metric": {"key": "", "role": "goal"},
        "sampler": {"key": "", "kind": "uniform", "size": "1000"},
    }

    @classmethod
    def new(cls, settings: Mapping[str, Any]) -> Self:
        """`settings` are in their JSON form."""
        form, settings = cls({"key": settings["key"]}), {**UNSTORED_DEFAULTS, **settings}
        for name, codec in _SINGLE.items():
            form.put(name, settings[name], codec)
        for index, group in enumerate(settings["groups"]):
            form._put_row(f"groups[{index}]", group, _GROUP)
        for index, metric in enumerate(settings["metrics"]):
            form._put_row(f"metrics[{index}]", metric, _METRIC)
        for index, sampler in enumerate(settings["samplers"]):
            form._put_row(f"samplers[{index}]", sampler, _SAMPLER | _HALF_LIFE)
        form._put_conditions("targeting", settings["targeting"])
        return form

    @classmethod
    def editing(cls, experiment: Experiment) -> Self:
        document = experiment.document()
        form = cls.new(document | {"samplers": []})
        for index, sampler in enumerate(document["samplers"]):
            kept = {
                "key": sampler["key"],
                "kind": sampler["kind"],
                "kept": describe_sampler(sampler),
            }
            form._put_row(f"samplers[{index}]", kept, dict.fromkeys(kept, LINE))
        return form.opened_at(experiment.revision, SETTINGS)

    def read(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: self._read(name) for name in names}

    def fail(self, error: AssignError) -> None:
        field, message = error.field or "", error.message
        if field == "overrides":
            field, message = "assigned_elsewhere", "first remove the overrides on the QA tab"
        elif field.startswith(("overrides[", "winner")):
            user = "it is the winner" if field == "winner" else "an override on the QA tab uses it"
            field, message = "groups", f"{message.replace('no group', 'keep the group')}: {user}"
        elif field.startswith("metrics[") and field.endswith(".key") and not self[field]:
            message = "choose a metric, or remove this row"
        super().fail(Invalid(message, field=field))
        self.status = error.status

    def _read(self, name: str) -> Any:
        if name in _SINGLE:
            return self.get(name, _SINGLE[name])
        if codecs := {"groups": _GROUP, "metrics": _METRIC}.get(name):
            return [self._get_row(row, codecs) for row in self.rows(name)]
        return list(map(self._sampler if name == "samplers" else self._condition, self.rows(name)))

    def _sampler(self, row: str) -> dict[str, Any]:
        if self[f"{row}.kept"]:
            return self._get_row(row, {"key": LINE, "kind": LINE})
        return self._get_row(
            row, _SAMPLER | (_HALF_LIFE if self[f"{row}.kind"] == "recent" else {})
        )
