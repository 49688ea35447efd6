"""Backing up, erasing from and moving a SQLite store, each against the least that the job takes.

The store has EXPOSURES exposures, and a sampled event for every ten of them.
"""

import argparse
import os
import shutil
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path
from subprocess import DEVNULL

import psutil
import psycopg
import structlog

from assign.services.data.backups import back_up
from assign.services.data.erasures import NewErasure, erase_user
from assign.store.data import transfer
from assign.store.database import Database
from assign.store.migrate import migrate
from tests.support.events import backfill
from tests.support.exposures import add_exposures
from tests.support.postgres import Postgres
from tests.support.servers import ASSIGN
from tests.support.stores import Store


def fill(store, exposures):
    store.create(samplers=[{"key": "uniform", "kind": "uniform"}])
    store.expose(["first"], "2026-01-01T00:00:00Z")
    add_exposures(store.database, "checkout", exposures, "-of-the-shop")
    events = backfill("checkout", exposures // 10, days=exposures // 15_000 + 1)
    for start in range(0, len(events), 10_000):
        store.send(events[start : start + 10_000])


def copy_file(path):
    with path.open("rb") as source, path.with_suffix(".copy").open("wb") as target:
        shutil.copyfileobj(source, target)
        os.fsync(target.fileno())


def vacuum(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("VACUUM")


def bare_copy(path, url):
    """The large tables, unchecked."""
    with closing(sqlite3.connect(path)) as source, psycopg.connect(url) as target:
        for table in transfer.every_table():
            if table.name in ("first_exposures", "events", "reservoir_parts"):
                with target.cursor().copy(f"COPY {table.name} FROM STDIN") as stream:
                    for row in source.execute(f"SELECT * FROM {table.name}"):
                        stream.write_row(row)


def move(folder, url):
    env = {"ASSIGN_DATA_DIR": str(folder)}
    process, peak = psutil.Popen([ASSIGN, "store", "move", url], env=env, stderr=DEVNULL), 0
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    assert process.returncode == 0
    print(f"the move's peak memory is {peak / 1e6:.0f} MB")


def compare(name, ours, peer_name, peer):
    seconds = []
    for work in (peer, ours):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    least, taken = seconds
    print(f"{name:8}{taken / least:5.1f}× {peer_name} ({taken:.2f} against {least:.2f} s)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("exposures", type=int, nargs="?", default=1_000_000)
    exposures = parser.parse_args().exposures
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    with tempfile.TemporaryDirectory() as name, Postgres(durable=True) as postgres:
        folder = Path(name)
        path, store = folder / "assign.db", Store(folder)
        fill(store, exposures)
        print(f"{exposures:,} exposures, {path.stat().st_size / 1e6:.0f} MB")
        compare(
            "backup",
            lambda: back_up(store.settings, folder / "backup.db"),
            "a synced file copy",
            lambda: copy_file(path),
        )
        compare(
            "erase",
            lambda: erase_user(store.worker, "benchmark", NewErasure(user_id="user-7")),
            "VACUUM",
            lambda: vacuum(path),
        )
        empty, migrated = postgres.create_database(), postgres.create_database()
        with closing(Database(migrated)) as database:
            migrate(database)
        compare("move", lambda: move(folder, empty), "COPY", lambda: bare_copy(path, migrated))
        store.close()


if __name__ == "__main__":
    main()
