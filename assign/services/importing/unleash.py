"""From an Unleash client-features payload to experiments."""

from collections import Counter
from functools import partial
from typing import Any

from assign.errors import Invalid
from assign.services.fields import validate
from assign.services.importing.translation import (
    Candidate,
    ImportOptions,
    Translation,
    as_targeting,
    identity_of,
    joined,
    position_of,
    translation,
)
from assign.services.importing.unleash_payload import Flag, Strategy
from assign.services.importing.unleash_strategies import Rollout, Rule, read_strategy
from assign.services.json_input import same_json


def candidates(payload: object, options: ImportOptions) -> list[Candidate]:
    match payload:
        case {"featureStrategies": _}:
            raise Invalid("this is an export from Unleash's UI; save /api/client/features instead")
        case {"features": list(flags), **rest}:
            listed: Any = rest.get("segments") or []
        case {"features": dict()}:
            raise Invalid("`features` is an object, as in GrowthBook; Unleash's is a list")
        case _:
            raise Invalid('not Unleash\'s client features, which look like {"features": [...]}')
    keys = _identifiers(flags, "features", "name", str)
    segments = dict(zip(_identifiers(listed, "segments", "id", int), listed, strict=True))
    counts = Counter(keys)
    return [
        (key, partial(_flag, key, flag, segments, options) if counts[key] == 1 else _refuse_repeat)
        for key, flag in zip(keys, flags, strict=True)
    ]


def _identifiers(items: object, section: str, field: str, kind: type) -> list[Any]:
    if not isinstance(items, list):
        raise Invalid("must be a list", field=section)
    for index, item in enumerate(items):
        if not isinstance(item, dict) or type(item.get(field)) is not kind:
            raise Invalid(f"must be an object with its {field}", field=f"{section}[{index}]")
    return [item[field] for item in items]


def _refuse_repeat() -> None:
    raise Invalid("the file has several flags of this name")


def _flag(
    key: str, document: object, segments: dict[int, Any], options: ImportOptions
) -> Translation | None:
    flag = validate(Flag, document)
    strategies = flag.strategies or [Strategy(name="default")]
    if not flag.variants and not any(strategy.variants for strategy in strategies):
        return None
    if flag.dependencies:
        raise Invalid("it depends on other flags")
    rules = []
    for index, strategy in enumerate(strategies):
        try:
            rules.append(read_strategy(key, flag, strategy, segments))
        except Invalid as error:
            raise Invalid(str(error), field=f"strategies[{index}]") from None

    # Lists of ids that stand beside another strategy become overrides.
    hashed = [rule for rule in rules if rule.listed_ids is None] or rules
    rollout = hashed[0].rollout
    if not all(_is_same(rule.rollout, rollout) for rule in hashed):
        raise Invalid("its strategies differ in rollout, groupId, variants or dates")
    variants = rollout.variants
    id_attribute, unit, notes = identity_of(variants.stickiness, "userId", options)
    if all(rule.takes_sessions for rule in hashed):
        notes.append("For a user with no id, pass the session id as the user id.")
    elif variants.stickiness == "userId":
        notes.append("A user with no id is outside it: use your default, not the session id.")
    if not flag.enabled:
        notes.append("The flag is off, so the experiment is paused.")
    overrides = _listed_users(rules, strategies, rollout) if hashed is not rules else {}
    if not all(strategy.variants for strategy in strategies):
        overrides |= _variant_overrides(flag, rules)

    condition = joined("any", (rule.condition for rule in hashed))
    settings = rollout.schedule | {
        "key": key,
        "hypothesis": (flag.description or "")[:10_000],
        "status": "running" if flag.enabled else "paused",
        "groups": variants.groups,
        "unit": unit,
        "traffic": rollout.percent,
        "targeting": as_targeting(condition, "unleash", id_attribute),
        "overrides": overrides,
    }
    split = {
        "hash": variants.hash.model_dump(),
        "rollout": {"function": "unleash_rollout", "seed": rollout.group_id, "slots": 100},
    }
    origin = {"system": "unleash", "id_attribute": id_attribute, "gates": [], "split": split}
    positions = [position_of(variants.hash, slots) for slots in variants.slots]
    return translation(settings, origin, positions, notes)


def _is_same(first: Rollout, second: Rollout) -> bool:
    return first == second and same_json(first.variants.groups, second.variants.groups)


def _listed_users(rules: list[Rule], strategies: list[Strategy], main: Rollout) -> dict[str, str]:
    """The first strategy that lets a user in picks their variant."""
    overrides: dict[str, str] = {}
    payloads = {group["key"]: group["payload"] for group in main.variants.groups}
    all_alike = all(rule.rollout.variants == main.variants for rule in rules)
    for index, (rule, strategy) in enumerate(zip(rules, strategies, strict=True)):
        if (user_ids := rule.listed_ids) is None:
            continue
        variants = rule.rollout.variants
        # A strategy with no `variants` field at all leaves the choice to the later ones.
        picks = strategy.variants is not None and all(
            earlier.listed_ids is not None for earlier in rules[:index]
        )
        fits = variants.stickiness == main.variants.stickiness and all(
            group["key"] in payloads and same_json(group["payload"], payloads[group["key"]])
            for group in variants.groups
        )
        if main.schedule or not fits or not (picks or all_alike):
            raise Invalid(
                "lists user ids, which become overrides only where it comes first, gives them "
                "the experiment's own variants, and the experiment has no dates",
                field=f"strategies[{index}]",
            )
        overrides = variants.groups_of([user_id for user_id in user_ids if user_id]) | overrides
    return overrides


def _variant_overrides(flag: Flag, rules: list[Rule]) -> dict[str, str]:
    """Unleash's apply only to users who have the flag on, and ours come before that test."""
    overrides: dict[str, str] = {}
    rule = rules[0]
    is_on_for_all = (
        len(rules) == 1 and rule.rollout.percent == 100 and rule.condition == {"all": []}
    )
    for variant in flag.variants or []:
        for override in variant.overrides or []:
            if not is_on_for_all or override.context_name != rule.rollout.variants.stickiness:
                raise Invalid(
                    f"variant {variant.name!r} has overrides, which can be kept only where they "
                    "list user ids and the flag's one strategy lets everybody in"
                )
            overrides = dict.fromkeys(override.values, variant.name) | overrides
    return overrides
