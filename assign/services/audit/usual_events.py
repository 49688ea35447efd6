"""Parses and checks a batch in which nothing is wrong, in one pass of msgspec's parser.

It only ever accepts: whatever it is unsure of is left to `read_event`, which defines an event.
"""

import re
from datetime import datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from assign.audit.events import MAX_BATCH, MAX_NAME_LENGTH, MAX_VERSION, Event, check_details
from assign.engine.user_ids import MAX_ID_LENGTH
from assign.errors import Invalid
from assign.services.json_input import check_value_count

_Id = (
    Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)]
    | Annotated[int, Meta(ge=0, le=2**63 - 1)]
)
_Name = Annotated[str, Meta(max_length=MAX_NAME_LENGTH)] | None
_PLAIN_TIMES = re.compile(
    r"(?:2\d\d\d-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d++)?+(?:Z|[+-]\d\d:\d\d)\0)++", re.ASCII
)


class _Sent(Struct, forbid_unknown_fields=True, gc=False):
    id: _Id
    user_id: _Id
    time: str  # As a datetime, msgspec would round the nanoseconds that `read_event` cuts off.
    name: _Name = None
    value: float | None = None
    experiment: _Name = None
    group: _Name = None
    config_version: Annotated[int, Meta(ge=0, le=MAX_VERSION)] | None = None
    attributes: dict[str, Any] | None = None
    payload: Any = None


class _Batch(Struct, forbid_unknown_fields=True):
    events: Annotated[list[_Sent], Meta(max_length=MAX_BATCH)]


# It refuses lone surrogates and numbers that are not finite.
_decode = msgspec.json.Decoder(_Batch).decode


def read_valid_events(body: bytes) -> list[Event] | None:
    """What `read_event` would give for each, or None."""
    check_value_count(body)
    if b"\\u0000" in body:
        return None
    try:
        sent = _decode(body).events
        if not _PLAIN_TIMES.fullmatch("\0".join([each.time for each in sent]) + "\0"):
            return None
        if None in [each.experiment for each in sent if each.group is not None]:
            return None
        return _events(sent)
    except (ValueError, RecursionError, Invalid):
        return None


def _events(sent: list[_Sent]) -> list[Event]:
    new, parse_time = tuple.__new__, datetime.fromisoformat  # Twice as fast as calling `Event`.
    return [
        new(
            Event,
            (
                str(each.id),
                str(each.user_id),
                parse_time(each.time).timestamp(),
                each.name,
                each.value,
                each.experiment,
                each.group,
                each.config_version,
                None
                if each.attributes is None and each.payload is None
                else check_details(each.attributes, each.payload),
                each.payload,
            ),
        )
        for each in sent
    ]
