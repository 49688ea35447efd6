"""The store, and every warehouse that the query is printed for, against plain Python."""

import json
import random
import sqlite3
from contextlib import closing
from datetime import timedelta

import duckdb
import msgspec
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from chdb.session import Session

from assign.services.config import holdouts
from assign.services.config.experiments import restart_experiment
from assign.services.config.settings.experiment_settings import Restart
from assign.services.results import warehouse
from assign.services.results.phases_and_holdouts import Address, find_subject
from assign.store.results.sums_question import AFTER_END, SEVERAL_GROUPS, Row
from assign.store.results.sums_runner import run_sums
from tests.support.clocks import StoreClock
from tests.support.stores import Store
from tests.support.sums_oracle import FIELDS, expected_sums, own_unit

DAY = 86_400
START, STOP, RESUME, END = (StoreClock.START + timedelta(days=n) for n in (0, 3, 4, 7))
ODD = 'it\'s "100%" :p0 ? \\ é/~'
VALUES = ["US", "us", "DE", ODD, "12", "12.5", " 12", "1e1", "", 12, 12.0, 12.5, -3, True, False]
VALUES += ["True", None, ["US", 12], [12.0], [], [True], {"US": 1}]


def where(op, value=None, attribute="tag"):
    return {"attribute": attribute, "op": op} | ({} if value is None else {"value": value})


FILTERS = {
    "in": [where("in", ["US", ODD, 12, True])],
    "not-in": [where("not_in", ["US", 12])],
    "numbers": [{"any": [where("gte", 12.5), where("lt", 0), where("eq", 10)]}],
    "ne": [where("ne", 12), where("exists", attribute=ODD)],
    "texts": [
        {"any": [where("starts_with", "U"), where("ends_with", "é/~"), where("contains", "2.")]}
    ],
    "absent": [where("not_exists"), {"all": [where("gt", 5, "value"), where("lte", 900, "value")]}],
    "values": [{"any": [where("in", [9, "2.5"], "value"), where("not_exists", attribute="value")]}],
    "odd-name": [where("in", ["DE"], ODD)],
}
METRICS = {
    "bought": {"kind": "conversion", "event": "buy"},
    "revenue": {"kind": "sum", "event": "buy"},
    "capped": {"kind": "sum", "event": "buy", "cap_percentile": 90, "window_seconds": 2 * DAY},
    "views": {"kind": "count", "event": ODD, "cap_value": 2, "delay_seconds": 3_600},
    "back": {"kind": "conversion", "event": ODD, "delay_seconds": DAY, "window_seconds": 2 * DAY},
    "per-view": {"kind": "ratio", "numerator": "capped", "denominator": "views"},
}
FILTERED = {key: {"kind": "count", "event": "buy", "filters": f} for key, f in FILTERS.items()}
EXPERIMENTS = {"by-user": ("user_id", METRICS | FILTERED), "by-account": ("account", METRICS)}


def traffic():
    random_ = random.Random(12)

    def moment(first_day, last_day):
        time = START + timedelta(days=random_.uniform(first_day, last_day))
        return random_.choice([time, time, time.replace(hour=0, minute=0, second=0, microsecond=0)])

    exposures, events = [], []
    for n in range(150):
        user, accounts = f"user-{n}", [n // 3, f"other-{n % 7}"]
        for key in EXPERIMENTS:
            for _ in range(random_.choice([0, 1, 1, 2, 3])):
                account = random_.choices(accounts, [9, 1])[0]
                side = n if key == "by-user" else len(str(account)) * 5 + n // 3
                group = ["control", "treatment"][(side + (random_.random() < 0.05)) % 2]
                country = random_.choice([{"country": ODD}, {"country": "DE"}, {}])
                time = START + timedelta(days=random_.uniform(-2, 8))
                about = {
                    "user_id": user,
                    "time": time,
                    "attributes": {"account": account} | country,
                }
                exposures.append(about | {"experiment": key, "group": group})
        own = [each["time"].replace(microsecond=0) for each in exposures if each["user_id"] == user]
        # On the very seconds at which a delay, a window or the 14 days before begin and end.
        edges = [
            t + timedelta(seconds=s) for t in own for s in (0, -1e-6, 3_600, 2 * DAY, -14 * DAY)
        ]
        for time in [
            *edges,
            *(moment(-16, 9) for _ in range(4)),
            *(moment(0, 8) for _ in range(8)),
        ]:
            attributes = {name: random_.choice(VALUES) for name in ("tag", ODD)}
            attributes |= random_.choices([{}, {"account": random_.choice(accounts)}], [5, 1])[0]
            value = random_.choice([None, 0, 9, 2.5, -4, round(random_.lognormvariate(3, 2), 2)])
            event = {"id": str(len(events)), "user_id": user, "time": time, "value": value}
            event |= {
                "name": random_.choice(["buy", "buy", ODD, "unread"]),
                "attributes": attributes,
            }
            named = {"experiment": random_.choice(list(EXPERIMENTS))}
            address = random_.choices([{}, named, named | {"group": "control"}], [6, 1, 1])[0]
            events.append(event | address)
            if random_.random() < 0.15:
                later = {"time": time + timedelta(seconds=5), "attributes": {}}
                events.append(event | random_.choice([address, address | later, named, {}]))
    random_.shuffle(events)
    return exposures, events


EXPOSURES, EVENTS = traffic()
SIDES = {"control": "held_out", "treatment": "included"}
MEMBERS = [
    {name: each[name] for name in ("user_id", "time", "attributes")}
    | {"holdout": "year", "group": SIDES[each["group"]]}
    for each in EXPOSURES
    if each["experiment"] == "by-account"
]
# Nothing but the holdout ties this user to an account.
MEMBERS.append(MEMBERS[0] | {"user_id": "kept-out", "time": START, "attributes": {"account": "x"}})
EVENTS.append(
    {"id": "of-kept-out", "user_id": "kept-out", "name": "buy", "time": STOP, "value": 777}
    | {"attributes": {}}
)


@pytest.fixture(scope="module")
def expected():
    def is_open(time):
        return time < STOP or RESUME <= time < END

    span = START, END
    return {
        key: expected_sums(key, unit, "country", metrics, EXPOSURES, EVENTS, is_open, span)
        for key, (unit, metrics) in EXPERIMENTS.items()
    }


def filled(folder, url=None):
    store = Store(folder, url)
    with pytest.MonkeyPatch.context() as patch:
        clock = StoreClock(patch)
        clock.seconds = -3 * DAY
        for key, settings in (METRICS | FILTERED).items():
            store.create_metric(key, **settings)
        for key, (unit, metrics) in EXPERIMENTS.items():
            named = [{"key": each} for each in metrics]
            about = {"segments": ["country"], "assigned_elsewhere": True, "end_at": END}
            store.create(key, unit=unit, metrics=named, samplers=[], **about)
        holdout = holdouts.NewHoldout(key="year", traffic=50, unit="account")
        holdouts.create_holdout(store.database, "test", holdout)
        goal = [{"key": "revenue"}]
        store.create("member", unit="account", holdout="year", metrics=goal, samplers=[])
        clock.seconds = 0
        for key in EXPERIMENTS:
            restart_experiment(store.database, "test", key, Restart(revision=1))
        for time, status in ((STOP, "stopped"), (RESUME, "running")):
            clock.seconds = (time - START).total_seconds()
            for key in EXPERIMENTS:
                store.change(key, status=status)
    events, exposures = (
        [e | {"time": e["time"].isoformat()} for e in of] for of in (EVENTS, EXPOSURES + MEMBERS)
    )
    assert not store.send(events[:1_000]).rejected
    store.report(exposures)
    assert not store.send(events[500:]).rejected
    return store


@pytest.fixture(scope="module")
def lite(tmp_path_factory):
    with closing(filled(tmp_path_factory.mktemp("lite"))) as store:
        yield store


def assert_agree(rows, sums, left_out):
    days = [row for row in rows if row.metric == "bought" and not row.segment]
    for cause in (SEVERAL_GROUPS, AFTER_END):
        assert sum(row.units for row in days if row.group == cause) == left_out[cause] > 0
    found = {
        (r.metric, r.group, r.day, r.segment_value): r for r in rows if r.group not in left_out
    }
    assert found.keys() == sums.keys()
    for place, row in found.items():
        names = ("units", "nonzero", "open_windows", "largest", *FIELDS)
        wanted = {name: sums[place][name] for name in names}
        assert {name: getattr(row, name) for name in names} == pytest.approx(wanted), place


def assert_store_agrees(store, expected):
    for key in EXPERIMENTS:
        with store.database.read() as connection:
            subject = find_subject(connection, Address("experiment", key))
            question = subject.question(connection, END + timedelta(days=30))
        assert_agree(run_sums(store.database, question), *expected[key])


def test_the_traffic_reaches_every_rule(expected):
    for key, (_, metrics) in EXPERIMENTS.items():
        for metric in metrics:
            own = [cell for place, cell in expected[key][0].items() if place[0] == metric]
            assert all(sum(cell[field] for cell in own) for field in ("y", "x")), metric
        assert any(cell["open_windows"] for cell in expected[key][0].values())


def test_the_sqlite_store_agrees_in_slices(lite, expected, monkeypatch):
    monkeypatch.setattr("assign.store.results.sums_runner.FIRST_SLICE_ROWS", 7)
    assert_store_agrees(lite, expected)


def test_the_postgresql_store_agrees(postgres, tmp_path, expected):
    with closing(filled(tmp_path, postgres.create_database())) as store:
        assert_store_agrees(store, expected)


def tables():
    """As docs/results.md describes them, with every repeat left in."""
    exposures = [
        each
        | {"phase": 1 + (each["time"] >= START)}
        | {"unit_id": own_unit(each, EXPERIMENTS[each["experiment"]][0])}
        | {"segments": json.dumps(each["attributes"], ensure_ascii=False)}
        for each in EXPOSURES
    ]
    members = [each | {"unit_id": own_unit(each, "account")} for each in MEMBERS]
    events = [e | {"attributes": json.dumps(e["attributes"], ensure_ascii=False)} for e in EVENTS]
    kinds = {"time": pa.timestamp("us", "UTC"), "phase": pa.int64(), "value": pa.float64()}
    shared = ["experiment", "user_id", "group", "time"]
    columns = {
        "exposures": (exposures, [*shared, "phase", "unit_id", "segments"]),
        "holdout_members": (members, ["holdout", *shared[1:], "unit_id"]),
        "events": (events, [*shared, "id", "name", "value", "attributes"]),
    }
    return {
        name: pa.Table.from_pylist(rows, pa.schema((n, kinds.get(n, pa.string())) for n in names))
        for name, (rows, names) in columns.items()
    }


def as_dicts(cursor):
    return [
        dict(zip((c[0] for c in cursor.description), row, strict=True)) for row in cursor.fetchall()
    ]


def on_duckdb(request, folder, queries):
    with duckdb.connect() as connection:
        for name in tables():
            connection.execute(f"CREATE VIEW {name} AS FROM '{folder}/{name}.parquet'")
        return [as_dicts(connection.execute(sql)) for sql in queries]


def on_clickhouse(request, folder, queries):
    with closing(Session()) as session:
        for name in tables():
            session.query(f"CREATE VIEW {name} AS SELECT * FROM file('{folder}/{name}.parquet')")
        answers = [session.query(sql, "JSONEachRow").bytes() for sql in queries]
    return [list(map(json.loads, each.splitlines())) for each in answers]


def on_postgres(request, folder, queries):
    kinds = {"time": "timestamptz", "phase": "int", "value": "numeric", "attributes": "jsonb"}
    with psycopg.connect(request.getfixturevalue("postgres").create_database()) as connection:
        for name, table in tables().items():
            columns = ", ".join(
                f'"{each}" {kinds.get(each, "text")}' for each in table.column_names
            )
            connection.execute(f"CREATE TABLE {name} ({columns})")
            with connection.cursor().copy(f"COPY {name} FROM STDIN") as copy:
                for row in table.to_pylist():
                    copy.write_row(list(row.values()))
        connection.execute("ANALYZE")
        return [as_dicts(connection.execute(sql)) for sql in queries]


def on_sqlite(request, folder, queries):
    with closing(sqlite3.connect(":memory:")) as connection:
        for name, table in tables().items():
            connection.execute(f"CREATE TABLE {name} ({', '.join(map(repr, table.column_names))})")
            rows = [row | {"time": row["time"].isoformat()} for row in table.to_pylist()]
            marks = ", ".join(f":{each}" for each in table.column_names)
            connection.executemany(f"INSERT INTO {name} VALUES ({marks})", rows)
        return [as_dicts(connection.execute(sql)) for sql in queries]


RUNNERS = {
    "duckdb": on_duckdb,
    "clickhouse": on_clickhouse,
    "postgres": on_postgres,
    "sqlite": on_sqlite,
}


@pytest.mark.parametrize("dialect", warehouse.DialectName.__args__)
def test_a_warehouse_agrees_and_its_sums_give_the_same_results(
    request, lite, expected, tmp_path, dialect
):
    for name, table in tables().items():
        pq.write_table(table, tmp_path / f"{name}.parquet")
    query = warehouse.SqlQuery(dialect=dialect)
    queries = [warehouse.warehouse_sql(lite.worker, key, query).sql for key in EXPERIMENTS]
    queries.append(warehouse.holdout_sql(lite.worker, "year", query).sql)
    answers = RUNNERS[dialect](request, tmp_path, queries)
    for key, rows in zip([*EXPERIMENTS, "year"], answers, strict=True):
        kind, group = ("holdout", "included") if key == "year" else ("experiment", "treatment")
        if key in EXPERIMENTS:
            assert_agree(msgspec.convert(rows, list[Row], strict=False), *expected[key])
        ours = warehouse.drop_sums(lite.worker, key, warehouse.PhaseQuery(), kind)
        theirs = warehouse.load_sums(lite.worker, key, warehouse.LoadedSums(rows=rows), kind)
        assert (ours.source, theirs.source) == ("store", "warehouse")
        assert (ours.sentence, ours.units, ours.left_out) == (
            theirs.sentence,
            theirs.units,
            theirs.left_out,
        )
        for one, other in zip(ours.metrics, theirs.metrics, strict=True):
            assert dict(other.comparisons[group]) == pytest.approx(dict(one.comparisons[group]))
            totals = [[each.total for each in of.groups.values()] for of in (one, other)]
            assert totals[1] == pytest.approx(totals[0])
