import json
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from enum import Enum, StrEnum
from types import MappingProxyType
from uuid import UUID

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from assign.engine.user_ids import user_id_text
from assign.errors import Invalid
from assign.sdk import Client, Reason
from tests.support.definitions import config, definition
from tests.support.ports import free_port
from tests.support.servers import HALVES, answer

IN_US = [{"attribute": "country", "op": "in", "value": ["US"]}]
ODD_IDS = ["用户四十二", "🙂", "e\u0301", "é", " a ", "a\tb", "\u200b", "x" * 256, 0, 2**53 + 1, -7]


def test_agrees_with_the_server(sqlite_server, connect):
    key = sqlite_server.create(traffic=70)["key"]
    users = [*range(2_000), *ODD_IDS]
    client = connect()
    groups = [client.assign(key, user, expose=False).group for user in users]
    assert groups == sqlite_server.groups(key, users)
    assert set(groups) == {"control", "treatment", None}
    assert groups == [client.assign(key, str(user), expose=False).group for user in users]

    question = {"experiment": key, "user_id": "u", "expose": False}
    served = answer(sqlite_server.service.post("/v1/assign", json=question))
    assert {field: getattr(client.assign(key, "u"), field) for field in served} == served


def test_accepts_exactly_the_ids_that_the_server_does(sqlite_server, connect):
    key = sqlite_server.create()["key"]
    sqlite_server.change(key, status="stopped", winner="control")  # No hash would catch a bad id.
    client = connect()
    characters = st.characters(exclude_categories=()) | st.sampled_from("\0\ud800\n")
    long = st.integers(255, 257).map(lambda length: "x" * length)

    @settings(max_examples=300)
    @given(st.text(characters, max_size=4) | long | st.integers())
    def check(user_id):
        try:
            user_id_text(user_id)
        except Invalid:
            assert client.assign(key, user_id).reason == Reason.INVALID_INPUT
        else:
            assert client.assign(key, user_id).reason == Reason.WINNER

    check()


class Unreadable(dict):
    def get(self, name):
        raise RuntimeError("the session has ended")


def test_bad_input_gives_the_default_and_no_exposure(sqlite_server, connect, relay, caplog):
    key = sqlite_server.create(targeting=IN_US)["key"]
    client = connect()
    bad_ids = [42.0, True, None, "", "a\0", "\ud800", "x" * 257, b"u", ["u"], 10**300]
    calls = [(key, user, {"country": "US"}) for user in bad_ids]
    calls += [(key, "u", attributes) for attributes in ("US", [], 0, Unreadable())]
    calls += [([key], "u", None)]
    for call in calls:
        decision = client.assign(*call, default="safe")
        assert (decision.group, decision.reason) == ("safe", Reason.INVALID_INPUT), call
    assert client.flush()
    assert relay.received("exposures") == []
    assert caplog.text.count("user_id: must be") == 1  # and not once for each call
    assert "attributes: must be a mapping, not str" in caplog.text


def test_any_mapping_and_kind_of_string_will_do(sqlite_server, connect):
    key = sqlite_server.create(targeting=IN_US)["key"]
    client, user = connect(), StrEnum("User", {"ONE": "one"}).ONE
    decision = client.assign(key, user, MappingProxyType({"country": "US"}))
    assert decision.reason == Reason.ASSIGNED
    assert decision is client.assign(key, "one", {"country": "US"})


def test_the_default_stands_in_for_no_group(sqlite_server, connect, caplog):
    key = sqlite_server.create(targeting=IN_US)["key"]
    client = connect()
    outside = client.assign(key, "u", default="safe")
    assert (outside.group, outside.reason) == ("safe", Reason.NOT_TARGETED)
    assert client.assign(key, "u").group is None
    assert client.assign(key, "u", {"country": "US"}, default="safe").group != "safe"
    unknown = client.assign("misspelt", "u", default="safe")
    assert (unknown.group, unknown.reason) == ("safe", Reason.UNKNOWN_EXPERIMENT)
    assert "no experiment 'misspelt'" in caplog.text


def test_schedules_and_expiring_overrides_see_the_time(sqlite_server, connect, monkeypatch):
    soon = (datetime.now(UTC) + timedelta(hours=1)).isoformat()
    override = {"user_id": "u", "group": "control", "expires_at": soon}
    timed = [{"start_at": soon}, {"end_at": soon}, {"overrides": [override]}]
    keys = [sqlite_server.create(**settings)["key"] for settings in timed]
    client = connect()

    def reasons():
        return [client.assign(key, "u", expose=False).reason for key in keys]

    assert reasons() == ["not_started", "assigned", "override"]
    monkeypatch.setattr("assign.sdk.config.clock", lambda: time.time() + 7_200)
    assert reasons() == ["assigned", "ended", "assigned"]


def test_with_no_config_the_default_is_given_and_explained(sqlite_server, connect, relay, caplog):
    key = sqlite_server.create()["key"]
    client = connect(sqlite_server.url, "assign_revoked")
    decision = client.assign(key, "u", default="safe")
    assert (decision.group, decision.reason) == ("safe", Reason.NO_CONFIG)
    assert client.config_version is None
    assert "no config: HTTP 401, this token is unknown or revoked" in caplog.text
    assert "assign_revoked" not in caplog.text
    assert client.flush(0)  # Nothing was queued.


def test_changing_a_payload_changes_no_other_answer(sqlite_server, connect):
    groups = [group | {"payload": {"steps": [1, 2]}} for group in HALVES]
    key = sqlite_server.create(groups=groups)["key"]
    client = connect()
    payload = client.assign(key, "u").payload
    payload["steps"].append(3)
    assert client.assign(key, "u").payload == {"steps": [1, 2]}
    assert client.assign(key, "u").group == sqlite_server.groups(key, ["u"])[0]


def test_an_experiment_from_a_newer_server_spoils_only_itself(connect, relay, caplog):
    document = config(
        definition(),
        definition(key="scheme", hash_scheme="next"),
        definition(key="operator", targeting=[{"attribute": "a", "op": "next"}]),
    )
    relay.answer("/v1/config", 200, json.dumps(document).encode())
    client = connect()
    for key in ("scheme", "operator"):
        decision = client.assign(key, "u", default="safe")
        assert (decision.group, decision.reason) == ("safe", Reason.UNSUPPORTED)
    assert client.assign("checkout", "u", expose=False).reason == Reason.ASSIGNED
    assert "unknown hash scheme 'next'" in caplog.text


@pytest.mark.parametrize(
    ("settings", "field"),
    [
        ({"url": "localhost:8000"}, "url"),
        ({"url": "http://user:secret@localhost"}, "url"),
        ({"url": "http://localhost:port"}, "url"),
        ({"token": None}, "token"),
        ({"token": "a\nb"}, "token"),
        ({"poll_seconds": 0}, "poll_seconds"),
        ({"name": "x" * 201}, "name"),
    ],
)
def test_bad_settings_are_refused_when_it_is_built(settings, field):
    with pytest.raises(Invalid) as refusal:
        Client(**{"url": f"http://127.0.0.1:{free_port()}", "token": "t"} | settings)
    assert refusal.value.field == field


def test_importing_it_loads_no_heavy_library():
    program = "import sys, assign.sdk.testing; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "assign.sdk.client" in loaded
    assert not {"flask", "sqlalchemy", "numpy", "pydantic", "structlog"} & set(loaded)


def test_numpy_uuid_and_enum_values_are_read_as_what_they_are(sqlite_server, connect, relay):
    plan, seats = Enum("Plan", {"PRO": "pro"}).PRO, Enum("Seats", {"FEW": 4}, type=int).FEW
    wanted = {"paid": True, "plan": "pro", "seats": 4, "day": "2026-03-01"}
    given = {"paid": np.bool_(True), "plan": plan, "seats": seats}
    given["day"] = np.datetime64("2026-03-01")
    targeting = [{"attribute": name, "op": "in", "value": [wanted[name]]} for name in wanted]
    key = sqlite_server.create(targeting=targeting)["key"]
    client, uuid = connect(), UUID(int=7)
    for user, text in [(np.int64(4), "4"), (uuid, str(uuid)), (plan, "pro"), (seats, "4")]:
        decision = client.assign(key, user, given)
        assert decision.reason == Reason.ASSIGNED
        assert decision is client.assign(key, text, wanted)
    for user in (np.bool_(True), np.float64(4)):
        assert client.assign(key, user, given).reason == Reason.INVALID_INPUT
    client.track(np.int64(4), plan, np.float32(2), id=uuid)
    assert client.flush()
    [event] = relay.received("events")
    assert (event["id"], event["user_id"], event["name"]) == (str(uuid), "4", "pro")
    assert (event["attributes"], event["value"], client.dropped) == (wanted, 2, (0, 0))
