"""Later meanings of a decision: the same everywhere, and only for what is saved anew."""

import json
import secrets

import pytest

from assign.sdk import Client
from tests.cli.conftest import cli  # noqa: F401 (a fixture)
from tests.support.events import live, received, sample, send
from tests.support.servers import HALVES, answer, unique
from tests.support.tables import parse_rows, write_rows
from tests.support.waiting import eventually

USERS = [f"user-{number}" for number in range(60)]
NATIVE = "murmur3_x64_128"


def only(attribute, op, value):
    return [{"attribute": attribute, "op": op, "value": value}]


IN_US = only("country", "in", ["US"])
# Targeting, the attributes of user-0 who matches, and those of user-1 who does not.
REREAD = {
    "user_id": (only("user_id", "in", ["user-0"]), {}, {"user_id": "user-0"}),
    "nested_attributes": (
        only("user.plan", "in", ["pro"]),
        {"user": {"plan": "pro"}},
        {"user": {"plan": "free"}},
    ),
    "list_contains": (
        only("tags", "contains", "beta"),
        {"tags": ["beta", "x"]},
        {"tags": ["beta-2"]},
    ),
}
CASES = REREAD | {
    "dates": (
        only("joined", "after", "2025-07-17") + only("joined", "before", "2025-08-01T00:00:00Z"),
        {"joined": "2025-07-18"},
        {"joined": "2025-07-17"},
    )
}


def decision(server, key, user_id, attributes=None):
    body = {"experiment": key, "user_id": user_id, "attributes": attributes or {}}
    return answer(server.service.post("/v1/assign", json=body))


def scheme(server, key):
    definitions = answer(server.service.get("/v1/config"))["experiments"]
    return next(each["hash_scheme"] for each in definitions if each["key"] == key)


def exported(server, key):
    entries = json.loads(server.cli("export").stdout)["experiments"]
    return next(each for each in entries if each["key"] == key)


def apply(server, entry):
    server.cli("apply", "-", input=json.dumps({"format": 1, "experiments": [entry]}))
    server.settle()


def as_first_released(server, **settings):
    """An experiment from an export that knows nothing of later meanings."""
    phase = {"number": 1, "cause": "created", "started_at": "2026-01-01T00:00:00Z"}
    phase["salt"] = secrets.token_hex(16)
    phase["allocation"] = {"control": [[0, 500_000]], "treatment": [[500_000, 1_000_000]]}
    stamps = dict.fromkeys(("created_at", "updated_at"), phase["started_at"])
    entry = {"key": unique(), "revision": 1, "status": "running", "groups": HALVES}
    entry |= stamps | {"phases": [phase]} | settings
    apply(server, entry)
    return entry


@pytest.mark.parametrize("meaning", CASES)
def test_a_condition_matches_everywhere(sqlite_server, tmp_path, meaning):
    server, (targeting, *attributes) = sqlite_server, CASES[meaning]
    key, users = (
        server.create(targeting=targeting)["key"],
        list(zip(USERS, attributes, strict=False)),
    )
    groups = [decision(server, key, *user)["group"] for user in users]
    assert [bool(group) for group in groups] == [True, False]
    assert scheme(server, key) == f"{NATIVE}+{meaning}"

    for (user_id, given), group in zip(users, groups, strict=True):
        context = {"context": given | {"targetingKey": user_id}}
        flag = answer(server.service.post(f"/ofrep/v1/evaluate/flags/{key}", json=context))
        assert flag.get("value") == group
        question = {"user_id": user_id, "attributes": json.dumps(given)}
        explained = answer(server.admin.get(f"/v1/experiments/{key}/explain", params=question))
        assert explained["group"] == group

    rows = [{"id": user_id} | given for user_id, given in users]
    server.cli(
        "bulk", key, write_rows(tmp_path / "u.jsonl", rows), "--id", "id", "-o", tmp_path / "o.csv"
    )
    assert [row["group"] or None for row in parse_rows((tmp_path / "o.csv").read_bytes())] == groups

    events = zip(live(2, unique(), experiment=key), attributes, strict=True)
    send(server.service, [event | {"attributes": given} for event, given in events])
    assert received(sample(server, key)) == 1


@pytest.mark.parametrize("meaning", CASES)
def test_the_sdk_decides_alike_and_keeps_what_its_events_need(sqlite_server, meaning):
    targeting, inside, outside = CASES[meaning]
    key = sqlite_server.create(targeting=targeting)["key"]
    with Client(sqlite_server.url, sqlite_server.service.token, start_timeout=30) as client:
        assert client.assign(key, "user-0", inside).reason == "assigned"
        assert client.assign(key, "user-1", outside).reason == "not_targeted"
        client.track("user-0", "purchase")
        assert client.flush(30)
    eventually(lambda: received(sample(sqlite_server, key)) == 1)


@pytest.mark.parametrize("meaning", REREAD)
def test_a_stored_condition_keeps_its_meaning_until_it_is_saved_anew(sqlite_server, meaning):
    server, (targeting, inside, _) = sqlite_server, REREAD[meaning]
    entry = as_first_released(server, targeting=targeting)
    key = entry["key"]
    server.change(key, status="paused", hypothesis="Unrelated")
    server.change(key, status="running", targeting=targeting + IN_US)
    server.change(key, targeting=targeting)
    apply(server, entry)
    assert decision(server, key, "user-0", inside)["reason"] == "not_targeted"
    assert scheme(server, key) == NATIVE

    assert server.change(key, meanings=[meaning])["meanings"] == [meaning]
    assert decision(server, key, "user-0", inside)["reason"] == "assigned"
    assert "meanings" not in server.change(key, targeting=IN_US)


def test_a_condition_edited_in_an_export_takes_the_later_meaning(sqlite_server):
    entry = as_first_released(sqlite_server, targeting=only("user_id", "in", ["other"]))
    apply(sqlite_server, entry | {"targeting": REREAD["user_id"][0]})
    assert decision(sqlite_server, entry["key"], "user-0")["reason"] == "assigned"


def test_an_experiment_that_serves_nobody_needs_no_later_meaning(sqlite_server):
    key = sqlite_server.create(targeting=CASES["dates"][0], status="paused")["key"]
    assert scheme(sqlite_server, key) == NATIVE


def test_a_date_under_a_number_operator_points_to_the_right_one(sqlite_server):
    body = {"key": unique(), "groups": HALVES, "targeting": only("a", "gte", "2025-07-17")}
    assert "before or after" in sqlite_server.admin.post("/v1/experiments", json=body).text


def test_a_winner_keeps_targeting_and_holdout_unless_everyone_is_chosen(sqlite_server):
    server, holdout = sqlite_server, unique()
    answer(server.admin.post("/v1/holdouts", json={"key": holdout, "traffic": 50}), 201)
    key = server.create(targeting=IN_US, holdout=holdout, traffic=10)["key"]

    def reasons(country):
        return [decision(server, key, user, {"country": country})["reason"] for user in USERS]

    expected = ["holdout" if reason == "holdout" else "winner" for reason in reasons("US")]
    server.change(key, status="stopped", winner="treatment")
    assert reasons("US") == expected
    assert set(expected) == {"holdout", "winner"}
    assert set(reasons("FR")) == {"holdout", "not_targeted"}
    assert scheme(server, key) == f"{NATIVE}+winner_audience"

    server.cli("experiment", "change", key, "--winner-for", "everyone")
    server.settle()
    assert set(reasons("FR")) == {"winner"}
    assert scheme(server, key) == NATIVE
    assert "winner_for" not in server.change(key, status="running")


def test_a_winner_with_no_audience_to_keep_needs_no_later_meaning(sqlite_server):
    key = sqlite_server.create(traffic=10)["key"]
    assert "winner_for" not in sqlite_server.change(key, status="stopped", winner="control")
    assert scheme(sqlite_server, key) == NATIVE


def test_a_stored_winner_stays_everyones(sqlite_server):
    entry = as_first_released(sqlite_server, targeting=IN_US, status="stopped", winner="control")
    key = entry["key"]
    sqlite_server.change(key, conclusion="Unrelated", status="archived")
    sqlite_server.change(key, status="stopped", winner="control")
    apply(sqlite_server, entry)
    assert decision(sqlite_server, key, "user-0")["reason"] == "winner"


def test_an_export_carries_its_meanings_to_another_store(sqlite_server, cli):  # noqa: F811
    key = sqlite_server.create(targeting=REREAD["user_id"][0])["key"]
    sqlite_server.change(key, status="stopped", winner="control")
    entry = exported(sqlite_server, key)
    cli("apply", "-", input=json.dumps({"format": 1, "experiments": [entry]}))
    (copy,) = json.loads(cli("export").stdout)["experiments"]
    assert (copy["meanings"], copy["winner_for"]) == (["user_id"], "audience")
