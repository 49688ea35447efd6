"""What the Node client has accepted outlives its process."""

import json
import os
import signal
import stat
from contextlib import ExitStack, closing

import pytest

from tests.sdks.js.conftest import Node
from tests.support.events import health

KILL = "process.kill(process.pid, 'SIGKILL')"
NONE_DROPPED = {"exposures": 0, "events": 0}


@pytest.fixture
def start(relay, tmp_path, monkeypatch):
    """Connects a new process, with the default spool in `tmp_path`."""

    def start(**options):
        node = started.enter_context(closing(Node()))
        node.connect(relay.url, **options)
        return node

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    with ExitStack() as started:
        yield start


def spooled(tmp_path):
    return sorted(tmp_path.glob("assign-js-spool-*/*"))


def kill(node, code, given=None):
    node.start(f"{code}; {KILL}", given)
    assert node.process.wait(60) == -signal.SIGKILL


def names(relay):
    return sorted(event["name"] for event in relay.received("events"))


def test_a_sibling_sends_what_a_killed_process_had_accepted(sqlite_server, relay, start, tmp_path):
    key, killed = sqlite_server.create()["key"], start()
    sibling = start()
    # More batches than are taken over at a time, and a run that is not written one by one.
    code = """
        for (let n = 0; n < 20; n++) client.track("ann", "big", { payload: "x".repeat(3e5) });
        for (let n = 0; n < 250; n++) client.assign(given, n);
        await null;
        client.track("ann", "last");
        client.assign(given, "ann")
    """
    relay.answer("/v1/events", 200, b'{"rejected": []}')
    kill(killed, code, key)

    assert sibling.value("client.flush(60)")
    sent = [
        event for each in relay.asked("/v1/events") for event in json.loads(each.body)["events"]
    ]
    assert sorted({event["id"]: event["name"] for event in sent}.values()) == ["big"] * 20 + [
        "last"
    ]
    assert sum(health(sqlite_server, key)["users"].values()) == 251
    assert not spooled(tmp_path)


def test_what_waits_at_a_close_during_an_outage_goes_as_the_same_batch(
    sqlite_server, relay, start, tmp_path
):
    key, node = sqlite_server.create()["key"], start()
    for kind in ("events", "exposures"):
        relay.answer(f"/v1/{kind}", 503)
    code = "client.assign(given, 'ann'); for (const name of 'ab') client.track('ann', name)"
    node.run(f"{code}; await client.close(0.05)", key)
    assert node.value("client.dropped") == NONE_DROPPED
    files = spooled(tmp_path)
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (files[0].parent, *files)]
    assert modes == [0o700, 0o600, 0o600]

    relay.faults.clear()
    node.connect(relay.url)
    node.run("await client.close(60)")
    assert sum(health(sqlite_server, key)["users"].values()) == 1
    [body] = {each.body for each in relay.asked("/v1/events")}
    assert [event["name"] for event in json.loads(body)["events"]] == ["a", "b"]
    assert not spooled(tmp_path)


def test_damage_stops_nothing_and_what_is_anothers_is_left(relay, start, tmp_path):
    kill(start(), "client.track('ann', 'whole')")
    [left] = spooled(tmp_path)
    line, (since, holder, store, kind) = left.read_text(), left.name.split(".")
    left.write_text(f"\0\0\n{line}{line[:20]}")
    others = {
        left.with_name(left.name.replace(store, "another")),
        # This process lives, so its file is not taken.
        left.with_name(f"{since}.{holder.split('-')[0]}-{os.getpid()}-x.{store}.{kind}"),
    }
    for path in others:
        path.write_text(line.replace("whole", "theirs"))

    node = start()
    assert node.value("client.flush(60)")
    assert names(relay) == ["whole"]
    assert node.value("client.dropped.events") == 1
    assert set(spooled(tmp_path)) == others

    left.parent.chmod(0o750)
    node.run("client.track('ann', 'unwritten')")
    assert set(spooled(tmp_path)) == others
    assert "kept in memory" in node.log()
    assert node.value("client.flush(60)")
    assert names(relay) == ["unwritten", "whole"]
