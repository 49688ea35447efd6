"""A user's events as one line each. templates/reviews/events.html draws them."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import islice
from typing import NamedTuple

from assign.services.reviews.blinding import ShownEvent

# Web analytics commonly end a visit after this long.
PAUSE = timedelta(minutes=30)
_GIST_LENGTH = 120
_GIST_VALUES = 8
_UNITS = (("d", 86_400), ("h", 3_600), ("min", 60), ("s", 1))


class Step(NamedTuple):
    event: ShownEvent
    gap: str
    """Since the event before. Empty for the first."""
    follows_pause: bool
    starts_day: bool
    gist: str


def steps(events: Sequence[ShownEvent]) -> Iterator[Step]:
    """`events` are in order of time."""
    for before, event in zip([None, *events], events, strict=False):
        gap = event.time - before.time if before else timedelta()
        yield Step(
            event,
            gap=span(gap) if before else "",
            follows_pause=gap >= PAUSE,
            starts_day=not before or before.time.date() != event.time.date(),
            gist=" · ".join(islice(_values(event.payload), _GIST_VALUES))[:_GIST_LENGTH],
        )


def commonest_names(events: Sequence[ShownEvent]) -> list[tuple[str, int]]:
    return Counter(event.name or "Event" for event in events).most_common()


def span(length: timedelta) -> str:
    """In its two largest units, rounded down: `2 h 5 min`."""
    seconds = length.total_seconds()
    if 0 < seconds < 1:
        return f"{length.microseconds // 1_000} ms"
    counts: list[tuple[int, str]] = []
    left = int(seconds)
    for unit, size in _UNITS:
        count, left = divmod(left, size)
        if count or counts:
            counts.append((count, unit))
    return " ".join(f"{count:,} {unit}" for count, unit in counts[:2] if count) or "0 s"


def _values(value: object, name: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _values(member, key)
    elif isinstance(value, list):
        for member in value:
            yield from _values(member, name)
    elif isinstance(value, str):
        yield value[:_GIST_LENGTH]
    elif value is not None:  # A number means little without its name.
        yield f"{name} {json.dumps(value)}".strip()
