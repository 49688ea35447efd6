"""JSON Lines: one object on each line. Keys match exactly, and `a.b` reaches into objects."""

import json
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from assign.engine.user_ids import text_problem
from assign.errors import Malformed, TooLarge
from assign.files.cells import Coded, json_text
from assign.files.read.batch import TextBatch

# A fraction stays the bytes that were written: that keeps every digit for the output, in half of a
# Decimal's memory. Decisions get floats, as they do in the API.
_DECODER = json.JSONDecoder(parse_float=str.encode)
# Parsed, a list or object takes up to 200 bytes, however short its text.
_LINE_BYTES_PER_BRACKET = 16


class JsonBatch(TextBatch):
    @cached_property
    def objects(self) -> list[dict[str, Any]]:
        objects: list[dict[str, Any]] = []
        decode = _DECODER.decode
        most = self.source.options.max_line_bytes // _LINE_BYTES_PER_BRACKET
        try:
            for line in self._decoded().to_pylist():
                if len(line) > most and line.count("[") + line.count("{") > most:
                    raise TooLarge(
                        f"{self.place(len(objects))}: it has over {most:,} lists and objects. "
                        "With memory to spare, use --max-line-mb"
                    )
                record = decode(line)
                if type(record) is not dict:
                    raise ValueError("it holds another kind of value")
                objects.append(record)
        except (ValueError, RecursionError) as error:
            cause = "nested too deeply" if isinstance(error, RecursionError) else error
            if isinstance(error, json.JSONDecodeError):
                cause = f"{error.msg} at character {error.pos + 1}"
            raise Malformed(f"{self.place(len(objects))}: not one JSON object: {cause}") from None
        return objects

    def column(self, name: str) -> pa.Array:
        return self._as_text(name, self._found(name))

    def table(self) -> pa.Table:
        keys = self.keys(())
        if any(map(text_problem, keys)):
            raise Malformed(f"{self.source.name}: a key holds a NUL or a lone surrogate")
        return pa.table(
            {key: self._as_text(key, [each.get(key) for each in self.objects]) for key in keys}
        )

    def values(self, name: str) -> Coded:
        return Coded([_with_floats(value) for value in self._found(name)], np.arange(len(self)))

    def first_non_id(self, name: str) -> int | None:
        kinds = list(map(type, self._found(name)))
        return min((kinds.index(kind) for kind in {bool, list, dict} & set(kinds)), default=None)

    def floats(self, name: str) -> pa.Array | None:
        found, kinds = self._found(name), (bytes, float)
        if set(map(type, found)).isdisjoint(kinds):
            return None
        return pa.array([float(value) if type(value) in kinds else None for value in found])

    def keys(self, wanted: Sequence[str]) -> list[str]:
        keys = dict.fromkeys(chain.from_iterable(self.objects))
        nested = (name for name in wanted if name not in keys)
        return [*keys, *(n for n in nested if any(v is not None for v in self._found(n)))]

    def _found(self, name: str) -> list[Any]:
        if "." not in name:
            return [record.get(name) for record in self.objects]
        path = name.split(".")
        return [each[name] if name in each else _follow(path, each) for each in self.objects]

    def _as_text(self, name: str, values: list[Any]) -> pa.Array:
        texts = [value if type(value) in (str, bytes) else json_text(value) for value in values]
        try:
            return pa.array(texts, pa.string())
        except UnicodeEncodeError as error:
            raise self.bad_cell(texts.index(error.object), name, "has a lone surrogate") from None


def _follow(path: list[str], value: Any) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _with_floats(value: Any) -> Any:
    if type(value) is list:
        return list(map(_with_floats, value))
    if type(value) is dict:
        return dict(zip(value, map(_with_floats, value.values()), strict=True))
    return float(value) if type(value) is bytes else value
