"""The setting `unit`, and `assigned_elsewhere`: what is decided, and what may be saved."""

import pytest

from tests.support.servers import HALVES, answer, unique


@pytest.fixture
def server(sqlite_server):
    return sqlite_server


def create(server, **settings):
    body = {"key": unique(), "groups": HALVES, "traffic": 10} | settings
    return server.admin.post("/v1/experiments", json=body)


def change(server, experiment, **changes):
    body = {"revision": experiment["revision"], "confirm_moves": True} | changes
    return server.admin.patch(f"/v1/experiments/{experiment['key']}", json=body)


def refusal(reply, status):
    error = answer(reply, status)["error"]
    return error["field"], error["message"]


def every_answer(server, key, user_id, attributes):
    """The group and reason from each way of asking."""
    user, post = {"user_id": user_id, "attributes": attributes}, server.service.post
    single = answer(post("/v1/assign", json=user | {"experiment": key, "expose": False}))
    batch = answer(post("/v1/assign/batch", json={"experiment": key, "users": [user]}))
    every = answer(post("/v1/assign/all", json=user))["assignments"]
    found = [single, *batch["assignments"], *(one for one in every if one["experiment"] == key)]
    context = {"targetingKey": user_id} | attributes
    flag = answer(post(f"/ofrep/v1/evaluate/flags/{key}", json={"context": context}))
    found.append({"group": flag["variant"] or None, "reason": flag["metadata"]["reason"]})
    return {(each["group"], each["reason"]) for each in found}


def test_every_way_of_asking_hashes_the_unit(server):
    key = server.create(unit="account_id")["key"]
    for account in range(12):
        colleagues = every_answer(server, key, "ann", {"account_id": account})
        assert colleagues == every_answer(server, key, "bob", {"account_id": str(account)})
        [(_, reason)] = colleagues
        assert reason == "assigned"
    users = [{"user_id": "ann", "attributes": {"account_id": n}} for n in range(100)]
    batch = server.service.post("/v1/assign/batch", json={"experiment": key, "users": users})
    assert {each["group"] for each in answer(batch)["assignments"]} == {"control", "treatment"}
    assert every_answer(server, key, "ann", {}) == {(None, "no_unit")}
    assert every_answer(server, key, "ann", {"account_id": ""}) == {(None, "no_unit")}


def test_one_that_is_assigned_elsewhere_gives_no_group(server):
    key = server.create(assigned_elsewhere=True)["key"]
    assert every_answer(server, key, "ann", {}) == {(None, "assigned_elsewhere")}
    forced = create(server, assigned_elsewhere=True, overrides={"qa": "control"})
    assert refusal(forced, 422)[0] == "overrides"


@pytest.mark.parametrize("changes", [{"unit": "account_id"}, {"assigned_elsewhere": True}])
def test_both_are_fixed_at_launch(server, changes):
    [(field, value)] = changes.items()
    draft = answer(create(server), 201)
    assert (draft["unit"], draft["assigned_elsewhere"]) == ("user_id", False)
    running = answer(change(server, draft, status="running", **changes))
    assert running[field] == value
    assert "fixed at launch" in refusal(change(server, running, **{field: draft[field]}), 422)[1]
    history = answer(server.admin.get("/v1/history", params={"key": draft["key"]}))
    difference = {"field": field, "before": draft[field], "after": value}
    assert difference in history["changes"][0]["differences"]
    # A release that knows neither must not decide it, even while it is idle.
    answer(change(server, running, status="paused"))
    definitions = answer(server.service.get("/v1/config"))["experiments"]
    schemes = {each["key"]: each["hash_scheme"] for each in definitions}
    assert schemes[draft["key"]] == f"murmur3_x64_128+{field}"


@pytest.mark.parametrize(("kind", "own"), [("layer", {}), ("holdout", {"traffic": 5})])
def test_the_experiments_of_a_layer_or_holdout_share_one_unit(server, kind, own):
    key, declared = unique(), unique()
    assert answer(server.admin.post(f"/v1/{kind}s", json={"key": key} | own), 201)["unit"] is None
    first = answer(create(server, unit="account_id", **{kind: key}), 201)
    assert answer(server.admin.get(f"/v1/{kind}s/{key}"))["unit"] == "account_id"
    field, message = refusal(create(server, **{kind: key}), 409)
    assert (field, "share the unit account_id" in message) == (kind, True)
    first = answer(change(server, first, unit="team"))  # It is alone there.
    answer(create(server, unit="team", **{kind: key}), 201)
    assert refusal(change(server, first, unit="account_id"), 409)[0] == kind

    answer(server.admin.post(f"/v1/{kind}s", json={"key": declared, "unit": "team"} | own), 201)
    assert refusal(create(server, **{kind: declared}), 409)[0] == kind


@pytest.mark.parametrize("unit", ["", " account_id", "a\nb", "x" * 129, 7, None])
def test_a_unit_is_a_name(server, unit):
    assert refusal(create(server, unit=unit), 422)[0] == "unit"
