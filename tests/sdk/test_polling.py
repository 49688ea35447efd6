import json
import os
import sqlite3
import stat
import threading
import time
from contextlib import closing

import pytest

from assign.sdk import Reason
from tests.support.ports import free_port
from tests.support.waiting import eventually


def logged(caplog):
    """By the SDK. What other tests left behind may log at any time."""
    return [record for record in caplog.records if record.name == "assign.sdk"]


def errors(caplog):
    return [record.getMessage() for record in logged(caplog) if record.levelname == "ERROR"]


def reason(client, key):
    return client.assign(key, "u", expose=False).reason


def test_polls_with_an_etag_and_follows_a_change(sqlite_server, connect, relay, caplog):
    key = sqlite_server.create()["key"]
    client = connect()
    relay.await_polls()
    assert [poll.status for poll in relay.asked("/v1/config")[:3]] == [200, 304, 304]
    sqlite_server.change(key, status="paused")
    eventually(lambda: reason(client, key) == Reason.PAUSED)
    relay.await_polls()
    assert not logged(caplog)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda headers, body: (200, headers | {"content-length": len(body)}, body[:-9]),
        lambda headers, body: (200, headers, body[:-9]),
        lambda headers, body: (200, headers, b"[]"),
        lambda headers, body: (200, headers, body.replace(b'"format":1', b'"format":2', 1)),
        lambda headers, body: (500, headers, body),
        lambda headers, body: None,
    ],
    ids=["cut off", "half a document", "other JSON", "newer format", "500", "hung up"],
)
def test_a_failed_download_keeps_the_config_and_the_etag(
    sqlite_server, connect, relay, caplog, spoil
):
    key = sqlite_server.create()["key"]
    client = connect()
    relay.await_polls(1)
    etag = relay.asked("/v1/config")[-1].headers["if-none-match"]
    relay.faults["/v1/config"] = lambda request: spoil(*relay.forward(request)[1:])
    relay.await_polls(1)
    sqlite_server.change(key, status="paused")
    relay.await_polls()
    assert reason(client, key) == Reason.ASSIGNED
    assert relay.asked("/v1/config")[-1].headers["if-none-match"] == etag
    assert caplog.text.count("Config poll failed") == 1
    relay.faults.clear()
    eventually(lambda: reason(client, key) == Reason.PAUSED)


def test_a_redirect_is_not_followed(connect, relay, caplog):
    for path in ("/v1/config", "/v1/events"):
        relay.answer(path, 307, location=f"{relay.url}/elsewhere")
    client = connect()
    client.track("u")
    assert not client.flush(0.1)
    assert "a redirect, which is not followed" in caplog.text
    assert not relay.asked("/elsewhere")


def test_a_path_in_the_url_is_kept(connect, relay):
    connect(f"{relay.url}/behind/proxy/")
    assert relay.asked("/behind/proxy/v1/config")


def test_starts_from_a_saved_config(sqlite_server, connect, tmp_path):
    key, path = sqlite_server.create()["key"], tmp_path / "new" / "config.json"
    connect(snapshot_path=path).close()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    offline = connect(f"http://127.0.0.1:{free_port()}", snapshot_path=path)
    users = list(range(50))
    groups = [offline.assign(key, user, expose=False).group for user in users]
    assert groups == sqlite_server.groups(key, users)


def test_a_damaged_saved_config_is_replaced(connect, tmp_path, caplog):
    path = tmp_path / "config.json"
    path.write_text('{"format": 1, "experi')
    client = connect(snapshot_path=path)
    assert "is of no use" in caplog.text
    assert json.loads(path.read_text())["config_version"] == client.config_version


def test_a_failed_save_leaves_the_old_file(sqlite_server, connect, tmp_path, monkeypatch, caplog):
    key, path = sqlite_server.create()["key"], tmp_path / "config.json"
    client = connect(snapshot_path=path)
    before = path.read_bytes()

    def disk_full(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", disk_full)
    sqlite_server.change(key, status="paused")
    eventually(lambda: "could not be saved" in caplog.text)
    assert reason(client, key) == Reason.PAUSED
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_a_replica_that_lags_causes_no_flapping_or_alarm(sqlite_server, connect, relay, caplog):
    key = sqlite_server.create()["key"]
    old = sqlite_server.service.get("/v1/config")
    sqlite_server.change(key, status="paused")
    client = connect()
    relay.answer("/v1/config", 200, old.content, etag=old.headers["etag"])
    relay.await_polls(5)
    assert reason(client, key) == Reason.PAUSED
    assert not logged(caplog)
    # Nor does a replica that lags because it has lost the database.
    relay.answer(f"/v1/config/known?config_version={client.config_version}", 503)
    relay.await_polls()
    assert reason(client, key) == Reason.PAUSED
    assert not errors(caplog)


@pytest.mark.parametrize("is_changed_afterwards", [False, True])
def test_a_restored_store_is_noticed(spare_server, connect, relay, caplog, is_changed_afterwards):
    relay.upstream, key = spare_server, spare_server.create()["key"]
    file = spare_server.data_dir / "assign.db"
    with closing(sqlite3.connect(file)) as live, closing(sqlite3.connect(":memory:")) as backup:
        live.backup(backup)
        lost = spare_server.create()["key"]
        client = connect()
        client.assign(key, "u")
        assert client.flush()
        relay.answer("/v1/config", 503)
        backup.backup(live)
    if is_changed_afterwards:
        spare_server.create()
    relay.faults.clear()
    eventually(lambda: errors(caplog))
    relay.await_polls()
    [error] = errors(caplog)
    assert "restored from a backup" in error
    assert reason(client, lost) == Reason.UNKNOWN_EXPERIMENT
    client.assign(key, "u")  # The store has lost this exposure too.
    assert client.flush()
    assert len(relay.received("exposures")) == 2


def test_another_store_is_noticed_and_gets_no_old_records(
    sqlite_server, spare_server, connect, relay, caplog
):
    key = sqlite_server.create()["key"]
    spare_server.create(key=key)
    client = connect()
    relay.answer("/v1/events", 503)
    relay.answer("/v1/exposures", 503)
    client.assign(key, "old")
    client.track("old")
    relay.upstream = spare_server
    eventually(lambda: errors(caplog))
    assert "another store" in errors(caplog)[0]
    client.track("new")
    relay.faults.clear()
    assert client.flush()
    assert [event["user_id"] for event in relay.received("events")] == ["new"]
    assert relay.received("exposures") == []
    assert client.dropped == (1, 1)
    assert "these records were made for store" in caplog.text


def test_refresh_brings_a_change_and_only_success_resets_the_age(sqlite_server, connect, relay):
    key = sqlite_server.create()["key"]
    client = connect(poll_seconds=60)
    sqlite_server.change(key, status="paused")
    relay.answer("/v1/config", 503)
    before = client.config_age
    assert not client.refresh()
    assert client.config_age > before
    assert reason(client, key) == Reason.ASSIGNED
    relay.faults.clear()
    asked = time.time()
    assert client.refresh()
    assert client.config_age <= time.time() - asked + 0.01
    assert reason(client, key) == Reason.PAUSED


def test_a_server_that_hangs_holds_up_one_decision_only(sqlite_server, connect, relay):
    key, answer = sqlite_server.create()["key"], threading.Event()
    client = connect(poll_seconds=60, max_config_age=0.001, start_timeout=0.3)
    assert client.refresh(20)
    relay.faults["/v1/config"] = lambda request: answer.wait(60) and None
    started = time.monotonic()
    for _ in range(100):
        time.sleep(0.002)
        assert reason(client, key) == Reason.ASSIGNED
    assert 0.3 < time.monotonic() - started < 15
    answer.set()
