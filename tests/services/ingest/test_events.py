import json
import random
from itertools import product

import pytest

from tests.support.events import (
    GROUPS,
    backfill,
    formula_ids,
    health,
    live,
    moment,
    received,
    sample,
    sampled_ids,
    samplers,
    send,
)
from tests.support.servers import HALVES, answer, unique

KINDS = ["uniform", "weighted", "recent", "users"]


def test_every_kind_and_range_of_days_gives_the_formulas_sample(server):
    key = server.create(samplers=samplers(12))["key"]
    events = backfill(key, 900)
    for start in range(0, 900, 150):
        assert send(server.service, events[start : start + 150]) == {
            "accepted": 150,
            "rejected": [],
        }
    for first, last in [("01", "31"), ("02", "02"), ("02", "03"), ("09", "10")]:
        days = {"from": f"2010-12-{first}", "to": f"2010-12-{last}"}
        in_range = [event for event in events if days["from"] <= event["time"][:10] <= days["to"]]
        for kind in KINDS:
            found = sample(server, key, kind, **days)
            for group in GROUPS:
                own = [event for event in in_range if event["group"] == group]
                assert sampled_ids(found)[group] == formula_ids(found["seed"], kind, 12, own)
                assert found["groups"][group]["received"] == len(own)


def test_a_batch_sent_again_changes_nothing_however_it_is_ordered_or_spelt(server):
    key = server.create(samplers=samplers(5))["key"]
    events = backfill(key, 200)
    send(server.service, events)
    before = [sample(server, key, kind) for kind in KINDS]
    mismatches = health(server, key)["mismatches"]
    again = [
        {name: value for name, value in reversed(event.items()) if value is not None}
        | {"time": event["time"].replace("+00:00", ".000z")}
        for event in random.Random(1).sample(events + events[:9], 209)
    ]
    reply = server.service.post("/v1/events", content=json.dumps({"events": again}, indent=2))
    assert answer(reply)["accepted"] == 209
    assert [sample(server, key, kind) for kind in KINDS] == before
    assert health(server, key)["mismatches"] == mismatches > 0


def test_the_same_ids_count_again_in_another_experiment(server):
    for _ in range(2):
        key = server.create(samplers=samplers(5))["key"]
        send(server.service, backfill(key, 100))
        assert received(sample(server, key)) == 100


def test_a_resent_batch_counts_only_what_was_refused_the_first_time(server):
    early, late = server.create(samplers=samplers(3))["key"], unique()
    batch = backfill(early, 40) + backfill(late, 40)
    assert {each["code"] for each in send(server.service, batch)["rejected"]} == {
        "unknown_experiment"
    }
    server.create(key=late, samplers=samplers(3))
    for _ in range(2):
        assert send(server.service, batch)["accepted"] == 80
        assert [received(sample(server, key)) for key in (early, late)] == [40, 40]


def test_one_id_takes_one_slot_whatever_came_first(server):
    versions = [
        {"value": 5, "time": "2010-12-01T00:00:00Z"},
        {"value": 50, "time": "2010-12-02T00:00:00Z", "payload": "a"},
        {"value": 50, "time": "2010-12-02T00:00:00Z", "payload": "B"},
    ]
    for order, size in product((versions, versions[::-1]), (1, 3)):
        key = server.create()["key"]
        shared = {"id": "one", "user_id": "u", "experiment": key, "group": "control"}
        for start in range(0, 3, size):
            send(server.service, [shared | version for version in order[start : start + size]])
        [kept] = sample(server, key, "weighted")["groups"]["control"]["events"]
        assert (kept["value"], kept["payload"], kept["probability"]) == (50, "B", 1)


BAD = [
    ({"value": float("nan")}, "invalid", "value"),
    ({"value": float("inf")}, "invalid", "value"),
    ({"value": 10**400}, "invalid", "value"),
    ({"value": "12"}, "invalid", "value"),
    ({"value": True}, "invalid", "value"),
    ({"time": moment(365 * 86_400)}, "future_time", "time"),
    ({"time": "9999-12-31T23:59:59Z"}, "future_time", "time"),
    ({"time": "9999-12-31T23:59:59.9999999Z"}, "future_time", "time"),
    ({"time": "0001-01-01T00:00:00Z"}, "invalid", "time"),
    ({"time": "2020-02-30T00:00:00Z"}, "invalid", "time"),
    ({"time": "2020-02-01T00:00:00"}, "invalid", "time"),
    ({"time": None}, "invalid", "time"),
    ({"id": ""}, "invalid", "id"),
    ({"id": "a\0"}, "invalid", "id"),
    ({"user_id": 42.0}, "invalid", "user_id"),
    ({"user_id": "\ud800"}, "invalid", "user_id"),
    ({"name": "\0"}, "invalid", "name"),
    ({"name": "n" * 201}, "invalid", "name"),
    ({"experiment": "nowhere"}, "unknown_experiment", "nowhere"),
    ({"experiment": None, "group": "control"}, "invalid", "experiment"),
    ({"group": "third"}, "unknown_group", "third"),
    ({"config_version": 2**70}, "invalid", "config_version"),
    ({"attributes": []}, "invalid", "attributes"),
    ({"attributes": {"\udc00": 1}}, "invalid", "attributes"),
    ({"payload": [{"a": float("nan")}]}, "invalid", "payload"),
    ({"payload": json.loads("[" * 40 + "]" * 40)}, "invalid", "nested"),
    ({"payload": "x" * 200_000}, "too_large", "payload"),
    ({"vaule": 1}, "invalid", "vaule"),
]


def test_bad_events_are_rejected_by_index_and_the_others_kept(server):
    key = server.create()["key"]
    [good] = live(1, experiment=key, id=9007199254740993, user_id="用户🙂", payload="<script>")
    batch = [good | {"id": "bad"} | change for change, _, _ in BAD] + [good, "text"]
    result = answer(server.service.post("/v1/events", content=json.dumps({"events": batch})))
    assert result["accepted"] == 1
    assert [each["index"] for each in result["rejected"]] == [*range(len(BAD)), len(BAD) + 1]
    for (_, code, word), rejection in zip(BAD, result["rejected"], strict=False):
        assert rejection["code"] == code
        assert word in rejection["message"]
    [kept] = [e for group in sample(server, key)["groups"].values() for e in group["events"]]
    assert (kept["id"], kept["user_id"]) == ("9007199254740993", "用户🙂")


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ([], 422),
        ({"events": {}}, 422),
        ({"events": [], "x": 1}, 422),
        ({"events": [0] * 10_001}, 413),
    ],
)
def test_a_body_that_is_no_batch_is_refused(sqlite_server, body, status):
    answer(sqlite_server.service.post("/v1/events", json=body), status)


def test_an_event_without_a_group_follows_the_config_in_force_at_its_time(server):
    key = server.create()["key"]
    users = [f"user-{n}" for n in range(40)]
    before_start = live(40, "early", -60, experiment=key)
    first, first_groups = live(40, "first", experiment=key), server.groups(key, users)
    server.change(key, status="paused")
    paused = live(40, "paused", experiment=key)
    skewed = [HALVES[0] | {"weight": 5}, HALVES[1]]
    server.change(key, status="running", groups=skewed, confirm_moves=True)
    second, second_groups = live(40, "second", experiment=key), server.groups(key, users)
    server.change(key, status="stopped", winner="control")
    send(
        server.service, [*live(40, "won", experiment=key), *second, *paused, *first, *before_start]
    )
    pairs = list(zip(first + second, first_groups + second_groups, strict=True))
    assert sampled_ids(sample(server, key)) == {
        group: sorted(event["id"] for event, found in pairs if found == group) for group in GROUPS
    }
    assert health(server, key)["unfiled_events"] == 120


def test_an_event_without_an_experiment_goes_to_each_that_its_user_was_exposed_to(server):
    users = [unique("user") for _ in range(60)]
    seen = {}
    for count in (60, 20, 0):
        key = server.create()["key"]
        shown = [{"user_id": user} for user in users[:count]]
        question = {"experiment": key, "users": shown, "expose": True}
        reply = count and answer(server.service.post("/v1/assign/batch", json=question))
        seen[key] = [each["group"] for each in reply["assignments"]] if reply else []
    send(server.service, [{"id": user, "user_id": user, "time": moment()} for user in users])
    for key, groups in seen.items():
        assert sampled_ids(sample(server, key)) == {
            group: sorted(u for u, found in zip(users, groups, strict=False) if found == group)
            for group in GROUPS
        }


def test_samplers_filter_by_name_and_come_and_go_while_an_experiment_runs(server):
    key = server.create(samplers=[{"key": "old", "kind": "uniform"}])["key"]
    before = live(10, "before", experiment=key, name="purchase")
    send(server.service, before)
    server.change(key, samplers=[{"key": "new", "kind": "uniform", "event_names": ["purchase"]}])
    after = live(7, "after", experiment=key, name="purchase")
    send(server.service, before + after + live(4, "view", experiment=key, name="view"))
    old, new = sample(server, key, "old"), sample(server, key, "new")
    assert (received(old), received(new)) == (10, 7)
    assert old["sampler"]["covers_until"] == new["sampler"]["covers_after"]
    assert new["sampler"]["covers_after"][:19] == before[0]["time"][:19]


def test_a_sampler_added_before_any_event_covers_a_backfill(server):
    key = server.create(samplers=[{"key": "old", "kind": "uniform"}])["key"]
    server.change(key, samplers=[{"key": "new", "kind": "uniform"}])
    send(server.service, backfill(key, 20))
    assert [received(sample(server, key, name)) for name in ("old", "new")] == [0, 20]


def test_a_long_history_is_capped_and_reported(server):
    key = server.create(samplers=samplers(2)[3:])["key"]
    events = live(1_300, experiment=key, group="control", user_id="busy")
    send(server.service, events[:700])
    send(server.service, events[700:])
    group = sample(server, key, "users")["groups"]["control"]
    assert (group["capped_users"], len(group["events"])) == (["busy"], 1_000)
    assert sum(1 / event["probability"] for event in group["events"]) == pytest.approx(1_300, 0.1)


def test_a_service_token_can_reach_no_seed(sqlite_server):
    experiment = sqlite_server.create()
    key, service = experiment["key"], sqlite_server.service
    for path in ("samples/uniform", "samples/uniform/export", "draws", "health", "exposures"):
        answer(service.get(f"/v1/experiments/{key}/{path}"), 403)
    answer(service.post(f"/v1/experiments/{key}/draws", json={"sampler": "uniform"}), 403)
    assert experiment["samplers"][0]["seed"] not in service.get("/v1/config").text
