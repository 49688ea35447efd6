"""Imported experiments against the real `growthbook` and `yggdrasil-engine` packages."""

from random import Random

import pytest
from growthbook.core import gbhash

from assign.engine.imported import growthbook_operators, hashes, unleash_operators
from assign.engine.imported.operators import IMPORTED_OPERATORS
from assign.engine.targeting import leaves
from assign.services.config.settings.origins import Hash
from tests.support import random_flags
from tests.support.origins import (
    IDS,
    ORACLES,
    changed,
    from_growthbook,
    growthbook_payload,
    ours,
    plain,
    strategy,
    translated,
    unleash_payload,
    variants,
)

CONFIGS = 120
SYSTEMS = list(ORACLES)


def first_disagreement(system):
    for seed in range(CONFIGS):
        random = Random(seed)
        payload, users = random_flags.FLAGS[system](random), random_flags.users(random)
        experiment = translated(system, payload)
        if ours(experiment, users) != ORACLES[system](payload, users):
            return seed, payload
        percent = random.randint(0, 100) if system == "unleash" else random.randint(0, 1000) / 10
        if ramped := random_flags.ramped(system, payload, percent):
            expected = ORACLES[system](ramped, users)
            if ours(changed(experiment, traffic=percent), users) != expected:
                return seed, ramped
    return None


@pytest.mark.parametrize("system", SYSTEMS)
def test_random_configs_agree_as_imported_and_after_a_ramp(system):
    assert first_disagreement(system) is None


def random_condition_payload(system, random):
    if system == "unleash":
        return unleash_payload(strategy(constraints=[random_flags.unleash_constraint(random)]))
    saved = {"savedGroups": random_flags.growthbook_flag(random)["savedGroups"]}
    return growthbook_payload(condition=random_flags.growthbook_condition(random, 1)) | saved


@pytest.mark.parametrize("system", SYSTEMS)
def test_every_operator_agrees_on_values_of_every_type(system):
    random, tried = Random(1), set()
    users = random_flags.users(random)
    for _ in range(400 if system == "growthbook" else 200):
        payload = random_condition_payload(system, random)
        experiment = translated(system, payload)
        assert ours(experiment, users) == ORACLES[system](payload, users), payload
        tried |= {leaf["op"] for leaf in leaves(experiment.targeting)}
    tests = {op.replace(".not_", ".") for op in tried}
    # The conformance vectors hold the JavaScript SDK's answers for the `js_` operators.
    own = {op for op in IMPORTED_OPERATORS if op.startswith(system) and "js_" not in op}
    assert tests == {op for op in own if ".not_" not in op}


@pytest.mark.parametrize(
    ("system", "target", "name", "wrong"),
    [
        (
            "growthbook",
            hashes.FUNCTIONS,
            "growthbook_v2",
            hashes.FUNCTIONS["growthbook_v2_code_points"],
        ),
        ("growthbook", growthbook_operators.TESTS, "in", growthbook_operators.TESTS["in_any_case"]),
        ("growthbook", growthbook_operators.TESTS, "version_gt", growthbook_operators.TESTS["gt"]),
        ("unleash", hashes.FUNCTIONS, "unleash_variant", hashes.FUNCTIONS["unleash_rollout"]),
        ("unleash", unleash_operators.TESTS, "gte", unleash_operators.TESTS["gt"]),
    ],
)
def test_a_wrong_translation_is_caught(monkeypatch, system, target, name, wrong):
    monkeypatch.setitem(target, name, wrong)
    assert first_disagreement(system) is not None


@pytest.fixture(scope="module")
def one_user_per_slot():
    slots = {gbhash("flag", str(number), 1): str(number) for number in range(12_000)}
    assert len(slots) == 1_000
    return plain(slots.values())


FLOAT_EDGES = [
    ([0.1, 0.2, 0.7], 100),
    ([0.1, 0.2, 0.3, 0.4], 70),
    ([0.1] * 10, 100),
    ([0.33, 0.33, 0.33], 100),
    ([0.34, 0.34, 0.325], 99.9),
    ([0.3334, 0.3333, 0.3333], 7),
]


def agrees_on_edges(users, weights, percent):
    payload = growthbook_payload(
        variations=list(range(len(weights))), weights=weights, hashVersion=1
    )
    expected = from_growthbook(random_flags.ramped("growthbook", payload, percent), users)
    return ours(changed(translated("growthbook", payload), traffic=percent), users) == expected


@pytest.mark.parametrize(("weights", "percent"), FLOAT_EDGES)
def test_every_slot_agrees_where_floats_decide_the_edges(one_user_per_slot, weights, percent):
    assert agrees_on_edges(one_user_per_slot, weights, percent)


def test_rounded_edges_would_move_users(monkeypatch, one_user_per_slot):
    monkeypatch.setattr(Hash, "slots_between", lambda _, a, b: (round(a * 1000), round(b * 1000)))
    assert not agrees_on_edges(one_user_per_slot, *FLOAT_EDGES[0])


def test_a_coverage_with_more_digits_than_traffic_keeps_its_last_slot(one_user_per_slot):
    payload = growthbook_payload(coverage=0.1 + 0.2, hashVersion=1)
    experiment = translated("growthbook", payload)
    assert experiment.traffic == 30
    expected = from_growthbook(payload, one_user_per_slot)
    assert ours(experiment, one_user_per_slot) == expected
    rounded = growthbook_payload(coverage=0.3, hashVersion=1)
    assert from_growthbook(rounded, one_user_per_slot) != expected


@pytest.mark.parametrize("version", [1, 2])
def test_code_points_give_the_groups_of_the_older_python_sdk(monkeypatch, version):
    def by_code_point(text):
        state = 0x811C9DC5
        for character in text:
            state = (state ^ ord(character)) * 0x01000193 % 2**32
        return state

    payload = growthbook_payload(hashVersion=version, namespace=["n", 0, 0.8])
    users = plain([*IDS, *(f"🙂{number}" for number in range(30))])
    current = from_growthbook(payload, users)
    monkeypatch.setattr("growthbook.core.fnv1a32", by_code_point)
    older = from_growthbook(payload, users)
    assert ours(translated("growthbook", payload), users) == current != older
    assert ours(translated("growthbook", payload, code_points=True), users) == older


def at(operator, year, **more):
    time = f"{year}-01-01T00:00:00.000Z"
    return {"contextName": "currentTime", "operator": operator, "value": time} | more


BY_USER = {"contextName": "userId", "values": IDS[:30]}
ONLY_B = variants(b=1000)


@pytest.mark.parametrize(
    "payload",
    [
        unleash_payload(variants=variants(a=1, b=1)),
        unleash_payload({"name": "default"}, variants=variants(a=1, b=1)),
        unleash_payload(strategy("40"), enabled=False),
        unleash_payload(strategy(name="gradualRolloutUserId", parameters={"percentage": "30"})),
        unleash_payload(strategy(name="userWithId", parameters={"userIds": ",".join(IDS[:30])})),
        unleash_payload(
            strategy(constraints=[BY_USER | {"operator": "IN"}], variants=ONLY_B), strategy("40")
        ),
        unleash_payload(strategy("40"), strategy(constraints=[BY_USER | {"operator": "IN"}])),
        unleash_payload(
            variants=[*variants(a=9), {"name": "b", "weight": 0, "overrides": [BY_USER]}]
        ),
        unleash_payload(strategy(constraints=[at("DATE_AFTER", 2020), at("DATE_BEFORE", 2999)])),
        unleash_payload(strategy(constraints=[at("DATE_AFTER", 2020), at("DATE_AFTER", 2999)])),
        unleash_payload(strategy(constraints=[at("DATE_AFTER", 2020, inverted=True)])),
    ],
)
def test_other_forms_of_unleash_flag_agree(payload):
    users = plain(IDS)
    assert ours(translated("unleash", payload), users) == ORACLES["unleash"](payload, users)


@pytest.mark.parametrize(
    ("system", "name", "payload"),
    [
        (
            "growthbook",
            "device",
            growthbook_payload(hashAttribute="device", condition={"device": {"$nin": IDS[:9]}}),
        ),
        ("unleash", "sessionId", unleash_payload(strategy("60", {"stickiness": "sessionId"}))),
    ],
)
def test_another_attribute_can_be_the_user_id(system, name, payload):
    experiment, users = translated(system, payload, id_attributes=(name,)), plain(IDS)
    assert ours(experiment, users) == ORACLES[system](payload, users, id_attribute=name)


@pytest.mark.parametrize(
    ("system", "payload"),
    [
        ("growthbook", growthbook_payload(hashAttribute="team", coverage=0.7)),
        (
            "growthbook",
            growthbook_payload(
                [
                    {"condition": {"id": {"$in": ["u1", "u2", "u3"]}}, "force": "old"},
                    {"condition": {"team": {"$in": ["t1", "t2", "t3"]}}, "force": "new"},
                ],
                hashAttribute="team",
                condition={"id": {"$nin": ["u5", "u11"]}, "team": {"$ne": 13}},
                filters=[{"seed": "f", "attribute": "team", "ranges": [[0, 0.8]]}],
            ),
        ),
        ("unleash", unleash_payload(strategy("60", {"stickiness": "team"}))),
    ],
)
def test_another_hashed_attribute_becomes_the_unit_and_moves_nobody(system, payload):
    teams = [n % 50 + 1 if n % 3 == 1 and n > 3 else f"t{n % 50}" for n in range(300)]
    users = [(f"u{n}", {"team": team}) for n, team in enumerate(teams)] + [("alone", {})]
    experiment = translated(system, payload)
    assert experiment.unit == "team"
    served = ours(experiment, users)
    # GrowthBook names no variation for a forced value.
    forced = {override.user_id for override in experiment.overrides}
    hashed = [n for n, (user, own) in enumerate(users) if not forced & {user, own.get("team")}]
    expected = ORACLES[system](payload, users)
    assert [served[n] for n in hashed] == [expected[n] for n in hashed]
    assert len(set(served)) == 3
    if forced:
        assert [served[n][1] for n in (1, 51)] == ['"old"', '"new"']


def test_a_hashed_attribute_named_user_id_is_the_user_id():
    payload, users = growthbook_payload(hashAttribute="user_id"), plain(IDS)
    expected = from_growthbook(payload, users, id_attribute="user_id")
    assert ours(translated("growthbook", payload), users) == expected


def test_forced_ids_keep_their_values():
    before = [
        {"condition": {"id": {"$in": IDS[:20]}}, "force": "new"},
        {"condition": {"id": IDS[19]}, "force": "old"},
    ]
    payload = growthbook_payload(before, coverage=0.2)
    answers = ours(translated("growthbook", payload), plain(IDS))
    assert answers[:20] == [("1", '"new"')] * 20
    assert answers[20:] == from_growthbook(payload, plain(IDS[20:]))
