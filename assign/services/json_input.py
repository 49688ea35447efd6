"""Reading untrusted JSON, within limits, so that whatever passes can be stored and written back."""

import json
import math
from collections.abc import Iterable
from typing import Any, BinaryIO

from assign.engine.user_ids import text_problem
from assign.errors import Invalid, Malformed, TooLarge

MAX_DEPTH = 32
# Parsed, a value takes up to 30 times its bytes, so a size limit alone does not bound memory.
MAX_VALUES = 1_000_000
MAX_FILE_BYTES = 256 << 20

_TOO_DEEP = f"JSON may be nested at most {MAX_DEPTH} levels deep"


def parse_json(data: bytes) -> Any:
    """Leaves the values unchecked, for callers that reject parts of a batch separately."""
    check_value_count(data)
    return _loads(data)


def check_value_count(data: bytes) -> None:
    if len(data) > MAX_VALUES and sum(map(data.count, b",[{")) > MAX_VALUES:
        raise TooLarge(f"JSON may hold at most {MAX_VALUES:,} commas and opening brackets")


def read_json(data: bytes) -> Any:
    document = parse_json(data)
    check_json(document)
    return document


def read_json_file(file: BinaryIO) -> Any:
    """A file may hold many more values than a request, such as a whole store's config."""
    data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise TooLarge(f"a JSON file may have at most {MAX_FILE_BYTES:,} bytes")
    document = _loads(data)
    # Files wrap a few levels around records that are themselves within the limit.
    check_json(document, max_depth=MAX_DEPTH + 4)
    return document


def _loads(data: bytes) -> Any:
    try:
        return json.loads(data)
    except RecursionError:
        raise Malformed(_TOO_DEEP, code="too_deep") from None
    except ValueError as error:
        raise Malformed(f"not valid JSON: {error}") from error


def check_json(value: object, path: tuple[str | int, ...] = (), max_depth: int = MAX_DEPTH) -> None:
    """Refuses what Python's parser lets through but JSON or a database cannot hold."""
    problem = None
    if isinstance(value, str):
        problem = text_problem(value)
    elif isinstance(value, float) and not math.isfinite(value):
        problem = "must be a finite number"
    elif isinstance(value, dict | list):
        if len(path) >= max_depth:
            raise Malformed(_TOO_DEEP, field=field_path(path[:1]), code="too_deep")
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(step, str) and (in_name := text_problem(step)):
                raise Invalid(f"a field's name {in_name}", field=field_path(path))
            check_json(item, (*path, step), max_depth)
    if problem:
        raise Invalid(problem, field=field_path(path))


def same_json(first: object, second: object) -> bool:
    """Python's `==` would take a payload of `true` for one of `1`."""
    return json.dumps(first, sort_keys=True) == json.dumps(second, sort_keys=True)


def field_path(steps: Iterable[str | int]) -> str | None:
    """Such as `groups[1].weight`."""
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
    return path.removeprefix(".") or None


def read_attributes(text: str) -> dict[str, Any]:
    """A user's attributes, typed as a JSON object into a query, a form or a command."""
    try:
        attributes = parse_json(text.encode(errors="surrogatepass"))
    except Malformed as error:
        raise Invalid(error.message, field="attributes") from error
    if not isinstance(attributes, dict):
        raise Invalid('must be a JSON object, such as {"country": "US"}', field="attributes")
    check_json(attributes, ("attributes",))
    return attributes
