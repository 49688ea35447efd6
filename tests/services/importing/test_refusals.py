"""What cannot be reproduced exactly is refused, with its cause."""

import re

import pytest

from assign.engine.targeting import compile_targeting
from assign.errors import Invalid
from assign.services.importing.translation import ImportOptions
from tests.support.origins import (
    TRANSLATORS,
    growthbook_payload,
    strategy,
    translated,
    unleash_payload,
    variants,
)


def when(condition, **saved_groups):
    return growthbook_payload(condition=condition) | {"savedGroups": saved_groups}


def uses(*keys):
    return {"type": "condition", "condition": {"$or": [{"$savedGroup": {"id": k}} for k in keys]}}


WIDENING = {str(n): uses(*[str(n + 1)] * 20) for n in range(7)} | {"7": uses()}


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (
            growthbook_payload(hashAttribute="device", condition={"id": {"$exists": False}}),
            "a visitor who has none",
        ),
        (
            growthbook_payload(
                [{"condition": {"team": "7"}, "force": "new"}], hashAttribute="team"
            ),
            "both the user and the team of that number",
        ),
        (
            growthbook_payload(
                [{"condition": {name: "a"}, "force": "new"} for name in ("team", "id")],
                hashAttribute="team",
            ),
            "rules[1]",
        ),
        (growthbook_payload(fallbackAttribute="device"), "sticky bucketing"),
        (growthbook_payload(bucketVersion=2), "sticky bucketing"),
        (growthbook_payload(hashVersion=3), "rules[0].hashVersion"),
        (growthbook_payload(contextualBanditRef="b"), "bandit"),
        (growthbook_payload(parentConditions=[{"id": "other"}]), "prerequisites"),
        (growthbook_payload([{"parentConditions": [{"id": "o", "gate": True}]}]), "prerequisites"),
        (growthbook_payload([{"variations": [1, 2]}]), "2 experiment rules"),
        (growthbook_payload([{"force": None}]), "rules[0]: forces a value ahead"),
        (growthbook_payload([{"force": "new", "condition": {"staff": True}}]), "ahead"),
        (growthbook_payload([{"force": "third", "condition": {"id": "7"}}]), "ahead"),
        (growthbook_payload([{"force": "new", "condition": {"id": "7"}, "coverage": 0}]), "ahead"),
        (growthbook_payload(after=[{"force": "new", "coverage": 0.5}]), "rules[1]: forces"),
        (growthbook_payload(meta=[{"passthrough": True}, {}]), "passthrough"),
        (growthbook_payload(meta=[{"key": "a"}, {"key": "a"}]), "'a' is listed twice"),
        (growthbook_payload(variations=["one"]), "fewer than two"),
        (growthbook_payload(variations=list(range(101))), "more than 100"),
        (growthbook_payload(weights=[1.2, -0.2]), "disagree"),
        (growthbook_payload(weights=["0.5", "0.5"]), "rules[0].weights[0]"),
        (growthbook_payload(coverage=1e-7), "one millionth"),
        (growthbook_payload(coverage=10**400), "rules[0].coverage"),
        (growthbook_payload(ranges=[[0, 0.6], [0.5, 1]]), "overlap"),
        (growthbook_payload(namespace=["n", "0", "1"]), "rules[0].namespace[1]"),
        (growthbook_payload(filters=[{"ranges": [], "attribute": "team"}]), "hashes 'team'"),
        (growthbook_payload(key="two words"), "key: must be"),
        (when({"a": {"$type": "string"}}), "$type"),
        (when({"a": {"$elemMatch": {"b": 1}}}), "$elemMatch"),
        (when({"$xor": []}), "$xor"),
        (when({"a": ["x"]}), "the condition on 'a'"),
        (when({"a": {"$in": "US"}}), "needs a list"),
        (when({"a": {"$regex": "(a+)+$"}}), "no repetition"),
        (when({"a": {"$regex": "[z-a]"}}), "valid pattern"),
        (when({"id": {"$in": [1, 2]}}), "put them in quotes"),
        (when({"a": {"$inGroup": "g"}}), "saved group 'g'"),
        (when({"$savedGroup": {"id": "g"}}, g={"type": "remote"}), "saved group 'g'"),
        (when({"$savedGroup": {"id": "g"}}, g=uses("g")), "refers to itself"),
        (when({"$savedGroup": {"id": "0"}}, **WIDENING), "more than 2,000 parts"),
        ({"features": {}, "experiments": [{"key": "hero"}]}, "visual"),
    ],
)
def test_growthbook(payload, cause):
    with pytest.raises(Invalid, match=re.escape(cause)):
        translated("growthbook", payload)


def test_sticky_settings_with_no_effect_are_no_obstacle():
    sticky = {"fallbackAttribute": "device", "bucketVersion": 1}
    assert translated("growthbook", growthbook_payload(**sticky, disableStickyBucketing=True))
    assert translated("growthbook", growthbook_payload(**sticky), without_sticky_bucketing=True)


def constrained(operator, name="a", **operand):
    constraint = {"contextName": name, "operator": operator} | operand
    return unleash_payload(strategy(constraints=[constraint]))


def overridden(name, rollout):
    variant = {"name": "a", "weight": 1, "overrides": [{"contextName": name, "values": ["7"]}]}
    return unleash_payload(strategy(rollout, variants=[]), variants=[variant])


def listing(**fields):
    return strategy(name="userWithId", parameters={"userIds": "1,2"}, **fields)


BAD_JSON = [{"name": "a", "weight": 1, "payload": {"type": "json", "value": "{"}}]
BY_SESSION = [{"name": "a", "weight": 1, "stickiness": "sessionId"}]


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (unleash_payload(strategy("50", {"stickiness": "random"})), "no group to keep"),
        (unleash_payload(strategy(variants=[]), variants=BY_SESSION), "variants 'sessionId'"),
        (unleash_payload(strategy("12.5")), "whole percentage"),
        (unleash_payload(strategy("150")), "whole percentage"),
        (unleash_payload(strategy(50)), "parameters.rollout"),
        (unleash_payload(strategy(name="remoteAddress")), "'remoteAddress' is not supported"),
        (unleash_payload(strategy(disabled=True)), "is disabled"),
        (unleash_payload(strategy("10"), strategy("20")), "strategies differ"),
        (unleash_payload(strategy(), {"name": "default"}), "strategies[1]: turns the flag on"),
        (unleash_payload(strategy("10"), listing(variants=variants(b=1))), "comes first"),
        (unleash_payload(listing(variants=variants(c=1)), strategy("10")), "own variants"),
        (unleash_payload(strategy(segments=[4])), "segment 4"),
        (unleash_payload(strategy(), dependencies=[{"feature": "p"}]), "depends on"),
        (unleash_payload(strategy(variants=variants(a=0))), "weights"),
        (unleash_payload(strategy(variants=BAD_JSON)), "json payload"),
        (unleash_payload(strategy("50", {"groupId": 'a"b'})), "quote"),
        (overridden("userId", "50"), "has overrides"),
        (overridden("plan", "100"), "has overrides"),
        (constrained("REGEX", value="a"), "REGEX is not supported"),
        (constrained("DATE_AFTER", value="2020-01-01T00:00:00Z"), "DATE_AFTER is not supported"),
        (constrained("IN", "currentTime", values=["x"]), "currentTime"),
        (constrained("SEMVER_GT", value="v1.2.3"), "full version"),
        (constrained("NUM_GT", value=".5"), "plain number"),
        (constrained("STR_CONTAINS", values=[]), "no values"),
        (constrained("IN", values=["a\\"]), "backslash"),
    ],
)
def test_unleash(payload, cause):
    with pytest.raises(Invalid, match=re.escape(cause)):
        translated("unleash", payload)


@pytest.mark.parametrize(
    ("system", "payload", "cause"),
    [
        ("growthbook", [], "not a GrowthBook SDK payload"),
        ("growthbook", {"features": {}, "encryptedFeatures": "x"}, "encrypted"),
        ("growthbook", unleash_payload(), "as in Unleash"),
        ("growthbook", {"features": {}, "savedGroups": [1]}, "savedGroups"),
        ("unleash", {"toggles": []}, "not Unleash's client features"),
        ("unleash", growthbook_payload(), "as in GrowthBook"),
        ("unleash", {"features": [], "featureStrategies": []}, "export from Unleash's UI"),
        ("unleash", {"features": [{}]}, "features[0]"),
    ],
)
def test_a_file_of_another_kind(system, payload, cause):
    with pytest.raises(Invalid, match=re.escape(cause)):
        TRANSLATORS[system].candidates(payload, ImportOptions())


@pytest.mark.parametrize(
    ("op", "value"),
    [
        ("growthbook.in", [[]]),
        ("growthbook.has", None),
        ("growthbook.size_gt", True),
        ("growthbook.not_gt", None),
        ("growthbook.matches", "a" * 1_001),
        ("growthbook.matches", "(a|a)(a|a)"),
        ("unleash.in", [1]),
        ("unleash.gt", 1),
    ],
)
def test_an_edited_condition_is_checked_like_any_other(op, value):
    with pytest.raises(Invalid, match=rf"targeting\[0\].value: {op}"):
        compile_targeting([{"attribute": "a", "op": op, "value": value}])
