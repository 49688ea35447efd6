"""What one Unleash strategy does, whichever of the equivalent ways it is written in."""

import re
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate, pairwise
from typing import Any

from assign.engine.imported.hashes import compile_hash
from assign.errors import AssignError, Invalid
from assign.services.fields import validate
from assign.services.importing.translation import Condition
from assign.services.importing.unleash_constraints import check_quotable, read_constraints
from assign.services.importing.unleash_payload import (
    Constraint,
    Flag,
    Payload,
    Segment,
    Strategy,
    Variant,
)
from assign.services.json_input import read_json
from assign.services.origins import Hash


@dataclass(frozen=True)
class Variants:
    groups: list[dict[str, Any]]
    hash: Hash
    stickiness: str

    @property
    def slots(self) -> list[tuple[int, int]]:
        return list(pairwise(accumulate((group["weight"] for group in self.groups), initial=0)))

    def groups_of(self, user_ids: list[str]) -> dict[str, str]:
        slot_of, owners = (
            compile_hash(self.hash.definition()),
            list(zip(self.groups, self.slots, strict=True)),
        )
        return {
            user_id: next(group["key"] for group, (_, end) in owners if slot < end)
            for user_id, slot in zip(user_ids, map(slot_of, user_ids), strict=True)
        }


@dataclass(frozen=True)
class Rollout:
    percent: int
    group_id: str
    variants: Variants
    schedule: dict[str, datetime]


@dataclass(frozen=True)
class Rule:
    condition: Condition
    rollout: Rollout
    takes_sessions: bool
    """Whether it hashes the session id of a user who has no id."""

    @property
    def listed_ids(self) -> list[str] | None:
        """The users it lets in, if it does no more than list them."""
        rollout, test = self.rollout, (self.condition.get("attribute"), self.condition.get("op"))
        is_list = test == (rollout.variants.stickiness, "unleash.in")
        is_certain = rollout.percent == 100 and not rollout.schedule
        return self.condition["value"] if is_list and is_certain else None


def read_strategy(key: str, flag: Flag, strategy: Strategy, segments: dict[int, Any]) -> Rule:
    if strategy.disabled:
        raise Invalid(
            "is disabled, which only some of Unleash's SDKs heed; take it out of the file"
        )
    parameters, constraints = strategy.parameters or {}, list(strategy.constraints or [])
    for number in strategy.segments or []:
        if number not in segments:
            raise Invalid(f"uses segment {number}, which is not in the file")
        constraints += validate(Segment, segments[number]).constraints
    group_id = check_quotable(parameters.get("groupId", key), "groupId")
    if strategy.variants:
        variants = _variants(strategy.variants, group_id, parameters.get("stickiness"))
    elif flag.variants:
        variants = _variants(flag.variants, key, flag.variants[0].stickiness)
    else:
        raise Invalid("turns the flag on with no variant, and every user here needs a group")

    percent, stickiness = 100, variants.stickiness
    match strategy.name, parameters:
        case "default", _:
            pass
        case "userWithId", {"userIds": listed}:
            ids = [user_id.strip() for user_id in listed.split(",")]
            constraints.append(Constraint(contextName="userId", operator="IN", values=ids))
        case "flexibleRollout", {"rollout": text}:
            percent, stickiness = _percent(text), _stickiness(parameters.get("stickiness"))
        case "gradualRolloutUserId", {"percentage": text, "groupId": _}:
            percent, stickiness = _percent(text), "userId"
        case _:
            raise Invalid(f"the strategy {strategy.name!r} is not supported, or lacks a parameter")
    if stickiness != variants.stickiness:
        raise Invalid(f"its rollout hashes {stickiness!r} and its variants {variants.stickiness!r}")
    condition, schedule = read_constraints(constraints)
    named = [parameters.get("stickiness")]
    if not strategy.variants and flag.variants:
        named.append(flag.variants[0].stickiness)
    takes_sessions = strategy.name in ("default", "flexibleRollout") and {*named} <= {
        None,
        "default",
    }
    return Rule(condition, Rollout(percent, group_id, variants, schedule), takes_sessions)


def _percent(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,3}", text) or int(text) > 100:
        raise Invalid(f"its rollout of {text!r} is not a whole percentage")
    return int(text)


def _stickiness(name: str | None) -> str:
    if name in ("random", "", "currentTime"):
        raise Invalid(f"its stickiness is {name!r}, so users have no group to keep")
    return "userId" if name is None or name == "default" else check_quotable(name, "stickiness")


def _variants(variants: list[Variant], group_id: str, stickiness: str | None) -> Variants:
    total = sum(variant.weight for variant in variants)
    if not 0 < total <= 1_000_000:
        raise Invalid("its variants' weights must add up to between 1 and 1,000,000")
    groups = [{"key": v.name, "weight": v.weight, "payload": _value(v.payload)} for v in variants]
    hashed = validate(Hash, {"function": "unleash_variant", "seed": group_id, "slots": total})
    return Variants(groups, hashed, _stickiness(stickiness))


def _value(payload: Payload | None) -> object:
    """Unleash sends every payload as text, beside its type."""
    if payload is None or payload.type not in ("json", "number"):
        return payload and payload.value
    try:
        return read_json(payload.value.encode())
    except AssignError as error:
        raise Invalid(f"a variant's {payload.type} payload: {error}") from None
