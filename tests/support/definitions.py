"""Engine definitions for tests and benchmarks that need no store."""

from assign.engine import Snapshot
from assign.engine.allocation import allocate
from assign.engine.definition import NATIVE_SCHEME

SALT = "0123456789abcdef0123456789abcdef"


def groups(allocation):
    return [{"key": key, "payload": None, "ranges": owned} for key, owned in allocation.items()]


def definition(weights=None, **changes):
    return {
        "key": "checkout",
        "status": "running",
        "winner": None,
        "start_at": None,
        "end_at": None,
        "overrides": [],
        "holdout": None,
        "targeting": [],
        "layer": None,
        "traffic_buckets": 1_000_000,
        "groups": groups(allocate(weights or {"control": 1, "treatment": 1})),
        "hash_scheme": NATIVE_SCHEME,
        "salt": SALT,
        "phase": 1,
    } | changes


def config(*definitions):
    return {"format": 1, "store_id": "test", "config_version": 1, "experiments": list(definitions)}


def snapshot(*definitions):
    return Snapshot(config(*definitions))
