"""What a decision must be, from the formula in docs/hashing.md. It shares no code with assign."""

import hashlib

import mmh3

BUCKETS = 1_000_000


def group_of(experiment, user_id, attributes=None):
    if experiment["status"] != "running":
        return None
    for condition in experiment["targeting"]:
        if attributes[condition["attribute"]] not in condition["value"]:
            return None
    digest = mmh3.hash_bytes(f"{experiment['salt']}:{user_id}")
    low, high = (int.from_bytes(half, "little") for half in (digest[:8], digest[8:]))
    if low % BUCKETS >= round(experiment["traffic"] * 10_000):
        return None
    [group] = [
        group
        for group, ranges in experiment["phases"][-1]["allocation"].items()
        if any(start <= high % BUCKETS < end for start, end in ranges)
    ]
    return group


def expected_answer(experiment, question):
    return {
        "group": group_of(experiment, question["user_id"], question["attributes"]),
        "salt_fingerprint": hashlib.sha256(experiment["salt"].encode()).hexdigest()[:8],
        "phase": len(experiment["phases"]),
    }
