"""RFC 3339 times, and attributes that are dates or times."""

import re
from datetime import UTC, datetime

from assign.engine.values import as_text
from assign.errors import Invalid

_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)", re.ASCII)
_MOMENT = re.compile(
    r"(\d{4}-\d\d-\d\d)(?:[T ]((?:[01]\d|2[0-3]):\d\d(?::\d\d(?:\.\d+)?)?)"
    r" ?(?:Z|UTC|([+-]\d\d(?::?[0-5]\d)?))?)?",
    re.ASCII | re.IGNORECASE,
)


def parse_time(text: object, field: str | None = None) -> datetime:
    """The moment in UTC. A time without a zone is refused, as it would differ between servers."""
    if not isinstance(text, str) or not _RFC_3339.fullmatch(text := text.upper()):
        raise Invalid(
            "must be an RFC 3339 time with a zone, such as 2026-03-01T09:30:00Z", field=field
        )
    try:
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError) as error:
        raise Invalid(f"is not a real time: {error}", field=field) from error


def as_moment(value: object) -> datetime | None:
    """A date is its first instant, and a time without a zone is in UTC on every machine."""
    match = _MOMENT.fullmatch(as_text(value) or "")
    if not match:
        return None
    try:
        return datetime.fromisoformat(f"{match[1]}T{match[2] or '00:00'}{match[3] or 'Z'}")
    except ValueError:
        return None


def format_time(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat().replace("+00:00", "Z")
