import csv
import io
import json

import pytest

from tests.support.events import GROUPS, health, live, moment, send
from tests.support.servers import HALVES, answer, unique

USERS = [f"user-{n}" for n in range(60)]
OTHER = {"control": "treatment", "treatment": "control"}


def report(client, key, served, **fields):
    """`served` holds (user, group) pairs."""
    shared = {"experiment": key, "time": moment()} | fields
    exposures = [shared | {"user_id": user, "group": group} for user, group in served]
    return answer(client.post("/v1/exposures", json={"exposures": exposures}))


def central(server, key):
    return list(zip(USERS, server.groups(key, USERS), strict=True))


def export(server, key, format):
    reply = server.admin.get(f"/v1/experiments/{key}/exposures", params={"format": format})
    if format == "csv":
        return list(csv.DictReader(io.StringIO(reply.text, newline="")))
    return [json.loads(line) for line in reply.text.splitlines()]


def test_only_exposing_decisions_count_and_each_user_counts_once(server):
    key = server.create(overrides={"tester": "control"}, traffic=70)["key"]
    post = server.service.post
    for user in [*USERS[:10], *USERS[:10], "tester"]:
        answer(post("/v1/assign", json={"experiment": key, "user_id": user}))
    users = [{"user_id": user} for user in USERS]
    post("/v1/assign/batch", json={"experiment": key, "users": users[5:40], "expose": True})
    post("/v1/assign/batch", json={"experiment": key, "users": users})
    post("/v1/assign", json={"experiment": key, "user_id": USERS[50], "expose": False})
    post("/v1/assign/all", json={"user_id": USERS[51]})
    answer(post("/v1/assign", json={"experiment": key, "user_id": 42.0}), 422)
    groups, found = server.groups(key, USERS[:40]), health(server, key)
    assert found["users"] == {group: groups.count(group) for group in GROUPS}
    assert (found["mismatches"], found["users_in_several_groups"]) == (0, 0)
    assert answer(server.admin.get("/v1/health"))["experiments"][key]["users"] == found["users"]


def test_the_earliest_exposure_is_kept_whatever_the_order(server):
    key = server.create()["key"]
    served = central(server, key)[:1]
    for day in ("03", "01", "02"):
        report(server.service, key, served, time=f"2019-08-{day}T23:00:00.000001-00:30")
    [(user, group)] = served
    assert health(server, key)["days"] == [
        {"day": "2019-08-01", "users": {group: 1, OTHER[group]: 0}}
    ]
    assert export(server, key, "jsonl") == [
        {
            "experiment": key,
            "phase": 1,
            "user_id": user,
            "group": group,
            "time": "2019-08-01T23:30:00.000001Z",
            "config_version": None,
        }
    ]


def test_mismatches_name_their_sender_and_count_once(server):
    key = server.create()["key"]
    right = central(server, key)
    wrong = [(user, OTHER[group]) for user, group in right[:4]]
    faulty = server.client("service", name=(name := unique("faulty")))
    report(server.service, key, right)
    events = live(1, experiment=key, group=wrong[0][1])
    for _ in range(2):
        report(faulty, key, wrong)
        send(faulty, events)
    found = health(server, key)
    assert (found["mismatches"], found["users_in_several_groups"]) == (5, 4)
    assert sum(found["users"].values()) == 64
    assert [(s["token_name"], s["mismatches"]) for s in found["mismatch_senders"]] == [(name, 5)]
    examples = [(e["user_id"], e["expected"], e["event_id"]) for e in found["mismatch_examples"]]
    assert examples == [(*pair, None) for pair in right[:4]] + [(*right[0], "live-0")]


def test_overrides_holdouts_and_winners_stay_out_of_the_counts(server):
    holdout = {"key": unique(), "traffic": 50}
    answer(server.admin.post("/v1/holdouts", json=holdout), 201)
    key = server.create(holdout=holdout["key"], overrides={"tester": "control"})["key"]
    held = next(user for user, group in central(server, key) if group is None)
    server.service.post("/v1/assign", json={"experiment": key, "user_id": held})
    report(server.service, key, [("tester", "control"), (held, "control")])
    server.change(key, status="stopped", winner="treatment", winner_for="everyone")
    report(server.service, key, [(user, "treatment") for user in USERS])
    found = health(server, key)
    assert found["users"] == {"control": 0, "treatment": 0}
    assert [(e["user_id"], e["expected"]) for e in found["mismatch_examples"]] == [(held, None)]


def test_leaving_out_targeting_attributes_is_no_mismatch(sqlite_server):
    key = sqlite_server.create()["key"]
    served = central(sqlite_server, key)
    sqlite_server.change(key, targeting=[{"attribute": "country", "op": "in", "value": ["US"]}])
    report(sqlite_server.service, key, served, time=moment(250))
    found = health(sqlite_server, key)
    assert (sum(found["users"].values()), found["mismatches"]) == (60, 0)


@pytest.mark.parametrize(
    ("seconds", "version", "is_excused"),
    [(0, None, True), (0, "old", True), (0, "new", False), (200, None, False), (200, "old", False)],
)
def test_a_sender_may_be_a_moment_behind_a_restart(sqlite_server, seconds, version, is_excused):
    server, key = sqlite_server, sqlite_server.create()["key"]
    versions = {"old": answer(server.service.get("/readyz"))["config_version"]}
    old = central(server, key)
    answer(server.admin.post(f"/v1/experiments/{key}/restart", json={"revision": 1}))
    versions["new"] = answer(server.service.get("/readyz"))["config_version"]
    moved = set(old) - set(central(server, key))
    report(server.service, key, moved, time=moment(seconds), config_version=versions.get(version))
    first, second = health(server, key, phase=1), health(server, key)
    assert second["phase"] == 2
    assert sum((first if is_excused else second)["users"].values()) == len(moved) > 0
    assert first["mismatches"] + second["mismatches"] == (0 if is_excused else len(moved))


def test_a_backfill_counts_in_the_first_phase_that_served_anyone(sqlite_server):
    server, key = sqlite_server, sqlite_server.create(status="draft")["key"]
    server.change(key, status="running", groups=[HALVES[0] | {"weight": 5}, HALVES[1]])
    served = central(server, key)
    server.change(key, groups=HALVES, confirm_moves=True)
    report(server.service, key, served, time="2019-08-01T00:00:00Z")
    first = health(server, key, phase=1)
    assert (sum(first["users"].values()), first["mismatches"]) == (60, 0)
    assert health(server, key)["users"] == {"control": 0, "treatment": 0}
    answer(server.admin.get(f"/v1/experiments/{key}/health?phase=3"), 404)


@pytest.mark.parametrize(
    ("weights", "counts", "alarm"),
    [
        ((95, 5), (950, 50), False),
        ((1, 1, 1), (0, 500, 500), True),
        ((0, 1, 1), (0, 500, 500), False),
    ],
)
def test_the_sample_ratio_is_tested_against_the_groups_shares(
    sqlite_server, weights, counts, alarm
):
    groups = [{"key": f"g{n}", "weight": weight} for n, weight in enumerate(weights)]
    key = sqlite_server.create(groups=groups)["key"]
    served = [(f"{n}-{user}", f"g{n}") for n, count in enumerate(counts) for user in range(count)]
    report(sqlite_server.service, key, served)
    assert health(sqlite_server, key)["srm"]["alarm"] is alarm


def test_bad_exposures_are_rejected_by_index(server):
    key = server.create()["key"]
    good = {"experiment": key, "user_id": 0, "group": "control", "time": moment()}
    changes = [{"group": None}, {"group": "x"}, {"experiment": "x"}, {"time": moment(900)}]
    changes += [{"user_id": True}, {"id": "x"}, {"experiment": None}]
    body = {"exposures": [good, *(good | change for change in changes), 5]}
    result = answer(server.service.post("/v1/exposures", json=body))
    assert [each["index"] for each in result["rejected"]] == list(range(1, 9))
    assert health(server, key)["users"] == {"control": 1, "treatment": 0}


def test_exports_hold_every_user_exactly_and_no_formula(server):
    key = server.create()["key"]
    odd = ["9007199254740993", "用户🙂", 'a,"b"\n\\', "-12", "007", "=1+1", "@cmd"]
    ids = odd + [f"user-{n}" for n in range(5_100)]
    users = [{"user_id": user} for user in ids]
    server.service.post(
        "/v1/assign/batch", json={"experiment": key, "users": users, "expose": True}
    )
    report(server.service, key, zip(odd, server.groups(key, odd), strict=True))
    assert sum(health(server, key)["users"].values()) == len(ids)
    assert sorted(row["user_id"] for row in export(server, key, "jsonl")) == sorted(ids)
    in_csv = {row["user_id"] for row in export(server, key, "csv")}
    assert in_csv ^ set(ids) == {"=1+1", "'=1+1", "@cmd", "'@cmd"}
    answer(server.admin.get("/v1/experiments/nowhere/exposures"), 404)
