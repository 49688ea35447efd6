"""What the client reports beside a plain exposure, and what its callbacks get."""

import pytest

from assign.errors import Invalid
from tests.support.servers import answer, unique


def test_callbacks_get_what_is_sent_and_cannot_change_it(sqlite_server, connect, relay):
    holdout = unique()
    answer(sqlite_server.admin.post("/v1/holdouts", json={"key": holdout, "traffic": 40}), 201)
    settings = {"unit": "account", "segments": ["country"], "holdout": holdout}
    keys = [sqlite_server.create(**settings)["key"] for _ in range(2)]
    exposures, events = [], []
    client = connect(on_exposure=exposures.append, on_event=events.append)
    held_out = set()
    for user in [*range(40), *range(40)]:
        attributes = {"account": f"a{user}", "country": "NO", "email": "private"}
        if {client.assign(key, user, attributes).reason for key in keys} == {"holdout"}:
            held_out.add(str(user))
    client.assign(keys[0], "only looked at", {"account": "b"}, expose=False)
    client.track(1, "purchase", 5, payload={"z": 1, "a": {2}})
    assert client.flush()
    assert (exposures, events) == (relay.received("exposures"), relay.received("events"))
    assert client.dropped == (0, 0)

    members = [each for each in exposures if "holdout" in each]
    assert (len(members), len(exposures)) == (40, 40 + 2 * (40 - len(held_out)))
    assert {each["user_id"] for each in members if each["group"] == "held_out"} == held_out
    assert {tuple(sorted(each["attributes"])) for each in exposures} == {
        ("account",),
        ("account", "country"),
    }
    stored = sqlite_server.admin.get(f"/v1/holdouts/{holdout}/exposures").text
    assert (stored.count("held_out"), stored.count("included")) == (
        len(held_out),
        40 - len(held_out),
    )


def test_a_callback_that_fails_costs_nothing(sqlite_server, connect, relay, caplog):
    def fail(record):
        record.clear()
        raise OSError("the broker is away")

    key = sqlite_server.create()["key"]
    client = connect(on_exposure=fail, on_event=fail)
    assert client.assign(key, "ann").reason == "assigned"
    client.track("ann", "purchase")
    assert client.flush()
    assert [relay.received(kind)[0]["user_id"] for kind in ("exposures", "events")] == ["ann"] * 2
    assert client.dropped == (0, 0)
    assert "the broker is away" in caplog.text

    async def never_awaited(record):
        pass

    with pytest.raises(Invalid, match="on_event"):
        connect(on_event=never_awaited)
