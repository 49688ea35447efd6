import re

import pytest

from tests.support.servers import HALVES, answer, unique

USERS = [f"user-{number}" for number in range(4_000)]


def patch(server, experiment, **changes):
    body = {"revision": experiment["revision"]} | changes
    return server.admin.patch(f"/v1/experiments/{experiment['key']}", json=body)


def decide(server, key, user_id="user-1", **fields):
    body = {"experiment": key, "user_id": user_id} | fields
    return answer(server.service.post("/v1/assign", json=body))


def weighted(**weights):
    return [{"key": key, "weight": weight} for key, weight in weights.items()]


def test_a_new_experiment_is_a_draft_with_a_logged_salt(server):
    body = {"key": unique(), "groups": HALVES}
    created = answer(server.admin.post("/v1/experiments", json=body), 201)
    assert re.fullmatch("[0-9a-f]{32}", created["salt"])
    assert (created["status"], created["traffic"], created["revision"]) == ("draft", 100, 1)
    assert answer(server.admin.get(f"/v1/experiments/{body['key']}")) == created
    assert decide(server, body["key"])["reason"] == "draft"
    logged = [line for line in server.log("salt_created") if line.get("experiment") == body["key"]]
    assert [line["salt"] for line in logged] == [created["salt"]]
    assert answer(server.admin.post("/v1/experiments", json=body), 409)["error"]["code"] == "exists"


def test_payloads_come_back_exactly(server):
    payload = {"z": 9007199254740993, "a": [0.1, False, None, "<b>🙂"], "big": 10**30}
    key = server.create(groups=[{"key": "only", "weight": 1, "payload": payload}])["key"]
    served = decide(server, key)["payload"]
    assert list(served.items()) == list(payload.items())


def test_a_payload_can_change_from_1_to_true(sqlite_server):
    key = sqlite_server.create(groups=[{"key": "only", "weight": 1, "payload": 1}])["key"]
    sqlite_server.change(key, groups=[{"key": "only", "weight": 1, "payload": True}])
    assert decide(sqlite_server, key)["payload"] is True


def test_ramping_and_renaming_move_nobody(server):
    experiment = server.create(traffic=10)
    key = experiment["key"]
    before = server.groups(key, USERS)
    renamed = [group | {"name": "Renamed"} for group in reversed(experiment["groups"])]
    changed = server.change(key, traffic=50, name="Renamed", groups=renamed)
    after = server.groups(key, USERS)
    assert all(old in (None, new) for old, new in zip(before, after, strict=True))
    assert before.count(None) > after.count(None) + 1_000
    assert (changed["salt"], changed["phase"]) == (experiment["salt"], 1)


def test_reweighting_is_previewed_needs_confirmation_and_starts_a_phase(server):
    experiment = server.create()
    key, groups = experiment["key"], weighted(control=40, treatment=60)
    before = server.groups(key, USERS)
    preview = answer(server.admin.post(f"/v1/experiments/{key}/preview", json={"groups": groups}))
    assert (preview["percent_moving"], preview["needs_confirmation"]) == (10, True)
    refusal = answer(patch(server, experiment, groups=groups), 409)["error"]
    assert refusal["code"] == "would_move_users"
    assert "10%" in refusal["message"]
    assert server.groups(key, USERS) == before

    changed = answer(patch(server, experiment, groups=groups, confirm_moves=True))
    assert (changed["salt"], changed["phase"]) == (experiment["salt"], 2)
    pairs = zip(before, server.groups(key, USERS), strict=True)
    assert {pair for pair in pairs if pair[0] != pair[1]} == {("control", "treatment")}


def test_a_draft_is_reweighted_freely_and_a_paused_experiment_is_not(sqlite_server):
    draft = sqlite_server.create(status="draft")
    changed = answer(patch(sqlite_server, draft, groups=weighted(a=1, b=3)))
    assert [phase["allocation"] for phase in changed["phases"]] == [
        {"a": [[0, 250_000]], "b": [[250_000, 1_000_000]]}
    ]
    paused = sqlite_server.create(status="paused")
    assert patch(sqlite_server, paused, groups=weighted(a=1, b=3)).status_code == 409
    assert answer(patch(sqlite_server, paused, status="draft"), 422)["error"]["field"] == "status"


def test_a_second_save_from_the_same_revision_is_refused(server):
    experiment = server.create()
    answer(patch(server, experiment, traffic=20))
    assert answer(patch(server, experiment, traffic=30), 409)["error"]["code"] == "stale_revision"
    assert answer(server.admin.get(f"/v1/experiments/{experiment['key']}"))["traffic"] == 20


def test_saving_what_was_read_changes_nothing(sqlite_server):
    experiment = sqlite_server.create(
        overrides={"007": "control"}, end_at="2999-01-01T01:00:00+01:00"
    )
    same = {name: experiment[name] for name in ("groups", "samplers", "overrides", "end_at")}
    assert answer(patch(sqlite_server, experiment, **same)) == experiment


def test_a_restart_makes_a_new_salt_and_keeps_the_old(server):
    experiment = server.create()
    key = experiment["key"]
    before = server.groups(key, USERS)
    restarted = answer(server.admin.post(f"/v1/experiments/{key}/restart", json={"revision": 1}))
    assert [phase["salt"] for phase in restarted["phases"]] == [
        experiment["salt"],
        restarted["salt"],
    ]
    assert decide(server, key)["salt_fingerprint"] != experiment["salt_fingerprint"]
    assert server.groups(key, USERS) != before
    assert restarted["salt"] in [line["salt"] for line in server.log("salt_created")]


def test_the_life_of_an_experiment(server):
    key = server.create(traffic=0)["key"]
    for changes, group, reason in [
        ({"status": "paused"}, None, "paused"),
        ({"status": "stopped"}, None, "stopped"),
        ({"winner": "treatment"}, "treatment", "winner"),
        ({"status": "running"}, None, "outside_traffic"),
        ({"overrides": [{"user_id": "user-1", "group": "control"}]}, "control", "override"),
        ({"start_at": "2999-01-01T00:00:00Z"}, None, "not_started"),
        ({"status": "archived"}, None, "archived"),
    ]:
        server.change(key, **changes)
        decision = decide(server, key)
        assert (decision["group"], decision["reason"]) == (group, reason)
    listed = answer(server.admin.get("/v1/experiments", params={"status": "archived"}))
    assert key in [experiment["key"] for experiment in listed["experiments"]]


def test_history_says_who_when_what_and_why(server):
    key = server.create(reason="launch")["key"]
    version = decide(server, key)["config_version"]
    server.change(key, traffic=5, reason="errors rose")
    path = f"/v1/experiments/{key}/history"
    page = answer(server.admin.get(path, params={"limit": 1}))
    (latest,) = page["changes"]
    assert (latest["actor"], latest["reason"]) == ("token:admin", "errors rose")
    assert latest["differences"] == [{"field": "traffic", "before": 100, "after": 5}]
    assert version < latest["config_version"] == decide(server, key)["config_version"]
    rest = answer(server.admin.get(path, params={"before_id": page["next_before_id"]}))
    assert [(c["action"], c["reason"]) for c in rest["changes"]] == [("created", "launch")]
    assert rest["next_before_id"] is None


def test_history_does_not_repeat_every_past_phase(server):
    key = server.create()["key"]
    path, served = f"/v1/experiments/{key}", []
    for revision in range(1, 6):
        changed = answer(server.admin.post(f"{path}/restart", json={"revision": revision}))
        served.append((changed["updated_at"], decide(server, key)))
    [phases] = answer(server.admin.get(f"{path}/history"))["changes"][0]["differences"]
    numbers = [[phase["number"] for phase in phases[side]] for side in ("before", "after")]
    assert numbers == [[1, 5], [1, 5, 6]]
    assert len(answer(server.admin.get(path))["phases"]) == 6
    for at, decision in served:
        then = answer(server.admin.get(f"{path}/explain", params={"user_id": "user-1", "at": at}))
        assert decision.items() <= then.items()


def test_explain_answers_for_any_past_time(server):
    created = server.create(targeting=[{"attribute": "country", "op": "in", "value": ["US"]}])
    key = created["key"]
    served = decide(server, key, attributes={"country": "US"})
    server.admin.post(f"/v1/experiments/{key}/restart", json={"revision": 1})
    server.change(key, status="paused")

    def explain(**query):
        path = f"/v1/experiments/{key}/explain"
        return answer(server.admin.get(path, params={"user_id": "user-1"} | query))

    then = explain(at=created["created_at"], attributes='{"country": "US"}')
    assert {name: then[name] for name in served} == served
    names = [step["name"] for step in then["steps"]]
    assert names == ["status", "schedule", "override", "holdout", "targeting", "traffic", "group"]
    assert "country is absent" in explain(at=created["created_at"])["steps"][-1]["detail"]
    assert explain()["reason"] == "paused"
    assert explain(at="2001-01-01T00:00:00Z")["reason"] == "unknown_experiment"


@pytest.mark.parametrize(
    ("settings", "field"),
    [
        ({"key": "a/b"}, "key"),
        ({"groups": []}, "groups"),
        ({"groups": weighted(a=0, b=0)}, "groups"),
        ({"groups": weighted(a=1, b=-1)}, "groups[1].weight"),
        ({"groups": weighted(a=True)}, "groups[0].weight"),
        ({"groups": weighted(a=1) * 2}, "groups[1].key"),
        ({"groups": weighted(**{"=1+1": 1})}, "groups[0].key"),
        ({"traffic": 100.5}, "traffic"),
        ({"traffic": 0.00001}, "traffic"),
        ({"trafic": 5}, "trafic"),
        ({"salt": "0" * 32}, "salt"),
        ({"name": "a\0b"}, "name"),
        ({"targeting": [{"attribute": "a", "op": "like", "value": 1}]}, "targeting[0].op"),
        ({"targeting": [{"any": [{"op": "exists"}]}]}, "targeting[0].any[0].attribute"),
        ({"overrides": [{"user_id": 1, "group": "nope"}]}, "overrides[0].group"),
        (
            {"overrides": [{"user_id": u, "group": "control"} for u in (1, "1")]},
            "overrides[1].user_id",
        ),
        ({"winner": "control"}, "winner"),
        ({"start_at": "2030-01-01T00:00:00"}, "start_at"),
        ({"start_at": "2030-01-01T00:00:00Z", "end_at": "2029-01-01T00:00:00Z"}, "end_at"),
        ({"layer": "absent"}, "layer"),
        ({"samplers": [{"key": "a", "kind": "uniform", "seed": "0" * 32}]}, "samplers[0].seed"),
    ],
)
def test_bad_settings_are_refused_by_field(sqlite_server, settings, field):
    body = {"key": unique(), "groups": HALVES} | settings
    error = answer(sqlite_server.admin.post("/v1/experiments", json=body), 422)["error"]
    assert error["field"] == field
    assert error["message"].startswith(f"{field}: ")
    assert sqlite_server.admin.get(f"/v1/experiments/{body['key']}").status_code == 404
