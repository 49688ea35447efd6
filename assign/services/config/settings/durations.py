"""Lengths of time, as people type and read them."""

import re

from assign.errors import Invalid

UNIT_SECONDS = {"day": 86_400, "hour": 3_600, "minute": 60, "second": 1}
_OTHER_SPELLINGS = {"d": 86_400, "w": 604_800, "week": 604_800, "h": 3_600, "min": 60, "s": 1}
_SPELLINGS = UNIT_SECONDS | _OTHER_SPELLINGS


def read_duration(text: str) -> int:
    """In seconds, from text such as `7 days` or `36h`."""
    found = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]{1,6})?) *([a-z]+?)s?", text.strip().lower())
    if found and found[2] in _SPELLINGS:
        return round(float(found[1]) * _SPELLINGS[found[2]])
    if text.strip() == "0":
        return 0
    raise Invalid("must be a length of time, such as 7 days, 36 hours or 30 minutes")


def duration_text(seconds: int) -> str:
    """In the largest unit that gives it exactly."""
    unit, length = next(pair for pair in UNIT_SECONDS.items() if not seconds % pair[1])
    return f"{seconds // length} {unit}{'s' * (seconds != length)}"
