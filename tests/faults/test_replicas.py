import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pytest

from assign.errors import Unavailable
from tests.support.events import (
    GROUPS,
    backfill,
    formula_ids,
    live,
    received,
    sample,
    sampled_ids,
    samplers,
    send,
)
from tests.support.exposures import add_exposures
from tests.support.faults import full_disk
from tests.support.servers import answer
from tests.support.waiting import eventually


@contextmanager
def sql(server):
    with psycopg.connect(server.database_url, autocommit=True) as connection:
        yield connection.execute


def is_waiting(execute, event):
    query = "SELECT 1 FROM pg_stat_activity WHERE %s IN (wait_event, wait_event_type)"
    return execute(query, [event]).fetchone()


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
    with sql(frozen) as execute, sql(frozen) as watch, ThreadPoolExecutor() as pool:
        # It is caught in the middle of a batch, holding the lock that every edit needs.
        execute("BEGIN; LOCK TABLE reservoir_parts")
        sending = pool.submit(frozen.service.post, "/v1/events", json={"events": batch})
        eventually(lambda: is_waiting(watch, "Lock"))
        os.killpg(frozen.process.pid, signal.SIGSTOP)
        try:
            execute("COMMIT")
            assert other.change(key, name="changed")["name"] == "changed"
        finally:
            os.killpg(frozen.process.pid, signal.SIGCONT)
        assert sending.result().status_code == 503
    assert other.log("abandoned_transaction_ended")
    send(frozen.service, batch)
    assert received(sample(frozen, key)) == 10


def test_a_token_whose_commit_is_unconfirmed_is_made_once(cluster, replicas):
    headers = {"Idempotency-Key": "1", "Authorization": f"Bearer {replicas[1].admin.token}"}
    request = {"json": {"name": "once", "role": "service"}, "headers": headers}
    replicas[0].settle()
    with sql(replicas[1]) as execute, ThreadPoolExecutor(1) as pool:
        execute(
            "CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS "
            "'BEGIN PERFORM pg_sleep(1); RETURN NULL; END';"
            "CREATE CONSTRAINT TRIGGER slow_commit AFTER INSERT ON tokens "
            "INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION linger()"
        )
        sending = pool.submit(replicas[1].admin.post, "/v1/tokens", **request)
        eventually(lambda: is_waiting(execute, "PgSleep"))
        cluster.postgres.freeze()
        try:
            refusal = sending.result()
        finally:
            cluster.postgres.thaw()
        execute("DROP FUNCTION linger CASCADE")
    assert answer(refusal, 503)["error"]["code"] == "unconfirmed"
    eventually(replicas[0].is_well)
    retry = replicas[0].admin.post("/v1/tokens", **request)
    assert answer(retry, 409)["error"]["code"] == "already_done"
    listed = answer(replicas[0].admin.get("/v1/tokens"))["tokens"]
    assert [token["name"] for token in listed].count("once") == 1


def test_a_freeze_in_a_commit_is_a_503_and_the_retry_counts_once(cluster, replicas):
    server = replicas[1]
    key = server.create()["key"]
    batch = live(10, "late", experiment=key)
    with sql(server) as execute, ThreadPoolExecutor(21) as pool:
        execute(
            "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS "
            "'BEGIN PERFORM pg_sleep(1); RETURN NULL; END';"
            "CREATE CONSTRAINT TRIGGER slow_commit AFTER INSERT ON event_batches "
            "INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION dawdle()"
        )
        sending = pool.submit(server.service.post, "/v1/events", json={"events": batch})
        eventually(lambda: is_waiting(execute, "PgSleep"))
        cluster.postgres.freeze()
        try:
            # More requests than there are threads.
            crowd = [pool.submit(server.admin.get, "/v1/history") for _ in range(20)]
            assert answer(decide(server, key))["reason"] == "assigned"
            refusal = sending.result()
            assert {reply.result().status_code for reply in crowd} == {503}
            eventually(lambda: answer(server.readiness())["problems"] == ["database"])
            metrics = eventually(lambda: (m := server.metrics())["assign_spool_bytes"] and m)
        finally:
            cluster.postgres.thaw()
        execute("DROP FUNCTION dawdle CASCADE")
    assert answer(refusal, 503)["error"]["code"] == "unconfirmed"
    assert refusal.headers["retry-after"]
    assert metrics["assign_database_up"] == 0
    assert metrics["assign_config_age_seconds"] > 1
    assert "assign_srm_alarms" not in metrics
    eventually(server.is_well)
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
        add_exposures(database, key, 200_000)
    with ThreadPoolExecutor(1) as pool:
        export = pool.submit(server.admin.get, f"/v1/experiments/{key}/exposures")
        eventually(lambda: list(server.data_dir.glob("download-*")))
        cluster.postgres.freeze()
        try:
            assert "database" in answer(export.result(), 503)["error"]["message"]
        finally:
            cluster.postgres.thaw()


def test_a_replica_whose_own_disk_fails_steps_aside_and_comes_back(replicas):
    server = replicas[1]
    key = server.create()["key"]
    with full_disk(server.worker_processes()):
        assert answer(decide(server, key))["reason"] == "assigned"
        assert "data folder" in answer(server.readiness(), 503)["error"]["message"]
        assert replicas[0].is_well()
    eventually(server.is_well)
    assert sum(answer(server.admin.get(f"/v1/experiments/{key}/health"))["users"].values()) == 1


def test_a_primary_that_turned_read_only_gives_a_503(replicas):
    statement = "SET TRANSACTION READ ONLY; DELETE FROM event_batches"
    with (
        replicas[0].database() as database,
        pytest.raises(Unavailable, match="read-only"),
        database.write() as connection,
    ):
        connection.exec_driver_sql(statement)
