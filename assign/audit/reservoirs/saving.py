"""Saving, loading and merging reservoirs."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from assign.audit.reservoirs.base import Json, Reservoir, require
from assign.audit.reservoirs.grouped import UNGROUPED_METHODS, Grouped, R
from assign.audit.reservoirs.ranks import tie_break
from assign.errors import AssignError, Invalid, Malformed

FORMAT = "assign-reservoir"
VERSION = 1

_METHODS: dict[str, type[Reservoir[Any]]] = {**UNGROUPED_METHODS, Grouped.method: Grouped}


def to_state(reservoir: Reservoir[Any]) -> Json:
    """A copy of the reservoir in JSON's types. It holds the seed."""
    state = {
        "format": FORMAT,
        "version": VERSION,
        "method": reservoir.method,
        "settings": reservoir.settings(),
        "seed": reservoir.seed,
        "merged_seeds": reservoir.merged_seeds,
        "seen": reservoir.seen,
        "contents": reservoir.contents(),
    }
    try:
        # The checksum must be of what will be read back, where tuples are lists and keys are text.
        state = json.loads(json.dumps(state, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise Invalid(f"a sampled item cannot be saved as JSON: {error}") from None
    return {**state, "checksum": _checksum(state)}


def from_state(state: object) -> Reservoir[Any]:
    """The reservoir that `to_state` saved. More items can be added to it."""
    if not isinstance(state, dict) or state.get("format") != FORMAT:
        raise Malformed("this is not a saved sampler state")
    if state.get("version") != VERSION:
        raise Malformed(
            f"the state has format version {state.get('version')!r}, "
            f"and this release reads version {VERSION}"
        )
    try:
        require(state["checksum"] == _checksum(state), "it does not match its checksum")
        require(type(state["seen"]) is int and state["seen"] >= 0, "its count is not a count")
        reservoir = _METHODS[state["method"]].from_settings(state["settings"], state["seed"])
        reservoir.restore(state["contents"], state["seen"])
        reservoir.merged_seeds = [str(seed) for seed in state["merged_seeds"]]
    except KeyError as error:
        raise Malformed(f"the state is corrupt: {error} is missing or unknown") from None
    except (AssignError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise Malformed(f"the state is corrupt: {error}") from None
    return reservoir


def merge(reservoirs: Sequence[R]) -> R:
    """A new reservoir, as fair as if one had read every input. Positions run on in list order."""
    if not reservoirs:
        raise Invalid("there is nothing to merge")
    first = reservoirs[0]
    for other in reservoirs[1:]:
        _check_alike(first, other)
    if first.keyed:
        merged = first.from_settings(first.settings(), first.seed)
    else:
        seeds = _distinct_seeds(reservoirs)
        merged = first.from_settings(first.settings(), _digest(seeds)[:32])
        merged.merged_seeds = seeds
    offset = 0
    for reservoir in reservoirs:
        merged.absorb(reservoir, offset)
        offset += max([reservoir.seen, *(pick.position + 1 for pick in reservoir.picks())])
    return merged


def _check_alike(first: Reservoir[Any], other: Reservoir[Any]) -> None:
    ours, theirs = first.settings(), other.settings()
    compared = [("method", first.method, other.method)]
    compared += [(name, ours[name], theirs.get(name, "")) for name in ours]
    for name, one, another in compared:
        if one != another:
            raise Invalid(
                f"cannot merge samples that differ in {name}: {one} and {another}",
                code="unlike_states",
            )
    if first.keyed and first.seed != other.seed:
        raise Invalid(
            "cannot merge keyed samples that have different seeds, as their ranks are unrelated; "
            "sample every part with the same seed",
            code="different_seeds",
        )


def _distinct_seeds(reservoirs: Sequence[Reservoir[Any]]) -> list[str]:
    seeds = Counter(seed for one in reservoirs for seed in [one.seed, *one.merged_seeds])
    seed, uses = seeds.most_common(1)[0]
    if uses > 1:
        raise Invalid(
            f"cannot merge samples by position that share the seed {seed!r}: either one is given "
            "twice, or they favour the same positions; sample each part with a seed of its own",
            code="shared_seed",
        )
    return sorted(seeds)


def _checksum(state: Json) -> str:
    return _digest({name: value for name, value in state.items() if name != "checksum"})


def _digest(content: object) -> str:
    return hashlib.sha256(tie_break(content).encode()).hexdigest()
