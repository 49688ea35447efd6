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
from assign.engine.user_ids import recogniser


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
    for step in _steps(experiment.definition, decision, user_id, attributes):
        steps.append(step)
        if step.decided:
            break
    return decision, steps


def _steps(
    definition: Definition, decision: Decision, user_id: str, attributes: Attributes
) -> Iterator[Step]:
    reason, status = decision.reason, definition["status"]
    attributes = {**attributes, **dict.fromkeys(id_names(definition), user_id)}
    if status == "stopped" and Meaning.WINNER_AUDIENCE in meanings_of(definition):
        yield Step("status", False, "The status is stopped, with a winner for its audience.")
        yield _holdout_step(definition, reason, user_id)
        yield _targeting_step(definition, reason, attributes)
        yield Step("winner", True, f"This user gets the winner, {decision.group}.")
        return
    winner = f", and everyone gets the winner, {decision.group}" if reason is Reason.WINNER else ""
    yield Step("status", status != "running", f"The status is {status}{winner}.")
    yield _schedule_step(definition, reason)
    yield _override_step(definition, reason, user_id)
    yield _holdout_step(definition, reason, user_id)
    origin = definition.get("origin")
    yield _targeting_step(definition, reason, attributes)
    if origin:
        yield from (_gate_step(gate, user_id) for gate in origin["gates"])
    if origin and origin["split"]:
        yield from _split_steps(definition, origin["split"], decision, user_id)
    else:
        yield _traffic_step(definition, reason, user_id)
        yield _group_step(definition, decision, buckets(definition["salt"], user_id)[1])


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


def _override_step(definition: Definition, reason: Reason, user_id: str) -> Step:
    overrides = {each["user_id"]: each for each in definition["overrides"]}
    recognise = recogniser(overrides)
    override = overrides.get(user_id) or overrides.get((recognise and recognise(user_id)) or "")
    if override is None:
        return Step("override", False, "No override for this user.")
    if reason is Reason.OVERRIDE:
        return Step("override", True, f"An override puts this user in {override['group']}.")
    return Step("override", False, f"This user's override expired at {override['expires_at']}.")


def _holdout_step(definition: Definition, reason: Reason, user_id: str) -> Step:
    holdout = definition["holdout"]
    if not holdout:
        return Step("holdout", False, "No holdout.")
    bucket, held = buckets(holdout["salt"], user_id)[0], reason is Reason.HOLDOUT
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


def _traffic_step(definition: Definition, reason: Reason, user_id: str) -> Step:
    layer = definition["layer"]
    bucket = buckets(layer["salt"] if layer else definition["salt"], user_id)[0]
    outside = reason in (Reason.OUTSIDE_LAYER, Reason.OUTSIDE_TRAFFIC)
    subject = f"In layer {layer['key']}, bucket" if layer else "Traffic bucket"
    owned = layer["ranges"] if layer else [(0, definition["traffic_buckets"])]
    detail = (
        f"{subject} {bucket:,} is {'outside' if outside else 'inside'} the experiment, "
        f"which takes {_spans(owned)}."
    )
    return Step("layer" if layer else "traffic", outside, detail, bucket)


def _gate_step(gate: GateDefinition, user_id: str) -> Step:
    slot, subject = _slot(gate["hash"], user_id)
    inside = any(start <= slot < end for start, end in gate["slots"])
    detail = (
        f"{subject} is {'inside' if inside else 'outside'} the {gate['name']}, "
        f"which takes {_spans(gate['slots'], 'slots')}."
    )
    return Step(gate["name"], not inside, detail)


def _split_steps(
    definition: Definition, split: SplitDefinition, decision: Decision, user_id: str
) -> Iterator[Step]:
    slot, subject = _slot(split["hash"], user_id)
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
    yield _group_step(definition, decision, group_bucket(found, definition["salt"], user_id))


def _slot(hashed: HashDefinition, user_id: str) -> tuple[int, str]:
    slot, seed = compile_hash(hashed)(user_id), _shown(hashed["seed"])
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
