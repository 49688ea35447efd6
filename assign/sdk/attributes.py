"""Keeps what targeting read about a user, and no more, to send along with their events."""

import math
from collections.abc import Mapping

from assign.engine import Attributes, Definition
from assign.engine.exposures import segments_of
from assign.engine.meanings import meanings_of
from assign.engine.targeting import attribute_names, leaves
from assign.engine.units import USER_ID, unit_name, unit_of
from assign.engine.user_ids import text_problem
from assign.engine.values import as_scalar, is_list
from assign.errors import Invalid

MAX_DEPTH = 6
MAX_TEXT_LENGTH = 4_096


def as_attributes(given: object) -> Attributes:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise Invalid(f"must be a mapping, not {type(given).__name__}", field="attributes")
    return given


class Reads:
    """What one experiment looks at among a user's attributes."""

    def __init__(self, definition: Definition) -> None:
        conditions = definition["targeting"]
        self.names = tuple(attribute_names(conditions, meanings_of(definition)))
        self.unit = None if unit_name(definition) == USER_ID else unit_name(definition)
        self.segments = definition.get("segments", ())
        self.has_reported = bool(self.unit or self.segments)
        # A dotted name leads into mappings.
        self._inner_names = {
            step for leaf in leaves(conditions) for step in leaf["attribute"].split(".")[1:]
        }

    def reported(self, user_id: str, attributes: Attributes) -> dict[str, object]:
        """Those that go with an exposure."""
        return {**segments_of(self.segments, attributes), **self.unit_alone(user_id, attributes)}

    def unit_alone(self, user_id: str, attributes: Attributes) -> dict[str, object]:
        return {self.unit: unit_of(self.unit, user_id, attributes)} if self.unit else {}

    def copy(self, value: object, depth: int = 0) -> object:
        """A JSON value that targeting takes as it takes `value`."""
        if value is None or isinstance(value, str | int):
            return value
        if isinstance(value, float) and math.isfinite(value):
            return value
        if depth < MAX_DEPTH and is_list(value):
            return [self.copy(item, depth + 1) for item in value]
        if depth < MAX_DEPTH and isinstance(value, Mapping):
            return {n: self.copy(value[n], depth + 1) for n in self._inner_names if n in value}
        if (scalar := as_scalar(value)) is not value:
            return self.copy(scalar)
        return {}  # Anything else merely exists.


def is_sendable(value: object) -> bool:
    """False for a copy with text that would get a whole event rejected."""
    if isinstance(value, dict | list):
        return all(map(is_sendable, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, str) or (len(value) <= MAX_TEXT_LENGTH and not text_problem(value))
