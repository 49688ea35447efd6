"""Samples, draws and exposures as CSV or JSON Lines."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

from assign.services.samples.answers import Samples

Format = Literal["csv", "jsonl"]
MEDIA_TYPES: dict[Format, str] = {"csv": "text/csv", "jsonl": "application/x-ndjson"}

_SAMPLE_COLUMNS = (
    *("experiment", "group", "id", "user_id", "time", "name", "value", "probability", "rank"),
    *("config_version", "attributes", "payload"),
)
# A negative whole number is a common id and no formula, so it stays fit for a join.
# Text that only looks guarded is guarded too, so that a reader can always take one quote off.
_FORMULA = re.compile(r"(?!-[0-9]+\Z)'*(\s*[-=+@＝＋－＠]|[\t\r\n])")


def sample_lines(samples: Samples, format: Format) -> Iterator[str]:
    pages = (
        [
            event.item
            | {"experiment": samples.experiment, "group": group}
            | {"probability": event.probability, "rank": event.rank}
            for event in sample.events
        ]
        for group, sample in samples.groups.items()
    )
    return table_lines(_SAMPLE_COLUMNS, pages, format)


def csv_text(text: str) -> str:
    """Keeps a spreadsheet from running the cell as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def table_lines(
    columns: Sequence[str], pages: Iterable[list[dict[str, Any]]], format: Format
) -> Iterator[str]:
    if format == "csv":
        yield _csv([columns])
    for page in filter(None, pages):
        if format == "csv":
            yield _csv([_cell(name, row.get(name)) for name in columns] for row in page)
        else:
            yield "".join(json.dumps({c: row.get(c) for c in columns}) + "\n" for row in page)


def _cell(column: str, value: object) -> object:
    if value is not None and column in ("attributes", "payload", "segments"):
        return json.dumps(value, ensure_ascii=False)
    return csv_text(value) if isinstance(value, str) else value


def _csv(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()
