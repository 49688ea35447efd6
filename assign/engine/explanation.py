"""A decision, step by step.

The outcome comes from the function that serves real traffic. This module only describes the steps
up to the one that its reason names, so an explanation cannot disagree with an answer.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from assign.engine.decision import Decision, Reason
from assign.engine.definition import (
    Attributes,
    Definition,
    GateDefinition,
    HashDefinition,
    SplitDefinition,
)
from assign.engine.evaluation import CompiledExperiment
from assign.engine.hashing import buckets
from assign.engine.imported.enrolment import group_bucket
from assign.engine.imported.hashes import compile_hash
from assign.engine.imported.operators import IMPORTED_OPERATORS
from assign.engine.meanings import Meaning, Meanings, meanings_of, rereadings
from assign.engine.ranges import Ranges
from assign.engine.targeting import compile_targeting, id_names, reader
from assign.engine.times import parse_time
from assign.engine.units import USER_ID, unit_name, unit_of
from assign.engine.user_ids import recogniser
from assign.engine.values import attribute_at


@dataclass(frozen=True, slots=True)
class Step:
    name: str
    decided: bool
    """True for the last step, which settled the outcome."""
    detail: str
    bucket: int | None = None


def explain(
    experiment: CompiledExperiment, user_id: str, attributes: Attributes, now: float
) -> tuple[Decision, list[Step]]:
    decision = experiment.decide(user_id, attributes, now)
    if experiment.problem:
        return decision, [Step("config", True, experiment.problem)]
    steps = []
    for step in _steps(experiment.definition, decision, user_id, attributes, now):
        steps.append(step)
        if step.decided:
            break
    return decision, steps


def _steps(
    definition: Definition, decision: Decision, user_id: str, attributes: Attributes, now: float
) -> Iterator[Step]:
    reason, status = decision.reason, definition["status"]
    if reason is Reason.ASSIGNED_ELSEWHERE:
        yield Step("config", True, "Another system assigns this experiment, so none is given here.")
        return
    unit = unit_name(definition)
    # Without one, the unit's step decides, and no later one is asked for.
    unit_id = unit_of(unit, user_id, attributes) or ""
    unit_steps = [] if unit == USER_ID else [_unit_step(unit, unit_id, attributes)]
    attributes = {**attributes, **dict.fromkeys(id_names(definition), user_id)}
    if status == "stopped" and Meaning.WINNER_AUDIENCE in meanings_of(definition):
        yield Step("status", False, "The status is stopped, with a winner for its audience.")
        yield from unit_steps if definition["holdout"] else ()
        yield _holdout_step(definition, reason, unit_id)
        yield _targeting_step(definition, reason, attributes)
        yield Step("winner", True, f"This user gets the winner, {decision.group}.")
        return
    winner = f", and everyone gets the winner, {decision.group}" if reason is Reason.WINNER else ""
    yield Step("status", status != "running", f"The status is {status}{winner}.")
    yield _schedule_step(definition, reason)
    yield _override_step(definition, [("user", user_id), (unit, unit_id)], now)
    yield from unit_steps
    yield _holdout_step(definition, reason, unit_id)
    origin = definition.get("origin")
    yield _targeting_step(definition, reason, attributes)
    if origin:
        yield from (_gate_step(gate, unit_id) for gate in origin["gates"])
    if origin and origin["split"]:
        yield from _split_steps(definition, origin["split"], decision, unit_id)
    else:
        yield _traffic_step(definition, reason, unit_id)
        yield _group_step(definition, decision, buckets(definition["salt"], unit_id)[1])


def _unit_step(unit: str, unit_id: str, attributes: Attributes) -> Step:
    if unit_id:
        return Step("unit", False, f"The unit is {unit}, so {_shown(unit_id)} is hashed.")
    if (given := attribute_at(unit, attributes)) is None:
        return Step("unit", True, f"The unit is {unit}, and that attribute is absent.")
    rule = "an id is an integer, or text of 1 to 256 characters"
    return Step("unit", True, f"The unit is {unit}, and {_shown(given)[:80]} is no id: {rule}.")


def _group_step(definition: Definition, decision: Decision, bucket: int) -> Step:
    owned = next(g["ranges"] for g in definition["groups"] if g["key"] == decision.group)
    detail = f"Group bucket {bucket:,} belongs to {decision.group}, which owns {_spans(owned)}."
    return Step("group", True, detail, bucket)


def _schedule_step(definition: Definition, reason: Reason) -> Step:
    if reason is Reason.NOT_STARTED:
        return Step("schedule", True, f"It does not start until {definition['start_at']}.")
    if reason is Reason.ENDED:
        return Step("schedule", True, f"It ended at {definition['end_at']}.")
    scheduled = definition["start_at"] or definition["end_at"]
    return Step("schedule", False, "It is within its schedule." if scheduled else "No schedule.")


def _override_step(definition: Definition, ids: list[tuple[str, str]], now: float) -> Step:
    """`ids` are the user's and the unit's, each after the word for it."""
    overrides = {each["user_id"]: each for each in definition["overrides"]}
    recognise, expired = recogniser(overrides), []
    for noun, own in ids:
        if override := overrides.get(own) or overrides.get((recognise and recognise(own)) or ""):
            until = override["expires_at"]
            if until is None or now < parse_time(until).timestamp():
                detail = f"An override puts this {noun} in {override['group']}."
                return Step("override", True, detail)
            expired.append(f"This {noun}'s override expired at {until}.")
    return Step("override", False, expired[0] if expired else "No override for this user.")


def _holdout_step(definition: Definition, reason: Reason, unit_id: str) -> Step:
    holdout = definition["holdout"]
    if not holdout:
        return Step("holdout", False, "No holdout.")
    bucket, held = buckets(holdout["salt"], unit_id)[0], reason is Reason.HOLDOUT
    detail = (
        f"Bucket {bucket:,} is {'inside' if held else 'outside'} holdout {holdout['key']}, "
        f"which keeps out {_spans([(0, holdout['buckets'])])}."
    )
    return Step("holdout", held, detail, bucket)


def _targeting_step(definition: Definition, reason: Reason, attributes: Attributes) -> Step:
    conditions = definition["targeting"]
    if reason is not Reason.NOT_TARGETED:
        return Step("targeting", False, "Every condition holds." if conditions else "No targeting.")
    meanings = meanings_of(definition)
    failed = (c for c in conditions if not compile_targeting([c], meanings=meanings)(attributes))
    described = "; ".join(_describe(condition, attributes, meanings) for condition in failed)
    return Step("targeting", True, f"Not met: {described}.")


def _traffic_step(definition: Definition, reason: Reason, unit_id: str) -> Step:
    layer = definition["layer"]
    bucket = buckets(layer["salt"] if layer else definition["salt"], unit_id)[0]
    outside = reason in (Reason.OUTSIDE_LAYER, Reason.OUTSIDE_TRAFFIC)
    subject = f"In layer {layer['key']}, bucket" if layer else "Traffic bucket"
    owned = layer["ranges"] if layer else [(0, definition["traffic_buckets"])]
    detail = (
        f"{subject} {bucket:,} is {'outside' if outside else 'inside'} the experiment, "
        f"which takes {_spans(owned)}."
    )
    return Step("layer" if layer else "traffic", outside, detail, bucket)


def _gate_step(gate: GateDefinition, unit_id: str) -> Step:
    slot, subject = _slot(gate["hash"], unit_id)
    inside = any(start <= slot < end for start, end in gate["slots"])
    detail = (
        f"{subject} is {'inside' if inside else 'outside'} the {gate['name']}, "
        f"which takes {_spans(gate['slots'], 'slots')}."
    )
    return Step(gate["name"], not inside, detail)


def _split_steps(
    definition: Definition, split: SplitDefinition, decision: Decision, unit_id: str
) -> Iterator[Step]:
    slot, subject = _slot(split["hash"], unit_id)
    if decision.reason is Reason.OUTSIDE_TRAFFIC:
        taken = _spans([variation["slots"] for variation in split["variations"]], "slots")
        yield Step("traffic", True, f"{subject} is outside the experiment, which takes {taken}.")
        return
    found = next(v for v in split["variations"] if v["slots"][0] <= slot < v["slots"][1])
    detail = (
        f"{subject} is in the variation that takes {_spans([found['slots']])}, "
        f"whose users have group buckets {_spans([found['buckets']])}."
    )
    yield Step("variation", False, detail)
    yield _group_step(definition, decision, group_bucket(found, definition["salt"], unit_id))


def _slot(hashed: HashDefinition, unit_id: str) -> tuple[int, str]:
    slot, seed = compile_hash(hashed)(unit_id), _shown(hashed["seed"])
    return slot, f"Slot {slot:,} of {hashed['slots']:,} ({hashed['function']}, seed {seed})"


def _describe(condition: Mapping[str, Any], attributes: Attributes, meanings: Meanings) -> str:
    for key, word in (("all", " and "), ("any", " or ")):
        if key in condition:
            parts = (_describe(part, attributes, meanings) for part in condition[key])
            return f"({word.join(parts)})"
    name, op, wanted = condition["attribute"], condition["op"], condition.get("value")
    is_imported = op in IMPORTED_OPERATORS
    actual = reader(condition, meanings)(attributes)
    rule = f"{name} {op}" + (f" {_shown(wanted)}" if is_imported or wanted is not None else "")
    found = f"{rule}, where {name} is {'absent' if actual is None else _shown(actual)}"
    lacking = ", ".join(sorted(rereadings(condition) - meanings))
    return f"{found} (the experiment lacks the later meaning {lacking})" if lacking else found


def _shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _spans(owned: Ranges, unit: str = "buckets") -> str:
    spans = [f"{start:,} to {end - 1:,}" for start, end in owned if start < end]
    return " and ".join(spans) or f"no {unit}"
