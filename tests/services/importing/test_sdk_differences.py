"""Where an origin's SDKs differ, or its edges are easily missed."""

import json
from datetime import datetime

import pytest

from assign.services.config.records import Experiment
from tests.support.origins import (
    compiled,
    from_unleash,
    growthbook_payload,
    strategy,
    unleash_payload,
)

NOON = "2030-01-01T12:00:00"


@pytest.mark.parametrize(
    ("condition", "attributes", "inside_with", "outside_with"),
    [
        ({"orders": {"$lt": 1}}, {}, "javascript-1", "python-4"),
        ({"premium": True}, {"premium": 1}, "javascript-1", "javascript-2"),
        ({"age": {"$gte": 18}}, {"age": "30"}, "javascript-1", "python-4"),
        ({"app": {"$vlt": "2.0.0"}}, {}, "javascript-1", "python-4"),
        ({"$not": {"zip": "10001"}}, {"zip": 10001}, "python-4", "javascript-1"),
        ({"bot": False}, {}, "javascript-1.3", "javascript-1.4"),
    ],
)
def test_the_import_asks_which_sdk_served_the_file(
    cli, save, condition, attributes, inside_with, outside_with
):
    file = save(growthbook_payload(condition=condition))
    assert "say which SDK served" in cli("import", "growthbook", file, status=1).stdout
    for sdk, inside in ((inside_with, True), (outside_with, False)):
        cli("import", "growthbook", file, "--sdk", sdk, store=sdk)
        question = ["flag", "user-1", "--attributes", json.dumps(attributes)]
        explained = cli("experiment", "explain", *question, store=sdk).stdout
        assert ("not_targeted" not in explained) is inside


def test_it_asks_for_the_minor_release_only_where_that_matters(cli, save):
    file = save(growthbook_payload(condition={"bot": False}))
    refusal = cli("import", "growthbook", file, "--sdk", "javascript-1", status=1)
    assert "--sdk javascript-1.3" in refusal.stdout


def test_it_does_not_ask_where_the_sdks_agree(cli, save):
    condition = {"id": "7", "country": "US", "plan": {"$in": [1]}, "staff": {"$ne": True}}
    cli("import", "growthbook", save(growthbook_payload(condition=condition)))


@pytest.mark.parametrize(
    ("operator", "inverted", "inside"),
    [
        ("DATE_AFTER", False, [False, True]),
        ("DATE_AFTER", True, [True, False]),
        ("DATE_BEFORE", False, [False, False]),
        ("DATE_BEFORE", True, [True, True]),
    ],
)
def test_unleash_dates_at_their_instant_and_just_after(cli, save, operator, inverted, inside):
    dated = {"contextName": "currentTime", "operator": operator, "value": f"{NOON}Z"}
    file = save(unleash_payload(strategy(constraints=[dated | {"inverted": inverted}])))
    cli("import", "unleash", file)
    (record,) = json.loads(cli("export").stdout)["experiments"]
    decide = compiled(Experiment.model_validate(record)).decide
    instant = datetime.fromisoformat(f"{NOON}Z").timestamp()
    assert [bool(decide("u", {}, now).group) for now in (instant, instant + 0.001)] == inside


@pytest.mark.parametrize(
    ("stickiness", "advice"),
    [("userId", "with no id is outside it"), ("default", "pass the session id")],
)
def test_only_default_stickiness_falls_back_to_the_session(cli, save, stickiness, advice):
    payload = unleash_payload(strategy(parameters={"stickiness": stickiness}))
    assert advice in cli("import", "unleash", save(payload)).stdout
    (in_unleash,) = from_unleash(payload, [("session-1", {})], id_attribute="sessionId")
    assert bool(in_unleash) is (stickiness == "default")
