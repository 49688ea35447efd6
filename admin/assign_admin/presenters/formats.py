"""Numbers, times and text as people read them. `FILTERS` are the templates' filters."""

import json
import re
from collections.abc import Callable
from datetime import UTC, date, datetime
from typing import Any, NamedTuple

from markupsafe import Markup

from assign.engine.times import format_time
from assign.services.config.settings.durations import UNIT_SECONDS, duration_text
from assign.services.config.unit_nouns import Noun

_MAX_QUOTED = 200


class Badge(NamedTuple):
    """The arguments of the macro `ui.badge`."""

    text: str
    tone: str
    symbol: str


def number(value: float, decimals: int = 0) -> str:
    """With separators, and up to `decimals` places."""
    if isinstance(value, int):
        return f"{value:,}"
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def percent(value: float, decimals: int = 1) -> str:
    """Of a number from 0 to 100. Nearly none and nearly all are never rounded to none and all."""
    step = 10**-decimals
    if 0 < value < step / 2:
        return f"<{step:.{decimals}f}%"
    if 100 - step / 2 <= value < 100:
        return f">{100 - step:.{decimals}f}%"
    return f"{number(float(value), decimals)}%"


def count(value: int, noun: str, plural: str = "") -> str:
    return Noun(noun, plural or f"{noun}s").counted(value)


def short_day(moment: date) -> str:
    return f"{moment.day} {moment:%b}"


def day(moment: date) -> str:
    return f"{short_day(moment)} {moment.year}"


def time_text(moment: datetime, seconds: bool = False) -> str:
    moment = moment.astimezone(UTC)
    return f"{day(moment)}, {moment:{'%H:%M:%S' if seconds else '%H:%M'}} UTC"


def time(moment: datetime, seconds: bool = False) -> Markup:
    tag = Markup('<time datetime="{}">{}</time>')
    return tag.format(format_time(moment), time_text(moment, seconds))


def ago(moment: datetime) -> Markup:
    elapsed = (datetime.now(UTC) - moment).total_seconds()
    if not -60 < elapsed < 30 * 86_400:
        return time(moment)
    text = "just now" if elapsed < 60 else f"{duration(elapsed)} ago"
    tag = Markup('<time datetime="{}" title="{}">{}</time>')
    return tag.format(format_time(moment), time_text(moment, seconds=True), text)


def duration(seconds: float) -> str:
    """In the largest unit that fits, rounded down."""
    unit = next((unit for unit, length in UNIT_SECONDS.items() if seconds >= length), "second")
    return count(int(seconds // UNIT_SECONDS[unit]), unit)


def sentence(text: str) -> str:
    """An error's message as a sentence. A leading address or path keeps its case."""
    if re.match(r"[a-z]+[ ,;]", text):
        text = text[0].upper() + text[1:]
    return text if text.endswith((".", "?")) else f"{text}."


def quotation(text: str) -> str:
    """For a message, so a long one is cut short."""
    return f"“{text[:_MAX_QUOTED]}{'…' * (len(text) > _MAX_QUOTED)}”"


def json_text(value: object, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)


FILTERS: dict[str, Callable[..., Any]] = {
    function.__name__: function
    for function in (number, percent, count, day, time, ago, duration, sentence, json_text)
} | {"duration_text": duration_text}
