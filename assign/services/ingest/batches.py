"""Reads a batch of events or of exposures. A bad item is rejected, and the rest go on.

A batch of events in which nothing is wrong is read in one pass, by `read_valid_events`. That only
ever accepts: whatever it is unsure of is left to `read_event`, which defines an event.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from assign.audit.events.event import (
    DAY_SECONDS,
    MAX_BATCH,
    Event,
    SentEvent,
    check_details,
    future_time,
)
from assign.audit.events.manifest import day_date
from assign.engine.user_ids import user_id_text
from assign.errors import AssignError, Invalid, TooLarge, Unavailable
from assign.services.config.snapshots import LoadedConfig
from assign.services.fields import Model
from assign.services.ingest.timelines import Audited
from assign.services.json_input import check_value_count, parse_json

T = TypeVar("T")

_PLAIN_TIMES = re.compile(
    r"(?:2\d\d\d-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d++)?+(?:Z|[+-]\d\d:\d\d)\0)++", re.ASCII
)


class Rejection(Model):
    index: int
    code: str
    message: str


class Receipt(Model):
    """It never tells whether an event was sampled."""

    accepted: int
    rejected: list[Rejection]

    @classmethod
    def of(cls, count: int, errors: Mapping[int, AssignError]) -> "Receipt":
        rejected = [
            Rejection(index=index, code=error.code, message=str(error))
            for index, error in sorted(errors.items())
        ]
        return cls(accepted=count - len(rejected), rejected=rejected)


def batch_items(body: bytes, field: str) -> list[object]:
    document = parse_json(body)
    if not isinstance(document, dict) or not isinstance(items := document.get(field), list):
        raise Invalid(f'send an object like {{"{field}": [...]}}', field=field)
    if unknown := document.keys() - {field}:
        raise Invalid(f"unknown field {min(unknown)[:60]!r}")
    if len(items) > MAX_BATCH:
        raise TooLarge(f"a batch may have at most {MAX_BATCH:,} {field}, not {len(items):,}")
    return items


def read_each(
    items: Sequence[object], read: Callable[[object], T]
) -> tuple[dict[int, T], dict[int, AssignError]]:
    """The good items and the errors, by index."""
    good: dict[int, T] = {}
    errors: dict[int, AssignError] = {}
    for index, item in enumerate(items):
        try:
            good[index] = read(item)
        except Invalid as error:
            errors[index] = error
    return good, errors


def defer_unreadable(events: Iterable[Event], unreadable: Collection[str]) -> None:
    """Call it once the rest of the batch is committed. A rejection would end the sender's tries."""
    if unreadable and (keys := {event.experiment or "" for event in events} & set(unreadable)):
        raise Unavailable(
            f"this server cannot read the experiment {min(keys)!r}. The batch's records for other "
            "experiments are saved; send it again unchanged, and they count once",
            code="unreadable_record",
        )


def expired(events: Mapping[int, Event], config: LoadedConfig) -> dict[int, AssignError]:
    """Filing these would bring a pruned day back, as a sample of its latecomers alone.

    Those that a metric can still use are accepted for it, and not filed.
    """
    if not (first_day := config.first_sample_day):
        return {}
    start = first_day * DAY_SECONDS
    problem = f"is before {day_date(first_day)}, and retention has deleted those days' samples"
    error = Invalid(problem, field="time", code="too_old")
    names, kept_from = config.metric_events, config.first_exposure_day * DAY_SECONDS
    return {
        index: error
        for index, event in events.items()
        if event.time < start and not (event.name in names and event.time >= kept_from)
    }


def refusals(
    events: Mapping[int, Event], audited: Mapping[str, Audited], latest: float
) -> dict[int, AssignError]:
    """The reasons that depend on the clock or the config, and so may pass."""
    errors: dict[int, AssignError] = {}
    for index, event in events.items():
        key, group = event.experiment, event.group
        if event.time > latest:
            errors[index] = future_time()
        elif key is None:
            continue
        elif key not in audited:
            problem = f"no experiment {key!r}"
            errors[index] = Invalid(problem, field="experiment", code="unknown_experiment")
        elif group is not None and group not in audited[key].timeline.groups:
            problem = f"{key!r} has never had a group {group!r}"
            errors[index] = Invalid(problem, field="group", code="unknown_group")
    return errors


class _Batch(Struct, forbid_unknown_fields=True):
    events: Annotated[list[SentEvent], Meta(max_length=MAX_BATCH)]


# It refuses lone surrogates and numbers that are not finite.
_decode = msgspec.json.Decoder(_Batch).decode


def read_valid_events(body: bytes) -> list[Event] | None:
    """What `read_event` would give for each, or None."""
    check_value_count(body)
    if b"\\u0000" in body:
        return None
    try:
        events: list[Event[Any, Any]] = _decode(body).events
        if not _PLAIN_TIMES.fullmatch("\0".join([event.time for event in events]) + "\0"):
            return None
        for event in events:
            if event.experiment is None and event.group is not None:
                return None
            if type(event.id) is int or type(event.user_id) is int:
                event.id, event.user_id = user_id_text(event.id), user_id_text(event.user_id)
            event.time = datetime.fromisoformat(event.time).timestamp()
            if event.attributes is not None or event.payload is not None:
                event.attributes = check_details(event.attributes, event.payload)
    except (ValueError, RecursionError, Invalid):
        return None
    return events
