"""How each kind of value is shown in a field and read back from it."""

import json
import math
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NamedTuple

from assign.engine.values import as_number, as_text
from assign.errors import Invalid, Malformed
from assign.services.config.settings.durations import duration_text, read_duration
from assign.services.config.settings.ramp_plans import plan_text, read_plan
from assign.services.json_input import read_json

# As JSON quotes text, or as SQL, Python and word processors do.
_QUOTED = r'"(?:[^"\\\n]|\\.)*"' r"|'[^'\n]*'|\u2018[^\u2019\n]*\u2019|“[^”\n]*”"
_ITEM = re.compile(rf"[^\S\n]*(?:({_QUOTED})[^\S\n]*|([^,\n]*))(?:[,\n]|\Z)")
_OPENING_QUOTES = ('"', "'", "\u2018", "“")
_BRACKETED = re.compile(r"\[[^][]*]|\([^()]*\)")
_OTHER_SEPARATOR = re.compile(r"[;\t]")
# Longer numbers stay text, which every language can read without rounding.
_SCALAR = re.compile(
    r"true|false|0|-?[1-9][0-9]{0,14}|-?(0|[1-9][0-9]{0,6})\.[1-9]([0-9]{0,6}[1-9])?"
)
# As pages write it: 23 Dec 2026, 09:08.
_SHOWN_TIME = re.compile(r"(\d\d?\s+[A-Z]{3}\s+\d{4})(?:,?\s+(.+))?")
_MAX_INLINE_JSON = 60


class Codec(NamedTuple):
    """`show` gives text that a browser sends back unchanged. It may lose detail: see Form.put."""

    name: str
    show: Callable[[Any], str]
    read: Callable[[str], Any]


def _one_line(value: object) -> str:
    return re.sub(r"[\r\n]", " ", as_text(value) or "")


def _read_number(text: str) -> float:
    number = as_number(text.strip())
    if number is None and re.fullmatch(r"-?[0-9]+,[0-9]+", text.strip()):
        raise Invalid("must be a number with no comma, such as 12.5 or 1200")
    if number is None or not math.isfinite(number):
        raise Invalid("must be a number, such as 25 or 12.5" if text.strip() else "is required")
    return number


def _read_whole(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,15}|[0-9]{1,3}([, ][0-9]{3}){1,4}", text.strip()):
        raise Invalid("must be a whole number" if text.strip() else "is required")
    return int(re.sub(r"\D", "", text))


def _read_time(text: str) -> str:
    """A time with no zone is in UTC, as every field's label says."""
    try:
        text = text.strip().upper().removesuffix("UTC").strip()
        if shown := _SHOWN_TIME.fullmatch(text):
            text = f"{datetime.strptime(shown[1], '%d %b %Y').date()} {shown[2] or '00:00'}"  # noqa: DTZ007
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).isoformat()
    except (ValueError, OverflowError):
        raise Invalid("must be a time, such as 2026-03-01 09:30") from None


def _show_json(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return (
        text if len(text) <= _MAX_INLINE_JSON else json.dumps(value, ensure_ascii=False, indent=2)
    )


def _read_json(text: str) -> Any:
    try:
        return read_json(text.encode())
    except (Invalid, Malformed) as error:
        is_plain = not text.lstrip().startswith(("{", "[", '"'))
        raise Invalid(
            'must be JSON; put text in "double quotes"' if is_plain else str(error)
        ) from None


def _show_text(text: str) -> str:
    """In quotes, if it would be read as anything else without them."""
    is_plain = text == text.strip() and not re.search(r'[,;"\t\r\n]|^$', text)
    return text if is_plain and not text.startswith(_OPENING_QUOTES) else _quoted(text)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _unquoted(text: str) -> str:
    return _read_json(text) if text.startswith('"') else text[1:-1]


def _read_id(text: str) -> str:
    """Spaces around it count only inside double quotes."""
    text = text.strip()
    return _unquoted(text) if text.startswith('"') and re.fullmatch(_QUOTED, text) else text


def _read_one_text(text: str) -> str:
    text = text.strip()
    if re.fullmatch(_QUOTED, text):
        return _unquoted(text)
    if re.search(r"[,;\t\n]", text):
        raise Invalid(
            "takes one value; for several, add an any/all set with a condition for each, "
            'or put this in "double quotes" if it is one'
        )
    return _unenclosed(text)


def _unenclosed(text: str) -> str:
    if text.startswith(_OPENING_QUOTES):
        raise Invalid(f"has a quote that does not enclose a whole value: {text[:40]}")
    return text


def _show_list(items: list[object]) -> str:
    def show(item: object) -> str:
        if not isinstance(item, str):
            return as_text(item) or ""
        is_unclear = _SCALAR.fullmatch(item) or item.startswith(("[", "("))
        return _quoted(item) if is_unclear else _show_text(item)

    return ", ".join(map(show, items))


def _read_list(text: str) -> list[object]:
    """Items are split at commas and line breaks. One in quotes is always text."""
    if _BRACKETED.fullmatch(text := text.strip()):
        if not re.search(r"""[,"']""", text):
            raise Invalid('has brackets; remove them, or put the value in "double quotes"')
        text = text[1:-1]
    items: list[object] = []
    for quoted, bare in _ITEM.findall(text):
        bare = _unenclosed(bare.strip())
        if _OTHER_SEPARATOR.search(bare):
            raise Invalid(
                f'needs commas between values, or "double quotes" if this is one: {bare[:40]}'
            )
        if quoted:
            items.append(_unquoted(quoted))
        elif bare:
            items.append(_read_json(bare) if _SCALAR.fullmatch(bare) else bare)
    if not items:
        raise Invalid("needs one or more values")
    return items


def _read_attribute(text: str) -> object:
    return _read_json(text) if text.startswith(("[", "{", '"')) or _SCALAR.fullmatch(text) else text


def _read_attributes(text: str) -> object:
    if text.lstrip().startswith("{"):
        return _read_json(text)
    lines = [line.partition("=") for line in text.split("\n") if line.strip()]
    if not all(equals for _, equals, _ in lines):
        raise Invalid("needs one to a line, such as country = US")
    return {name.strip(): _read_attribute(value.strip()) for name, _, value in lines}


def optional(codec: Codec) -> Codec:
    """An empty field is None."""
    return Codec(
        codec.name,
        lambda value: "" if value is None else codec.show(value),
        lambda text: codec.read(text) if text.strip() else None,
    )


LINE = Codec("line", _one_line, str)
TRIMMED = Codec("trimmed", _one_line, str.strip)
YES = Codec("yes", lambda is_so: "yes" if is_so else "", bool)
UNIT = Codec("unit", _one_line, lambda text: text.strip() or "user_id")
PROSE = Codec("prose", lambda text: re.sub(r"\r\n?", "\n", text), str)
ONE_TEXT = Codec("one text", _show_text, _read_one_text)
USER_ID = Codec("user id", _show_text, _read_id)
# The admin's own numbers are shares. Beside a user's attribute, 5% could be 5 or 0.05.
NUMBER = Codec("number", _one_line, lambda text: _read_number(text.strip().removesuffix("%")))
THRESHOLD = Codec("threshold", _one_line, _read_number)
WHOLE = Codec("whole", _one_line, _read_whole)
DURATION = optional(Codec("duration", duration_text, read_duration))
RAMP_PLAN = Codec("ramp plan", plan_text, read_plan)
TIME = optional(Codec("time", lambda text: text[:16], _read_time))
JSON = optional(Codec("json", _show_json, _read_json))
ATTRIBUTE = optional(Codec("attribute", _one_line, _read_attribute))
ATTRIBUTES = Codec("attributes", _show_json, _read_attributes)
LIST = Codec("list", _show_list, _read_list)
NAMES = optional(Codec("names", _show_list, lambda text: list(map(as_text, _read_list(text)))))
