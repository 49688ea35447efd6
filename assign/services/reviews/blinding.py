"""What a reviewer sees of an event."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from operator import attrgetter
from typing import Any, Self, TypeVar

from assign.audit.events.redaction import redacted
from assign.audit.reservoirs.base import Json
from assign.engine.units import USER_ID, unit_of
from assign.services.config import catalog
from assign.services.config.records import Experiment
from assign.services.fields import Model, Time
from assign.services.reviews.giveaway_fields import (
    EVENTS_EXAMINED,
    HIDEABLE,
    Survey,
    Unit,
    path_in_list,
    unpacked,
)
from assign.services.reviews.reviews import Review, ReviewSettings
from assign.store.database import Connection
from assign.store.ingest import links
from assign.store.reviews import seals
from assign.store.samples import draws

HIDDEN = "[group]"
_GONE = object()
# An id shorter than the first occurs by chance. One as long as the second does not, even in a word.
_SHORT_ID, _LONG_ID = 4, 8
_ID_FIELD = re.compile(r"(?:[._]id|Id|ID|user|account|customer|device)$")

SettingsT = TypeVar("SettingsT", bound=ReviewSettings)


class ShownEvent(Model):
    """The fields are listed, so that one added to events stays hidden until it is added here."""

    id: str | None
    """Null in an open, blind review, unless it shows ids. So is `user_id`."""
    user_id: str | None
    time: Time
    name: str | None
    value: float | None
    attributes: dict[str, Any] | None
    payload: Any

    @classmethod
    def of(cls, event: Json) -> Self:
        return cls(**{name: event.get(name) for name in cls.model_fields})


def shown_events(connection: Connection, review: Review, events: list[Json]) -> list[ShownEvent]:
    """One item's events, in order of time."""
    if review.sealed:
        return blinded(connection, review, review.experiment, review.groups, events)
    return _by_time(map(ShownEvent.of, events))


def blinded(
    connection: Connection,
    settings: ReviewSettings,
    experiment: str,
    groups: Iterable[str],
    events: list[Json],
) -> list[ShownEvent]:
    """Also hides what other open, blind reviews of these events do, or one would undo another."""
    paths, experiments = set(settings.hidden_fields or ()), {experiment}
    # Every group's key is hidden in every event, or the hiding would itself tell.
    names = set(groups if settings.hide_group_names else ())
    # An event that names an experiment is in no other's draws, whatever ids those have.
    own = {(event["id"], event.get("experiment")) for event in events}
    for other in seals.hiding(connection, events[0]["user_id"]):
        if own & {(other.event_id, other.experiment), (other.event_id, None)}:
            experiments.add(other.experiment)
            paths.update(other.hidden_fields or ())
            names.update(other.groups if other.hide_group_names else ())
    names = {name.casefold() for name in names}
    audited = [catalog.get(connection, Experiment, key) for key in experiments]
    # Anyone with the published browser token can ask a public experiment for an id's group.
    ids_tell = settings.blind and any(each.public for each in audited)
    without_ids = {} if settings.show_ids and not ids_tell else {"id": None, "user_id": None}
    ids = _deciding_ids(connection, audited, events) if ids_tell else {}

    def blind(event: Json) -> ShownEvent:
        masked = {name: _masked(event.get(name), name, paths, names, ids) for name in HIDEABLE}
        kept = {name: None if value is _GONE else value for name, value in masked.items()}
        return ShownEvent.of(event | kept | without_ids)

    return _by_time(map(blind, events))


def settled(connection: Connection, review: Review) -> Review:
    """The review as it begins: what its owner left open is chosen from the events, for good."""
    if not review.blind or None not in (review.hidden_fields, review.hide_group_names):
        return review
    unit = attrgetter("user_id" if review.kind == "users" else "event_id")
    rows = draws.events(connection, review.draw_id, EVENTS_EXAMINED)
    events = ((Unit(row.group_key, unit(row)), json.loads(row.event)) for row in rows)
    return with_hiding_chosen(review, Survey(events, review.groups))


def with_hiding_chosen(settings: SettingsT, survey: Survey) -> SettingsT:
    names, paths = settings.hide_group_names, settings.hidden_fields
    if names is None:
        names = survey.should_hide_group_names()
    if paths is None:
        paths = sorted(survey.suggested(hide_group_names=names))
    return settings.model_copy(update={"hide_group_names": names, "hidden_fields": paths})


def _deciding_ids(
    connection: Connection, experiments: list[Experiment], events: list[Json]
) -> dict[str, set[str]]:
    """The user's id and their units', longest first. Each has the paths that are its own."""
    user_id = events[0]["user_id"]
    ids: dict[str, set[str]] = {user_id: set()}
    for unit in {each.unit for each in experiments} - {USER_ID}:
        linked = links.of_users(connection, unit, [user_id]).get(user_id, ())
        named = (unit_of(unit, user_id, event.get("attributes")) for event in events)
        for id in filter(None, {*named, *(link.unit_id for link in linked)}):
            ids.setdefault(id, set()).add(f"attributes.{unit}")
    return dict(sorted(ids.items(), key=lambda pair: -len(pair[0])))


def _without_ids(value: Any, path: str, ids: Mapping[str, set[str]]) -> Any:
    if type(value) not in (str, int):
        return value
    text = str(value)
    for id, own_paths in ids.items():
        if id not in text:
            continue
        if len(id) >= _LONG_ID:
            text = text.replace(id, redacted(id, id))
        else:
            is_id = len(id) >= _SHORT_ID or path in own_paths or bool(_ID_FIELD.search(path))
            text = redacted(text, id, is_related=is_id)
    return value if text == str(value) else text


def _by_time(events: Iterable[ShownEvent]) -> list[ShownEvent]:
    return sorted(events, key=attrgetter("time"))


def _masked(
    value: Any,
    path: str,
    paths: Collection[str],
    names: Collection[str],
    ids: Mapping[str, set[str]],
) -> Any:
    """A hidden field leaves no trace, not even an empty parent: only one group may have it."""
    if path in paths:
        return _GONE
    if (inner := unpacked(value)) is not value:
        masked = _masked(inner, path, paths, names, ids)
        if masked is _GONE:
            return _GONE
        return value if masked == inner else json.dumps(masked, ensure_ascii=False)
    if isinstance(value, dict) and value:
        fields = {
            _without_ids(key, "", ids): _masked(each, f"{path}.{key}", paths, names, ids)
            for key, each in value.items()
        }
        return {key: each for key, each in fields.items() if each is not _GONE} or _GONE
    if isinstance(value, list) and value:
        shown = (each for each in value if path_in_list(path, each) not in paths)
        members = (_masked(each, path, paths, names, ids) for each in shown)
        return [each for each in members if each is not _GONE] or _GONE
    if isinstance(value, str) and value.casefold() in names:
        return HIDDEN
    return _without_ids(value, path, ids)
