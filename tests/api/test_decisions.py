import json

import mmh3
import pytest

from tests.support.servers import answer

IDS = ["0", "42", "007", " padded ", "9007199254740993", "用户", "🙂", "x" * 256]


@pytest.fixture(scope="module")
def experiment(sqlite_server):
    return sqlite_server.create()


def by_formula(salt, user_id):
    high = mmh3.mmh3_x64_128_utupledigest(f"{salt}:{user_id}".encode())[1]
    return "control" if high % 1_000_000 < 500_000 else "treatment"


def test_all_three_calls_follow_the_formula(sqlite_server, experiment):
    key, post = experiment["key"], sqlite_server.service.post
    expected = [by_formula(experiment["salt"], user_id) for user_id in IDS]
    single = [answer(post("/v1/assign", json={"experiment": key, "user_id": u})) for u in IDS]
    assert [decision["group"] for decision in single] == expected
    assert single[0]["salt_fingerprint"] == experiment["salt_fingerprint"]
    assert sqlite_server.groups(key, IDS) == expected
    for user_id, decision in zip(IDS, single, strict=True):
        assert decision in answer(post("/v1/assign/all", json={"user_id": user_id}))["assignments"]


def test_an_integer_id_stands_for_its_text(sqlite_server, experiment):
    numbers = [*range(20), *range(2**53, 2**53 + 20), *range(10**30, 10**30 + 20)]
    expected = [by_formula(experiment["salt"], number) for number in numbers]
    assert sqlite_server.groups(experiment["key"], numbers) == expected
    bodies = ({"experiment": experiment["key"], "user_id": number} for number in numbers)
    single = [answer(sqlite_server.service.post("/v1/assign", json=body)) for body in bodies]
    assert [decision["group"] for decision in single] == expected


@pytest.mark.parametrize(
    "user_id",
    ["42.0", "true", "null", '""', '"a\\u0000"', '"\\ud800"', "[]", json.dumps("x" * 257)],
)
def test_a_bad_id_is_refused_by_name(sqlite_server, experiment, user_id):
    key, post = experiment["key"], sqlite_server.service.post
    single = post("/v1/assign", content=f'{{"experiment": "{key}", "user_id": {user_id}}}')
    assert answer(single, 422)["error"]["field"] == "user_id"
    users = f'[{{"user_id": 1}}, {{"user_id": {user_id}}}]'
    batch = post("/v1/assign/batch", content=f'{{"experiment": "{key}", "users": {users}}}')
    assert answer(batch, 422)["error"]["field"] == "users[1].user_id"


@pytest.mark.parametrize("value", ["NaN", "1e999", "-Infinity", '"\\u0000"'])
def test_an_attribute_that_json_cannot_hold_is_refused(sqlite_server, experiment, value):
    body = f'{{"experiment": "{experiment["key"]}", "user_id": 1, "attributes": {{"a": {value}}}}}'
    refusal = answer(sqlite_server.service.post("/v1/assign", content=body), 422)
    assert refusal["error"]["field"] == "attributes.a"


@pytest.mark.parametrize("roles", ["qa", ["dev", "qa"]])
def test_flat_and_nested_attributes_both_reach_targeting(sqlite_server, roles):
    key = sqlite_server.create(targeting=[{"attribute": "roles", "op": "in", "value": ["qa"]}])[
        "key"
    ]
    body = {"experiment": key, "user_id": 1, "attributes": {"roles": roles}}
    assert answer(sqlite_server.service.post("/v1/assign", json=body))["reason"] == "assigned"


def test_an_unknown_experiment_is_a_404(sqlite_server):
    reply = sqlite_server.service.post("/v1/assign", json={"experiment": "absent", "user_id": 1})
    assert answer(reply, 404)["error"]["code"] == "unknown_experiment"


def test_a_batch_has_at_most_ten_thousand_users(sqlite_server, experiment):
    assert len(sqlite_server.groups(experiment["key"], list(range(10_000)))) == 10_000
    body = {"experiment": experiment["key"], "users": [{"user_id": 1}] * 10_001}
    refusal = answer(sqlite_server.service.post("/v1/assign/batch", json=body), 422)["error"]
    assert "users: must have at most 10000" in refusal["message"]


def test_the_config_has_an_etag_and_no_seeds(sqlite_server, experiment):
    first = sqlite_server.service.get("/v1/config")
    assert experiment["salt"] in first.text
    assert not any(sampler["seed"] in first.text for sampler in experiment["samplers"])
    known = {"If-None-Match": first.headers["etag"]}
    assert sqlite_server.service.get("/v1/config", headers=known).status_code == 304
    sqlite_server.create()
    assert sqlite_server.service.get("/v1/config", headers=known).status_code == 200
