"""A metric's settings as fields, and back."""

from collections.abc import Mapping
from typing import Any, Self

from assign.services.config.records import Metric
from assign.services.config.settings.metric_settings import MEASURE_SETTINGS, SETTINGS_BY_MEASURE
from assign_admin.forms.field_codecs import (
    DURATION,
    LINE,
    NUMBER,
    PROSE,
    THRESHOLD,
    TRIMMED,
    optional,
)
from assign_admin.forms.list_form import ListForm

_SINGLE = {
    "name": LINE,
    "description": PROSE,
    "kind": LINE,
    "better": LINE,
    "event": optional(TRIMMED),
    "numerator": optional(LINE),
    "denominator": optional(LINE),
    "delay_seconds": DURATION,
    "window_seconds": DURATION,
    "cap_value": optional(THRESHOLD),
    "cap_percentile": optional(NUMBER),
}
SETTINGS = (*_SINGLE, "filters")


class MetricForm(ListForm):
    lists = ("filters",)

    @classmethod
    def new(cls, settings: Mapping[str, Any]) -> Self:
        """`settings` are in their JSON form."""
        form = cls({"key": settings.get("key", "")})
        for name, codec in _SINGLE.items():
            form.put(name, settings.get(name) or (None if name in MEASURE_SETTINGS else ""), codec)
        form._put_conditions("filters", settings.get("filters", []))
        return form

    @classmethod
    def editing(cls, metric: Metric) -> Self:
        return cls.new(metric.document()).opened_at(metric.revision, SETTINGS)

    def read(self) -> dict[str, Any]:
        """The fields that the chosen kind hides are cleared, whatever they hold."""
        hidden = set(MEASURE_SETTINGS) - set(SETTINGS_BY_MEASURE.get(self["kind"], ()))
        settings = {
            name: None if name in hidden else self.get(name, codec)
            for name, codec in _SINGLE.items()
        }
        filters = [] if "filters" in hidden else list(map(self._condition, self.rows("filters")))
        return settings | {"filters": filters, "delay_seconds": settings["delay_seconds"] or 0}
