"""A batch's work on PostgreSQL must not grow with the tables, however stale their statistics."""

from contextlib import closing, contextmanager

import psycopg
import pytest

from assign.store.data.transfer import every_table
from tests.support.events import live, moment, samplers
from tests.support.stores import Store

ROWS_READ = """
    SELECT CAST(sum(pg_stat_get_xact_tuples_returned(oid)) AS BIGINT) FROM pg_class
    WHERE relnamespace = CAST('public' AS regnamespace)
"""


def deliver(store, prefix, count, time):
    events = live(count, prefix, experiment="checkout", group="control", time=time)
    events = [event | {"user_id": event["id"]} for event in events]
    store.send(events)
    store.expose([event["user_id"] for event in events], time, wrongly=True)


@pytest.mark.parametrize("statistics", ["none", "of tiny tables"])
def test_a_small_batch_reads_few_rows_after_the_tables_have_grown(
    postgres, tmp_path, monkeypatch, statistics
):
    url = postgres.create_database()
    with closing(Store(tmp_path, url)) as store:
        with store.database.write() as connection:  # Only the test may renew the statistics.
            for table in every_table():
                connection.exec_driver_sql(f"ALTER TABLE {table} SET (autovacuum_enabled = off)")
        store.create(samplers=samplers(500))
        deliver(store, "first", 1, today := moment())
        if statistics != "none":
            with psycopg.connect(url, autocommit=True) as connection:
                connection.execute("VACUUM ANALYZE")
        for number in range(12):  # Enough for a statement to be prepared, and its plan kept.
            store.send(live(1, f"early-{number}", experiment="checkout"))
        deliver(store, "many", 2_000, moment(-2 * 86_400))
        write, rows_read = store.database.write, []

        @contextmanager
        def counting_write(**options):
            with write(**options) as connection:
                before = connection.exec_driver_sql(ROWS_READ).scalar()
                yield connection
                rows_read.append(connection.exec_driver_sql(ROWS_READ).scalar() - before)

        monkeypatch.setattr(store.database, "write", counting_write)
        deliver(store, "last", 20, today)
    assert len(rows_read) == 2
    assert 0 < max(rows_read) < 1_000
