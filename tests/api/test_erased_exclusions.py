"""An erasure lets nobody into a treatment that they were kept from."""

import json

import pytest

from tests.support.servers import Server, answer, unique

TREATED = [{"key": "control", "weight": 0}, {"key": "treatment", "weight": 1}]


@pytest.fixture(scope="module")
def own_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("exclusions")) as server:
        yield server


def group(server, key, user_id):
    attributes = {"user_id": user_id, "userId": user_id, "id": user_id, "user": {"id": user_id}}
    body = {"experiment": key, "users": [{"user_id": user_id, "attributes": attributes}]}
    return answer(server.service.post("/v1/assign/batch", json=body))["assignments"][0]["group"]


def erase(server, key, user_id):
    assert server.admin.post("/v1/erasures", json={"user_id": user_id}).is_success
    for path in ("/v1/config", f"/v1/experiments/{key}", f"/v1/history?key={key}"):
        assert user_id not in json.dumps(answer(server.admin.get(path)))


@pytest.mark.parametrize(
    ("attribute", "op"),
    [
        ("user_id", "not_in"),
        ("user.id", "not_in"),
        ("id", "growthbook.not_in"),
        ("id", "growthbook.not_is"),
        ("id", "growthbook.not_in_any_case"),
        ("userId", "unleash.not_in"),
    ],
)
def test_an_excluded_user_stays_out(own_server, attribute, op):
    user = unique("Ann")
    test = {"attribute": attribute, "op": op, "value": user if op.endswith("is") else [user, "x"]}
    key = own_server.create(groups=TREATED, targeting=[{"any": [test]}])["key"]
    erase(own_server, key, user)
    own_server.change(key, hypothesis="Unrelated")
    assert [group(own_server, key, each) for each in (user, "other")] == [None, "treatment"]


def test_a_user_held_in_the_control_stays_there(own_server):
    user = unique("Ann")
    key = own_server.create(groups=TREATED, overrides={user: "control"})["key"]
    erase(own_server, key, user)
    assert [group(own_server, key, each) for each in (user, "other")] == ["control", "treatment"]


def test_what_only_let_a_user_in_forgets_them(own_server):
    user = unique("Ann")
    listed = [{"attribute": "id", "op": "in", "value": [user]}]
    key = own_server.create(targeting=listed, overrides={user: "treatment"})["key"]
    erase(own_server, key, user)
    assert group(own_server, key, user) is None
    definitions = answer(own_server.service.get("/v1/config"))["experiments"]
    assert [d["hash_scheme"] for d in definitions if d["key"] == key] == ["murmur3_x64_128"]


def test_a_numeric_condition_forgets_the_id_and_decides_alike(own_server):
    user = "918273645546"
    test = {"attribute": "user_id", "op": "ne", "value": int(user)}
    key = own_server.create(groups=TREATED, targeting=[test])["key"]
    erase(own_server, key, user)
    assert [group(own_server, key, each) for each in (user, "text", "7")] == [
        None,
        None,
        "treatment",
    ]


@pytest.mark.parametrize(("path", "more"), [("/v1/layers", {}), ("/v1/holdouts", {"traffic": 1})])
def test_a_description_forgets_the_id(own_server, path, more):
    user, key, admin = unique("Ann"), unique(), own_server.admin
    answer(admin.post(path, json={"key": key, "description": f"For {user}"} | more), 201)
    assert admin.post("/v1/erasures", json={"user_id": user}).is_success
    assert answer(admin.get(f"{path}/{key}"))["description"] == "For ██████"
    assert user not in admin.get(f"/v1/history?key={key}").text
