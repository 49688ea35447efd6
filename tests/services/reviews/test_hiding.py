"""Choosing what a blind review hides, and the preview of it."""

import json

import pytest

from tests.support.reviews import Draw, experiment_with_events, quiz
from tests.support.servers import answer


def preview(server, key, **review):
    body = {"sampler": "uniform", "review": review}
    return server.admin.post(f"/v1/experiments/{key}/draws/preview", json=body)


def seen(server, draw):
    return [item["events"][0] for item in draw.work(server.admin)]


def test_by_default_what_names_the_group_is_hidden_and_an_answer_is_not(sqlite_server):
    key = quiz(sqlite_server)
    shown = answer(preview(sqlite_server, key))
    assert shown["hidden_fields"] == [
        "attributes.model",
        "payload.calls.arguments.arm",
        "payload.url",
    ]
    leaks = {field["path"] for field in shown["fields"] if field["leaks"]}
    assert leaks == {"payload.debug.trace"}
    events = seen(sqlite_server, Draw(sqlite_server, key))
    assert {event["payload"]["chosen"] for event in events} == {"A", "B"}
    assert "variant" not in json.dumps(events)
    assert all(example in events for [example] in shown["examples"])


def test_by_default_a_groups_model_and_prompt_are_hidden_and_their_outcome_is_not(sqlite_server):
    key, question = sqlite_server.create()["key"], {"role": "user", "content": "Where is it?"}
    events = [
        {"id": f"{group}{n}", "user_id": f"{group}{n}", "time": "2025-03-01T10:00:00Z"}
        | {"experiment": key, "group": group, "attributes": {"plan": "pro"}}
        | {
            "payload": {"modelVersion": f"Large {g}", "temperature": 1, "conversion": bool(g)}
            | {"messages": [{"role": "system", "content": f"Use {g} emoji"}, question]}
        }
        for g, group in enumerate(("control", "treatment"))
        for n in range(3)
    ]
    answer(sqlite_server.admin.post("/v1/events", json={"events": events}))
    fields = answer(preview(sqlite_server, key))["fields"]
    assert [field["path"] for field in fields if field["leaks"]] == ["payload.conversion"]
    for event in seen(sqlite_server, Draw(sqlite_server, key)):
        assert event["payload"].pop("conversion") in (True, False)
        assert event["payload"] == {"temperature": 1, "messages": [question]}
        assert event["attributes"] == {"plan": "pro"}


def test_a_field_is_hidden_in_other_draws_of_its_event_but_not_of_its_id(server):
    key, other = (experiment_with_events(server, 1) for _ in range(2))
    Draw(server, key, hidden_fields=["payload.g"])
    for experiment, shown in ((key, ["n"]), (other, ["g", "n"])):
        [event] = Draw(server, experiment).claim(server.admin)["events"]
        assert list(event["payload"]) == shown


def test_the_owner_chooses_and_a_hidden_field_leaves_no_trace(server):
    key, paths = quiz(server), ["attributes.model", "payload.calls.arguments.arm", "payload.url"]
    settings = {"hidden_fields": [*paths, "payload.debug.trace", "payload.typo"]}
    shown = answer(preview(server, key, **settings))
    assert [field["path"] for field in shown["fields"] if field["leaks"]] == []
    assert [field["path"] for field in shown["fields"] if not field["items"]] == ["payload.typo"]
    body = {"sampler": "uniform", "review": settings}
    draw_id = answer(server.admin.post(f"/v1/experiments/{key}/draws", json=body), 201)["id"]
    [event] = answer(server.admin.post(f"/v1/draws/{draw_id}/claim"))["item"]["events"]
    assert event["payload"].pop("chosen") in "AB"
    assert event["payload"] == {"text": "Pick a card", "calls": [{"arguments": '{"n": 1}'}]}
    assert event["attributes"] is None
    change = {"revision": 2, "hidden_fields": []}
    refused = server.admin.patch(f"/v1/draws/{draw_id}/review", json=change)
    assert answer(refused, 409)["error"]["code"] == "begun"


@pytest.mark.parametrize("path", ["url", "payload.", "user_id", "payload.\0"])
def test_a_path_that_can_match_nothing_is_refused(sqlite_server, path):
    refused = preview(sqlite_server, "absent", hidden_fields=[path])
    assert answer(refused, 422)["error"]["field"] == "review.hidden_fields[0]"


def test_text_that_is_the_events_own_group_is_masked_by_default(sqlite_server):
    key = sqlite_server.create()["key"]
    events = [
        {"id": group, "user_id": group, "time": "2025-03-01T10:00:00Z", "experiment": key}
        | {"group": group, "attributes": {"variant": group.upper()}}
        for group in ("control", "treatment")
    ]
    answer(sqlite_server.admin.post("/v1/events", json={"events": events}))
    draw = Draw(sqlite_server, key)
    assert draw.claim(sqlite_server.admin)["events"][0]["attributes"] == {"variant": "[group]"}


@pytest.mark.parametrize("sampler", ["uniform", "users"])
def test_a_new_draw_says_how_many_of_its_items_have_known_groups(server, sampler):
    key = experiment_with_events(server, 5)
    earlier = Draw(server, key, size=2)
    meanwhile = Draw(server, key)
    earlier.close()
    assert answer(preview(server, key))["known_items"] == 4
    later = Draw(server, key, sampler)
    counts = [draw.get("review")["known_items"] for draw in (earlier, meanwhile, later)]
    assert counts == [0, 0, 4]
