"""How each kind of value is shown in a field and read back from it."""

import json
import math
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NamedTuple

from assign.engine.values import as_number, as_text
from assign.errors import Invalid, Malformed
from assign.services.json_input import read_json

_ITEM = re.compile(r'[^\S\n]*(?:("(?:[^"\\\n]|\\.)*")[^\S\n]*|([^,\n]*))(?:[,\n]|\Z)')
# Longer numbers stay text, which every language can read without rounding.
_SCALAR = re.compile(
    r"true|false|0|-?[1-9][0-9]{0,14}|-?(0|[1-9][0-9]{0,6})\.[1-9]([0-9]{0,6}[1-9])?"
)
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
        moment = datetime.fromisoformat(text.upper().removesuffix("UTC").strip())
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


def _show_list(items: list[object]) -> str:
    def show(item: object) -> str:
        if isinstance(item, str) and (
            _SCALAR.fullmatch(item) or item != item.strip() or re.search(r'[,"\r\n]|^$', item)
        ):
            return json.dumps(item, ensure_ascii=False)
        return as_text(item) or ""

    return ", ".join(map(show, items))


def _read_list(text: str) -> list[object]:
    """Items are split at commas and line breaks. One in double quotes is always text."""
    items = []
    for quoted, bare in _ITEM.findall(text):
        bare = bare.strip()
        if bare.startswith('"'):
            raise Invalid(f"has a double quote that does not enclose a whole value: {bare[:40]}")
        if quoted or bare:
            items.append(_read_json(quoted or bare) if quoted or _SCALAR.fullmatch(bare) else bare)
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
PROSE = Codec("prose", lambda text: re.sub(r"\r\n?", "\n", text), str)
NUMBER = Codec("number", _one_line, _read_number)
WHOLE = Codec("whole", _one_line, _read_whole)
TIME = optional(Codec("time", lambda text: text[:16], _read_time))
JSON = optional(Codec("json", _show_json, _read_json))
ATTRIBUTE = optional(Codec("attribute", _one_line, _read_attribute))
ATTRIBUTES = Codec("attributes", _show_json, _read_attributes)
LIST = Codec("list", _show_list, _read_list)
NAMES = optional(Codec("names", _show_list, lambda text: list(map(as_text, _read_list(text)))))
