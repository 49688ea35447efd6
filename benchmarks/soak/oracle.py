"""What a decision must be, and where an event belongs. It shares no code with assign."""

import hashlib
import math
from bisect import bisect_right
from collections import defaultdict
from datetime import datetime

import mmh3

BUCKETS = 1_000_000
UNIT = "device_id"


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


def second_of(time):
    return math.floor(datetime.fromisoformat(time).timestamp())


def links_of(records, late):
    """For each user, the second, the device, and the second from which the link counts.

    `late` has the last of these, by the first three, for the links that came past the hold.
    """
    links = defaultdict(list)
    for record in records:
        if device := record.get("attributes", {}).get(UNIT):
            user, second = record["user_id"], second_of(record["time"])
            links[user].append((second, device, late.get((user, device, second), second)))
    return links


def attributed(experiment, events, exposures, links):
    """The events of each phase and group. None names an experiment, and none has been stopped."""
    ends = [datetime.fromisoformat(phase["started_at"]) for phase in experiment["phases"][1:]]
    by_unit, cells = defaultdict(list), defaultdict(list)
    for exposure in exposures:
        by_unit[exposure["unit_id"]].append(exposure)
    for event in events:
        second, unit = second_of(event["time"]), event["user_id"]
        if experiment.get("unit") == UNIT:
            _, last_seen, _ = max((e for e in links[unit] if e[2] <= second), default=(0, None, 0))
            unit = event.get("attributes", {}).get(UNIT, last_seen)
        phase = 1 + bisect_right(ends, datetime.fromisoformat(event["time"]))
        for exposure in by_unit[unit]:
            since = second_of(exposure["counts_from"] or exposure["time"])
            if exposure["phase"] == phase and since <= second:
                cells[phase, exposure["group"]].append(event)
    return cells
