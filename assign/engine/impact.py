"""Whom a change of definition affects, worked out exactly from the buckets.

Shares are of the users who match the targeting. Schedules and overrides are left aside.
"""

from dataclasses import dataclass
from fractions import Fraction

from assign.engine import ranges
from assign.engine.definition import Definition
from assign.engine.hashing import BUCKETS
from assign.engine.ranges import Ranges

# The users who meet several conditions, each a set of buckets in one hash: (salt, half).
_Region = dict[tuple[str, str], Ranges]
_EVERYONE = [(0, BUCKETS)]
_NOBODY: _Region = {("", ""): []}


@dataclass(frozen=True, slots=True)
class Impact:
    enter: Fraction
    leave: Fraction
    move: Fraction
    stay: Fraction
    groups_before: dict[str, Fraction]
    groups_after: dict[str, Fraction]


def impact(before: Definition, after: Definition) -> Impact:
    # While it stays paused nobody is served, so what matters is who differs once it resumes.
    resumed = before["status"] == after["status"] == "paused"
    was_in, old = _served(before, resumed)
    is_in, new = _served(after, resumed)
    in_both = _share(was_in, is_in)
    stay = sum((_share(old[key], new[key]) for key in old.keys() & new.keys()), Fraction(0))
    return Impact(
        enter=_share(is_in, {}) - in_both,
        leave=_share(was_in, {}) - in_both,
        move=in_both - stay,
        stay=stay,
        groups_before={key: _share(region, {}) for key, region in old.items()},
        groups_after={key: _share(region, {}) for key, region in new.items()},
    )


def _served(definition: Definition, resumed: bool) -> tuple[_Region, dict[str, _Region]]:
    """The users who get any group, and those who get each."""
    if definition["status"] == "stopped" and definition["winner"] is not None:
        return {}, {definition["winner"]: {}}
    if definition["status"] != "running" and not resumed:
        return _NOBODY, {}
    salt, layer, holdout = definition["salt"], definition["layer"], definition["holdout"]
    enrolled: _Region = {}
    if layer:
        enrolled[layer["salt"], "low"] = layer["ranges"]
    else:
        enrolled[salt, "low"] = [(0, definition["traffic_buckets"])]
    if holdout:
        enrolled[holdout["salt"], "low"] = [(holdout["buckets"], BUCKETS)]
    groups = {g["key"]: enrolled | {(salt, "high"): g["ranges"]} for g in definition["groups"]}
    return enrolled, groups


def _share(first: _Region, second: _Region) -> Fraction:
    """Of users in both regions. Different hashes are independent, so their shares multiply."""
    share = Fraction(1)
    for hashed in first.keys() | second.keys():
        both = ranges.intersection(first.get(hashed, _EVERYONE), second.get(hashed, _EVERYONE))
        share *= Fraction(ranges.size(both), BUCKETS)
    return share
