"""An export of ten times the exposures, against the smaller one, on each database.

The argument is the smaller number of exposures. Each size has a store and a server of its own.
"""

import sys
import tempfile
import time
from threading import Event, Thread

from benchmarks.load import quiet_logs
from tests.support.exposures import add_exposures
from tests.support.postgres import Postgres
from tests.support.servers import Server

ROUNDS = 3


def measure(database_url, count):
    """The best time in seconds, and the worker's greatest memory in megabytes."""
    with tempfile.TemporaryDirectory() as folder, Server(folder, database_url) as server:
        key = server.create()["key"]
        with server.database() as database:
            add_exposures(database, key, count)
        [worker], done, sizes = server.worker_processes(), Event(), []

        def watch_memory():
            while not done.wait(0.02):
                sizes.append(worker.memory_info().rss)

        Thread(target=watch_memory, daemon=True).start()
        seconds = min(export_seconds(server, key, count) for _ in range(ROUNDS))
        done.set()
        return seconds, max(sizes) / 1e6


def export_seconds(server, key, count):
    began = time.perf_counter()
    with server.admin.stream("GET", f"/v1/experiments/{key}/exposures", timeout=600) as export:
        lines = sum(chunk.count(b"\n") for chunk in export.iter_bytes())
    assert lines == count + 1
    return time.perf_counter() - began


def main(count):
    quiet_logs()
    postgres = Postgres()
    try:
        for name, new_url in (("SQLite", lambda: None), ("PostgreSQL", postgres.create_database)):
            (small, small_memory), (large, large_memory) = (
                measure(new_url(), size) for size in (count, 10 * count)
            )
            print(
                f"{name}: {count:,} in {small:.2f} s and {small_memory:.0f} MB; "
                f"{10 * count:,} in {large:.2f} s and {large_memory:.0f} MB; "
                f"{large / small:.1f} times as long",
                flush=True,
            )
    finally:
        postgres.remove()


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)
