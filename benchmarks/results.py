"""Results on a SQLite store with five metrics, a segment, and ten events for each user.

query    computing and storing them, against DuckDB running the same sums on Parquet
ingest   the rate of events that a metric reads, against that of events which none reads
calm     how long decisions and pauses take while results are computed, against while they are not
"""

import argparse
import json
import random
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import duckdb

from assign.services.results.phases_and_holdouts import Address, find_subject
from assign.store.config import records
from assign.store.health import counts
from assign.store.results.kept_events import event_names, kept_events
from assign.store.results.sums_query import SumsQuery
from benchmarks.load import quiet_logs
from tests.support.events import moment
from tests.support.servers import Server, answer
from tests.support.stores import Store

DAY = 86_400_000_000
BATCH = 1_000
ADDRESS = Address("experiment", "checkout")
METRICS = {
    "bought": {"kind": "conversion", "event": "purchase"},
    "revenue": {"kind": "sum", "event": "purchase", "cap_percentile": 99},
    "views": {"kind": "count", "event": "view", "window_seconds": 7 * 86_400},
    "mobile-carts": {
        "kind": "count",
        "event": "cart",
        "filters": [{"attribute": "device", "op": "in", "value": ["phone"]}],
    },
    "revenue-per-view": {"kind": "ratio", "numerator": "revenue", "denominator": "views"},
}
COMPUTE = """
import sys, time
from assign.services.installation import connect
from assign.services.results.compute_job import compute
from assign.services.results.phases_and_holdouts import Address
from assign.settings import Settings
from assign.store.results import sums_runner
database, start, cpu = connect(Settings(data_dir=sys.argv[1])), time.time(), time.process_time()
compute(database, Address("experiment", "checkout"))
peak = open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
print(time.time() - start, time.process_time() - cpu, int(peak) / 1000)
"""


def generate(folder, users):
    """As Parquet, in the order of time. Users come over 14 days, and events from 14 days before."""
    start = time.time_ns() // 1_000 - 28 * DAY
    duckdb.sql(f"""
        COPY (
            SELECT 'user-' || n AS unit_id, ['control', 'treatment'][1 + n % 2] AS group_key,
                1 AS phase,
                {start} + n * ({14 * DAY} // {users}) AS time,
                '{{"country":"' || ['US', 'DE', 'GB', 'FR', 'JP'][1 + n % 5] || '"}}' AS segments
            FROM range({users}) AS numbers (n)
        ) TO '{folder}/exposures.parquet';
        COPY (
            SELECT 'user-' || hash(n, 1) % {users} AS user_id,
                CASE hash(n, 2) % 20 WHEN 0 THEN 'purchase' WHEN 1 THEN 'cart' WHEN 2 THEN 'cart'
                    ELSE 'view' END AS name,
                CAST(hash(n, 3) >> 1 AS BIGINT) AS identity, '' AS experiment, '' AS group_key,
                {start - 14 * DAY} + n * ({42 * DAY} // {10 * users}) AS time,
                IF(name = 'purchase', round(exp(hash(n, 4) % 6000 / 1000), 2), NULL) AS value,
                IF(hash(n, 5) % 2 = 0, '{{"device":"phone"}}', '{{"device":"laptop"}}')
                    AS attributes,
                CAST(NULL AS TEXT) AS only_in, false AS is_extra
            FROM range({10 * users}) AS numbers (n)
        ) TO '{folder}/events.parquet'
    """)


def fill(store, folder, users):
    """Straight into the tables, as sending ten million events would take many minutes."""
    for key, settings in METRICS.items():
        store.create_metric(key, **settings)
    metrics = [{"key": key} for key in METRICS]
    store.create(metrics=metrics, segments=["country"], assigned_elsewhere=True)
    sources = {
        "first_exposures": f"""
            SELECT row_number() OVER (), 'checkout', 1, group_key, unit_id, unit_id, time, NULL,
                segments, NULL, NULL FROM '{folder}/exposures.parquet'
        """,
        kept_events.name: f"FROM '{folder}/events.parquet' ORDER BY user_id, name, identity",
        event_names.name: f"""
            SELECT name, min(time), max(time), min(time), max(time), false
            FROM '{folder}/events.parquet' GROUP BY name
        """,
    }
    with closing(sqlite3.connect(store.settings.data_dir / "assign.db")) as file:
        file.execute("PRAGMA journal_mode = OFF")
        for table, query in sources.items():
            rows = duckdb.execute(query)
            insert = f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows.description))})"
            while page := rows.fetchmany(50_000):
                file.executemany(insert, page)
        file.commit()
    with store.database.write() as connection:
        counts.lock(connection, "checkout", 1)
        counts.update(
            connection, "checkout", 1, users=dict.fromkeys(("control", "treatment"), users // 2)
        )
        connection.exec_driver_sql(f"INSERT INTO exposure_sequence VALUES (1, {users})")


def query(store, folder, users):
    program = [sys.executable, "-c", COMPUTE, store.settings.data_dir]
    seconds, cpu, megabytes = map(float, subprocess.check_output(program).split())
    with store.database.read() as connection:
        question = find_subject(connection, ADDRESS).question(connection, records.clock(connection))
    # Like the store, DuckDB is spared the search for repeated rows.
    tables = {"phase_exposures": "exposures", "kept_events": "events"}
    sql = SumsQuery(question, "duckdb").whole(
        {
            name: f"SELECT * FROM READ_PARQUET('{folder}/{of}.parquet')"
            for name, of in tables.items()
        }
    )
    peer = []
    for _ in range(2):
        start, start_cpu = time.time(), time.process_time()
        rows = duckdb.sql(sql).to_arrow_table().to_pylist()
        peer.append((time.time() - start, time.process_time() - start_cpu))
    for metric in store.results(fresh=False).metrics:
        theirs = sum(r["y"] for r in rows if r["metric"] == metric.key and not r["segment"])
        ours = sum(group.total for group in metric.groups.values())
        assert abs(ours / theirs - 1) < 1e-9, metric.key
    peer_seconds, peer_cpu = min(peer)
    print(
        f"query: {users:,} users and {10 * users:,} events take {seconds / peer_seconds:.2f}× the "
        f"time of DuckDB ({seconds:.1f} against {peer_seconds:.1f} s) and {cpu / peer_cpu:.2f}× "
        f"its CPU time, in {megabytes:.0f} MB"
    )


def ingest(store, folder, users):
    """The two take turns, a batch each. Results are being computed throughout."""
    seconds, batches = {"purchase": 0, "unread": 0}, 30
    with Server(folder) as server:
        for name in [*seconds] * batches:
            # Too old to change the sums, which a later run compares.
            shared = {"time": moment(-60 * 86_400), "name": name, "attributes": {"device": "phone"}}
            events = [
                shared
                | {"id": f"{random.getrandbits(128):032x}", "value": random.randrange(100)}
                | {"user_id": f"user-{random.randrange(users)}"}
                for _ in range(BATCH)
            ]
            body, client, start = json.dumps({"events": events}), server.service, time.time()
            assert answer(client.post("/v1/events", content=body))["accepted"] == BATCH
            seconds[name] += time.time() - start
        server.stop()
    read, unread = (batches * BATCH / each for each in seconds.values())
    print(f"ingest: {read / unread:.2f}× the rate ({read:,.0f} against {unread:,.0f} events/s)")


def calm(store, folder, users):
    def timed(request):
        start = time.perf_counter()
        request()
        return 1_000 * (time.perf_counter() - start)

    def measure(should_go_on):
        decisions, pauses, body = [], [], {"experiment": key, "user_id": "user-1", "expose": False}
        while should_go_on() or not pauses:
            for _ in range(200):
                decisions.append(timed(lambda: answer(service.post("/v1/assign", json=body))))
            status = "running" if len(pauses) % 2 else "paused"
            pauses.append(timed(lambda: server.change(key, status=status)))  # noqa: B023
        server.change(key, status="running")
        return statistics.quantiles(decisions, n=100)[-1], max(pauses)

    store.results()
    with Server(folder) as server, ThreadPoolExecutor() as pool:
        key, service, reader = server.create()["key"], server.service, server.client("editor")
        deadline = time.time() + 3
        before = measure(lambda: time.time() < deadline)
        server.change("checkout", planned_units=users + random.randrange(users))
        url = "/v1/experiments/checkout/results?fresh=true"
        computing = pool.submit(lambda: answer(reader.get(url, timeout=600)))
        during = measure(lambda: not computing.done())
        computing.result()
        server.stop()
    print(
        f"calm: 99% of decisions take {during[0]:.1f} against {before[0]:.1f} ms, and the slowest "
        f"pause {during[1]:.0f} against {before[1]:.0f} ms"
    )


CASES = {"query": query, "calm": calm, "ingest": ingest}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", choices=CASES, action="append")
    parser.add_argument("--users", type=int, default=1_000_000)
    parser.add_argument("--keep", type=Path, help="A folder that keeps the data between runs.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.keep or Path(temporary)
        is_new = not (folder / "data").exists()
        with closing(Store(folder / "data")) as store:
            if is_new:
                generate(folder, arguments.users)
                fill(store, folder, arguments.users)
            for name in arguments.only or CASES:
                CASES[name](store, folder, arguments.users)


if __name__ == "__main__":
    quiet_logs()
    main()
