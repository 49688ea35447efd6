import json
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from tests.support.findings import health
from tests.support.servers import answer
from tests.support.waiting import eventually

FLAGS = "/ofrep/v1/evaluate/flags"
IN_US = [{"attribute": "country", "op": "in", "value": ["US"]}]


def context(user="u", **attributes):
    return {"context": {"targetingKey": user} | attributes}


def evaluate(server, key, *user, **attributes):
    return answer(server.service.post(f"{FLAGS}/{key}", json=context(*user, **attributes)))


def bulk(server, body, etag=""):
    return server.service.post(FLAGS, json=body, headers={"if-none-match": etag})


def test_an_evaluation_says_what_assign_says(sqlite_server):
    key = sqlite_server.create()["key"]
    question = {"experiment": key, "user_id": 42, "expose": False}
    native = answer(sqlite_server.service.post("/v1/assign", json=question))
    described = ("reason", "config_version", "salt_fingerprint", "phase")
    assert evaluate(sqlite_server, key, "42") == {
        "key": key,
        "value": native["group"],
        "variant": native["group"],
        "reason": "SPLIT",
        "metadata": {name: native[name] for name in described},
    }
    assert evaluate(sqlite_server, key, 42) == evaluate(sqlite_server, key, "42")
    assert evaluate(sqlite_server, key, 0)["reason"] == "SPLIT"


def test_every_outcome_has_one_of_the_protocols_reasons(sqlite_server):
    overrides = [{"user_id": "tester", "group": "control"}]
    key = sqlite_server.create(targeting=IN_US, overrides=overrides)["key"]

    def outcome(*user):
        found = evaluate(sqlite_server, key, *user)
        return found["reason"], found["metadata"]["reason"], found.get("value", "left out")

    assert outcome("tester") == ("TARGETING_MATCH", "override", "control")
    assert outcome() == ("DISABLED", "not_targeted", "left out")
    sqlite_server.change(key, status="paused")
    assert outcome() == ("DISABLED", "paused", "left out")
    sqlite_server.change(key, status="stopped", winner="treatment")
    assert outcome() == ("DISABLED", "not_targeted", "left out")
    sqlite_server.change(key, winner_for="everyone")
    assert outcome() == ("STATIC", "winner", "treatment")


def test_only_a_single_evaluation_is_an_exposure(server):
    key = server.create(targeting=IN_US)["key"]
    flags = answer(bulk(server, context("in bulk", country="US")))["flags"]
    assert [flag["reason"] for flag in flags if flag["key"] == key] == ["SPLIT"]
    evaluate(server, key, "outside")
    group = evaluate(server, key, "single", country="US")["variant"]
    eventually(lambda: health(server, key)["users"].get(group))
    assert sum(health(server, key)["users"].values()) == 1


def test_bulk_gives_the_single_answers_but_for_archived_experiments(sqlite_server):
    keys = [sqlite_server.create(**each)["key"] for each in ({}, {"targeting": IN_US}, {})]
    sqlite_server.change(keys[2], status="stopped")
    sqlite_server.change(keys[2], status="archived")
    flags = {flag["key"]: flag for flag in answer(bulk(sqlite_server, context()))["flags"]}
    singles = [evaluate(sqlite_server, key) for key in keys[:2]]
    assert [flags.get(key) for key in keys] == [*singles, None]


def test_the_bulk_etag_follows_context_config_and_schedule(sqlite_server):
    def status(body):
        return bulk(sqlite_server, body, etag).status_code

    etag = bulk(sqlite_server, context(a=1, b=2)).headers["etag"]
    assert status(context(b=2, a=1)) == 304
    assert status(context(a=1, b=3)) == status(context("other", a=1, b=2)) == 200
    start = datetime.now(UTC) + timedelta(seconds=1)
    key = sqlite_server.create(start_at=start.isoformat())["key"]
    assert status(context(a=1, b=2)) == 200

    early = bulk(sqlite_server, context())
    etag = early.headers["etag"]
    eventually(lambda: evaluate(sqlite_server, key)["reason"] == "SPLIT")
    assert (status(context()) == 304) == (bulk(sqlite_server, context()).json() == early.json())


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"", "PARSE_ERROR"),
        (b"[]", "PARSE_ERROR"),
        (b"[" * 5_000, "PARSE_ERROR"),
        (b"{}", "TARGETING_KEY_MISSING"),
        (context(""), "TARGETING_KEY_MISSING"),
        (context(None), "TARGETING_KEY_MISSING"),
        ({"context": []}, "INVALID_CONTEXT"),
        *((context(user), "INVALID_CONTEXT") for user in (42.0, True, [], "a\0", "\ud800")),
        (context(age=float("nan")), "INVALID_CONTEXT"),
    ],
    ids=lambda value: ascii(value)[:50],
)
def test_a_bad_request_gets_the_protocols_error(sqlite_server, body, code):
    key = sqlite_server.create()["key"]
    content = body if isinstance(body, bytes) else json.dumps(body)
    for path, about in ((f"{FLAGS}/{key}", {"key": key}), (FLAGS, {})):
        failure = answer(sqlite_server.service.post(path, content=content), 400)
        assert failure.pop("errorDetails")
        assert failure == about | {"errorCode": code}


def test_an_unknown_experiment_is_not_found(sqlite_server):
    failure = answer(sqlite_server.service.post(f"{FLAGS}/n%C3%A9%00", json=context()), 404)
    assert (failure["key"], failure["errorCode"]) == ("né\0", "FLAG_NOT_FOUND")


def test_it_needs_a_token_that_may_decide(sqlite_server):
    key, token = sqlite_server.create()["key"], sqlite_server.service.token
    cases = [
        ({"Authorization": f"Bearer {token}"}, 200),
        ({"X-API-Key": token}, 200),
        ({}, 401),
        ({"X-API-Key": "wrong"}, 401),
        ({"X-API-Key": sqlite_server.client("reviewer").token}, 403),
    ]
    with httpx.Client(base_url=sqlite_server.url, verify=False) as http:
        for headers, status in cases:
            for path in (FLAGS, f"{FLAGS}/{key}"):
                assert http.post(path, json=context(), headers=headers).status_code == status
