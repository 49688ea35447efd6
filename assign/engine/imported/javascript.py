"""How JavaScript converts a JSON value, which GrowthBook's JavaScript SDK relies on to compare."""

import math
import re
from decimal import Decimal

from assign.engine.values import as_scalar, is_list

_SPACE = "\t\n\v\f\r \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(
    map(chr, range(0x2000, 0x200B))
)
_DECIMAL = re.compile(r"[+-]?((\d++(\.\d*+)?|\.\d++)([eE][+-]?\d++)?|Infinity)", re.ASCII)
_PREFIXED = re.compile(r"0(x[0-9a-f]++|o[0-7]++|b[01]++)", re.IGNORECASE)


def to_boolean(value: object) -> bool:
    if isinstance(value, int | float):
        return bool(value) and value == value
    return value is not None and value != ""


def to_number(value: object) -> float:
    if value is None:
        return 0
    if isinstance(value, int | float):
        return _double(value)
    text = to_string(value).strip(_SPACE) or "0"
    if _PREFIXED.fullmatch(text):
        return _double(int(text, 0))
    return float(text) if _DECIMAL.fullmatch(text) else math.nan


def to_string(value: object) -> str:
    value = as_scalar(value)
    if isinstance(value, str):
        return value
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, int | float):
        return _number_text(_double(value))
    if is_list(value):
        return ",".join("" if item is None else to_string(item) for item in value)
    return "[object Object]"


def _double(number: float) -> float:
    return float(Decimal(number))  # An integer too large for a double becomes infinite.


def _number_text(number: float) -> str:
    digits = Decimal(repr(number + 0.0)).normalize()
    is_plain = not digits.is_finite() or not number or 1e-6 <= abs(number) < 1e21
    return f"{digits:f}" if is_plain else f"{digits:e}"
