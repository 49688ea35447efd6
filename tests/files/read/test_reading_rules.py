"""Files as they really arrive, through the commands: the clean file's result, or the cause."""

import bz2
import json
import lzma
import zipfile
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.tables import parse_rows, put, refusal, run, write_rows

TABLE = b"user_id,n\nu1,3\nu2,4\n"
PACKERS = {
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "bz2": bz2.compress,
    "xz": lzma.compress,
}


def sample(path, *options):
    return run("sample", path, "-k", 99, "--in-order", "--seed", "s", *options)


@pytest.fixture
def bulk(sqlite_server, tmp_path):
    """Runs `command` on a column x of `cells`, for an experiment with one condition on x."""

    def call(command, op, value, cells, *options):
        key = sqlite_server.create(targeting=[{"attribute": "x", "op": op, "value": value}])["key"]
        path = write_rows(tmp_path / "a.csv", [{"id": "u", "x": cell} for cell in cells])
        result = command("bulk", key, path, "--id", "id", *options, env=sqlite_server.env)
        return (
            [bool(r["group"]) for r in parse_rows(result.stdout_bytes)]
            if command is run
            else result
        )

    return call


def test_a_row_is_never_promoted_on_a_guess(tmp_path):
    text = ",,score\nalice,red,high\nbob,blue,low\n"
    path = put(tmp_path / "a.csv", text)
    assert "--header-line 1" in refusal("sample", path, "-k", 9)
    assert sample(path, "--header-line", 1).stdout == text


@pytest.mark.parametrize("units", [",kg,€", "name,-,-"])
def test_a_row_of_units_is_not_sampled_as_data(tmp_path, units):
    text = f"id,weight,price\n{units}\nann,3,NA\nbob,4,2.5\n"
    path = put(tmp_path / "a.csv", text)
    for options in ([], ["--id", "id"]):
        assert "line 2: this looks like a row of units" in refusal(
            "sample", path, "-k", 9, *options
        )
    assert sample(path, "--header-line", 1).stdout == text
    lacking = text.replace(units, "eve,NA,")
    assert sample(put(path, lacking)).stdout == lacking


def test_comments_above_the_header_are_skipped(tmp_path):
    path = put(tmp_path / "a.csv", "# a\n# b\n# c\nuser_id,n\nu1,3\n")
    assert sample(path).stdout == "user_id,n\nu1,3\n"


@pytest.mark.parametrize("suffix", PACKERS)
def test_compressed_files_and_pipes_are_read(tmp_path, suffix):
    packed = PACKERS[suffix](TABLE)
    path = put(tmp_path / f"a.csv.{suffix}", packed)
    assert sample(path).stdout_bytes == sample(path, "--encoding", "cp1252").stdout_bytes == TABLE
    assert "kept 2 of 2 rows" in sample(path).stderr
    assert run("sample", "-k", 9, "--in-order", input=packed).stdout_bytes == TABLE
    assert "damaged or cut short" in refusal("sample", "-k", 9, input=packed[:-6])


def test_an_archive_is_named_as_compressed(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.csv.zip", "w") as archive:
        archive.writestr("a.csv", TABLE)
    assert "compressed archive" in refusal("sample", path, "-k", 9, "--encoding", "latin-1")


def test_sparks_far_dates_are_unchanged(tmp_path):
    rows = [
        {"to": datetime.fromisoformat(at)} for at in ("9999-12-31 23:59:59.999999", "0001-01-01")
    ]
    path = tmp_path / "a.parquet"
    table = pa.Table.from_pylist(rows)
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert parse_rows(sample(path).stdout_bytes, "parquet") == rows


def test_a_folder_of_parquet_parts_is_one_table(tmp_path):
    folder, days = tmp_path / "t", {"07": "07", "__HIVE_DEFAULT_PARTITION__": None, "a%2Fb": "a/b"}
    for day in days:
        (folder / f"day={day}").mkdir(parents=True)
        part = write_rows(folder / f"day={day}" / "part-0.parquet", [{"id": day}])
        put(part.with_name(".part-0.parquet.crc"), "crc")
    put(folder / "_SUCCESS", "")
    rows = parse_rows(sample(folder, "--group-by", "day").stdout_bytes, "parquet")
    assert rows == [{"id": name, "day": day} for name, day in days.items()]
    assert "also an input" in refusal("sample", folder, "-k", 1, "--output", part)
    put(folder / "notes.csv", TABLE)
    assert "notes.csv is not Parquet" in refusal("sample", folder, "-k", 1)
    (folder / "_delta_log").mkdir()
    assert "Delta table" in refusal("sample", folder, "-k", 1)


def test_a_list_in_a_cell_is_a_list(bulk):
    cells = [json.dumps(["staff"]), json.dumps(["beta"]), "[]"]
    assert bulk(run, "not_in", ["staff"], cells) == [False, True, True]
    for other_spelling in ("['beta', 'staff']", "{staff,beta}"):
        assert "as JSON" in bulk(refusal, "not_in", ["staff"], [other_spelling])


def test_a_marker_stops_the_job_where_its_meaning_matters(bulk):
    assert "line 3, column 'x'" in bulk(refusal, "not_in", ["US"], ["DE", "NULL"])
    assert bulk(run, "not_in", ["US"], ["NULL", "NA"], "--missing", "NULL") == [False, True]
    assert bulk(run, "not_in", ["US"], ["NULL", "NA"], "--missing", "") == [True, True]
    assert bulk(run, "in", ["US"], ["NULL", "US"]) == [False, True]


def test_dates_are_compared_or_refused(bulk):
    assert bulk(run, "after", "2025-07-17", ["2025-07-18 09:00", "2025-07-16", "NULL"]) == [
        True,
        False,
        False,
    ]
    assert "'17/07/2025' is not a date" in bulk(refusal, "after", "2025-07-17", ["17/07/2025"])


@pytest.mark.parametrize("format", ["csv", "jsonl", "parquet"])
def test_ids_paths_and_lists_are_targeted_as_in_the_api(sqlite_server, tmp_path, format):
    targeting = [
        {"attribute": "user_id", "op": "not_in", "value": ["a"]},
        {"attribute": "user.plan", "op": "in", "value": ["pro"]},
        {"attribute": "tags", "op": "contains", "value": "beta"},
    ]
    key = sqlite_server.create(targeting=targeting)["key"]
    users = [("a", "pro", "beta"), ("b", "pro", "beta"), ("c", "x", "beta"), ("d", "pro", "beta-x")]
    rows = [{"id": id, "user": {"plan": plan}, "tags": [tag]} for id, plan, tag in users]
    asked = [{"user_id": row["id"], "attributes": row} for row in rows]
    reply = sqlite_server.service.post("/v1/assign/batch", json={"experiment": key, "users": asked})
    expected = [each["group"] or "" for each in reply.json()["assignments"]]
    assert list(map(bool, expected)) == [False, True, False, False]
    if format == "csv":
        rows = [{"id": id, "user.plan": plan, "tags": f'["{tag}"]'} for id, plan, tag in users]
    path = write_rows(tmp_path / f"a.{format}", rows)
    result = run("bulk", key, path, "--id", "id", env=sqlite_server.env)
    assert [row["group"] for row in parse_rows(result.stdout_bytes)] == expected


def test_text_under_a_number_condition_is_refused(bulk):
    assert "'about 12.5' is not a number" in bulk(refusal, "gt", 5, ["7", "about 12.5"])


@pytest.mark.parametrize("between", [0, 300])
def test_a_column_has_one_decimal_mark(bulk, tmp_path, between):
    for first, last in (("1.234,5", "1,234.5"), ("1,234.5", "1.234,5")):
        assert "decimal mark" in bulk(refusal, "gt", 5, [first, *["1"] * between, last])
        assert "decimal mark" in refusal("sample", tmp_path / "a.csv", "-k", 1, "--weight", "x")


@pytest.mark.parametrize(
    "spelling",
    ["1735754400000", "1735754400000000", "1735754400000000000", "2025-01-01 10:00:00.000 -0800"],
)
def test_warehouse_times_are_read(tmp_path, spelling):
    def newest(*others):
        rows = [{"id": f"e{n}", "at": at} for n, at in enumerate([spelling, "NULL", *others])]
        path = write_rows(tmp_path / "a.csv", rows)
        options = ["--id", "id", "--time", "at", "--half-life", "1s", "--seed", "s"]
        return parse_rows(run("sample", path, "-k", 1, *options).stdout_bytes)[0]["id"]

    assert (newest("2025-01-01T17:59:00Z"), newest("2025-01-01T18:01:00Z")) == ("e0", "e2")


@pytest.mark.parametrize("marker", ["NA", "NaN", "\\N"])
def test_a_missing_weight_is_no_weight(tmp_path, marker):
    result = sample(put(tmp_path / "a.csv", f"id,w\na,{marker}\nb,2\n"), "--weight", "w")
    assert result.stdout == "id,w\nb,2\n"
    assert "left out 1 with no weight" in result.stderr


def test_a_line_too_long_for_the_stated_memory_is_refused(tmp_path):
    path = put(tmp_path / "a.csv", "id,note\na," + "x" * (30 << 20) + "\n")
    assert "longer than 4 MB" in refusal("sample", path, "-k", 1, "--id", "id")
    put(path, "id,note\na," + "x" * (5 << 20) + "\n")
    assert "kept 1 of 1" in sample(path, "--id", "id", "--max-line-mb", 6).stderr


def test_a_json_line_too_dense_for_the_stated_memory_is_refused(tmp_path):
    path = put(tmp_path / "a.jsonl", '{"id": "a"}\n' + json.dumps({"id": "b", "v": [[]] * 70_000}))
    message = refusal("sample", path, "-k", 1, "--id", "id", "--max-line-mb", 1)
    assert "line 2: it has over 65,536 lists and objects" in message
    assert "kept 2 of 2" in sample(path, "--id", "id").stderr


def test_int96_nanoseconds_are_unchanged_or_named(tmp_path):
    path, times = (
        tmp_path / "a.parquet",
        pa.array([1_700_000_000_123_456_789, None], "timestamp[ns]"),
    )
    table = pa.table({"at": times, "inner": pa.StructArray.from_arrays([times], ["at"])})
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert pq.read_table(pa.BufferReader(sample(path).stdout_bytes)).equals(table)
    table = table.append_column("to", pa.array([datetime.fromisoformat("9999-12-31"), None]))
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert "both nanoseconds and years" in refusal("sample", path, "-k", 9)
