import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import psycopg
import pytest

from assign.errors import Unavailable
from assign.server.download_files import SMALL_BYTES
from assign.services.ingest.exposure_exports import PAGE_ROWS
from tests.support.events import (
    GROUPS,
    backfill,
    formula_ids,
    health,
    live,
    received,
    sample,
    sampled_ids,
    samplers,
    send,
)
from tests.support.exposures import add_exposures
from tests.support.faults import freeze, full_disk, thaw
from tests.support.servers import answer
from tests.support.waiting import eventually


@contextmanager
def sql(server):
    with psycopg.connect(server.database_url, autocommit=True) as connection:
        yield connection.execute


def holds_up_another(execute):
    query = "SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"
    return execute(f"{query} AND NOT granted").fetchone()


@contextmanager
def gate(server, table, at_commit=False):
    """Holds up whoever inserts into the table. Leaving opens it, and waits for their commit."""
    with sql(server) as execute:
        execute(
            "SELECT pg_advisory_lock(1);"
            "CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0 AS "
            "'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END';"
            f"CREATE CONSTRAINT TRIGGER gate AFTER INSERT ON {table} "
            f"{'INITIALLY DEFERRED' if at_commit else ''} FOR EACH ROW EXECUTE FUNCTION gate()"
        )
        try:
            yield execute
        finally:
            execute("SELECT pg_advisory_unlock_all(); DROP FUNCTION gate CASCADE")


@contextmanager
def turnstile(server, table):
    """Holds up the table's users. The function that it gives lets each have one transaction."""
    lock = f"BEGIN; LOCK TABLE {table}"
    queued = "SELECT 1 FROM pg_locks WHERE mode = 'AccessExclusiveLock' AND NOT granted"
    with ThreadPoolExecutor(1) as pool, sql(server) as holder, sql(server) as successor:

        def turn():
            nonlocal holder, successor
            taking = pool.submit(successor, lock)
            eventually(lambda: holder(queued).fetchone())
            holder("COMMIT")
            taking.result()
            holder, successor = successor, holder

        holder(lock)
        yield turn


@contextmanager
def frozen_database(cluster):
    cluster.postgres.freeze()
    try:
        yield
        # A worker that had yet to give up could do so just after it had passed for well.
        for replica in cluster.replicas:
            eventually(partial(replica.every_worker_says, lambda said: said["problems"]))
    finally:
        cluster.postgres.thaw()
    for replica in cluster.replicas:
        eventually(replica.is_well)


def decide(server, key, user="user"):
    return server.service.post("/v1/assign", json={"experiment": key, "user_id": user})


def test_replicas_that_start_at_once_make_one_store(replicas):
    assert sum(replica.output().count("ASSIGN_TOKEN=") for replica in replicas) == 1
    assert len({answer(r.service.get("/v1/config"))["store_id"] for r in replicas}) == 1
    assert [line for r in replicas for line in r.log() if line["level"] == "error"] == []


def test_a_change_at_one_is_served_by_the_other(replicas):
    first, second = replicas
    key = second.create()["key"]
    first.settle()
    second.change(key, status="paused")
    first.settle()
    assert answer(decide(first, key))["reason"] == "paused"


def test_racing_replicas_keep_one_servers_samples_and_never_deadlock(cluster, replicas):
    keys = [replicas[0].create(samplers=samplers(10))["key"] for _ in range(3)]
    replicas[1].settle()
    events = [event for key in keys for event in backfill(key, 500)]
    random.Random(1).shuffle(events)
    batches = [events[start : start + 60] for start in range(0, len(events), 60)]

    def deliver(number):
        """Each batch goes to both replicas, in opposite orders."""
        service, batch = replicas[number % 2].service, batches[number // 2][:: -1 + number % 2 * 2]
        fields = ("experiment", "user_id", "group", "time")
        exposures = [{name: event[name] for name in fields} for event in batch]
        answer(service.post("/v1/exposures", json={"exposures": exposures}))
        return send(service, batch)["accepted"]

    with ThreadPoolExecutor(6) as pool:
        accepted = pool.map(deliver, range(2 * len(batches)))
        for turn in range(6):
            replicas[1].change(keys[turn % 3], name=str(turn))
        assert set(accepted) == {60}
    for key in keys:
        own = {g: [e for e in backfill(key, 500) if e["group"] == g] for g in GROUPS}
        for kind in ("uniform", "weighted", "recent", "users"):
            found = sample(replicas[0], key, kind)
            assert received(found) == 500
            assert sampled_ids(found) == {
                g: formula_ids(found["seed"], kind, 10, own[g]) for g in own
            }
    assert "deadlock" not in cluster.postgres.log()


def test_a_frozen_replicas_locks_are_taken_from_it(replicas):
    other, frozen = replicas
    key = frozen.create()["key"]
    batch = live(10, experiment=key)
    report = partial(frozen.service.post, "/v1/events", json={"events": batch})
    with ThreadPoolExecutor() as pool, gate(frozen, "event_batches") as execute:
        # It is caught in the middle of a batch, holding the lock that every edit needs.
        sending = pool.submit(report)
        eventually(lambda: holds_up_another(execute))
        freeze(workers := frozen.worker_processes())
        try:
            execute("SELECT pg_advisory_unlock_all()")
            assert other.change(key, name="changed")["name"] == "changed"
        finally:
            thaw(workers)
        assert sending.result().status_code == 503
    eventually(lambda: other.log("abandoned_transaction_ended"))
    # If it was frozen while it connected, it takes the database for silent until its next check.
    answer(eventually(lambda: (reply := report()).status_code != 503 and reply))
    assert received(sample(frozen, key)) == 10


def test_a_token_whose_commit_is_unconfirmed_is_made_once(cluster, replicas):
    headers = {"Idempotency-Key": "1", "Authorization": f"Bearer {replicas[1].admin.token}"}
    request = {"json": {"name": "once", "role": "service"}, "headers": headers}
    replicas[0].settle()
    with ThreadPoolExecutor(1) as pool, gate(replicas[1], "tokens", at_commit=True) as execute:
        sending = pool.submit(replicas[1].admin.post, "/v1/tokens", **request)
        eventually(lambda: holds_up_another(execute))
        with frozen_database(cluster):
            refusal = sending.result()
    assert answer(refusal, 503)["error"]["code"] == "unconfirmed"
    retry = replicas[0].admin.post("/v1/tokens", **request)
    assert answer(retry, 409)["error"]["code"] == "already_done"
    listed = answer(replicas[0].admin.get("/v1/tokens"))["tokens"]
    assert [token["name"] for token in listed].count("once") == 1


def test_a_freeze_in_a_commit_is_a_503_and_the_retry_counts_once(cluster, replicas):
    server = replicas[1]
    key = server.create()["key"]
    batch = live(10, "late", experiment=key)
    with ThreadPoolExecutor(21) as pool, gate(server, "event_batches", at_commit=True) as execute:
        sending = pool.submit(server.service.post, "/v1/events", json={"events": batch})
        eventually(lambda: holds_up_another(execute))
        with frozen_database(cluster):
            # More requests than there are threads.
            crowd = [pool.submit(server.admin.get, "/v1/history") for _ in range(20)]
            assert answer(decide(server, key))["reason"] == "assigned"
            refusal = sending.result()
            assert {reply.result().status_code for reply in crowd} == {503}
            eventually(lambda: answer(server.readiness())["problems"] == ["database"])
            metrics = eventually(lambda: (m := server.metrics())["assign_spool_bytes"] and m)
    assert answer(refusal, 503)["error"]["code"] == "unconfirmed"
    assert refusal.headers["retry-after"]
    assert metrics["assign_database_up"] == 0
    assert metrics["assign_config_age_seconds"] > 1
    assert "assign_srm_alarms" not in metrics
    assert received(sample(server, key)) == 10, "it was committed after the 503"
    assert send(replicas[0].service, batch)["accepted"] == 10
    assert received(sample(server, key)) == 10


def test_a_worker_that_dies_in_an_outage_takes_no_other_with_it(cluster, replicas):
    server = replicas[0]
    key = server.create()["key"]
    victim, survivor = server.worker_processes()
    cluster.postgres.stop()
    try:
        victim.kill()
        eventually(lambda: server.log("worker_waiting"))
        assert answer(decide(server, key))["reason"] == "assigned"
    finally:
        cluster.postgres.start()
    eventually(lambda: server.metrics()["assign_workers"] == 2)
    assert survivor in server.worker_processes()


def test_an_export_that_an_outage_cuts_short_does_not_pass_for_whole(cluster, replicas):
    server = replicas[1]
    key = server.create()["key"]
    with server.database() as database:
        add_exposures(database, key, 3 * PAGE_ROWS, padding="x" * (SMALL_BYTES // PAGE_ROWS))
    with ThreadPoolExecutor(1) as pool, turnstile(server, "first_exposures") as turn:
        export = pool.submit(server.admin.get, f"/v1/experiments/{key}/exposures")
        # The file is begun before the second page is read, so the third is never reached.
        eventually(lambda: list(server.data_dir.glob("download-*")) or turn())
        with frozen_database(cluster):
            assert "database" in answer(export.result(), 503)["error"]["message"]


def test_a_replica_whose_own_disk_fails_steps_aside_and_comes_back(replicas):
    server = replicas[1]
    key = server.create()["key"]
    with full_disk(server.worker_processes()):
        assert answer(decide(server, key))["reason"] == "assigned"
        assert "data folder" in answer(server.readiness(), 503)["error"]["message"]
        eventually(replicas[0].is_well)
    eventually(server.is_well)
    assert sum(health(server, key)["users"].values()) == 1


def test_a_primary_that_turned_read_only_gives_a_503(replicas):
    statement = "SET TRANSACTION READ ONLY; DELETE FROM event_batches"
    with (
        replicas[0].database() as database,
        pytest.raises(Unavailable, match="read-only"),
        database.write() as connection,
    ):
        connection.exec_driver_sql(statement)
