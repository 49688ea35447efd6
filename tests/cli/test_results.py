"""From files to a verdict, through a server and the command line, and by way of a warehouse."""

import csv
import io
import json

import duckdb
import pytest
from click.testing import CliRunner

from assign.cli.main import main
from tests.support.events import moment
from tests.support.servers import answer, unique
from tests.support.waiting import eventually


@pytest.fixture
def assign(sqlite_server):
    env = {"ASSIGN_URL": sqlite_server.url, "ASSIGN_TOKEN": sqlite_server.admin.token}

    def run(*arguments, code=0):
        done = CliRunner().invoke(main, list(map(str, arguments)), env=env)
        assert done.exit_code == code, (done.output, done.exception)
        return done.stderr if code else done.stdout

    return run


def test_orders_become_the_same_results_by_every_road(sqlite_server, assign, tmp_path):
    server, metric, orders = sqlite_server, unique("spent"), tmp_path / "orders.csv"
    answer(
        server.admin.post("/v1/metrics", json={"key": metric, "kind": "sum", "event": metric}), 201
    )
    key = server.create(assigned_elsewhere=True, metrics=[{"key": metric}], segments=["country"])[
        "key"
    ]
    rows = [
        f"{n},v{n},2019-08-{1 + n % 9:02},{10.25 + n % 7 + 20 * (n % 2)},"
        f"{('control', 'treatment')[n % 2]},{('NA', 'DE', 'Côte')[n % 3]}"
        for n in range(600)
    ]
    orders.write_text("\n".join(["id,user_id,date,value,group,country", *rows]))
    assign("load", "exposures", orders, "--set", f"experiment={key}")
    assign("load", "events", orders, "--set", f"name={metric}")

    eventually(lambda: "Ship it" in server.admin.get(f"/v1/experiments/{key}/results").text, 60)

    def of_one_computing():
        """A request and the server's own round may each compute the first figures."""
        ours = answer(server.admin.get(f"/v1/experiments/{key}/results?fresh=true&by=country"))
        printed = json.loads(assign("results", key, "--by", "country", "--json"))
        return ours["as_of"] == printed["as_of"] and (ours, printed)

    ours, printed = eventually(of_one_computing, 60)
    assert printed == ours
    plain = answer(server.admin.get(f"/v1/experiments/{key}/results?phase=&by=&fresh="))
    assert (plain["metrics"], plain["segments"]) == (ours["metrics"], [])
    shown = assign("results", key, "--by", "country")
    assert shown.startswith(f"{ours['sentence']}\n")
    assert "Côte" in shown

    exposures = tmp_path / "exposures.parquet"
    exposures.write_bytes(
        server.admin.get(f"/v1/experiments/{key}/exposures?format=parquet").content
    )
    with duckdb.connect() as warehouse:
        warehouse.execute(f"""
            CREATE VIEW exposures AS FROM '{exposures}';
            CREATE VIEW events AS SELECT id, user_id, date AS time, '{metric}' AS name, value,
                NULL AS experiment, NULL AS "group", NULL AS attributes FROM '{orders}'
        """)
        sql = assign("results", key, "--sql", "DuckDB")
        warehouse.execute(f"CREATE TABLE sums AS {sql}")
        for name in ("sums.csv", "sums.parquet", "sums.json"):
            warehouse.execute(f"COPY sums TO '{tmp_path / name}'")
    header, *table = csv.reader(io.StringIO((tmp_path / "sums.csv").read_text()))

    def saved(rows, name="saved.csv"):
        """By a German spreadsheet."""
        lines = [[each.upper() for each in header], [], *rows]
        text = "\r\n".join(";".join(line).replace(".", ",") for line in lines)
        (tmp_path / name).write_text(f"Sums of {key}\r\n\r\n{text}", encoding="utf-8-sig")
        return tmp_path / name

    for file in (*tmp_path.glob("sums.*"), saved(table)):
        theirs = json.loads(assign("results", key, "--sums", file, "--by", "country", "--json"))
        assert theirs["source"] == "warehouse"
        assert (theirs["metrics"], theirs["segments"]) == (ours["metrics"], ours["segments"])

    def changed(column, value):
        return [
            [value if n == column else c for n, c in zip(header, row, strict=True)] for row in table
        ]

    for rows, problem in (
        (table[:-1], "the query gave 24 rows, and these are 23"),
        (table + table, "some rows are there twice"),
        ([], "has no rows"),
        (changed("experiment", "other"), "the sums are of 'other'"),
        (changed("definition", "m0"), "has changed since"),
        (changed("counted_until", "9"), "the phase's end has changed"),
        (changed("yy", "1"), "no units could have these sums"),
        (changed("y", ""), "column 'y': has no number"),
    ):
        assert problem in assign("results", key, "--sums", saved(rows), code=1)
    assert "no column is named 'experiment'" in assign("results", key, "--sums", orders, code=1)
    assert "has been run only on" in assign("results", key, "--sql", "oracle", code=2)
    assert "from a warehouse's sums" in assign("results", key)
    assert "from the store" in assign("results", key, "--drop-sums")


def test_a_holdouts_export_and_query_give_its_results(sqlite_server, assign, tmp_path):
    admin, key, metric, time = sqlite_server.admin, unique("year"), unique("paid"), moment(-5)
    answer(admin.post("/v1/holdouts", json={"key": key, "traffic": 50}), 201)
    answer(admin.post("/v1/metrics", json={"key": metric, "kind": "sum", "event": metric}), 201)
    member = sqlite_server.create(holdout=key, metrics=[{"key": metric}])["key"]
    members = [
        {"holdout": key, "user_id": f"v{n}", "group": ("held_out", "included")[n % 2], "time": time}
        for n in range(40)
    ]
    assert not answer(admin.post("/v1/exposures", json={"exposures": members}))["rejected"]
    export, sums = tmp_path / "members.parquet", tmp_path / "sums.csv"
    export.write_bytes(admin.get(f"/v1/holdouts/{key}/exposures?format=parquet").content)
    with duckdb.connect() as warehouse:
        warehouse.execute(f"""
            CREATE VIEW holdout_members AS FROM '{export}';
            CREATE VIEW events AS SELECT user_id AS id, user_id, time, '{metric}' AS name,
                IF(m.group = 'included', 3, 2) AS value, '{member}' AS experiment,
                NULL AS "group", NULL AS attributes FROM holdout_members AS m;
            COPY ({assign("results", key, "--holdout", "--sql", "duckdb")}) TO '{sums}'
        """)

    def totals(*options):
        found = json.loads(assign("results", key, "--holdout", "--json", *options))
        return found["source"], [each["total"] for each in found["metrics"][0]["groups"].values()]

    assert totals("--sums", sums) == ("warehouse", [40, 60])
    assert f"the sums are of 'holdout/{key}/" in assign("results", member, "--sums", sums, code=1)
    assert totals("--drop-sums") == ("store", [0, 0])
