"""From a GrowthBook SDK payload to experiments."""

import json
import math
from functools import partial
from itertools import accumulate
from typing import Any

from assign.engine import ranges
from assign.engine.hashing import BUCKETS, BUCKETS_PER_PERCENT
from assign.errors import Invalid
from assign.services.config.settings.origins import Gate, Hash
from assign.services.fields import validate
from assign.services.importing.growthbook_conditions import ConditionReader
from assign.services.importing.growthbook_payload import Feature, Rule, VariationMeta
from assign.services.importing.translation import (
    Candidate,
    ImportOptions,
    Translation,
    as_targeting,
    identity_of,
    position_of,
    translation,
)
from assign.services.json_input import same_json

_SLOTS = {1: 1_000, 2: 10_000}


def candidates(payload: object, options: ImportOptions) -> list[Candidate]:
    match payload:
        case {"encryptedFeatures": str()}:
            raise Invalid("the payload is encrypted; fetch it from a connection without encryption")
        case {"features": dict(features), **rest}:
            saved_groups, visual = rest.get("savedGroups") or {}, rest.get("experiments") or []
        case {"features": list()}:
            raise Invalid("`features` is a list, as in Unleash; an SDK payload holds an object")
        case _:
            raise Invalid('not a GrowthBook SDK payload, which looks like {"features": {...}}')
    if not isinstance(saved_groups, dict) or not isinstance(visual, list):
        raise Invalid("`savedGroups` must be a JSON object, and `experiments` a list")
    return [
        *((key, partial(_feature, key, f, saved_groups, options)) for key, f in features.items()),
        *((str(each.get("key")), _refuse_visual) for each in visual if isinstance(each, dict)),
    ]


def _refuse_visual() -> None:
    raise Invalid("it is a visual or redirect experiment, which GrowthBook runs in the browser")


def _feature(
    key: str, document: object, saved_groups: dict[str, Any], options: ImportOptions
) -> Translation | None:
    feature = validate(Feature, document)
    rules = feature.rules or []
    index = _only_experiment(rules)
    if index is None:
        return None
    rule = rules[index]
    _check_stateless(rule, options)
    hash_attribute = "id" if rule.hash_attribute is None else rule.hash_attribute
    id_attribute, unit, notes = identity_of(hash_attribute, "id", options)
    default = _value_outside(rules, index, feature.default_value)
    shown = json.dumps(default, ensure_ascii=False)
    notes.append(f"Users outside it got {shown}: make that your default.")

    hashed = _hash(rule.seed or rule.key or key, rule.hash_version or 1, options)
    count = len(rule.variations or [])
    if count < 2:
        raise Invalid("it has fewer than two variations, so GrowthBook does not run it")
    if rule.ranges:
        coverage, (weights, positions) = 1.0, _explicit_layout(rule.ranges, count, hashed)
        notes.append("It has explicit ranges, so 100% of traffic means the users in those ranges.")
    else:
        coverage = 1 if rule.coverage is None else min(max(rule.coverage, 0), 1)
        if 0 < coverage < 1 / BUCKETS:
            raise Invalid("its coverage is under one millionth, which traffic cannot express")
        weights, positions = _weighted_layout(rule.weights, count)

    groups = _groups(rule, weights)
    condition = ConditionReader(saved_groups, id_attribute, options.sdk).read(rule.condition or {})
    settings = {
        "key": key,
        "name": (rule.name or "")[:200],
        "status": "running",
        "groups": groups,
        "unit": unit,
        "traffic": round(coverage * BUCKETS) / BUCKETS_PER_PERCENT,
        "targeting": as_targeting(condition, "growthbook", id_attribute),
        "overrides": _forced_users(rules[:index], groups, id_attribute, hash_attribute),
    }
    origin = {
        "system": "growthbook",
        "id_attribute": id_attribute,
        "gates": [gate.model_dump() for gate in _gates(rule, hash_attribute, options)],
        "split": {"hash": hashed.model_dump(), "coverage": coverage},
    }
    return translation(settings, origin, positions, notes)


def _check_stateless(rule: Rule, options: ImportOptions) -> None:
    if rule.contextual_bandit_ref or rule.contextual_variations is not None:
        raise Invalid("it is a contextual bandit, whose weights depend on the user")
    is_sticky = rule.fallback_attribute or rule.bucket_version or rule.min_bucket_version
    if is_sticky and not rule.disable_sticky_bucketing and not options.without_sticky_bucketing:
        raise Invalid(
            "it is set up for sticky bucketing, and the stored assignments are not in the file; "
            "if your SDKs have no sticky bucket service, import with --without-sticky-bucketing"
        )


def _hash(seed: str, version: int, options: ImportOptions) -> Hash:
    function = f"growthbook_v{version}" + ("_code_points" if options.code_points else "")
    return validate(Hash, {"function": function, "seed": seed, "slots": _SLOTS[version]})


def _weighted_layout(
    given: list[float] | None, count: int
) -> tuple[list[float], list[tuple[float, float]]]:
    """The groups' weights, and the start and width of each variation."""
    weights, widths = [1.0] * count, [1 / count] * count
    if given and len(given) == count:
        # Python 3.12 rounds a sum once, and older ones and JavaScript after each term.
        sums = list(accumulate(given))[-1], math.fsum(min(abs(each), 2) for each in given)
        usable = {0.99 <= total <= 1.01 for total in sums}
        if min(given) < 0 or len(usable) > 1:
            raise Invalid(
                f"GrowthBook's SDKs disagree on the weights {given}: one is negative, or rounding "
                "decides whether their sum is within 0.99 to 1.01"
            )
        if True in usable:  # GrowthBook splits evenly otherwise.
            weights = widths = given
    return weights, list(zip(accumulate(widths, initial=0.0), widths, strict=False))


def _explicit_layout(
    spans: list[tuple[float, float]], count: int, hashed: Hash
) -> tuple[list[float], list[tuple[float, float]]]:
    slots = [hashed.slots_between(*span) for span in spans]
    taken = [(start, end) for start, end in slots if start < end]
    if len(slots) != count or not taken or not ranges.are_disjoint(taken):
        raise Invalid("its ranges must be one to a variation, not all empty, and not overlap")
    return [end - start for start, end in slots], [position_of(hashed, each) for each in slots]


def _groups(rule: Rule, weights: list[float]) -> list[dict[str, Any]]:
    metas, groups = dict(enumerate(rule.meta or [])), []
    for index, (value, weight) in enumerate(zip(rule.variations or [], weights, strict=True)):
        meta = metas.get(index, VariationMeta())
        if meta.passthrough:
            raise Invalid("a passthrough variation hands its users on to the next rule")
        key, name = str(index) if meta.key is None else meta.key, (meta.name or "")[:200]
        groups.append({"key": key, "name": name, "weight": weight, "payload": value})
    return groups


def _gates(rule: Rule, hash_attribute: str, options: ImportOptions) -> list[Gate]:
    gates = []
    for each in rule.filters or []:
        if each.attribute != hash_attribute:
            raise Invalid(f"a filter hashes {each.attribute!r}, and the rule {hash_attribute!r}")
        hashed = _hash(each.seed, each.hash_version, options)
        slots: ranges.Ranges = []
        for span in each.ranges:
            slots = ranges.union(slots, ranges.difference([hashed.slots_between(*span)], slots))
        gates.append(Gate(name="filter", hash=hashed, slots=slots))
    if rule.namespace and not gates:  # GrowthBook heeds a namespace only where there is no filter.
        name, start, end = rule.namespace
        hashed = _hash(f"__{name}", 1, options)
        gates.append(Gate(name="namespace", hash=hashed, slots=[hashed.slots_between(start, end)]))
    return gates


def _only_experiment(rules: list[Rule]) -> int | None:
    """Its index, or None if the feature has none."""
    found = [index for index, rule in enumerate(rules) if rule.is_experiment]
    if not found:
        return None
    if len(found) > 1:
        raise Invalid(f"it has {len(found)} experiment rules, and one key can hold only one")
    if any(rule.parent_conditions for rule in rules):
        raise Invalid("it has prerequisites (parentConditions), which depend on other features")
    return found[0]


def _forced_users(
    earlier: list[Rule], groups: list[dict[str, Any]], id_attribute: str, hash_attribute: str
) -> dict[str, str]:
    """Overrides, for the force rules that give listed ids the value of one variation."""
    overrides: dict[str, str] = {}
    for index, rule in enumerate(earlier):
        if not rule.is_force:
            continue
        # A user's override comes before a unit's, so lists of users must come first here too.
        if list(rule.condition or ()) == [hash_attribute]:
            id_attribute = hash_attribute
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


def _value_outside(rules: list[Rule], experiment: int, default: object) -> object:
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
