"""A column of times, as seconds since the Unix epoch."""

import math
import re
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from assign.files.batch import Batch
from assign.files.cells import as_texts, coded_values

# Ten digits are the years 2001 to 2286. Fewer could be a spreadsheet's days, more milliseconds.
_UNIX_SECONDS = re.compile(r"\d{10}(\.\d+)?")


def read_times(batch: Batch, name: str) -> NDArray[np.float64]:
    """NaN for the rows that have none. A time without a zone is in UTC."""
    column = batch.column(name)
    if pa.types.is_timestamp(column.type):
        microseconds = column.cast(pa.timestamp("us", column.type.tz), safe=False).cast(pa.int64())
        seconds: NDArray[np.float64] = microseconds.to_numpy(zero_copy_only=False) / 1e6
        return seconds
    coded = coded_values(as_texts(column))
    times = []
    for code, text in enumerate(coded.values):
        try:
            times.append(seconds_of((text or "").strip()))
        except ValueError:
            problem = (
                f"{text[:60]!r} is not a time that reads only one way. "
                "Write it like 2026-03-01T09:30:00Z or 2026-03-01 09:30, or as Unix seconds"
            )
            raise batch.bad_cell(coded.first_row(code), name, problem) from None
    return np.array(times, np.float64)[coded.codes]


def seconds_of(text: str) -> float:
    """NaN for empty text. Raises ValueError for text that is not clearly a time."""
    if not text:
        return math.nan
    if _UNIX_SECONDS.fullmatch(text):
        return float(text)
    if text[:9].isdigit():  # Python would read most runs of digits as a date and a time
        raise ValueError(text)
    moment = datetime.fromisoformat(text.upper().replace("/", "-").removesuffix(" UTC"))
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
