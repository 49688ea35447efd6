"""Hashing and checking passwords, with scrypt."""

import secrets
import threading
from functools import cache
from typing import Annotated

from pydantic import Field
from werkzeug.security import check_password_hash, generate_password_hash

MIN_LENGTH = 12

Password = Annotated[str, Field(min_length=MIN_LENGTH, max_length=1_000, repr=False)]

# Each hash takes 32 MB and a core for tens of milliseconds, and decisions share the process.
_one_at_a_time = threading.Lock()


def hash_password(password: str) -> str:
    with _one_at_a_time:
        return generate_password_hash(password)


def is_password(password: str, stored: str | None) -> bool:
    """Takes as long with no stored hash, so that timing does not tell who has an account."""
    stored = stored or _decoy()
    with _one_at_a_time:
        return check_password_hash(stored, password)


@cache
def _decoy() -> str:
    return hash_password(secrets.token_hex(32))
