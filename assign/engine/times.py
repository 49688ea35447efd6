"""RFC 3339 times."""

import re
from datetime import UTC, datetime

from assign.errors import Invalid

_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)", re.ASCII)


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


def format_time(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat().replace("+00:00", "Z")
