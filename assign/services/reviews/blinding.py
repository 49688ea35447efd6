"""What a reviewer sees of an event."""

from collections.abc import Collection
from typing import Any, Self

from assign.audit.reservoirs.base import Json
from assign.services.fields import Model, Time
from assign.services.reviews.reviews import Review

HIDDEN = "[group]"


class ShownEvent(Model):
    """The fields are listed, so that one added to events stays hidden until it is added here."""

    id: str | None
    """Null in an open, blind review, unless it has `show_ids`. So is `user_id`."""
    user_id: str | None
    time: Time
    name: str | None
    value: float | None
    attributes: dict[str, Any] | None
    payload: Any

    @classmethod
    def of(cls, event: Json) -> Self:
        return cls(**{name: event.get(name) for name in cls.model_fields})


def shown_event(event: Json, review: Review) -> ShownEvent:
    if not review.sealed:
        return ShownEvent.of(event)
    # Every group's key is hidden in every event, or the hiding would itself tell.
    groups = {group.casefold() for group in review.groups}
    masked = {name: _masked(event.get(name), groups) for name in ("name", "attributes", "payload")}
    return ShownEvent.of(
        event | masked | ({} if review.show_ids else {"id": None, "user_id": None})
    )


def _masked(value: Any, groups: Collection[str]) -> Any:
    if isinstance(value, dict):
        return {key: _masked(member, groups) for key, member in value.items()}
    if isinstance(value, list):
        return [_masked(member, groups) for member in value]
    return HIDDEN if isinstance(value, str) and value.casefold() in groups else value
