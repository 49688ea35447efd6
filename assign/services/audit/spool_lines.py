"""A line of the spool: `[experiment, phase, group, config version, user id, microseconds]`."""

import json
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from json.encoder import encode_basestring_ascii as json_string
from typing import Any

import msgspec
import structlog

from assign.engine import Decision
from assign.services.audit.counting import MICROSECONDS

_FIELDS = 6

log = structlog.get_logger()


def line_of(decision: Decision, user_id: str, now: float) -> str:
    return f"{_head(decision)}{json_string(user_id)},{int(now * MICROSECONDS)}]\n"


@lru_cache(maxsize=4_096)
def _head(decision: Decision) -> str:
    shared = [decision.experiment, decision.phase, decision.group, decision.config_version]
    return json.dumps(shared, separators=(",", ":"))[:-1] + ","


def parse_lines(lines: bytes) -> Iterable[Any]:
    with suppress(ValueError):
        # As one flat list: a list for each line would set off Python's garbage collector.
        fields = msgspec.json.decode(lines.replace(b"]\n[", b","))
        if isinstance(fields, list) and len(fields) == _FIELDS * lines.count(b"\n"):
            return zip(*[iter(fields)] * _FIELDS, strict=True)
    # A power cut can leave a run of zeros in the middle of a file.
    exposures = []
    for line in lines.splitlines():
        with suppress(ValueError):
            exposures.append(json.loads(line))
    log.error("spool_lines_damaged", lines=lines.count(b"\n") - len(exposures))
    return [each for each in exposures if isinstance(each, list) and len(each) == _FIELDS]
