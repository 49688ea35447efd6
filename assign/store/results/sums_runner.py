"""Runs the sums query on the store.

PostgreSQL takes it whole. On SQLite a reader holds up every writer, so there each step fills a
temporary table, which locks nothing, and the store's own tables are read in slices of a few
milliseconds. A slice sees all that was stored before the first one began.
"""

import time
from collections.abc import Sequence
from typing import Any

import msgspec

from assign.store.database import Connection, Database
from assign.store.results.sums_query import Steps, SumsQuery
from assign.store.results.sums_question import Question, Row

SLICE_SECONDS = 0.02
FIRST_SLICE_ROWS = 200

# Stale statistics would have it compare every row of one step with every row of another.
_NO_NESTED_LOOPS = "SET LOCAL enable_nestloop = off"
_POSTGRESQL_SETTINGS = "SET LOCAL jit = off; SET LOCAL work_mem = '32MB'"
_INDEXES = {"stays": "user_id, since", "unit_events": "unit_id, name"}


def run_sums(database: Database, question: Question) -> list[Row]:
    rows: Sequence[Any]
    if database.is_sqlite:
        with database.scratch() as connection:
            rows = _in_steps(connection, SumsQuery(question, "sqlite"))
    else:
        query = SumsQuery(question, "postgres")
        sql = query.whole(store_steps(query))
        with database.read() as connection:
            connection.exec_driver_sql(_POSTGRESQL_SETTINGS)
            if query.is_linked:
                connection.exec_driver_sql(_NO_NESTED_LOOPS)
            rows = connection.exec_driver_sql(sql, execution_options={"no_parameters": True}).all()
    return msgspec.convert([row._asdict() for row in rows], list[Row])


def store_steps(query: SumsQuery) -> Steps:
    question, steps = query.question, {}
    if not question.active:
        steps["phase_exposures"] = f"""
            SELECT unit_id, phase, group_key, time, segments FROM first_exposures
            WHERE experiment = {query.own_name} AND phase IN ({question.phases})
        """
    if query.is_linked:
        unit = query.draft.texts(question.unit)
        steps["links"] = f"SELECT user_id, unit_id, time FROM unit_links WHERE unit = {unit}"
    return steps


def _in_steps(connection: Connection, query: SumsQuery) -> Sequence[Any]:
    def fill(name: str, sql: str, walked: str, key: str) -> None:
        """`sql` takes the `key` from after `:low` up to `:high`, as they stand in `walked`."""
        _fill_in_slices(connection, name, finish(sql), finish(f"SELECT {key} FROM {walked}"), key)

    def copy(name: str, sql: str, walked: str, key: str) -> None:
        fill(name, f"{sql} AND {key} > :low AND {key} <= :high", walked, key)

    finish, sources = query.draft.finish, store_steps(query)
    if "phase_exposures" in sources:
        own = f"first_exposures WHERE experiment = {query.own_name} AND sequence > :low"
        copy("phase_exposures", sources["phase_exposures"], own, "sequence")
    if "links" in sources:
        copy("links", sources["links"], "unit_links WHERE user_id > :low", "user_id")
    if query.is_linked or query.question.active:  # The copy hides the store's table.
        events = f"SELECT * FROM main.kept_events WHERE name IN ({query.names})"
        copy("kept_events", events, "main.kept_events WHERE user_id > :low", "user_id")
        connection.exec_driver_sql("CREATE INDEX temp.by_user ON kept_events (user_id, name)")
    # Units that come in the order in which they are grouped spare a sort of all their events.
    indexes = _INDEXES | {"units": ", ".join(query.unit_columns)}
    for name, sql in query.steps(some_units="u.unit_id > :low AND u.unit_id <= :high").items():
        if name == "numbers":
            fill(name, sql, "units WHERE unit_id > :low", "unit_id")
        else:
            connection.exec_driver_sql(f"CREATE TEMP TABLE {name} AS {finish(sql)}")
        if name in indexes:
            connection.exec_driver_sql(f"CREATE INDEX temp.of_{name} ON {name} ({indexes[name]})")
    return connection.exec_driver_sql(finish(query.answer())).all()


def _fill_in_slices(connection: Connection, name: str, sql: str, keys: str, key: str) -> None:
    run, rows = connection.exec_driver_sql, FIRST_SLICE_ROWS
    low: object = 0 if key == "sequence" else ""
    run(f"CREATE TEMP TABLE {name} AS {sql}", {"low": low, "high": low})
    end = f"SELECT MAX({key}), COUNT(*) FROM ({keys} ORDER BY {key} LIMIT :rows)"
    while True:
        began = time.monotonic()
        high, found = run(end, {"low": low, "rows": rows}).one()
        if found:
            run(f"INSERT INTO temp.{name} {sql}", {"low": low, "high": high})
        if found < rows:
            return
        pace = SLICE_SECONDS / max(time.monotonic() - began, SLICE_SECONDS / 2)
        low, rows = high, int(rows * pace) + 1
