import os
import stat
import subprocess
import sys
import tempfile
import time

import pytest

from tests.sdk.test_processes import environment, received
from tests.support.patience import patient
from tests.support.waiting import eventually


def files(spools):
    return sorted(spools.glob("assign-spool-*/*"))


@pytest.fixture
def leave(connect, relay):
    """Leaves events on disk, as a process does that ends while the server is away."""

    def events(*ids):
        client = connect()
        relay.answer("/v1/events", 503)
        for id in ids:
            client.track("u", id=id)
        client.close(timeout=0)
        relay.faults.clear()

    return events


def ids(relay):
    return [event["id"] for event in relay.received("events")]


def test_it_is_private_and_keeps_nothing_that_was_sent(connect, spools):
    client = connect()
    client.track("someone-private")
    [file] = files(spools)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file.parent, file)] == [0o700, 0o600]
    assert client.flush(20)
    assert b"someone-private" not in file.read_bytes()
    client.close()
    assert files(spools) == []


@pytest.mark.parametrize("trap", ["open to others", "link", "file"])
def test_a_folder_that_is_not_private_is_neither_read_nor_written(
    connect, relay, leave, spools, caplog, trap
):
    leave("planted")
    [planted] = files(spools)
    folder = planted.parent
    if trap == "open to others":
        folder.chmod(0o777)
    else:
        moved = folder.rename(spools / "moved")
        folder.symlink_to(moved) if trap == "link" else folder.touch()
    client = connect()
    client.track("u", id="own")
    assert client.flush(20)
    assert ids(relay) == ["own"]
    assert [path.name for path in spools.glob("*/*") if path.name != planted.name] == []
    assert caplog.text.count("kept in memory") == 1


def test_what_memory_held_at_the_close_is_counted_as_dropped(connect, relay, tmp_path):
    (tmp_path / "file").touch()
    client = connect(spool_dir=tmp_path / "file")
    relay.answer("/v1/events", 503)
    client.track("u")
    client.close(timeout=0)
    assert client.dropped.events == 1


def test_a_damaged_or_torn_line_costs_no_other(connect, relay, leave, spools):
    leave("a", "b", "c")
    [file] = files(spools)
    content = file.read_bytes().rstrip(b"\0").replace(b'{"id":"b"', b'\xff,"\0d":"b"')
    file.write_bytes(content + b'{"id":"torn","us')
    file.with_name("0-0..events").write_bytes(b"1,2\n\n")
    client = connect()
    assert client.flush(20)
    assert ids(relay) == ["a", "c"]
    assert client.dropped.events == 3
    eventually(lambda: files(spools) == [])


def test_many_files_are_shared_out_and_each_is_sent_once(connect, relay, leave, spools):
    leave("seed")
    [file] = files(spools)
    for number in range(50):
        content = file.read_bytes().replace(b"seed", b"%d" % number)
        file.with_name(f"{number}{file.name}").write_bytes(content)
    file.unlink()
    clients = [connect(), connect()]
    assert all(client.flush(20) for client in clients * 2)
    assert sorted(map(int, ids(relay))) == [*range(50)]


def test_another_server_or_store_is_sent_nothing(
    sqlite_server, spare_server, connect, relay, leave, spools
):
    leave("a")
    assert connect(sqlite_server.url, sqlite_server.service.token).flush(20)
    relay.upstream = spare_server
    other = connect()
    assert other.flush(20)
    [file] = files(spools)
    assert (ids(relay), other.dropped.events) == ([], 0)

    long_ago = time.time() - 8 * 86_400
    os.utime(file, (long_ago, long_ago))
    assert other.flush(20)
    assert (ids(relay), other.dropped.events) == ([], 1)
    eventually(lambda: files(spools) == [])


def test_the_folder_is_bounded(connect, relay, leave, spools, monkeypatch, caplog):
    monkeypatch.setattr("assign.sdk.spool.MAX_BYTES", 20_000)
    leave("a")
    relay.answer("/v1/events", 503)
    client = connect()
    client.track("u", id="b")
    assert len(files(spools)) == 1
    assert "has reached its limit" in caplog.text
    relay.faults.clear()
    assert client.flush(20)
    assert sorted(ids(relay)) == ["a", "b"]


def test_a_batch_that_keeps_failing_holds_up_no_later_one(connect, relay):
    client = connect()
    relay.faults["/v1/events"] = lambda request: (
        (500, {}, b"") if b"poison" in request.body else relay.forward(request)
    )
    client.track("u", id="poison")
    eventually(lambda: len(relay.asked("/v1/events")) >= 2)
    client.track("u", id="good")
    eventually(lambda: ids(relay) == ["good"])
    assert client.dropped.events == 0


def test_a_revoked_token_keeps_deciding_and_its_successor_sends(sqlite_server, connect, caplog):
    key = sqlite_server.create()["key"]
    made = sqlite_server.admin.post("/v1/tokens", json={"name": key, "role": "service"}).json()
    client = connect(sqlite_server.url, made["token"])
    sqlite_server.admin.delete(f"/v1/tokens/{made['id']}").raise_for_status()
    eventually(lambda: "HTTP 401" in caplog.text)
    assert client.assign(key, "u").reason == "assigned"
    client.track("u", experiment=key)
    client.close(timeout=0.1)
    assert connect(sqlite_server.url, sqlite_server.service.token).flush(20)
    assert received(sqlite_server, key).total() == 1
    assert "no pause or other change arrives" in caplog.text


def test_it_needs_nothing_that_only_posix_has(sqlite_server):
    key = sqlite_server.create()["key"]
    text = """
import os, sys, random
sys.modules["fcntl"] = sys.modules["pwd"] = None
del os.getuid, os.geteuid, os.fork, os.register_at_fork, os.lockf
from assign.sdk import Client
with Client(os.environ["URL"], os.environ["TOKEN"]) as client:
    client.track("u", experiment=os.environ["EXPERIMENT"])
"""
    command = [sys.executable, "-c", patient(text)]
    subprocess.run(command, env=environment(sqlite_server, key), check=True)
    assert received(sqlite_server, key).total() == 1


@pytest.mark.parametrize("has_home", [True, False])
def test_the_default_folder_lasts_where_it_can(connect, tmp_path, monkeypatch, has_home):
    monkeypatch.delenv("XDG_STATE_HOME")
    monkeypatch.setenv("HOME", str(tmp_path) if has_home else "nowhere")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    connect().track("u")
    assert files(tmp_path / (".local/state" if has_home else "temporary"))
