"""What one Unleash strategy does, with its constraints, however it is written."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import accumulate, pairwise
from typing import Any

from assign.engine.imported.hashes import compile_hash
from assign.engine.times import parse_time
from assign.errors import AssignError, Invalid
from assign.services.config.settings.origins import Hash
from assign.services.fields import validate
from assign.services.importing.translation import Condition, attribute_test, joined
from assign.services.importing.unleash_payload import (
    Constraint,
    Flag,
    Payload,
    Segment,
    Strategy,
    Variant,
)
from assign.services.json_input import read_json

_TEXT_TESTS = {
    "STR_STARTS_WITH": "starts_with",
    "STR_ENDS_WITH": "ends_with",
    "STR_CONTAINS": "contains",
}
_COMPARISONS = {
    f"{kind}_{name.upper()}": prefix + name
    for kind, prefix in (("NUM", ""), ("SEMVER", "version_"))
    for name in ("eq", "lt", "lte", "gt", "gte")
}
# Unleash's engine turns the whole flag off on any other spelling, where its older SDKs do not.
_NUMBER = re.compile(r"[+-]?\d+(\.\d*)?([eE][+-]?\d+)?", re.ASCII)
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{3})?(Z|[+-]\d\d:\d\d)", re.ASCII)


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
    group_id = _check_quotable(parameters.get("groupId", key), "groupId")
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
    condition, schedule = _read_constraints(constraints)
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
    return "userId" if name is None or name == "default" else _check_quotable(name, "stickiness")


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


def _read_constraints(constraints: list[Constraint]) -> tuple[Condition, dict[str, datetime]]:
    """The condition on the context, and `start_at` and `end_at` where the time is constrained."""
    tests = [_test(each) for each in constraints if each.context_name != "currentTime"]
    bounds = [_time_bound(each) for each in constraints if each.context_name == "currentTime"]
    schedule = {
        field: tightest(times)
        for field, tightest in (("start_at", max), ("end_at", min))
        if (times := [time for name, time in bounds if name == field])
    }
    return joined("all", tests), schedule


def _check_quotable(text: str, what: str, *, escaped: bool = False) -> str:
    """Unleash's engine writes these texts between quotes into a rule, which some then break."""
    if text.endswith("\\") or ('"' in text and not escaped):
        raise Invalid(f"Unleash's SDKs disagree on the quote or backslash in the {what} {text!r}")
    return text


def _test(constraint: Constraint) -> Condition:
    name, op = _check_quotable(constraint.context_name, "context field"), constraint.operator
    holds, values = not constraint.inverted, constraint.values or []
    for value in values:
        _check_quotable(value, "value", escaped=True)
    if op in ("IN", "NOT_IN"):  # These two heed case whatever the constraint says.
        return attribute_test("unleash", name, "in", values, holds == (op == "IN"))
    if op in _TEXT_TESTS:
        if not values:
            raise Invalid(f"the condition on {name!r}: {op} has no values")
        test = _TEXT_TESTS[op] + ("_any_case" if constraint.case_insensitive else "")
        return attribute_test("unleash", name, test, values, holds)
    if op not in _COMPARISONS:
        raise Invalid(f"the condition on {name!r}: the operator {op} is not supported")
    if op.startswith("NUM") and not _NUMBER.fullmatch(constraint.value or ""):
        raise Invalid(f"the condition on {name!r}: {constraint.value!r} is not a plain number")
    return attribute_test("unleash", name, _COMPARISONS[op], constraint.value, holds)


def _time_bound(constraint: Constraint) -> tuple[str, datetime]:
    op, value = constraint.operator, constraint.value or ""
    if op not in ("DATE_AFTER", "DATE_BEFORE") or not _TIME.fullmatch(value):
        raise Invalid("a constraint on currentTime needs DATE_AFTER or DATE_BEFORE and a full time")
    starts = (op == "DATE_AFTER") != constraint.inverted
    # A schedule's edge belongs to the later side, and the instant of DATE_AFTER to the earlier.
    edge = parse_time(value, "currentTime") + timedelta(microseconds=op == "DATE_AFTER")
    return "start_at" if starts else "end_at", edge
