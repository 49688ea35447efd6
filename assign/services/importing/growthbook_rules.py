"""A feature's other rules, before and after its experiment."""

from typing import Any

from assign.errors import Invalid
from assign.services.importing.growthbook_payload import Rule
from assign.services.transaction import same_json


def only_experiment(rules: list[Rule]) -> int | None:
    """Its index, or None if the feature has none."""
    found = [index for index, rule in enumerate(rules) if rule.is_experiment]
    if not found:
        return None
    if len(found) > 1:
        raise Invalid(f"it has {len(found)} experiment rules, and one key can hold only one")
    if any(rule.parent_conditions for rule in rules):
        raise Invalid("it has prerequisites (parentConditions), which depend on other features")
    return found[0]


def forced_users(
    earlier: list[Rule], groups: list[dict[str, Any]], id_attribute: str
) -> dict[str, str]:
    """Overrides, for the force rules that give listed ids the value of one variation."""
    overrides: dict[str, str] = {}
    for index, rule in enumerate(earlier):
        if not rule.is_force:
            continue
        user_ids = _listed_ids(rule, id_attribute)
        matching = [group["key"] for group in groups if same_json(group["payload"], rule.force)]
        if user_ids is None or len(matching) != 1:
            raise Invalid(
                "forces a value ahead of the experiment, which can be kept only where it gives a "
                "list of ids the value of one variation",
                field=f"rules[{index}]",
            )
        overrides = dict.fromkeys(user_ids, matching[0]) | overrides
    return overrides


def value_outside(rules: list[Rule], experiment: int, default: object) -> object:
    """What the users get whom the experiment leaves out."""
    for index, rule in enumerate(rules):
        if index > experiment and rule.is_force:
            if rule.condition or rule.is_hashed:
                raise Invalid(
                    "forces a value on some of the users outside the experiment, who would all "
                    "get the caller's default here",
                    field=f"rules[{index}]",
                )
            return rule.force
    return default


def _listed_ids(rule: Rule, id_attribute: str) -> list[str] | None:
    if rule.is_hashed or not rule.condition or list(rule.condition) != [id_attribute]:
        return None
    match wanted := rule.condition[id_attribute]:
        case str():
            return [wanted]
        case {"$in": list(ids)} if len(wanted) == 1 and all(isinstance(i, str) for i in ids):
            return ids
    return None
