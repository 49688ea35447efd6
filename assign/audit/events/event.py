"""What counts as an event. The service and replay both read events here, so they refuse alike."""

import hashlib
import json
import math
from datetime import UTC, datetime
from typing import Any, NamedTuple

from assign.audit.reservoirs.base import Json
from assign.engine.times import format_time, parse_time
from assign.engine.user_ids import MAX_ID_LENGTH, text_problem, user_id_text
from assign.errors import Invalid
from assign.stats.sample import finite

MAX_BATCH = 10_000
MAX_NAME_LENGTH = 200
MAX_VERSION = 2**53
MAX_DETAIL_SIZE = 128 << 10
MAX_DETAIL_DEPTH = 24
# Senders' clocks may be this far ahead. More would let one event own a `recent` sample for long.
MAX_SECONDS_AHEAD = 300
DAY_SECONDS = 86_400

# As a float, the last microseconds of 9999 round up to this, which no datetime can hold.
_YEAR_10000 = 253_402_300_800
_ROUTING = ("experiment", "group", "config_version")


class Event(NamedTuple):
    """`time` is in Unix seconds."""

    id: str
    user_id: str
    time: float
    name: str | None = None
    value: float | None = None
    experiment: str | None = None
    group: str | None = None
    config_version: int | None = None
    attributes: Json | None = None
    payload: Any = None

    def content(self) -> Json:
        """One spelling for each event: the time in UTC, and nothing that is null."""
        given = zip(self._fields, self, strict=True)
        content = {name: value for name, value in given if value is not None}
        content["time"] = time_text(self.time)
        return content


_FIELDS = frozenset(Event._fields)


def read_event(raw: object) -> Event:
    """Raises Invalid."""
    if type(raw) is not dict:
        raise Invalid("must be a JSON object")
    if not _FIELDS.issuperset(raw):
        unknown = min(raw.keys() - _FIELDS)
        raise Invalid(f"unknown field {unknown[:60]!r}; put your own data in `payload`")
    get = raw.get
    id, user_id, value = get("id"), get("user_id"), get("value")
    name, experiment, group = get("name"), get("experiment"), get("group")
    version, attributes, payload = get("config_version"), get("attributes"), get("payload")
    # This runs for every event, so the usual case skips the calls. Neither NUL nor a
    # surrogate is printable.
    if not (type(id) is str and 0 < len(id) <= MAX_ID_LENGTH and id.isprintable()):
        id = user_id_text(id, "id")
    if not (type(user_id) is str and 0 < len(user_id) <= MAX_ID_LENGTH and user_id.isprintable()):
        user_id = user_id_text(user_id)
    time = read_time(get("time"))
    if not (type(value) is float and math.isfinite(value)):
        value = _amount(value)
    for field, text in (("name", name), ("experiment", experiment), ("group", group)):
        if text is not None and not _is_name(text):
            problem = f"must be text of at most {MAX_NAME_LENGTH} characters, with no NUL"
            raise Invalid(problem, field=field)
    if group is not None and experiment is None:
        raise Invalid("is required along with `group`", field="experiment")
    if version is not None and not (type(version) is int and 0 <= version <= MAX_VERSION):
        raise Invalid("must be a whole number that an answer gave", field="config_version")
    if attributes is not None or payload is not None:
        attributes = check_details(attributes, payload)
    return Event(id, user_id, time, name, value, experiment, group, version, attributes, payload)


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
