"""What an idle server's background work costs, and what a receiver that hangs delays.

Each experiment runs with a goal, a guardrail, a ramp plan and units of its own, so that every
periodic task has all of them to look at.
"""

import argparse
import statistics
import tempfile
import time
from contextlib import ExitStack, closing
from unittest.mock import patch

import psutil

from assign.services.config.transfer.config_files import ConfigFile, apply_config
from assign.services.results.compute_job import compute, read_setting
from assign.services.results.phases_and_holdouts import Address, find_subject
from assign.store.results import sums_runner
from benchmarks.load import quiet_logs
from tests.support.events import moment
from tests.support.postgres import Postgres
from tests.support.receivers import LOOPBACK, Receiver
from tests.support.servers import HALVES, Server, answer
from tests.support.stores import Store
from tests.support.waiting import eventually

HANGING_WEBHOOKS = 20
EDITS = 20
METRICS = [{"key": "buy", "role": "goal"}, {"key": "crash", "role": "guardrail"}]


def fill(store, count):
    metrics = [{"key": each["key"], "kind": "conversion", "event": each["key"]} for each in METRICS]
    common = {"status": "running", "groups": HALVES, "metrics": METRICS, "pause_on_harm": True}
    common["ramp_plan"] = "90% for a day, then 100%"
    keys = [f"experiment-{n}" for n in range(count)]
    entries = [common | {"key": key} for key in keys]
    apply_config(store.database, "test", ConfigFile(format=1, metrics=metrics, experiments=entries))
    reports = [
        {"experiment": key, "user_id": user, "group": group, "time": moment()}
        for n, key in enumerate(keys)
        for user in (f"user-{each}" for each in range(4 + n % 13))
        if (group := store.decide(user, key).group)
    ]
    for start in range(0, len(reports), 5_000):
        store.report(reports[start : start + 5_000])
    # A server would take minutes to compute them all, so one experiment's sums stand for each.
    with store.database.read() as connection:
        subject = find_subject(connection, Address("experiment", keys[0]))
        question = read_setting(connection, subject).question
    with patch.object(
        sums_runner, "run_sums", return_value=sums_runner.run_sums(store.database, question)
    ):
        for key in keys:
            compute(store.database, Address("experiment", key))


def cpu_seconds(root):
    """Of a process and all its descendants, living or gone."""
    return sum(sum(each.cpu_times()[:4]) for each in (root, *root.children(recursive=True)))


def idle_percents(roots, seconds):
    before, began = list(map(cpu_seconds, roots)), time.monotonic()
    time.sleep(seconds)
    spent = [cpu_seconds(root) - start for root, start in zip(roots, before, strict=True)]
    return [100 * each / (time.monotonic() - began) for each in spent]


def delays(server, receiver):
    """The median milliseconds of a decision and of an edit, and the slowest alert's seconds."""
    decisions, edits, asked_at = [], [], []
    receiver.received.clear()
    for n in range(EDITS):
        began = time.perf_counter()
        question = {"experiment": "experiment-0", "user_id": "user-0"}
        answer(server.service.post("/v1/assign", json=question))
        decisions.append(time.perf_counter() - began)
        began = time.perf_counter()
        asked_at.append(time.time())
        server.change("experiment-0", name=f"{began} {n}")
        edits.append(time.perf_counter() - began)
        time.sleep(0.25)
    eventually(lambda: len(receiver.received) == EDITS, 60)
    slowest = max(got.time - at for got, at in zip(receiver.received, asked_at, strict=True))
    return 1_000 * statistics.median(decisions), 1_000 * statistics.median(edits), slowest


def measure(name, url, database_process, options):
    env = {"ASSIGN_WEBHOOK_NETWORKS": LOOPBACK}
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        server = Server(folder, url, env=env)
        with closing(Store(server.data_dir, url)) as store:
            fill(store, options.experiments)
        stack.enter_context(server)
        prompt, hanging = (stack.enter_context(Receiver(each)) for each in (200, "hang"))
        answer(server.admin.post("/v1/webhooks", json={"url": prompt.url}), 201)
        time.sleep(3)  # Each task has had its first round.
        roots = [psutil.Process(server.process.pid), *database_process]
        percents = idle_percents(roots, options.seconds)
        parts = " + ".join(f"{percent:.1f}%" for percent in percents)
        print(f"{name}, idle: {parts} of a core (the server{', and PostgreSQL' * bool(url)})")
        if options.idle_only:
            return
        alone = delays(server, prompt)
        for _ in range(HANGING_WEBHOOKS):
            answer(server.admin.post("/v1/webhooks", json={"url": hanging.url}), 201)
        server.change("experiment-0", owner="Someone")
        eventually(lambda: len(hanging.received) >= HANGING_WEBHOOKS and prompt.received[EDITS:])
        labels = "a decision, ms", "an edit, ms", "the slowest alert, s"
        for label, before, after in zip(labels, alone, delays(server, prompt), strict=True):
            print(f"  {label}: {before:.1f}; beside {HANGING_WEBHOOKS} that hang, {after:.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--experiments", type=int, default=1_000)
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--database", choices=["sqlite", "postgresql"])
    parser.add_argument("--idle-only", action="store_true")
    options = parser.parse_args()
    quiet_logs()
    if options.database != "postgresql":
        measure("SQLite", None, [], options)
    if options.database != "sqlite":
        postgres = Postgres()
        try:
            measure("PostgreSQL", postgres.create_database(), [postgres.process()], options)
        finally:
            postgres.remove()


if __name__ == "__main__":
    main()
