"""A column of times, as seconds since the Unix epoch."""

import re
from contextlib import suppress
from datetime import UTC, datetime, tzinfo

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from assign.errors import Invalid
from assign.files.read.batch import Batch
from assign.files.read.spellings import MISSING

# Seconds to nanoseconds of the years 2001 to 2286. Fewer digits could be a spreadsheet's days.
_UNIX_TIME = re.compile(r"\d{10}((?:\d{3}){0,3})(\.\d+)?")


def read_times(batch: Batch, name: str) -> NDArray[np.float64]:
    """NaN for the rows that have none. A time without a zone is in UTC."""
    column = batch.column(name)
    if pa.types.is_timestamp(column.type):
        microseconds = column.cast(pa.timestamp("us", column.type.tz), safe=False).cast(pa.int64())
        seconds: NDArray[np.float64] = microseconds.to_numpy(zero_copy_only=False) / 1e6
        return seconds
    times = batch.converted(name, seconds_of)
    return np.array(times.values, np.float64)[times.codes]


def seconds_of(text: str, zone: tzinfo = UTC) -> float | None:
    """`zone` is for a time that names none."""
    if text in MISSING:
        return None
    if unix := _UNIX_TIME.fullmatch(text):
        return float(f"{text}e-{len(unix[1])}")
    if not text[:9].isdigit():  # Python would read most runs of digits as a date and a time
        iso = text.upper().replace("/", "-").replace(" UTC", "Z")
        with suppress(ValueError):
            moment = datetime.fromisoformat(iso.replace(" +", "+").replace(" -", "-"))
            return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()
    raise Invalid(
        f"{text[:60]!r} is not a time that reads only one way. "
        "Write it like 2026-03-01T09:30:00Z or 2026-03-01 09:30, or as Unix time"
    )
