"""Remembers what targeting read about a user, so that their events are filed as they were."""

import math
from collections.abc import Mapping
from typing import Any

from assign.engine import Attributes
from assign.engine.user_ids import text_problem
from assign.errors import Invalid
from assign.sdk.recent import Recent

RECENT_USERS = 50_000
MAX_TEXT_LENGTH = 4_096


def as_attributes(given: object) -> Attributes:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise Invalid(f"must be a mapping, not {type(given).__name__}", field="attributes")
    return given


class RecentAttributes:
    def __init__(self) -> None:
        self._by_user: Recent[dict[str, Any]] = Recent(RECENT_USERS)

    def remember(self, user_id: str, attributes: Attributes, names: tuple[str, ...]) -> None:
        remembered: dict[str, Any] = {}
        if earlier := self._by_user.put(hash(user_id), remembered):
            remembered.update(earlier)
        for name in names:
            value = attributes.get(name)
            remembered[name] = value if type(value) is str else _copy(value)

    def recall(self, user_id: str) -> dict[str, Any]:
        """Without text that would get the whole event rejected."""
        remembered = self._by_user.get(hash(user_id)) or {}
        return {name: value for name, value in remembered.copy().items() if _is_sendable(value)}


def _copy(value: object) -> object:
    if isinstance(value, list | tuple | set | frozenset):
        return [item for item in value if _is_scalar(item)]
    # To targeting, any other value merely exists, as an empty object does.
    return value if value is None or _is_scalar(value) else {}


def _is_scalar(value: object) -> bool:
    return isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))


def _is_sendable(value: object) -> bool:
    if isinstance(value, list):
        return all(map(_is_sendable, value))
    if isinstance(value, str):
        return len(value) <= MAX_TEXT_LENGTH and not text_problem(value)
    return value is not None
