"""Exposures and events as lines of JSON, written at once so that no later mutation reaches them."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache
from json.encoder import encode_basestring_ascii as quoted
from typing import Any, Literal, get_args

from assign.engine import Decision
from assign.engine.times import format_time
from assign.engine.values import as_scalar, is_list
from assign.errors import Invalid

Kind = Literal["exposures", "events"]
KINDS = get_args(Kind)

# Below the 1 MB that common proxies let through by default.
MAX_BATCH_BYTES = 512 << 10

_MILLISECONDS = [f'{number:03}Z","user_id":' for number in range(1000)]


def exposure_json(
    decision: Decision, user_id: str, time_ns: int, attributes: Mapping[str, object] | None
) -> bytes:
    second, millisecond = divmod(time_ns // 1_000_000, 1000)
    start = _exposure_start(decision, second)
    rest = f',"attributes":{_encode(attributes)}' if attributes else ""
    return f"{start}{_MILLISECONDS[millisecond]}{quoted(user_id)}{rest}}}\n".encode()


@lru_cache(maxsize=1_024)
def _exposure_start(decision: Decision, second: int) -> str:
    """What a group's exposures share within one second, up to the fraction of the time."""
    shared = {
        "experiment": decision.experiment,
        "group": decision.group,
        "config_version": decision.config_version,
        "time": f"{datetime.fromtimestamp(second, UTC):%Y-%m-%dT%H:%M:%S}.",
    }
    return _encode(shared).removesuffix('"}')


def event_json(event: Mapping[str, Any]) -> bytes:
    """Also for a holdout's member. Leaves out the fields that are `None`."""
    time = event["time"]
    if not isinstance(time, datetime) or time.utcoffset() is None:
        raise Invalid("must be a datetime with a time zone", field="time")
    fields = {name: value for name, value in event.items() if value is not None}
    try:
        text = _encode(fields | {"time": format_time(time)})
    except (TypeError, ValueError, RecursionError) as error:
        raise Invalid(f"cannot be written as JSON: {error}") from error
    if len(text) > MAX_BATCH_BYTES:
        raise Invalid(f"takes {len(text):,} bytes as JSON, more than a whole batch may")
    return f"{text}\n".encode()


def holdout_name(key: str) -> str:
    """What its members are remembered and counted under. No experiment has such a key."""
    return f"holdout/{key}"


def experiment_and_user(line: bytes) -> tuple[str, str]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return "", ""
    name = holdout_name(record["holdout"]) if "holdout" in record else record.get("experiment")
    return counted_under(name), str(record.get("user_id"))


def counted_under(experiment: object) -> str:
    """The key under which a drop is reported, which is empty where none was named."""
    if isinstance(experiment, str) and len(experiment) <= 128 and experiment.isprintable():
        return experiment
    return ""


def _plain(value: object) -> object:
    if (scalar := as_scalar(value)) is not value:
        return scalar
    if is_list(value):
        return list(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"it holds a value of type {type(value).__name__}")


_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=_plain).encode
