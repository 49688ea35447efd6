"""Whom a change of definition affects, worked out exactly from the buckets.

Shares are of the users, or other units, that match the targeting. Overrides are left aside.
"""

import math
from dataclasses import dataclass
from fractions import Fraction

from assign.engine import ranges
from assign.engine.definition import Definition, HashDefinition
from assign.engine.hashing import BUCKETS
from assign.engine.meanings import Meaning, is_assigned_elsewhere, meanings_of
from assign.engine.ranges import Ranges
from assign.engine.times import parse_time

# The users who meet several conditions, each a set of results of one hash. A hash is known by its
# function, its seed or salt, and how many results it has.
_Hash = tuple[str, str, int]
_Region = dict[_Hash, Ranges]
# Regions that do not overlap.
_Users = list[_Region]


@dataclass(frozen=True, slots=True)
class Impact:
    enter: Fraction
    leave: Fraction
    move: Fraction
    stay: Fraction
    groups_before: dict[str, Fraction]
    groups_after: dict[str, Fraction]


def impact(before: Definition, after: Definition, at: float) -> Impact:
    """`at` is the time at which the two are compared, in seconds since the Unix epoch."""
    # While it stays paused nobody is served, so what matters is who differs once it resumes.
    resumed = before["status"] == after["status"] == "paused"
    was_in, old = _served(before, resumed, at)
    is_in, new = _served(after, resumed, at)
    in_both = _share(was_in, is_in)
    stay = sum((_share(old[key], new[key]) for key in old.keys() & new.keys()), Fraction(0))
    return Impact(
        enter=_share(is_in) - in_both,
        leave=_share(was_in) - in_both,
        move=in_both - stay,
        stay=stay,
        groups_before={key: _share(users) for key, users in old.items()},
        groups_after={key: _share(users) for key, users in new.items()},
    )


def enrolled_share(definition: Definition) -> float:
    """The share of users who are in the experiment while it runs."""
    return float(_share(_enrolled(definition)[0]))


def enrolled_shares(definition: Definition) -> dict[str, Fraction] | None:
    """Each group's share of the users who are in the experiment while it runs, if any are."""
    enrolled, groups = _enrolled(definition)
    total = _share(enrolled)
    return {key: _share(users) / total for key, users in groups.items()} if total else None


def _served(definition: Definition, resumed: bool, at: float) -> tuple[_Users, dict[str, _Users]]:
    """The users who get any group, and those who get each."""
    if is_assigned_elsewhere(definition):
        return [], {}
    if definition["status"] == "stopped" and definition["winner"] is not None:
        has_audience = Meaning.WINNER_AUDIENCE in meanings_of(definition)
        users = [_not_held_out(definition) if has_audience else {}]
        return users, {definition["winner"]: users}
    if definition["status"] != "running" and not resumed:
        return [], {}
    start, end = definition["start_at"], definition["end_at"]
    if (start and at < parse_time(start).timestamp()) or (
        end and at >= parse_time(end).timestamp()
    ):
        return [], {}
    return _enrolled(definition)


def _not_held_out(definition: Definition) -> _Region:
    holdout = definition["holdout"]
    return {("low", holdout["salt"], BUCKETS): [(holdout["buckets"], BUCKETS)]} if holdout else {}


def _enrolled(definition: Definition) -> tuple[_Users, dict[str, _Users]]:
    salt, layer = definition["salt"], definition["layer"]
    origin, group_hash = definition.get("origin"), ("high", definition["salt"], BUCKETS)
    admitted = _not_held_out(definition)
    for gate in origin["gates"] if origin else ():
        admitted = _both(admitted, {_known_as(gate["hash"]): gate["slots"]})
    if origin and (split := origin["split"]):
        slot_hash, variations = _known_as(split["hash"]), split["variations"]
        groups = {
            group["key"]: [
                _both(admitted, {slot_hash: [variation["slots"]], group_hash: owned})
                for variation in variations
                if (owned := _spread_onto(variation["buckets"], group["ranges"]))
            ]
            for group in definition["groups"]
        }
        return [_both(admitted, {slot_hash: [each["slots"] for each in variations]})], groups
    if layer:
        admitted["low", layer["salt"], BUCKETS] = layer["ranges"]
    else:
        admitted["low", salt, BUCKETS] = [(0, definition["traffic_buckets"])]
    groups = {g["key"]: [admitted | {group_hash: g["ranges"]}] for g in definition["groups"]}
    return [admitted], groups


def _known_as(hashed: HashDefinition) -> _Hash:
    return hashed["function"], hashed["seed"], hashed["slots"]


def _spread_onto(span: tuple[int, int], owned: Ranges) -> Ranges:
    """The salt's own group buckets that land in `owned` once they are scaled to `span`."""
    start, end = span

    def first_reaching(edge: int) -> int:
        return -(-(edge - start) * BUCKETS // (end - start))

    return [(first_reaching(a), first_reaching(b)) for a, b in ranges.intersection([span], owned)]


def _both(first: _Region, second: _Region) -> _Region:
    shared = first.keys() & second.keys()
    return first | second | {key: ranges.intersection(first[key], second[key]) for key in shared}


def _share(first: _Users, second: _Users | None = None) -> Fraction:
    """Of users in both sets. Different hashes are independent, so their shares multiply."""
    regions = first if second is None else [_both(a, b) for a in first for b in second]
    sizes = ([Fraction(ranges.size(owned), n) for (*_, n), owned in r.items()] for r in regions)
    return Fraction(sum(map(math.prod, sizes)))
