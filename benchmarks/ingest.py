"""Durable `POST /v1/events`, against release 0.1.0 in the same run.

Today's times include the work that it puts off: letting go of every event, and deleting those
that are in no sample.

fan-out  events that name no experiment, with 100 running and each user in about 10
named    events that name their experiment
pause    how long a pause takes while two workers file each event in 200 experiments
growth   the time and memory of ten times the events, all of them held at once
"""

import argparse
import json
import random
import statistics
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import httpx

from assign.server.worker import Worker
from assign.services.ingest.held_events import Holder
from assign.settings import Settings
from benchmarks.soak.oracle import group_of
from tests.support.events import moment, received, sample
from tests.support.postgres import Postgres
from tests.support.release import RELEASE_COMMIT, unpack_release
from tests.support.servers import ASSIGN, HALVES, Server, answer

BATCH = 1_000
DETAILS = {
    "attributes": {"country": "US", "plan": "pro"},
    "payload": {"items": 3, "coupon": "WELCOME", "path": "/checkout/done"},
}


class Bench:
    """A new store with a server, of today or of the release."""

    def __init__(self, server):
        self.server, self.is_release, self.users = server, server.program != ASSIGN, 1
        token = server.cli("token", "create", "bench", "--role", "admin").stdout.strip()
        headers = {"Authorization": f"Bearer {token}"}
        server.admin = httpx.Client(base_url=server.url, headers=headers, timeout=120)
        self.post = server.admin.post

    def prepare(self, experiments, users, traffic=100):
        """The release needs no exposures: it files an event wherever the hash enrols its user."""
        self.users, exposures, now = users, [], moment()
        for number in range(experiments):
            new = {"key": f"e{number}", "status": "running", "groups": HALVES, "traffic": traffic}
            saved = answer(self.post("/v1/experiments", json=new), 201)
            exposures += [
                {"experiment": new["key"], "user_id": f"user-{n}", "group": group, "time": now}
                for n in range(0 if self.is_release else users)
                if (group := group_of(saved, f"user-{n}"))
            ]
        for start in range(0, len(exposures), 10_000):
            body = {"exposures": exposures[start : start + 10_000]}
            assert not answer(self.post("/v1/exposures", json=body))["rejected"]

    def body(self, **fields):
        now = moment()
        events = [
            {
                "id": f"{random.getrandbits(128):032x}",
                "user_id": f"user-{random.randrange(self.users)}",
                "time": now,
                "name": "purchase",
                "value": round(random.lognormvariate(3, 1), 2),
            }
            | fields
            for _ in range(BATCH)
        ]
        return json.dumps({"events": events})

    def send(self, body):
        start = time.perf_counter()
        assert answer(self.post("/v1/events", content=body))["accepted"] == BATCH
        return time.perf_counter() - start

    def memory(self):
        return max(each.memory_info().rss for each in self.server.worker_processes()) / 1e6

    def deferred(self):
        """Seconds. It ends the server, whose hold would take a quarter of an hour."""
        assert received(sample(self.server, "e0"))
        self.server.stop()
        if self.is_release:
            return 0
        worker = Worker(
            Settings(data_dir=self.server.data_dir, database_url=self.server.database_url)
        )
        with closing(worker.database):
            holder = Holder(worker.database, worker.config, worker.filing, seconds=-10)
            worker.timelines.get(worker.config.current, worker.config.current.experiments)
            start = time.perf_counter()
            holder.let_go()
            holder.sweep()
            return time.perf_counter() - start


def compare(name, new_bench, events, setting, **fields):
    """The two take turns, a batch each, so that both meet the same machine."""
    with new_bench() as ours, new_bench(release=True) as theirs:
        seconds = {ours: 0, theirs: 0}
        for bench in seconds:
            bench.prepare(**setting)
        for _ in range(events // BATCH):
            body = ours.body(**fields)
            for bench in seconds:
                seconds[bench] += bench.send(body)
        deferred = ours.deferred()
        new, old = seconds[ours] + deferred, seconds[theirs] + theirs.deferred()
    print(
        f"{name}: {old / new:.2f}× the rate of {RELEASE_COMMIT} ({events / new:,.0f} against "
        f"{events / old:,.0f} events/s; {deferred / new:.0%} of the time is deferred)"
    )


def fan_out(new_bench, events):
    setting = {"experiments": 100, "users": events // 10, "traffic": 10}
    compare("fan-out", new_bench, events, setting)


def named(new_bench, events):
    setting = {"experiments": 1, "users": events // 10}
    compare("named", new_bench, events, setting, experiment="e0")
    compare("named, with details", new_bench, events, setting, experiment="e0", **DETAILS)


def pause(new_bench, events):
    with new_bench(workers=2) as bench, ThreadPoolExecutor(4) as pool:
        bench.prepare(experiments=200, users=100)
        stopping, waits = threading.Event(), []

        def keep_sending():
            while not stopping.is_set():
                bench.send(bench.body())

        senders = [pool.submit(keep_sending) for _ in range(4)]
        for revision in range(1, 2 + events // 5_000):
            time.sleep(0.2)
            change = {"revision": revision, "status": "paused" if revision % 2 else "running"}
            start = time.perf_counter()
            answer(bench.server.admin.patch("/v1/experiments/e1", json=change))
            waits.append(time.perf_counter() - start)
        stopping.set()
        for sender in senders:
            sender.result()
    median = statistics.median(waits)
    print(f"pause: the slowest of {len(waits)} took {max(waits):.2f} s, the median {median:.2f} s")


def growth(new_bench, events):
    """The two take turns, one batch against ten."""
    with new_bench() as small, new_bench() as large:
        seconds = {small: 0, large: 0}
        for bench in seconds:
            bench.prepare(experiments=1, users=10_000)
        for _ in range(events // BATCH):
            for bench in (small, *[large] * 10):
                seconds[bench] += bench.send(bench.body())
        memory, more_memory = (bench.memory() for bench in seconds)
        short, long = (sent + bench.deferred() for bench, sent in seconds.items())
    print(
        f"growth: {10 * events:,} events take {long / short:.1f}× the time of {events:,} "
        f"({long:.1f} against {short:.1f} s), in {more_memory:.0f} against {memory:.0f} MB"
    )


CASES = {"fan-out": fan_out, "named": named, "pause": pause, "growth": growth}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", choices=CASES, action="append")
    size = "in whole batches of 1,000; `pause` pauses or resumes once for every 5,000"
    parser.add_argument("--events", type=int, default=100_000, help=size)
    parser.add_argument("--postgresql", action="store_true")
    arguments = parser.parse_args()
    if arguments.events < BATCH or arguments.events % BATCH:
        parser.error(f"--events must be a multiple of {BATCH:,}")
    random.seed(1)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        assert unpack_release(folder), f"git's history must have {RELEASE_COMMIT}"
        postgres = arguments.postgresql and stack.enter_context(Postgres(durable=True))

        @contextmanager
        def new_bench(release=False, workers=1):
            url = postgres.create_database() if postgres else None
            program = str(folder / "assign") if release else ASSIGN
            with Server(tempfile.mkdtemp(dir=folder), url, workers, program=program) as server:
                bench = Bench(server)
                with closing(server.admin):
                    time.sleep(0.3)  # For its workers to learn of the token.
                    yield bench

        for name in arguments.only or CASES:
            start = time.perf_counter()
            CASES[name](new_bench, arguments.events)
            print(f"  (the case took {time.perf_counter() - start:.0f} s)", flush=True)


if __name__ == "__main__":
    main()
