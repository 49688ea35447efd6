"""`assign load` and `assign bulk --expose`."""

import json
import subprocess
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from assign.cli.destination import StoreDestination
from assign.files.load import job
from assign.services.config.holdouts import NewHoldout, create_holdout
from assign.services.ingest.exposure_exports import ExportRange, export_experiment, export_holdout
from tests.support.clocks import StoreClock
from tests.support.events import health
from tests.support.servers import ASSIGN
from tests.support.stores import Store, contents
from tests.support.waiting import eventually

PLAYERS = "userid,version,came back\r\n" + "".join(
    f"{n},{'control' if n % 3 else 'treatment'},{'FALSE' if n % 4 else 'TRUE'}\r\n"
    for n in range(60)
)
AS_EXPOSURES = "--set experiment=checkout --map group=version"


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "main")) as opened:
        yield opened


@pytest.fixture
def sent(monkeypatch):
    """Every record that the command hands to the store."""
    records, post = [], StoreDestination.post

    def noting(self, kind, batch):
        records.extend(batch)
        return post(self, kind, batch)

    monkeypatch.setattr(StoreDestination, "post", noting)
    return records


@pytest.fixture
def load(cli, tmp_path, sent):
    def run(kind, content, options="", *more, name="rows.csv", status=0):
        sent.clear()
        if content is not None:
            (tmp_path / name).write_text(content)
        return cli("load", kind, tmp_path / name, *options.split(), *more, status=status).stderr

    return run


@pytest.mark.parametrize("order", [1, -1], ids=["exposures first", "events first"])
def test_a_file_with_no_times_or_ids_loads_in_either_order_and_again(store, load, order):
    store.create(assigned_elsewhere=True)
    steps = [
        ("exposures", PLAYERS, AS_EXPOSURES),
        ("events", PLAYERS, "--set name=retained --where came_back=true"),
    ]
    for step in steps[::order] * 2:
        assert "dated" in load(*step)
    found = store.health()
    assert (found.users, found.mismatches) == ({"control": 40, "treatment": 20}, 0)
    assert contents(store.database)["replaced_exposures"] == []
    received = {group: each.received for group, each in store.sample().groups.items()}
    assert received == {"control": 10, "treatment": 5}


def test_made_ids_follow_a_rows_content_and_keep_equal_rows_apart(store, load, sent, monkeypatch):
    monkeypatch.setattr(job, "PARTITION_BYTES", 30)
    options = "--map user_id=customer --map value=count*price --ids repair --set name=sale"
    rows = ["17850.0,2010-12-01,6,2.55", "17850.0,2010-12-01,6,2.55", "12.0,2010-12-02,-1,3"]
    load("events", "\n".join(["customer,date,count,price", *rows]), options)
    first = {each["id"]: (each["user_id"], each["value"]) for each in sent}
    assert list(first.values()) == [("17850", 15.3), ("17850", 15.3), ("12", -3)]

    moved = [";".join(row.split(",")[::-1]) for row in [*rows[::-1], "5,2010-12-03,1,1"]]
    load("events", "\n".join(["Price;Count;Date;Customer", *moved]), options)
    assert len(sent) == 4
    assert first.keys() < {each["id"] for each in sent}
    load("events", None, options.replace("sale", "other"))
    assert not first.keys() & {each["id"] for each in sent}


def test_times_take_their_zone_and_form_from_the_options(store, load, sent):
    rows = "user_id,time\na,2025-07-17 12:00\nb,2025-01-17\nc,2025-07-17 12:00 UTC\nd,1752753600\n"
    load("events", rows, "--time-zone Europe/Berlin")
    assert [each["time"] for each in sent] == [
        "2025-07-17T10:00:00Z",
        "2025-01-16T23:00:00Z",
        *["2025-07-17T12:00:00Z"] * 2,
    ]
    assert "--time-format" in load("events", "user_id,time\na,01/02/2025\n", status=1)
    load("events", None, "--time-format %d/%m/%Y --time-zone Asia/Tokyo")
    assert sent[0]["time"] == "2025-01-31T15:00:00Z"


def test_bad_rows_are_refused_by_line_and_the_others_load(store, load, sent, tmp_path):
    store.create()
    rows = ["user_id,time,value", "a,2025-01-01,TRUE", "", ",2025-01-01,1", "c,soon,1"]
    rows += ["d,2025-01-01,$5", "e,2025-01-01,1,2", "f,2999-01-01,1", "g.0,,1", "h,2025-01-01,"]
    listing = tmp_path / "refused.txt"
    told = load("events", "\n".join(rows), "--refused", listing, status=1)
    assert "2 of 8 rows loaded" in told
    lines = sorted(line.partition("line ")[2] for line in listing.read_text().splitlines())
    starts = ["4: user_id", "5: time", "6: value", "7: more cells", "8: time", "9: time"]
    assert [line[: len(start)] for line, start in zip(lines, starts, strict=True)] == starts
    assert [each.get("value") for each in sent if each["user_id"] in "ah"] == [1, None]

    good = {
        "id": 1,
        "user_id": 2,
        "time": "2025-01-01T00:00:00Z",
        "payload": {"z": [0.1], "a": "1"},
    }
    lines = [json.dumps(good), '{"id": ', json.dumps(good | {"user_id": True}), json.dumps(good)]
    told = load("events", "\n".join(lines), name="log.jsonl", status=1)
    assert ("line 2" in told, "line 3" in told, "1 with an earlier row's id" in told) == (True,) * 3
    assert sent == [good | {"id": "1", "user_id": "2"}] * 2

    told = load("exposures", "user_id,version\na,Control\n", AS_EXPOSURES, status=1)
    assert "line 2: group: 'Control' is not one of 'control', 'treatment'" in told
    assert store.health().refused_reports == 0


@pytest.mark.parametrize(
    ("kind", "content", "options", "advice"),
    [
        ("exposures", PLAYERS, "", "--set experiment=KEY"),
        ("exposures", PLAYERS, "--set experiment=checkout", "--map group=COLUMN"),
        ("exposures", PLAYERS, "--set experiment=chekout", "no experiment 'chekout'"),
        ("exposures", "user_id,group\na,control", "--set experiment=teams", "attributes.team=COL"),
        ("events", PLAYERS, "", "--start-of KEY"),
        ("events", "user_id,value\na,1\nTotal,1\n", "--start-of teams", "looks like totals"),
        ("events", PLAYERS, "--map colour=version", "no field 'colour'"),
        ("events", PLAYERS, "--start-of teams --where version=x", "no row matches"),
        ("events", "visitor,time\na,2025-01-01", "", "--map user_id=COLUMN"),
        ("events", "user_id,paid\na,17/07/2025", "--start-of=", "--map time=paid"),
        ("events", "user_id,time\n" + "17850.0,2025-01-01\n" * 102, "", "--ids repair"),
        ("events", '{"user_id": "a", "time": 1752753600}', "--map value=sum", "named 'sum'"),
    ],
)
def test_a_load_that_cannot_be_right_says_what_to_add(
    store, load, sent, kind, content, options, advice
):
    store.create()
    store.create("teams", unit="team")
    assert advice in load(kind, content, options, name="rows", status=1)
    assert sent == []


def test_units_and_segments_load_from_their_columns_and_from_an_export(store, load, tmp_path):
    for key in ("checkout", "copy"):
        store.create(key, assigned_elsewhere=True, unit="team_id", segments=["country"])
    when = datetime(2025, 1, 1, tzinfo=UTC)
    rows = {"user_id": ["a", "b"], "Team ID": [7, 7], "country": ["NA", "DE"], "email": ["x", "y"]}
    rows |= {"version": ["control"] * 2, "timestamp": [when, when.replace(day=2)]}
    pq.write_table(pa.table(rows), tmp_path / "rows.parquet")
    assert "not read: 'email'" in load("exposures", None, AS_EXPOSURES, name="rows.parquet")
    text = "".join(export_experiment(store.worker, "checkout", ExportRange()).chunks("csv"))
    load("exposures", text, "--set experiment=copy")
    for key in ("checkout", "copy"):
        [row] = store.exported(key)
        assert (row["user_id"], row["unit_id"], row["segments"]) == ("a", "7", '{"country":"NA"}')
        assert row["time"] == when.timestamp() * 1e6


def test_rows_from_a_slow_pipe_are_stored_while_it_is_open(sqlite_server):
    key = sqlite_server.create(assigned_elsewhere=True)["key"]
    command = [ASSIGN, "load", "exposures", "--set", f"experiment={key}"]
    with subprocess.Popen(command, env=sqlite_server.env, stdin=subprocess.PIPE, bufsize=0) as pipe:
        for count, text in enumerate([b"user_id,group\na,control\n", b"b,control\n"], 1):
            pipe.stdin.write(text)
            eventually(lambda n=count: health(sqlite_server, key)["users"]["control"] == n, 60)
    assert pipe.returncode == 0


def test_bulk_records_what_it_assigned_and_nothing_if_it_fails(store, cli, tmp_path):
    create_holdout(store.database, "test", NewHoldout(key="year", traffic=20))
    settings = {"unit": "team", "segments": ["country"], "holdout": "year", "traffic": 70}
    store.create(overrides={"u0": "control"}, **settings)
    users, output = tmp_path / "users.csv", tmp_path / "out.jsonl"
    rows = "id,team,land\n" + "".join(f"u{n},t{n},c{n % 3}\n" for n in range(200)) + "lone,,c0\n"
    command = ["bulk", "checkout", users, "--id", "id", "-o", output, "--expose"]
    users.write_text(rows + "too,many,cells,here\n")
    assert "the segment 'country'" in cli(*command, status=1).stderr
    command += ["--attribute", "country=land"]
    cli(*command, status=1)
    assert store.exported() == []

    users.write_text(rows)
    for _ in range(2):
        told = cli(*command).stderr
    written = list(map(json.loads, output.read_text().splitlines()))[1:]
    expected = [
        (row["id"], row["team"], row["group"], f'{{"country":"{row["land"]}"}}')
        for row in written
        if row["group"]
    ]
    stored = [(r["user_id"], r["unit_id"], r["group"], r["segments"]) for r in store.exported()]
    assert sorted(stored) == sorted(expected)
    assert f"{len(expected)} rows recorded" in told
    found = store.health()
    assert (found.users, found.mismatches) == (Counter(row[2] for row in expected), 0)
    members = export_holdout(store.worker, "year", ExportRange()).pages()
    assert sum(map(len, members)) == 199


def test_ids_that_a_csv_export_guards_come_back_as_they_were(store, load, sent):
    ids = ["+4477", "-12", "-x", "=a", "'+4477", "'-12", "'plain"]
    store.create()
    store.expose(ids, datetime.now(UTC).isoformat())
    export = export_experiment(store.worker, "checkout", ExportRange(after=0))
    text = "".join(export.chunks("csv"))
    assert ",=a," not in text
    load("exposures", text)
    assert sorted(each["user_id"] for each in sent) == sorted(ids)
    for_warehouse = pq.read_table(pa.BufferReader(b"".join(export.chunks("parquet"))))
    assert sorted(for_warehouse["user_id"].to_pylist()) == sorted(ids)


def test_exposures_too_late_for_samples_are_told_with_a_way_in(store, load, monkeypatch):
    clock = StoreClock(monkeypatch)
    store.create(assigned_elsewhere=True, samplers=[{"key": "uniform", "kind": "uniform"}])
    clock.seconds = 60
    events = f"id,user_id,time,version\ne1,ann,{clock.at(20)},control\n"
    load("events", events)
    clock.let_go(store.worker)
    rows = "userid,version,time\n{},control," + clock.at(10)
    assert "let go" not in load("exposures", rows.format("bob"), AS_EXPOSURES)
    told = load("exposures", rows.format("ann"), AS_EXPOSURES)
    assert "1 of the new exposures of 'checkout' came after" in told
    assert "--set experiment=checkout --map group=COLUMN" in told
    load("events", events, AS_EXPOSURES)
    assert [each.item["id"] for each in store.sample().groups["control"].events] == ["e1"]
