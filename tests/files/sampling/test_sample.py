"""`assign sample`: what comes out, and that it is the formula's sample."""

import gzip
import math
import random
import re
import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal

import mmh3
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from assign.audit import AlgorithmL, AlgorithmR
from assign.files.options import ReadOptions
from assign.files.sampling import Plan, sample_files
from assign.files.sampling.fraction import sample_fraction
from tests.support.tables import FORMATS, parse_rows, put, refusal, run, write_rows

SEED = "5eed" * 8
START = 1_772_000_000
EVENTS = [
    {
        "id": f"e{n}",
        "user": f"{n % 37:03}",
        "arm": "ab"[n % 3 == 0],
        "value": (n % 11 - 2) * 1.5,
        "time": datetime.fromtimestamp(START + 60 * n, UTC).isoformat(),
    }
    for n in range(400)
]


def unit(key):
    return ((mmh3.mmh3_x64_128_utupledigest(f"{SEED}:{key}".encode())[0] >> 12) + 0.5) / 2**52


def smallest(events, k, log_weight=lambda event: 0):
    ranked = sorted(events, key=lambda e: math.log(-math.log(unit(e["id"]))) - log_weight(e))
    return sorted(event["id"] for event in ranked[:k])


@pytest.fixture(params=FORMATS)
def sampled(request, tmp_path):
    """Runs the command on the events in each format, and gives the rows that came out."""
    path = write_rows(tmp_path / f"events.{request.param}", EVENTS)

    def rows(*options):
        return parse_rows(run("sample", path, "--seed", SEED, *options).stdout_bytes, request.param)

    return rows


def ids(rows):
    return sorted(row["id"] for row in rows)


def test_keyed_samples_follow_the_formula(sampled):
    assert ids(sampled("-k", 9, "--id", "id")) == smallest(EVENTS, 9)
    with_value = [event for event in EVENTS if event["value"]]
    assert ids(sampled("-k", 9, "--id", "id", "--weight", "value")) == smallest(
        with_value, 9, lambda event: math.log(abs(event["value"]))
    )
    assert ids(sampled("-k", 9, "--id", "id", "--time", "time", "--half-life", "1h")) == smallest(
        EVENTS, 9, lambda event: int(event["id"][1:]) / 60 * math.log(2)
    )
    per_arm = [smallest([e for e in EVENTS if e["arm"] == arm], 4) for arm in "ab"]
    assert ids(sampled("-k", 4, "--id", "id", "--group-by", "arm")) == sorted(
        per_arm[0] + per_arm[1]
    )


def test_small_groups_follow_the_formula_too(sampled):
    def by_user(events, k, log_weight):
        users = {event["user"] for event in events}
        groups = ([event for event in events if event["user"] == user] for user in users)
        return sorted(id for group in groups for id in smallest(group, k, log_weight))

    per_user = ("--id", "id", "--group-by", "user")
    assert ids(sampled("-k", 2, *per_user, "--weight", "value")) == by_user(
        [event for event in EVENTS if event["value"]], 2, lambda e: math.log(abs(e["value"]))
    )
    assert ids(sampled("-k", 10, *per_user, "--time", "time", "--half-life", "1h")) == by_user(
        EVENTS, 10, lambda event: int(event["id"][1:]) / 60 * math.log(2)
    )
    assert ids(sampled("-k", 1, "--user", "user", "--group-by", "user", "--in-order")) == ids(
        EVENTS
    )
    assert sampled("-k", 11, "--group-by", "user", "--in-order") == sampled("-k", 400, "--in-order")


def test_users_come_with_their_whole_history(sampled):
    users = smallest([{"id": f"{n:03}"} for n in range(37)], 3)
    assert ids(sampled("-k", 3, "--user", "user")) == ids(e for e in EVENTS if e["user"] in users)
    in_fraction = [event["id"] for event in EVENTS if unit(event["user"]) < 0.3]
    in_order = sampled("--fraction", 0.3, "--user", "user", "--in-order")
    assert [row["id"] for row in in_order] == in_fraction
    shuffled = sampled("--fraction", 0.3, "--id", "user")
    assert shuffled != in_order
    assert ids(shuffled) == ids(in_order)


@pytest.mark.parametrize(
    "options", [[], ["--weight", "value"], ["--group-by", "arm"], ["--id", "id"]]
)
def test_output_is_shuffled_unless_order_is_asked_for(sampled, options):
    shuffled, in_order = sampled("-k", 30, *options), sampled("-k", 30, "--in-order", *options)
    assert len(shuffled) == (60 if "arm" in options else 30)
    assert shuffled != in_order
    assert in_order == sorted(shuffled, key=lambda row: int(row["id"][1:]))


def test_rows_come_out_as_they_went_in(tmp_path):
    table = 'Id; "Note"\r\n007; "two\nlines"\r\n8;12,50 \r\n9;=A1'
    result = run("sample", put(tmp_path / "a.csv", "Report\r\n\r\n" + table), "-k", 9, "--in-order")
    assert result.stdout_bytes.decode() == table + "\r\n"
    assert "the header is line 3" in result.stderr
    lines = b"  indented\r\nfine\nstray \xff byte\nlast"
    piped = lines.replace(b"fine\n", b"fine\n\n \r\n")
    assert run("sample", "-k", 9, "--in-order", input=piped).stdout_bytes == lines + b"\n"


def test_parquet_rows_keep_their_types(tmp_path):
    table = pa.table(
        {
            "id": pa.array([2**64 - 1, 2, None], pa.uint64()),
            "kind": pa.array(["a", None, "b"]).dictionary_encode(),
            "at": pa.array([1, 2, 3], pa.timestamp("ns", "Europe/Oslo")),
            "price": [Decimal("1.10"), None, Decimal("3.00")],
            "nested": [{"tags": ["x"]}, None, {"tags": []}],
        }
    )
    pq.write_table(table, path := tmp_path / "a.parquet")
    data = run("sample", "-k", 5, "--in-order", input=path.read_bytes()).stdout_bytes
    assert pq.read_table(pa.BufferReader(data)).equals(pq.read_table(path))


def test_the_printed_seed_repeats_the_sample(tmp_path):
    text = "".join(f"{n}\n" for n in range(1_000))
    first, second = (run("sample", "-k", 5, input=text) for _ in range(2))
    assert first.stdout != second.stdout
    seed = re.search(r"seed: ([0-9a-f]{32})\n", first.stderr)[1]
    packed = put(tmp_path / "a.log.gz", gzip.compress(text.encode()))
    again = run("sample", packed, "-k", 5, "--seed", seed)
    assert (again.stdout, again.stderr) == (first.stdout, first.stderr)


@pytest.mark.parametrize(("algorithm", "reference"), [("l", AlgorithmL), ("r", AlgorithmR)])
def test_counting_blocks_picks_what_reading_each_line_would(tmp_path, algorithm, reference):
    lines = [f"{' ' * (n == 30_000)}line {n}\n" for n in range(60_000)]
    first = put(tmp_path / "a.log", "".join(lines[:45_000]).replace("line 9\n", "line 9\n\n")[:-1])
    second = put(tmp_path / "b.log", "".join(lines[45_000:]))
    for size in (1, 3, 500):
        expected = reference(size, SEED)
        expected.extend(lines)
        sample = sample_files([first, second], Plan(size, SEED, algorithm=algorithm))
        assert (sample.records(), sample.reservoir.seen) == (expected.items(), 60_000)
    as_table = ReadOptions("csv", header_line=0, partition_bytes=50_000)
    sample = sample_files([first, second], Plan(500, SEED, algorithm=algorithm), options=as_table)
    assert sample.records() == expected.items()


@pytest.mark.parametrize("format", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize(
    "columns", [{"id": "user", "group_by": "arm"}, {"user": "user", "id": "id"}]
)
def test_order_and_cuts_cannot_change_a_keyed_sample(tmp_path, format, columns):
    def rows(events, partition_bytes):
        path = write_rows(tmp_path / f"a.{format}", events, row_group_size=30)
        options = ReadOptions(partition_bytes=partition_bytes)
        sample_files([path], Plan(5, SEED, **columns), options=options).write(tmp_path / "out")
        return parse_rows((tmp_path / "out").read_bytes(), format)

    events = [{"flag": [None, True, False][n % 7 % 3], **event} for n, event in enumerate(EVENTS)]
    assert rows(random.Random(0).sample(events * 2, 800), 1_000) == rows(events, 1 << 20)


def test_repeated_rows_stay_in_a_history_and_a_cap_is_reported(tmp_path):
    path = put(tmp_path / "a.csv", "user,x\n" + "a,1\n" * 5 + ",2\n")
    whole = run("sample", path, "-k", 1, "--user", "user")
    assert whole.stdout.count("a,1") == 5
    assert "left out 1 with no user" in whole.stderr
    capped = run("sample", path, "-k", 1, "--user", "user", "--history-cap", 3)
    assert capped.stdout.count("a,1") == 3
    assert "more rows than --history-cap" in capped.stderr


def test_a_fraction_larger_than_memory_allows_is_still_shuffled_whole(tmp_path):
    path = put(tmp_path / "a.csv", "n\n" + "".join(f"{n}\n" for n in range(3_000)))
    sample_fraction(
        [path], "n", 1, SEED, tmp_path / "out", options=ReadOptions(partition_bytes=500)
    )
    numbers = list(map(int, (tmp_path / "out").read_text().split()[1:]))
    assert sorted(numbers) == list(range(3_000))
    # The mean of 300 drawn at random has a standard deviation of 47. In input order it is 150.
    assert abs(sum(numbers[:300]) / 300 - 1_500) < 200


def test_empty_input_gives_an_empty_sample(tmp_path):
    assert run("sample", "-k", 3, input="").stdout == ""
    for options in ([], ["--id", "a"], ["--weight", "a", "--group-by", "b"]):
        assert run("sample", put(tmp_path / "a.csv", "a,b\n"), "-k", 3, *options).stdout == "a,b\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "either -k N or --fraction"),
        (["-k", 0], "-k"),
        (["-k", 1, "--id", "nope"], "no column is named 'nope'"),
        (["-k", 1, "--weight", "arm"], "line 2, column 'arm': 'b' is not a number"),
        (["-k", 1, "--time", "time"], "go together"),
        (["-k", 1, "--user", "user", "--weight", "value"], "choose one"),
        (["-k", 1, "--id", "id", "--algorithm", "r"], "--algorithm is for"),
        (["-k", 1, "--encoding", "base64"], "not a text encoding"),
        (["-k", 1, "--seed", ""], "must not be empty"),
        (["-k", 1, "-o", "events.csv"], "is also an input"),
        (["-k", 1, "--save-state", "events.csv"], "is also an input"),
        (["-k", 1, "-o", "out.parquet"], "has its input's format"),
        (["-k", 1, "-o", "out.XLSX"], ".xlsx is not written"),
        (["-k", 1, "-o", "nowhere/out.csv"], "there is no folder"),
        (["-k", 1, "reversed.csv"], "in the same order"),
        (["--fraction", 2, "--user", "user"], "at most 1"),
        (["--fraction", 0.1], "needs --user"),
        (["--fraction", 0.1, "--user", "user", "--weight", "value"], "does not go with --weight"),
    ],
)
def test_refusals(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    write_rows(tmp_path / "events.csv", EVENTS[:3])
    write_rows(tmp_path / "reversed.csv", [dict(reversed(EVENTS[0].items()))])
    assert message in refusal("sample", "events.csv", *options)


def test_sampling_lines_loads_no_server_or_table_code(tmp_path):
    program = (
        "import sys; from assign.cli.main import main\n"
        "main(['sample', '-k', '1'], standalone_mode=False)\n"
        "print(*{'pyarrow', 'sqlalchemy', 'flask', 'rich', 'pydantic'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", program], input=b"a\n", capture_output=True)
    assert done.stdout == b"a\n\n"
