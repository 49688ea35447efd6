"""`Client.assign` against Eppo and GrowthBook, with a real server behind it.

Targets: without an exposure, at most 1.15× Eppo's time; with a new exposure, written to the spool
on disk, at least 3× GrowthBook's speed.

With `--memory`, the process's memory over ten million users while the server is down.
"""

import itertools
import logging
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import psutil

from assign.sdk import Client
from benchmarks import decision, peers
from benchmarks.decision import ATTRIBUTES, TARGETING, USER_IDS
from benchmarks.load import quiet_logs
from tests.support.servers import HALVES, Server

ROUNDS = 7
MILLIONS = 10
WITH_PAYLOADS = "with-payloads"


def looking(client, key):
    assign = client.assign
    return lambda: [assign(key, user, ATTRIBUTES, expose=False).group for user in USER_IDS]


def exposing(client, user_ids):
    assign, key = client.assign, peers.KEY
    return [assign(key, user, ATTRIBUTES).group for user in user_ids]


def speed(client, spool_dir):
    best = decision.best_microseconds(
        {
            "expose=False": looking(client, peers.KEY),
            "expose=False, object payloads": looking(client, WITH_PAYLOADS),
            "eppo-server-sdk": decision.eppo(),
        }
    )
    show(best, "eppo-server-sdk")

    numbers, growthbook, clock, cpu = itertools.count(), decision.growthbook(), {}, {}
    for _ in range(ROUNDS):
        users = [f"new-{number}" for number in itertools.islice(numbers, len(USER_IDS))]
        for name, run in {
            "exposures on, new users": partial(exposing, client, users),
            "exposures on, users seen before": partial(exposing, client, users),
            "growthbook": growthbook,
        }.items():
            started, cpu_started = time.perf_counter(), time.process_time()
            millions = len(run()) / 1e6
            clock.setdefault(name, []).append((time.perf_counter() - started) / millions)
            assert client.flush(30)
            cpu.setdefault(name, []).append((time.process_time() - cpu_started) / millions)
    assert client.dropped == (0, 0)
    assert any(Path(spool_dir).glob("assign-spool-*/*.exposures")), "the spool was not on disk"
    print("The caller's time, while exposures are being sent:")
    show({name: min(times) for name, times in clock.items()}, "growthbook")
    print("The whole process's CPU time, until the server has confirmed every exposure:")
    show({name: min(times) for name, times in cpu.items()}, "growthbook")


def show(best, peer):
    for name, microseconds in best.items():
        ratio = microseconds / best[peer]
        print(
            f"{name:32}{microseconds:7.3f} µs {ratio:5.2f}× the time, {1 / ratio:5.2f}× the speed"
        )


def memory(client):
    """The worst case: the queue is full, and so is the memory of recent users."""
    process, users = psutil.Process(), (f"user-{number}" for number in itertools.count())
    start = process.memory_info().rss
    for million in range(1, MILLIONS + 1):
        for user in itertools.islice(users, 1_000_000):
            client.assign(peers.KEY, user, ATTRIBUTES)
        print(
            f"{million:3} million users: {(process.memory_info().rss - start) / 1e6:5.0f} MB more"
        )


def main():
    logging.disable()
    quiet_logs()
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        server.create(key=peers.KEY, targeting=TARGETING)
        groups = [group | {"payload": {"label": group["key"]}} for group in HALVES]
        server.create(key=WITH_PAYLOADS, targeting=TARGETING, groups=groups)
        with Client(server.url, server.service.token, spool_dir=folder) as client:
            if "--memory" in sys.argv:
                server.kill()
                memory(client)
            else:
                speed(client, folder)


if __name__ == "__main__":
    main()
