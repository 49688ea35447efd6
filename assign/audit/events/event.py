"""What counts as an event. The service and replay both read events here, so they refuse alike."""

import hashlib
import json
import math
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Generic

from msgspec import Meta, Struct, structs
from typing_extensions import TypeVar

from assign.audit.reservoirs.base import Json
from assign.engine.times import format_time, parse_time
from assign.engine.user_ids import MAX_ID_LENGTH, text_problem, user_id_text
from assign.errors import Invalid
from assign.stats.sample import finite

MAX_BATCH = 10_000
MAX_NAME_LENGTH = 200
MAX_ONLY_IN = 10_000
MAX_VERSION = 2**53
MAX_DETAIL_SIZE = 128 << 10
MAX_DETAIL_DEPTH = 24
# Senders' clocks may be this far ahead. More would let one event own a `recent` sample for long.
MAX_SECONDS_AHEAD = 300
DAY_SECONDS = 86_400
MICROSECONDS = 1_000_000
DAY_MICROSECONDS = DAY_SECONDS * MICROSECONDS
EPOCH = datetime.fromtimestamp(0, UTC)

# As a float, the last microseconds of 9999 round up to this, which no datetime can hold.
_YEAR_10000 = 253_402_300_800
_ROUTING = ("experiment", "group", "config_version", "only_in")

_Id = TypeVar("_Id", default=str)
_Time = TypeVar("_Time", default=float)
_Text = Annotated[str, Meta(max_length=MAX_NAME_LENGTH)]
_Name = _Text | None
_EXPERIMENT = "Without it, the event goes to every experiment that its unit was exposed to."
_GROUP = "What the user saw. Without it, the config in force at `time` decides."
_ONLY_IN = "It counts for no other experiments, and ties its user only to a `unit/NAME` here."


class Event(Struct, Generic[_Id, _Time], forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """Once it is read, its ids are text and its time is in Unix seconds."""

    id: Annotated[_Id, Meta(description="Unique to this event, and the same on every retry.")]
    user_id: _Id
    time: _Time
    name: _Name = None
    value: float | None = None
    experiment: Annotated[_Name, Meta(description=_EXPERIMENT)] = None
    group: Annotated[_Name, Meta(description=_GROUP)] = None
    config_version: Annotated[int, Meta(ge=0, le=MAX_VERSION)] | None = None
    attributes: Json | None = None
    payload: Any = None
    only_in: Annotated[list[_Text], Meta(max_length=MAX_ONLY_IN, description=_ONLY_IN)] | None = (
        None
    )

    def content(self: "Event") -> Json:
        """One spelling for each event: the time in UTC, and nothing that is null."""
        content = {name: value for name, value in structs.asdict(self).items() if value is not None}
        return content | {"time": time_text(self.time)}


# As it is sent. Were its time a datetime, msgspec would round the nanoseconds that we cut off.
SentEvent = Event[
    Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)] | int,
    Annotated[str, Meta(extra_json_schema={"format": "date-time"})],
]
_ABSENT: Json = dict.fromkeys(Event.__struct_fields__)


def read_event(raw: object) -> Event:
    """Raises Invalid."""
    if type(raw) is not dict:
        raise Invalid("must be a JSON object")
    if unknown := raw.keys() - _ABSENT.keys():
        raise Invalid(f"unknown field {min(unknown)[:60]!r}; put your own data in `payload`")
    event: Event = Event(**_ABSENT | raw)
    event.id = user_id_text(event.id, "id")
    event.user_id = user_id_text(event.user_id)
    event.time = read_time(event.time)
    event.value = _amount(event.value)
    for field in ("name", "experiment", "group"):
        if (text := raw.get(field)) is not None and not _is_name(text):
            problem = f"must be text of at most {MAX_NAME_LENGTH} characters, with no NUL"
            raise Invalid(problem, field=field)
    if event.group is not None and event.experiment is None:
        raise Invalid("is required along with `group`", field="experiment")
    keys = event.only_in
    if keys is not None and not (
        type(keys) is list and len(keys) <= MAX_ONLY_IN and all(map(_is_name, keys))
    ):
        raise Invalid("must be a list of experiments' keys", field="only_in")
    version = event.config_version
    if version is not None and not (type(version) is int and 0 <= version <= MAX_VERSION):
        raise Invalid("must be a whole number that an answer gave", field="config_version")
    event.attributes = check_details(event.attributes, event.payload)
    return event


def _is_name(text: object) -> bool:
    if type(text) is not str or len(text) > MAX_NAME_LENGTH:
        return False
    return text.isprintable() or not text_problem(text)


def check_details(attributes: Any, payload: object) -> Json | None:
    """Gives the attributes, or None if there are none."""
    size = 0
    if attributes is not None:
        if type(attributes) is not dict:
            raise Invalid("must be a JSON object", field="attributes")
        size = _checked_size(attributes, "attributes")
    if payload is not None:
        size += _checked_size(payload, "payload")
    if size > MAX_DETAIL_SIZE:
        problem = f"attributes and payload may have about {MAX_DETAIL_SIZE:,} characters in all"
        raise Invalid(problem, code="too_large")
    return attributes or None


def read_time(text: object) -> float:
    seconds = parse_time(text, "time").timestamp()
    if seconds < 0:
        raise Invalid("must not be before 1970", field="time")
    if seconds >= _YEAR_10000:
        raise future_time()
    return seconds


def time_text(seconds: float) -> str:
    return format_time(datetime.fromtimestamp(seconds, UTC))


def to_microseconds(seconds: float) -> int:
    """Since 1970, as exposures, links and the events that metrics read are dated."""
    return round(seconds * MICROSECONDS)


def from_microseconds(time: int) -> datetime:
    return EPOCH + timedelta(microseconds=time)


def future_time() -> Invalid:
    problem = f"is over {MAX_SECONDS_AHEAD // 60} minutes ahead; check the sender's clock and zone"
    return Invalid(problem, field="time", code="future_time")


def content_digest(content: Json) -> str:
    """Of what happened. Where it was filed shows in the sample, and logs often leave that out."""
    plain = {name: _plain(value) for name, value in content.items() if name not in _ROUTING}
    # A table cannot tell an empty value from none.
    return digest({name: value for name, value in plain.items() if value not in ("", {})})[:16]


def digest(document: object) -> str:
    """SHA-256 of a JSON value, the same after a trip through Parquet or another JSON writer."""
    text = json.dumps(_plain(document), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def _plain(value: object) -> object:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _amount(value: Any) -> float | None:
    if value is not None and type(value) not in (int, float):
        raise Invalid("must be a finite number", field="value")
    return None if value is None else finite(value, "value")


def _checked_size(value: Any, field: str, depth: int = 1) -> int:
    """Roughly its length as JSON. Refuses what could not be written back as JSON."""
    kind = type(value)
    if kind is str:
        if problem := text_problem(value):
            raise Invalid(problem, field=field)
        return len(value) + 2
    if kind is float and not math.isfinite(value):
        raise Invalid("must hold only finite numbers", field=field)
    if kind is not dict and kind is not list:
        return 4 + value.bit_length() // 3 if kind is int else 8
    if depth > MAX_DETAIL_DEPTH:
        raise Invalid(f"may be nested at most {MAX_DETAIL_DEPTH} levels deep", field=field)
    size = 2
    for item in (*value, *value.values()) if kind is dict else value:
        if type(item) is str and item.isprintable():
            size += len(item) + 2
        else:
            size += _checked_size(item, field, depth + 1)
    return size
