"""Decisions on one worker while it ingests, and while PostgreSQL is stopped or frozen.

Also how long a change takes to reach another replica.
"""

import itertools
import json
import statistics
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

from benchmarks.load import assign_script, put_under_load, quiet_logs
from tests.support.events import live
from tests.support.postgres import Postgres
from tests.support.servers import Server, answer
from tests.support.waiting import eventually

BATCH = 1_000
SENDERS = 4
CHANGES = 40


@contextmanager
def ingesting(server, statuses):
    """Senders that never pause, unless they are refused."""
    template = json.dumps({"events": live(BATCH, "BATCH", experiment=server.create()["key"])})
    numbers, stopping = itertools.count(), threading.Event()

    def keep_sending():
        while not stopping.is_set():
            body = template.replace("BATCH", str(next(numbers)))
            statuses.append(server.service.post("/v1/events", content=body).status_code)
            time.sleep(0.1 if statuses[-1] == 503 else 0)

    with ThreadPoolExecutor(SENDERS) as pool:
        for _ in range(SENDERS):
            pool.submit(keep_sending)
        try:
            yield
        finally:
            stopping.set()


@contextmanager
def outage(server, begin, end):
    with ingesting(server, []):
        begin()
        yield
        end()


def measure_decisions(folder, postgres, server):
    statuses, calm = [], None
    conditions = {
        "calm": nullcontext,
        "ingesting flat out": lambda: ingesting(server, statuses),
        "PostgreSQL frozen": lambda: outage(server, postgres.freeze, postgres.thaw),
        "PostgreSQL stopped": lambda: outage(server, postgres.stop, postgres.start),
    }
    for name, condition in conditions.items():
        key = server.create()["key"]
        script = assign_script(folder, server.service.token, experiment=key)
        with condition():
            load = put_under_load(server.url, script)
        calm = calm or load.rate
        print(f"{name:20}{load.rate:8,.0f}/s {load.rate / calm:5.2f}× calm, p99 {load.p99}")
        eventually(server.is_well)
        eventually(lambda: not server.metrics()["assign_spool_bytes"])
    statuses.clear()
    with ingesting(server, statuses):
        time.sleep(2)
        print(f"ingest with no decisions: {statuses.count(200) * BATCH / 2:,.0f} events/s")


def measure_spread(first, second):
    key, delays = first.create()["key"], []
    question = {"experiment": key, "user_id": "user", "expose": False}
    asker = second.service
    for turn in range(CHANGES):
        time.sleep(turn % 10 / 100)  # Out of step with the other replica's polls.
        first.change(key, name=str(turn))
        saved = time.perf_counter()
        version = answer(first.service.post("/v1/assign", json=question))["config_version"]
        while answer(asker.post("/v1/assign", json=question))["config_version"] < version:
            time.sleep(0.002)
        delays.append((time.perf_counter() - saved) * 1000)
    median, worst = statistics.median(delays), max(delays)
    print(f"a change reaches the other replica in {median:.0f} ms, and at worst {worst:.0f} ms")


def main():
    with tempfile.TemporaryDirectory() as folder, Postgres(durable=True) as postgres:
        url = postgres.create_database()
        with Server(f"{folder}/a", url) as first:
            measure_decisions(folder, postgres, first)
            with Server(f"{folder}/b", url) as second:
                measure_spread(first, second)


if __name__ == "__main__":
    quiet_logs()
    main()
