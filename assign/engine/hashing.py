"""From a salt and a user id to buckets. Changing anything here moves every user."""

import hashlib

from mmh3 import mmh3_x64_128_utupledigest

BUCKETS = 1_000_000
BUCKETS_PER_PERCENT = BUCKETS // 100


def salt_prefix(salt: str) -> bytes:
    """What precedes the user id in the hashed message."""
    # The salt is in the message: as murmur's seed, some values would make every output even.
    return f"{salt}:".encode()


def buckets(salt: str, user_id: str) -> tuple[int, int]:
    """The user's traffic bucket and group bucket, which are independent of each other.

    For speed, `evaluation` inlines these two lines and `assign bulk` applies them to a column.
    The hashing vectors in conformance/ are run through all three.
    """
    low, high = mmh3_x64_128_utupledigest(salt_prefix(salt) + user_id.encode())
    return low % BUCKETS, high % BUCKETS


def fingerprint(salt: str) -> str:
    """Tells two salts apart in logs and answers without giving either away."""
    return hashlib.sha256(salt.encode()).hexdigest()[:8]


def percent_to_buckets(percent: float) -> int:
    return round(percent * BUCKETS_PER_PERCENT)
