"""Typed columns as text or as JSON values, losing nothing."""

import base64
import json
import math
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from assign.files.arrays import retyped

_types = pa.types


class Coded(NamedTuple):
    """Row i holds `values[codes[i]]`, so work on a value that repeats is done once."""

    values: list[Any]
    codes: NDArray[np.intp]

    def first_row(self, code: int) -> int:
        return int(np.argmax(self.codes == code))


def coded_values(column: pa.Array) -> Coded:
    if _types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if _types.is_decimal(column.type) and column.type.scale > 0:
        column = column.cast(pa.string()).cast(pa.float64())  # the nearest float, as JSON gives
    try:
        encoded = column.dictionary_encode(null_encoding="encode")
    except pa.ArrowNotImplementedError:  # lists and structures
        return Coded(json_values(column), np.arange(len(column)))
    return Coded(json_values(encoded.dictionary), encoded.indices.to_numpy().astype(np.intp))


def as_texts(column: pa.Array) -> pa.Array:
    """Integers become their decimal text, times ISO 8601, and nested values JSON."""
    kind = column.type
    if _types.is_dictionary(kind):
        return as_texts(column.dictionary_decode())
    if _types.is_floating(kind):
        # Arrow writes 17850.0 as 17850, which would hide that an id has been through a float.
        texts = column.cast(pa.float32() if _types.is_float16(kind) else kind).cast(pa.string())
        return pc.replace_substring_regex(texts, r"^(-?\d+)$", r"\1.0")
    if not isinstance(kind, pa.BaseExtensionType):
        try:
            texts = column.cast(pa.string())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            pass  # nested values, or bytes that are not text
        else:
            return _as_rfc_3339(texts, kind.tz) if _types.is_timestamp(kind) else texts
    values = _plain_values(column)
    return pa.array(
        [each if type(each) is str else json_text(each) for each in values], pa.string()
    )


def json_values(column: pa.Array) -> list[Any]:
    if _types.is_temporal(column.type) or _types.is_float32(column.type):
        texts: list[Any] = as_texts(column).to_pylist()
        # Widening would turn a 32-bit 0.1 into 0.10000000149.
        is_float = _types.is_float32(column.type)
        return [text and _plain(float(text)) for text in texts] if is_float else texts
    return _plain_values(column)


def json_text(value: Any) -> str | None:
    if value is None:
        return None
    if type(value) is int:
        return str(value)
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=float)


def _as_rfc_3339(texts: pa.Array, zone: str | None) -> pa.Array:
    texts = pc.replace_substring(texts, " ", "T", max_replacements=1)
    if zone in (None, "UTC"):
        return texts
    return pc.replace_substring_regex(texts, r"([+-]\d\d)(\d\d)$", r"\1:\2")


def _plain_values(column: pa.Array) -> list[Any]:
    if not _types.is_nested(column.type):
        return [_plain(value) for value in column.to_pylist()]
    # Python's times have no nanoseconds.
    kind = retyped(column.type, lambda inner: pa.string() if _types.is_temporal(inner) else inner)
    return [_plain(value) for value in column.cast(kind).to_pylist(maps_as_pydicts="lossy")]


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, Decimal) and value.as_tuple().exponent == 0:
        return int(value)
    return str(value)
