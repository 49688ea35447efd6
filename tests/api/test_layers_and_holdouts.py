from tests.support.servers import HALVES, answer, unique

USERS = [f"user-{number}" for number in range(3_000)]


def create(server, resource, **fields):
    return answer(server.admin.post(f"/v1/{resource}", json={"key": unique()} | fields), 201)["key"]


def members(server, key):
    return {user for user, group in zip(USERS, server.groups(key, USERS), strict=True) if group}


def test_a_layer_keeps_experiments_apart_as_they_grow(server):
    layer = create(server, "layers")
    first = server.create(layer=layer, traffic=20)["key"]
    second = server.create(layer=layer, traffic=30)["key"]
    early, others = members(server, first), members(server, second)
    server.change(first, traffic=70)
    assert members(server, first) == set(USERS) - others > early
    assert members(server, second) == others
    assert answer(server.admin.get(f"/v1/layers/{layer}"))["percent_free"] == 0

    third = {"key": unique(), "groups": HALVES, "layer": layer, "traffic": 1}
    assert (
        answer(server.admin.post("/v1/experiments", json=third), 409)["error"]["code"]
        == "layer_full"
    )
    server.change(second, status="archived")
    assert answer(server.admin.get(f"/v1/layers/{layer}"))["free_ranges"] == [[200_000, 500_000]]
    server.change(first, traffic=20)
    assert members(server, first) == early


def test_a_holdout_keeps_the_same_users_out_of_every_experiment(server):
    holdout = create(server, "holdouts", traffic=10)
    first, second = (server.create(holdout=holdout)["key"] for _ in range(2))
    inside = members(server, first)
    assert members(server, second) == inside < set(USERS)

    change = {"revision": 1, "traffic": 30, "reason": "more power"}
    changed = answer(server.admin.patch(f"/v1/holdouts/{holdout}", json=change))
    assert changed["experiments"] == sorted([first, second])
    assert members(server, first) == members(server, second) < inside
    history = answer(server.admin.get(f"/v1/experiments/{first}/history"))
    assert history["changes"][0]["reason"] == "more power"
    assert server.admin.patch(f"/v1/holdouts/{holdout}", json=change).status_code == 409


def test_only_what_is_unused_can_be_deleted(server):
    layer, holdout = create(server, "layers"), create(server, "holdouts", traffic=1)
    key = server.create(layer=layer, holdout=holdout)["key"]
    paths = f"/v1/layers/{layer}", f"/v1/holdouts/{holdout}"
    for path in paths:
        assert key in answer(server.admin.delete(path), 409)["error"]["message"]
    server.change(key, layer=None, holdout=None)
    for path in paths:
        assert server.admin.delete(path).status_code == 204
        assert server.admin.get(path).status_code == 404
