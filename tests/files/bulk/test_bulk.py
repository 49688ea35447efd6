import gzip
import json
import os
import stat
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from assign.engine import compile_experiment
from assign.errors import AssignError
from assign.files.bulk import assign_files
from assign.files.options import ReadOptions
from tests.support.definitions import definition
from tests.support.tables import FORMATS, parse_rows, put, write_rows

USERS = [{"id": f"{n:03}", "note": f'say "{n}",\n\tbye'} for n in range(40)]
SMALL_PARTITIONS = ReadOptions(partition_bytes=100)


def group_of(user_id):
    return compile_experiment(definition(), 1).decide(user_id, {}, 0).group


@pytest.fixture
def bulk(tmp_path):
    def output(*paths, to="out.csv", experiment=None, id="id", **settings):
        assign_files(experiment or definition(), paths, id, tmp_path / to, **settings)
        return (tmp_path / to).read_bytes()

    return output


@pytest.mark.parametrize("target", FORMATS)
@pytest.mark.parametrize("source", FORMATS)
def test_every_format_to_every_format(bulk, tmp_path, source, target):
    first = write_rows(tmp_path / f"a.{source}", USERS[:25], row_group_size=7)
    reordered = [dict(reversed(user.items())) for user in USERS[25:]]
    second = write_rows(tmp_path / f"b.{source}", reordered)
    data = bulk(first, second, to=f"out.{target}", options=SMALL_PARTITIONS)
    assert parse_rows(data, target) == [user | {"group": group_of(user["id"])} for user in USERS]


@pytest.mark.parametrize("format", FORMATS)
def test_rows_without_an_id_are_kept_and_counted(tmp_path, format):
    rows = [{"id": id, "n": str(n)} for n, id in enumerate(["a", "", None, "b"])]
    path, output = write_rows(tmp_path / f"a.{format}", rows), tmp_path / "out.csv"
    report = assign_files(definition(), [path], "id", output)
    assert [(row["n"], row["group"]) for row in parse_rows(output.read_bytes())] == [
        ("0", group_of("a")),
        ("1", ""),
        ("2", ""),
        ("3", group_of("b")),
    ]
    assert (report.rows, report.ungrouped) == (4, {"no_id": 2})


def test_a_file_with_no_ids_or_no_rows(bulk, tmp_path):
    assert bulk(put(tmp_path / "a.csv", "id,n\n,1\n")) == b"id,n,group\n,1,\n"
    assert bulk(put(tmp_path / "b.csv", "id,n\n")) == b"id,n,group\n"
    assert parse_rows(bulk(tmp_path / "b.csv", to="out.parquet"), "parquet") == []


def test_a_plain_list_of_ids(bulk, tmp_path):
    data = bulk(put(tmp_path / "ids", "007\r\n7"), id="line", options=ReadOptions("lines"))
    assert data.decode() == f"line,group\n007,{group_of('007')}\n7,{group_of('7')}\n"


@pytest.mark.parametrize("target", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("source", ["csv", "jsonl", "parquet"])
def test_an_existing_group_column_is_kept(bulk, tmp_path, source, target):
    row = {"id": "a", "group": "B", "previous_group": "C"}
    data = bulk(write_rows(tmp_path / f"a.{source}", [row]), to=f"out.{target}")
    assert parse_rows(data, target) == [
        {"id": "a", "previous_group_2": "B", "previous_group": "C", "group": group_of("a")}
    ]


def test_json_records_keep_their_text(bulk, tmp_path):
    line = r'{"a": {"group": 1}, "s": "\"group\": {", "id": 7, "group" : 0.10000000000000000001'
    data = bulk(put(tmp_path / "a.jsonl", line + "} \r\n{}"), to="out.jsonl").decode()
    renamed = line.replace('"group" :', '"previous_group" :')
    assert data == f'{renamed},"group":"{group_of("7")}"}}\n{{"group":null}}\n'


def test_a_json_key_that_comes_late_is_not_lost(bulk, tmp_path):
    records = [{"user": {"id": n}} for n in range(30)] + [{"user": {"id": 1}, "late": [1.5]}]
    path = write_rows(tmp_path / "a.jsonl", records)
    rows = parse_rows(bulk(path, id="user.id", options=SMALL_PARTITIONS))
    assert rows[0] == {"user": '{"id":0}', "late": "", "group": group_of("0")}
    assert rows[-1] == {"user": '{"id":1}', "late": "[1.5]", "group": group_of("1")}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"id":1}\n\n{"id":2,}\n', "line 3: not one JSON object"),
        ('{"id":1}\n[2]\n', "line 2: not one JSON object"),
        ('{"id":1}\n{"id":' + "[" * 5_000 + "]" * 5_000 + "}", "line 2.*nested too deeply"),
        ('[{"id":1},{"id":2}]', "jq -c"),
        ('{"ID":1}\n', "no column is named 'id'. Found: 'ID'"),
    ],
    ids=["comma", "array line", "deep", "array file", "key"],
)
def test_bad_json_is_refused(bulk, tmp_path, text, message):
    with pytest.raises(AssignError, match=message):
        bulk(put(tmp_path / "a.jsonl", text))


def test_parquet_types_survive(bulk, tmp_path):
    row = {
        "user": {"id": 9007199254740993},
        "at": datetime(2026, 3, 1, 9, 30, tzinfo=UTC),
        "day": date(2026, 3, 1),
        "price": Decimal("1.10"),
        "share": 2.0,
        "paid": True,
        "tags": ["a"],
        "raw": b"\xff",
    }
    path, group = write_rows(tmp_path / "a.parquet", [row]), group_of("9007199254740993")
    data = bulk(path, id="user.id", to="out.parquet")
    assert parse_rows(data, "parquet") == [row | {"group": group}]
    texts = ['{"id":9007199254740993}', "2026-03-01T09:30:00.000000Z", "2026-03-01", "1.10", "2.0"]
    texts += ["true", '["a"]', "/w==", group]
    assert list(parse_rows(bulk(path, id="user.id"))[0].values()) == texts
    as_json = json.loads(bulk(path, id="user.id", to="out.jsonl"))
    assert list(as_json.values()) == [row["user"], *texts[1:4], 2.0, True, ["a"], "/w==", group]


def test_times_and_maps_in_parquet_become_exact_text(bulk, tmp_path):
    columns = {
        "id": ["a"],
        "local": pa.array([1], pa.timestamp("ns", "+01:00")),
        "map": pa.array([[("at", 1)]], pa.map_(pa.string(), pa.timestamp("ns"))),
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    (row,) = parse_rows(bulk(tmp_path / "a.parquet"))
    assert row["local"] == "1970-01-01T01:00:00.000000001+01:00"
    assert row["map"] == '{"at":"1970-01-01 00:00:00.000000001"}'


def test_a_huge_row_group_and_gzipped_parquet(bulk, tmp_path):
    pq.write_table(pa.table({"id": range(70_000)}), path := tmp_path / "a.parquet")
    packed = put(tmp_path / "a.parquet.gz", gzip.compress(path.read_bytes(), 1))
    whole = bulk(path)
    assert whole.count(b"\n") == 70_001
    assert bulk(path, options=SMALL_PARTITIONS) == whole
    in_shares = ReadOptions(partition_bytes=120_000)
    assert bulk(path, options=in_shares) == bulk(packed, options=in_shares) == whole


def test_damaged_parquet_is_refused(bulk, tmp_path):
    whole = write_rows(tmp_path / "a.parquet", USERS).read_bytes()
    for damaged in (whole[:-20], whole[:10] + bytes(200) + whole[210:], b"", b"id\n1\n"):
        with pytest.raises(AssignError, match=r"b\.parquet: not a readable Parquet file"):
            bulk(put(tmp_path / "b.parquet", damaged))


def test_text_does_not_become_a_formula(bulk, tmp_path):
    notes = ["=1+1", "@SUM(A1)", "-2+cmd|' /C calc'!A0", "-5", "+4915112345678", "-Nx3"]
    path = write_rows(tmp_path / "a.jsonl", [{"id": 1, "note": note} for note in notes])
    written = [row["note"] for row in parse_rows(bulk(path))]
    assert written == ["'" + note for note in notes[:3]] + notes[3:]


def test_unlike_files_are_refused(bulk, tmp_path):
    first = put(tmp_path / "a.csv", "id,x\n1,2\n")
    with pytest.raises(AssignError, match=r"b\.csv has the columns 'id', 'y'"):
        bulk(first, put(tmp_path / "b.csv", "id,y\n1,2\n"))
    with pytest.raises(AssignError, match="one format at a time"):
        bulk(first, write_rows(tmp_path / "b.jsonl", USERS))
    typed = [write_rows(tmp_path / f"{x}.parquet", [{"id": 1, "x": x}]) for x in (1, 1.5)]
    with pytest.raises(AssignError, match="'x' is double, but in the first it is int64"):
        bulk(*typed, to="out.parquet")


def test_an_input_is_never_overwritten(bulk, tmp_path):
    path = put(tmp_path / "a.csv", "id\n1\n")
    (tmp_path / "link.csv").symlink_to(path)
    for name in ("a.csv", "link.csv"):
        with pytest.raises(AssignError, match="is also an input"):
            bulk(path, to=name)
    assert path.read_text() == "id\n1\n"


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.csv.gz"])
def test_a_failure_midway_leaves_the_old_output(bulk, tmp_path, name):
    path = put(tmp_path / "a.csv", "id\n" + "fine\n" * 100 + "1.0\n")
    put(tmp_path / name, "old")
    with pytest.raises(AssignError, match="line 102"):
        bulk(path, to=name, options=SMALL_PARTITIONS)
    assert (tmp_path / name).read_text() == "old"
    assert sorted(os.listdir(tmp_path)) == ["a.csv", name]


def test_a_replaced_output_stays_private(bulk, tmp_path):
    put(tmp_path / "out.csv.gz", "old").chmod(0o600)
    data = bulk(put(tmp_path / "a.csv", "id\n1\n"), to="out.csv.gz")
    assert gzip.decompress(data).decode() == f"id,group\n1,{group_of('1')}\n"
    assert stat.S_IMODE((tmp_path / "out.csv.gz").stat().st_mode) == 0o600


def test_an_experiment_that_cannot_be_decided_is_refused(bulk, tmp_path):
    with pytest.raises(AssignError, match="cannot decide checkout"):
        bulk(put(tmp_path / "a.csv", "id\n1\n"), experiment=definition(hash_scheme="future"))
