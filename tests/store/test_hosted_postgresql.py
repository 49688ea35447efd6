"""PostgreSQL as providers and administrators set it up."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import psycopg
import pytest
from psycopg.pq import TransactionStatus
from sqlalchemy import make_url

from assign.errors import Unavailable
from assign.store import postgresql
from assign.store.database import Database
from tests.support.events import backfill
from tests.support.pgbouncer import pooled
from tests.support.ports import free_port
from tests.support.servers import Server, answer, unique
from tests.support.waiting import eventually

POOL_SIZE = 3


def execute(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(statement)


def database_with(postgres, setting):
    url = postgres.create_database()
    execute(url, f"ALTER DATABASE {make_url(url).database} SET {setting}")
    return url


def check_four_senders(server):
    key = server.create()["key"]
    events, service = backfill(key, 600), server.service

    def send(start):
        return service.post("/v1/events", json={"events": events[start : start + 10]}).status_code

    with ThreadPoolExecutor(4) as senders:
        assert list(senders.map(send, range(0, 600, 10))) == [200] * 60
    groups = answer(server.admin.get(f"/v1/experiments/{key}/samples/uniform"))["groups"]
    assert sum(group["received"] for group in groups.values()) == 600
    return key


def refusal(tmp_path, url):
    # Unlike `serve`, this ends by itself if it is wrongly let through.
    done = Server(tmp_path, url).cli("token", "create", "a", "--role", "admin", check=False)
    assert done.returncode == 1
    [line] = done.stderr.splitlines()
    return line


def test_pgbouncer_in_transaction_mode_works_and_is_left_clean(postgres, tmp_path):
    with ExitStack() as stack:
        url = stack.enter_context(pooled(postgres, postgres.create_database(), POOL_SIZE))
        with Server(tmp_path, url) as server:
            key = check_four_senders(server)
            answer(server.service.post("/v1/assign", json={"experiment": key, "user_id": "Жук"}))
            assert "Жук" in server.admin.get(f"/v1/experiments/{key}/exposures").text
            answer(
                server.admin.post(f"/v1/experiments/{key}/draws", json={"sampler": "uniform"}), 201
            )
            answer(server.admin.post("/v1/erasures", json={"user_id": "Жук"}), 201)
            server.stop()
        for _ in range(POOL_SIZE):  # Each stays in its transaction, so the next gets another.
            left = stack.enter_context(psycopg.connect(url)).execute(
                """
                SELECT name FROM pg_settings WHERE source = 'session' AND name NOT IN (
                    -- PgBouncer sets these anew for each client.
                    'application_name', 'client_encoding', 'DateStyle', 'TimeZone')
                UNION ALL SELECT statement FROM pg_prepared_statements
                UNION ALL SELECT name FROM pg_cursors WHERE is_holdable
                UNION ALL SELECT locktype FROM pg_locks
                    WHERE locktype = 'advisory' AND pid = pg_backend_pid()
                """
            )
            assert left.fetchall() == []


def test_the_databases_default_isolation_plays_no_part(postgres, tmp_path):
    url = database_with(postgres, "default_transaction_isolation = 'repeatable read'")
    with Server(tmp_path, url) as server:
        check_four_senders(server)


def test_a_database_that_rounds_floats_by_default_gives_exact_draws(postgres, tmp_path):
    url = database_with(postgres, "extra_float_digits = -5")
    with Server(tmp_path, url) as server:
        key = server.create(samplers=[{"key": "few", "kind": "uniform", "size": 3}])["key"]
        answer(server.service.post("/v1/events", json={"events": backfill(key, 60)}))
        path = f"/v1/experiments/{key}"
        draw = answer(server.admin.post(f"{path}/draws", json={"sampler": "few"}), 201)["id"]
        live, frozen = (
            [e["probability"] for g in answer(reply)["groups"].values() for e in g["events"]]
            for reply in map(server.admin.get, (f"{path}/samples/few", f"/v1/draws/{draw}/events"))
        )
    assert frozen == live != []


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_a_database_that_cannot_hold_every_id_is_refused(postgres, tmp_path, encoding):
    url = postgres.create_database(f"ENCODING '{encoding}' TEMPLATE template0")
    assert f"encoding is {encoding}" in refusal(tmp_path, url)


def test_a_role_that_may_not_create_tables_gets_one_line(postgres, tmp_path):
    url, role = postgres.create_database(), unique("guest")
    execute(url, f'CREATE ROLE "{role}" LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC')
    assert "permission denied for schema" in refusal(tmp_path, url.replace("assign@", f"{role}@"))


@pytest.mark.parametrize(
    ("parameter", "cause"), [("pgbouncer=true", "pgbouncer"), ("connect_timeout=soon", "soon")]
)
def test_an_unusable_parameter_gets_one_line(postgres, tmp_path, parameter, cause):
    line = refusal(tmp_path, f"postgresql://assign@127.0.0.1:{postgres.port}/postgres?{parameter}")
    assert "ASSIGN_DATABASE_URL" in line
    assert cause in line


def test_of_two_hosts_the_one_that_answers_is_used(postgres, tmp_path):
    url = postgres.create_database()
    both = url.replace("assign@", f"assign:se,cret@127.0.0.1:{free_port()},")
    made = Server(tmp_path, both).cli("token", "create", "by-two-hosts", "--role", "admin")
    assert "cret" not in made.stderr
    assert "by-two-hosts" in Server(tmp_path, url).cli("token", "list").stdout


@pytest.mark.parametrize("is_pooled", [False, True])
def test_a_server_limits_each_statement_and_not_their_sum(postgres, is_pooled):
    def keep_waiting(connection, seconds):
        """Starts a statement that `holder` holds up, and has it watched as if for so long."""
        lock = f"SELECT pg_advisory_xact_lock({next(numbers)})"
        holder.execute(lock)
        driver = connection.connection.driver_connection
        statement = thread.submit(connection.exec_driver_sql, lock)
        eventually(lambda: driver.info.transaction_status == TransactionStatus.ACTIVE)
        for _ in range(round(seconds / postgresql.WATCH_SECONDS)):
            driver.watch()
        return statement

    numbers = itertools.count()
    with ExitStack() as stack:
        url, thread = postgres.create_database(), stack.enter_context(ThreadPoolExecutor(1))
        holder = stack.enter_context(psycopg.connect(url))
        if is_pooled:
            url = stack.enter_context(pooled(postgres, url, POOL_SIZE))
        database = stack.enter_context(closing(Database(url)))
        database.limit_waits()
        with pytest.raises(Unavailable, match="does not answer"), database.read() as connection:
            keep_waiting(connection, postgresql.STATEMENT_SECONDS - 0.5).result()
        with database.read() as connection:
            for _ in range(3):
                statement = keep_waiting(connection, 0.6 * postgresql.STATEMENT_SECONDS)
                holder.rollback()
                statement.result()
        assert database.is_answering
