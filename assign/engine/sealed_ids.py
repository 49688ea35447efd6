"""An erased user's id, in a form that a decision can recognise and nobody can read back."""

import re
from collections.abc import Callable, Iterable
from hashlib import sha256

_SEALED = re.compile("erased:([0-9a-f]{16}):[0-9a-f]{32}")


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
