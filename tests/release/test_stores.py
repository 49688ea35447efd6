"""What 0.1.0 stored opens whole, and nobody changes group."""

import json
from datetime import UTC, datetime

import pytest

from tests.release.recorded import losses
from tests.support.admin import Visitor
from tests.support.servers import answer
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def upgraded(recorded, tmp_path_factory):
    with recorded.killed_server(tmp_path_factory.mktemp("upgraded")) as server:
        yield server


@pytest.fixture
def api(recorded, upgraded):
    with recorded.client(upgraded) as client:
        yield client


def test_the_store_and_its_spool_open_whole(recorded, upgraded, api):
    eventually(lambda: api.get("/experiments/gb-ramped/exposures?format=jsonl").text)
    recorded.check_answers(api, "answers.json")
    assert [line for line in upgraded.log() if line["level"] == "error"] == []


def test_nobody_changes_group(recorded, api):
    recorded.check_decisions(api)


def test_tokens_and_passwords_are_as_they_were(recorded, upgraded):
    statuses = {}
    for name in recorded.access["tokens"]:
        with recorded.client(upgraded, name) as client:
            statuses[name] = client.get("/experiments").status_code
    assert statuses == {
        "admin": 200,
        "editor": 200,
        "reviewer": 200,
        "service": 403,
        "revoked": 401,
    }
    with Visitor(upgraded) as owner:
        owner.sign_in(recorded.access["email"], recorded.access["password"])
        assert "editor@example.com" in owner.get("/people").text


def test_a_backup_opens_whole_and_work_goes_on(recorded, tmp_path):
    with recorded.restored_server(tmp_path) as server, recorded.client(server) as api:
        before = recorded.read("answers-of-backup.json")
        recorded.check_answers(api, "answers-of-backup.json")

        # The batch is still known, and so is the erased user.
        log = recorded.folder / "log.jsonl"
        events = [json.loads(line) for line in log.read_text().splitlines()]
        answer(api.post("/events", json={"events": events}))
        sample = "experiments/checkout/samples/weighted"
        assert not list(losses(before[sample], answer(api.get(sample)), sample))
        late = events[2] | {"id": "late", "time": datetime.now(UTC).isoformat(), "value": 1e15}
        erased = late | {"id": "late-erased", "user_id": "user-erased"}
        assert answer(api.post("/events", json={"events": [late, erased]}))["accepted"] == 2
        draw = answer(api.post("/experiments/checkout/draws", json={"sampler": "weighted"}), 201)
        drawn = {event for group in draw["groups"].values() for event in group["event_ids"]}
        assert drawn & {"late", "late-erased", "of-the-erased-user"} == {"late"}

        open_draw = recorded.read("manifest-checkout-users.json")["id"]
        item = answer(api.post(f"/draws/{open_draw}/claim"))["item"]["id"]
        answer(api.put(f"/draws/{open_draw}/items/{item}/verdict", json={"verdict": "OK"}))
        verdicts = answer(api.get(f"/draws/{open_draw}/verdicts"))["verdicts"]
        assert len(verdicts) == len(before[f"draws/{open_draw}/verdicts"]["verdicts"]) + 1

        # An edit that is not about who gets what leaves that alone.
        for experiment in before["experiments"]["experiments"]:
            edit = {"revision": experiment["revision"], "hypothesis": "Edited"}
            answer(api.patch(f"/experiments/{experiment['key']}", json=edit))
        recorded.check_decisions(api, ignoring={"config_version"})
