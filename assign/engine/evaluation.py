"""Compiles an experiment's definition into the function that decides.

Everything that does not depend on the user is done once, here. A decision then costs one hash,
at most one bisection and a few comparisons, and allocates no result.
"""

import math
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass

from mmh3 import mmh3_x64_128_utupledigest as murmur

from assign.engine import ranges
from assign.engine.decision import Decision, Reason
from assign.engine.definition import IMPORTED_SCHEME, NATIVE_SCHEME, Attributes, Definition
from assign.engine.hashing import BUCKETS, fingerprint, salt_prefix
from assign.engine.imported.enrolment import after_gates, by_variation
from assign.engine.meanings import KNOWN, Meaning, meanings_of, scheme_of
from assign.engine.targeting import compile_targeting, id_names
from assign.engine.times import parse_time
from assign.engine.units import USER_ID, unit_name, unit_of
from assign.engine.user_ids import recogniser
from assign.errors import Invalid

# Takes a valid user id, the user's attributes, and the time in seconds since the Unix epoch.
Decide = Callable[[str, Attributes, float], Decision]
Outcome = Callable[[Reason, str | None], Decision]
# Takes the fields of a `Decision`, once for each possible outcome.
Build = Callable[..., Decision]

_IDLE_STATUSES = ("draft", "paused", "stopped", "archived")
_BLIND_TO_IDS = {
    Meaning.DATES,
    Meaning.LIST_CONTAINS,
    Meaning.NESTED_ATTRIBUTES,
    Meaning.UNIT,
    Meaning.WINNER_AUDIENCE,
}


@dataclass(frozen=True, slots=True)
class CompiledExperiment:
    definition: Definition
    decide: Decide
    problem: str | None = None
    """Why every decision is `unsupported`, if it is."""


def compile_experiment(
    definition: Definition, config_version: int, build: Build = Decision
) -> CompiledExperiment:
    """Never raises: a definition from a newer server must not break its neighbours."""
    try:
        return CompiledExperiment(definition, _compile(definition, config_version, build))
    except (Invalid, LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        refusal = Decision(definition["key"], None, None, Reason.UNSUPPORTED, config_version)
        problem = str(error) if isinstance(error, Invalid) else f"unreadable definition: {error!r}"
        return CompiledExperiment(definition, _always(refusal), problem)


def bucket_edges(definition: Definition) -> list[tuple[str, int, list[int]]] | None:
    """Where a decision can change: a salt, which of its two `buckets`, and the edges in order.

    Overrides aside, units that lie between the same edges and on the same side of the targeting
    get the same decision. None if an id matters by more than its buckets.
    """
    if scheme_of(definition) != NATIVE_SCHEME or meanings_of(definition) - _BLIND_TO_IDS:
        return None
    salt, layer, holdout = definition["salt"], definition["layer"], definition["holdout"]
    edges = [
        (salt, 0, [definition["traffic_buckets"]]),
        (salt, 1, sorted(end for group in definition["groups"] for _, end in group["ranges"])),
    ]
    if layer:
        edges.append((layer["salt"], 0, sorted(edge for pair in layer["ranges"] for edge in pair)))
    if holdout:
        edges.append((holdout["salt"], 0, [holdout["buckets"]]))
    return edges


def _compile(definition: Definition, config_version: int, build: Build) -> Decide:
    enrolment = _SCHEMES.get(scheme_of(definition))
    if enrolment is None:
        raise Invalid(f"unknown hash scheme {definition['hash_scheme']!r}")
    meanings = meanings_of(definition)
    if unknown := meanings - KNOWN:
        raise Invalid(f"it uses {', '.join(sorted(unknown))}, which needs a newer release")
    key, phase, salt_print = definition["key"], definition["phase"], fingerprint(definition["salt"])
    payloads = {group["key"]: group["payload"] for group in definition["groups"]}

    def outcome(reason: Reason, group: str | None) -> Decision:
        payload = None if group is None else payloads[group]
        return build(key, group, payload, reason, config_version, salt_print, phase)

    if Meaning.ASSIGNED_ELSEWHERE in meanings:
        return _always(outcome(Reason.ASSIGNED_ELSEWHERE, None))
    status, has_unit = definition["status"], unit_name(definition) != USER_ID
    if status == "stopped" and definition["winner"] is not None:
        decide = _always(outcome(Reason.WINNER, definition["winner"]))
        if Meaning.WINNER_AUDIENCE not in meanings:
            return decide
        decide = _within_audience(decide, definition, outcome)
        if has_unit and definition["holdout"]:  # Nothing else is hashed for a winner.
            decide = _by_unit(decide, definition, outcome)
        return _with_user_id(decide, definition)
    if status in _IDLE_STATUSES:
        return _always(outcome(Reason(status), None))
    if status != "running":
        raise Invalid(f"unknown status {status!r}")

    # A step that the experiment does not use is left out of the chain, and costs nothing.
    # Targeting is tested inside the native enrolment, which saves a call.
    untargeted: Definition = {**definition, "targeting": []}
    inner, outer = (definition, untargeted) if enrolment is _enrolment else (untargeted, definition)
    decide = _within_audience(enrolment(inner, outcome), outer, outcome)
    if has_unit:
        if definition["overrides"]:  # Here they match the unit's id, and below the user's.
            decide = _after_overrides(decide, definition, outcome)
        decide = _by_unit(decide, definition, outcome)
    decide = _with_user_id(decide, definition)
    if definition["overrides"]:
        decide = _after_overrides(decide, definition, outcome)
    if definition["start_at"] or definition["end_at"]:
        decide = _within_schedule(decide, definition, outcome)
    return decide


def _always(decision: Decision) -> Decide:
    return lambda user_id, attributes, now: decision


def _seconds(time: str | None, default: float) -> float:
    return default if time is None else parse_time(time).timestamp()


def _within_schedule(proceed: Decide, definition: Definition, outcome: Outcome) -> Decide:
    start = _seconds(definition["start_at"], -math.inf)
    end = _seconds(definition["end_at"], math.inf)
    not_started, ended = outcome(Reason.NOT_STARTED, None), outcome(Reason.ENDED, None)

    def decide(user_id: str, attributes: Attributes, now: float) -> Decision:
        if now < start:
            return not_started
        return ended if now >= end else proceed(user_id, attributes, now)

    return decide


def _after_overrides(proceed: Decide, definition: Definition, outcome: Outcome) -> Decide:
    forced = {
        group["key"]: outcome(Reason.OVERRIDE, group["key"]) for group in definition["groups"]
    }
    overrides = {
        override["user_id"]: (forced[override["group"]], _seconds(override["expires_at"], math.inf))
        for override in definition["overrides"]
    }

    def decide(user_id: str, attributes: Attributes, now: float) -> Decision:
        override = overrides.get(user_id)
        if override and now < override[1]:
            return override[0]
        return proceed(user_id, attributes, now)

    recognise = Meaning.ERASED_IDS in meanings_of(definition) and recogniser(overrides)
    if not recognise:
        return decide

    def decide_for_erased_too(user_id: str, attributes: Attributes, now: float) -> Decision:
        override = None if user_id in overrides else overrides.get(recognise(user_id) or "")
        return override[0] if override and now < override[1] else decide(user_id, attributes, now)

    return decide_for_erased_too


def _with_user_id(proceed: Decide, definition: Definition) -> Decide:
    """Puts the user id among the attributes, if a condition looks for it there."""
    names = id_names(definition)

    def decide(user_id: str, attributes: Attributes, now: float) -> Decision:
        return proceed(user_id, {**attributes, **dict.fromkeys(names, user_id)}, now)

    return decide if names else proceed


def _by_unit(proceed: Decide, definition: Definition, outcome: Outcome) -> Decide:
    """The steps after this one are given the unit's id in place of the user's."""
    unit, no_unit = unit_name(definition), outcome(Reason.NO_UNIT, None)

    def decide(user_id: str, attributes: Attributes, now: float) -> Decision:
        unit_id = unit_of(unit, user_id, attributes)
        return no_unit if unit_id is None else proceed(unit_id, attributes, now)

    return decide


def _within_audience(decide: Decide, definition: Definition, outcome: Outcome) -> Decide:
    if definition["targeting"]:
        decide = _after_targeting(decide, definition, outcome)
    if definition["holdout"]:
        decide = _after_holdout(decide, definition, outcome)
    return decide


def _after_targeting(proceed: Decide, definition: Definition, outcome: Outcome) -> Decide:
    is_targeted = compile_targeting(definition["targeting"], meanings=meanings_of(definition))
    not_targeted = outcome(Reason.NOT_TARGETED, None)

    def decide(user_id: str, attributes: Attributes, now: float) -> Decision:
        return proceed(user_id, attributes, now) if is_targeted(attributes) else not_targeted

    return decide


def _after_holdout(proceed: Decide, definition: Definition, outcome: Outcome) -> Decide:
    holdout = definition["holdout"]
    assert holdout
    prefix, held_buckets = salt_prefix(holdout["salt"]), int(holdout["buckets"])
    held_out = outcome(Reason.HOLDOUT, None)

    def decide(user_id: str, attributes: Attributes, now: float) -> Decision:
        if murmur(prefix + user_id.encode())[0] % BUCKETS < held_buckets:
            return held_out
        return proceed(user_id, attributes, now)

    return decide


def _enrolment(definition: Definition, outcome: Outcome) -> Decide:
    """Targeting, layer or traffic, and group. `hashing.buckets` is inlined to save a call."""
    conditions, meanings = definition["targeting"], meanings_of(definition)
    is_targeted = compile_targeting(conditions, meanings=meanings) if conditions else None
    not_targeted = outcome(Reason.NOT_TARGETED, None)
    prefix = salt_prefix(definition["salt"])
    ends, owners = _group_table(definition, outcome)

    layer = definition["layer"]
    layer_prefix = salt_prefix(layer["salt"]) if layer else None
    layer_edges = [edge for pair in ranges.union(layer["ranges"]) for edge in pair] if layer else []
    traffic = int(definition["traffic_buckets"])
    is_ramping = traffic < BUCKETS
    outside = outcome(Reason.OUTSIDE_LAYER if layer else Reason.OUTSIDE_TRAFFIC, None)

    def decide(user_id: str, attributes: Attributes, now: float) -> Decision:
        if is_targeted is not None and not is_targeted(attributes):
            return not_targeted
        low, high = murmur(prefix + user_id.encode())
        if layer_prefix is not None:
            bucket = murmur(layer_prefix + user_id.encode())[0] % BUCKETS
            if not bisect_right(layer_edges, bucket) % 2:  # an odd count of edges means inside
                return outside
        elif is_ramping and low % BUCKETS >= traffic:
            return outside
        bucket = high % BUCKETS
        if bucket < ends[0]:  # Most experiments have two ranges, and need no search.
            return owners[0]
        return owners[1 if bucket < ends[1] else bisect_right(ends, bucket)]

    return decide


def _imported_enrolment(definition: Definition, outcome: Outcome) -> Decide:
    if split := definition["origin"]["split"]:
        table, outside = _group_table(definition, outcome), outcome(Reason.OUTSIDE_TRAFFIC, None)
        decide = by_variation(split, definition["salt"], table, outside)
    else:
        decide = _enrolment(definition, outcome)
    return after_gates(decide, definition, outcome)


_SCHEMES = {NATIVE_SCHEME: _enrolment, IMPORTED_SCHEME: _imported_enrolment}


def _group_table(definition: Definition, outcome: Outcome) -> tuple[list[int], list[Decision]]:
    """The end of every range, ascending, and the decision for the buckets below that end."""
    groups = definition["groups"]
    owned = sorted((start, end, group["key"]) for group in groups for start, end in group["ranges"])
    ends = [end for _, end, _ in owned]
    if [start for start, _, _ in owned] + [BUCKETS] != [0, *ends]:
        raise Invalid("the groups' ranges do not cover every bucket exactly once")
    assigned = {group["key"]: outcome(Reason.ASSIGNED, group["key"]) for group in groups}
    return ends, [assigned[key] for _, _, key in owned]
