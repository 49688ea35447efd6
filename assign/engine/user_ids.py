"""What counts as a user id, and the sealed form of an erased one.

A decision can recognise a sealed id, and nobody can read it back.
"""

import re
from collections.abc import Callable, Iterable
from enum import Enum
from hashlib import sha256
from numbers import Integral
from uuid import UUID

from assign.engine.values import as_scalar
from assign.errors import Invalid

MAX_ID_LENGTH = 256

_SEALED = re.compile("erased:([0-9a-f]{16}):[0-9a-f]{32}")


def user_id_text(value: object, field: str | None = "user_id") -> str:
    """The text that is hashed. It is never trimmed, case-folded or normalised."""
    if type(value) not in (str, int) and isinstance(value, Enum | UUID | Integral):
        value = as_scalar(value)
    if isinstance(value, int) and not isinstance(value, bool):
        if abs(value) >= 10**MAX_ID_LENGTH:
            raise Invalid(f"must have at most {MAX_ID_LENGTH} digits", field=field)
        value = f"{value:d}"
    if not isinstance(value, str):
        raise Invalid("must be a string or an integer", field=field)
    if not 0 < len(value) <= MAX_ID_LENGTH:
        raise Invalid(f"must have 1 to {MAX_ID_LENGTH} characters", field=field)
    if problem := text_problem(value):
        raise Invalid(problem, field=field)
    return value


def text_problem(text: str) -> str | None:
    """Why this text cannot be hashed as UTF-8 or kept in every database, if it cannot."""
    if "\0" in text:
        return "must not contain a NUL character"
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return "must not contain a lone surrogate"
    return None


def seal(salt: str, user_id: str) -> str:
    """`salt` is 16 hex characters."""
    digest = sha256(f"{salt}:{user_id}".encode(errors="surrogatepass")).hexdigest()
    return f"erased:{salt}:{digest[:32]}"


def is_sealed(value: object) -> bool:
    return isinstance(value, str) and _SEALED.fullmatch(value) is not None


def recogniser(values: Iterable[object]) -> Callable[[str], str | None] | None:
    """Gives the one of `values` that is an id's seal, if any. None if none of them is sealed."""
    sealed = {str(value) for value in values if is_sealed(value)}
    salts = {each.split(":")[1] for each in sealed}

    def recognise(user_id: str) -> str | None:
        return next((found for salt in salts if (found := seal(salt, user_id)) in sealed), None)

    return recognise if sealed else None
