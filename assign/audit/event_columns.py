"""Reads a batch in which nothing is wrong a field at a time, twice as fast as event by event.

It only ever accepts: whatever it is unsure of is left to `read_event`, which defines an event.
"""

import math
import re
from collections.abc import Sequence
from datetime import datetime
from itertools import repeat
from typing import Any

from assign.audit.events import Event, check_details, is_name, is_version
from assign.engine.user_ids import MAX_ID_LENGTH, text_problem
from assign.errors import Invalid

_NONE = type(None)
_USUAL_TIMES = re.compile(
    r"(?:2\d\d\d-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d++)?+(?:Z|[+-]\d\d:\d\d),)++", re.ASCII
)


def read_usual_events(items: Sequence[Any]) -> list[Event] | None:
    """What `read_event` would give for each, or None."""
    if _types(items) != {dict} or not (given := set().union(*items)) <= set(Event._fields):
        return None
    absent = [None] * len(items)
    found: list[list[Any]] = [
        list(map(dict.get, items, repeat(name))) if name in given else absent
        for name in Event._fields
    ]
    ids, users, times, names, values, experiments, groups, versions, attributes, payloads = found
    ids, users = _as_ids(ids), _as_ids(users)
    if not (
        ids
        and users
        and _types(times) == {str}
        and _USUAL_TIMES.fullmatch(joined := ",".join(times) + ",")
        and joined.count(",") == len(items)
        and all(column is absent or _are_names(column) for column in (names, experiments, groups))
        and (groups is absent or None not in experiments)
        and (versions is absent or _are_versions(versions))
        and (value_types := _types(values)) <= {float, int, _NONE}
    ):
        return None
    try:
        seconds = list(map(datetime.timestamp, map(datetime.fromisoformat, times)))
        if int in value_types:
            values = [None if value is None else float(value) for value in values]
        if attributes is not absent or payloads is not absent:
            attributes = list(map(check_details, attributes, payloads))
    except (ValueError, OverflowError, Invalid):
        return None
    if not math.isfinite(sum(filter(None, values))):
        return None
    columns = ids, users, seconds, names, values, experiments, groups, versions, attributes
    return list(map(tuple.__new__, repeat(Event), zip(*columns, payloads, strict=True)))


def _types(column: Sequence[object]) -> set[type]:
    return set(map(type, column))


def _as_ids(column: list[Any]) -> list[Any]:
    """Empty, unless all are valid."""
    types = _types(column)
    if not types <= {str, int}:
        return []
    texts = column if types == {str} else list(map(str, column))
    is_valid = all(texts) and max(map(len, texts)) <= MAX_ID_LENGTH
    return texts if is_valid and not text_problem("".join(texts)) else []


def _are_names(column: list[Any]) -> bool:
    return _types(column) <= {str, _NONE} and all(map(is_name, set(column) - {None}))


def _are_versions(column: list[Any]) -> bool:
    return _types(column) <= {int, _NONE} and all(map(is_version, set(column) - {None}))
