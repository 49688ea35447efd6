"""An export of ten times the exposures, against the smaller one, on each database.

The argument is the smaller number of exposures. Each size has a store and a server of its own.
They take turns: in each round the larger is exported once, and the smaller five times before and
five times after, so that both meet the same machine for as long.
"""

import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from threading import Event, Thread

from benchmarks.load import quiet_logs
from tests.support.exposures import add_exposures
from tests.support.postgres import Postgres
from tests.support.servers import Server

ROUNDS = 3


class Exporter:
    def __init__(self, server, count):
        self.server, self.count, self.key = server, count, server.create()["key"]
        with server.database() as database:
            add_exposures(database, self.key, count)
        [self.worker], self.megabytes = server.worker_processes(), 0

    def seconds(self, times=1):
        return sum(export_seconds(self.server, self.key, self.count) for _ in range(times))


def measure(new_url, count):
    """Of the round with the median ratio, both times, and each worker's greatest memory."""
    with ExitStack() as stack:
        folder, done = stack.enter_context(tempfile.TemporaryDirectory()), Event()
        small, large = (
            Exporter(stack.enter_context(Server(f"{folder}/{size}", new_url())), size)
            for size in (count, 10 * count)
        )

        def watch_memory():
            while not done.wait(0.02):
                for each in (small, large):
                    each.megabytes = max(each.megabytes, each.worker.memory_info().rss / 1e6)

        watcher = Thread(target=watch_memory)
        watcher.start()
        stack.callback(watcher.join)
        stack.callback(done.set)
        small.seconds()  # The first loads code.
        rounds = []
        for _ in range(ROUNDS):
            before, long, after = small.seconds(5), large.seconds(), small.seconds(5)
            rounds.append((long / (short := (before + after) / 10), short, long))
        ratio, short, long = statistics.median_high(rounds)
    return (
        f"{count:,} in {short:.2f} s and {small.megabytes:.0f} MB; "
        f"{10 * count:,} in {long:.2f} s and {large.megabytes:.0f} MB; {ratio:.1f} times as long"
    )


def export_seconds(server, key, count):
    began = time.perf_counter()
    with server.admin.stream("GET", f"/v1/experiments/{key}/exposures", timeout=600) as export:
        lines = sum(chunk.count(b"\n") for chunk in export.iter_bytes())
    assert lines == count + 1
    return time.perf_counter() - began


def main(count):
    quiet_logs()
    with Postgres() as postgres:
        for name, new_url in (("SQLite", lambda: None), ("PostgreSQL", postgres.create_database)):
            print(f"{name}: {measure(new_url, count)}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 30_000)
