import os
import socket
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from tests.support.findings import health, sampled
from tests.support.patience import patient
from tests.support.waiting import eventually

START = """
import multiprocessing, os, signal, sys, time
from assign.sdk import Client
KEY = os.environ["EXPERIMENT"]
client = Client(os.environ["URL"], os.environ["TOKEN"], poll_seconds=0.05)
"""


def environment(server, key):
    return os.environ | {"URL": server.url, "TOKEN": server.service.token, "EXPERIMENT": key}


def program(server, key, text):
    return subprocess.Popen(
        [sys.executable, "-c", patient(START) + text],
        env=environment(server, key),
        stdout=subprocess.PIPE,
        text=True,
    )


def received(server, key):
    return Counter({group: each["received"] for group, each in sampled(server, key).items()})


@contextmanager
def shop(server, key):
    """Two preloaded gunicorn workers with threads. Leaving stops them with SIGTERM."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = f"--preload --workers 2 --threads 2 --bind fd://{listener.fileno()}".split()
        command = [sys.executable, "-m", "gunicorn", "--no-control-socket", *options, "shop:app"]
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with (
            subprocess.Popen(
                command,
                cwd=Path(__file__).with_name("apps"),
                env=environment(server, key),
                pass_fds=[listener.fileno()],
            ) as gunicorn,
            httpx.Client(
                base_url=url, headers={"connection": "close"}, timeout=30, verify=False
            ) as http,
        ):
            try:
                yield http
            finally:
                gunicorn.terminate()


def test_both_children_see_a_pause_and_a_queued_event_is_sent_once(sqlite_server, relay):
    key = sqlite_server.create()["key"]
    relay.service = sqlite_server.service
    forking = """
client.track("parent", experiment=KEY)
for _ in range(2):
    if os.fork() == 0:
        signal.alarm(20)
        os.write(1, b"forked\\n")
        while client.assign(KEY, "u", expose=False).reason != "paused":
            time.sleep(0.01)
        os.write(1, b"paused\\n")
        sys.exit()
os.wait(), os.wait()
"""
    with program(relay, key, forking) as process:
        assert [process.stdout.readline() for _ in range(2)] == ["forked\n"] * 2
        sqlite_server.change(key, status="paused")
        assert process.stdout.read() == "paused\n" * 2
    assert len(relay.received("events")) == 1


@pytest.mark.parametrize(
    "ending",
    [
        "client.track('u', experiment=KEY)",
        "client.track('u', experiment=KEY); raise SystemExit(3)",
        "multiprocessing.get_context('fork').Process("
        "target=client.track, args=['u'], kwargs={'experiment': KEY}).start()",
        "signal.signal(signal.SIGTERM, lambda *_: (client.close(), os._exit(0)))\n"
        "client.track('u', experiment=KEY); signal.raise_signal(signal.SIGTERM)",
    ],
    ids=["return", "exit", "multiprocessing", "signal handler"],
)
def test_the_queue_is_flushed_when_the_process_ends(sqlite_server, ending):
    key = sqlite_server.create()["key"]
    program(sqlite_server, key, ending).communicate(timeout=30)
    assert received(sqlite_server, key).total() == 1


def test_a_server_that_never_answers_holds_up_neither_start_nor_exit():
    text = """
import sys
from assign.sdk import Client, transport
transport.TIMEOUT_SECONDS = 3600
client = Client(sys.argv[1], "token", start_timeout=0.05)
client.track("u")
client.close(timeout=0.05)
print(client.assign("checkout", "u").reason, client.dropped.events)
"""
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = f"http://127.0.0.1:{mute.getsockname()[1]}"
        done = subprocess.run(
            [sys.executable, "-c", text, url], capture_output=True, text=True, timeout=30
        )
    assert done.stdout == "no_config 0\n"
    assert "Unsent events stay on disk for another process or the next start: 1" in done.stderr


def test_a_gunicorn_app_outlives_a_killed_server(spare_server):
    key, users = spare_server.create()["key"], [f"user-{number}" for number in range(150)]
    expected = spare_server.groups(key, users)
    with shop(spare_server, key) as http, ThreadPoolExecutor(4) as pool:

        def buy(some):
            return list(pool.map(lambda user: http.post(f"/buy/{user}").json()["group"], some))

        served = buy(users[:50])
        spare_server.kill()
        try:
            served += buy(users[50:100])
        finally:
            spare_server.start()
        served += buy(users[100:])
        assert served == expected

        spare_server.change(key, status="paused")
        paused = set()

        def both_workers_are_paused():
            looks = pool.map(lambda _: http.get("/look").json(), range(8))
            paused.update(look["pid"] for look in looks if look["reason"] == "paused")
            return len(paused) == 2

        eventually(both_workers_are_paused)

    spare_server.change(key, status="running")
    assert received(spare_server, key) == Counter(expected + spare_server.groups(key, ["master"]))
    assert health(spare_server, key)["users"] == Counter(expected)

    def closed_processes():
        shops = [each for each in health(spare_server, key)["clients"] if each["name"] == "shop"]
        return sum(each["processes"] for each in shops if each["state"] == "closed")

    eventually(lambda: closed_processes() == 3)
