"""Saved states, and the fairness of samples put together from parts."""

import json
from collections import Counter
from functools import cache
from pathlib import Path

import pytest
from scipy.stats import chisquare

from assign.audit import AlgorithmR
from assign.files.options import ReadOptions
from assign.files.sampling import Plan, load_sample, merge_samples, sample_files, save_sample
from tests.support.tables import put, refusal, run, write_rows

ROWS = [{"id": f"e{n}", "user": n % 9, "arm": "ab"[n % 2], "value": n % 5} for n in range(90)]
KEYED = [["--id", "id", "--weight", "value", "--group-by", "arm"], ["--user", "user", "--id", "id"]]
ALARM = 1e-4


def saved(path, name, *options):
    run("sample", path, "--save-state", state := path.with_name(name), *options)
    return state


@pytest.mark.parametrize("format", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("options", KEYED)
def test_merged_keyed_states_are_the_sample_of_the_whole(tmp_path, format, options):
    options = ["-k", 4, "--seed", "s", *options]
    parts = [write_rows(tmp_path / f"{n}.{format}", ROWS[n : n + 30]) for n in (0, 30, 60)]
    first, *others = (saved(part, f"{part.stem}.json.gz", *options) for part in parts)
    for other in others:
        merged = run("merge", first, other, "--save-state", first, "--in-order")
    whole = run("sample", *parts, "--in-order", *options)
    assert (merged.stdout_bytes, merged.stderr) == (whole.stdout_bytes, whole.stderr)


@pytest.mark.parametrize(
    ("ours", "theirs", "message"),
    [
        ("-k 2", "-k 3", "differ in size"),
        ("-k 2", "-k 2 --weight value", "differ in method"),
        ("-k 2 --id id", "-k 2 --id id", "different seeds"),
        ("-k 2 --seed s", "-k 2 --seed s", "share the seed"),
        ("-k 2 --seed s --id id", "-k 2 --seed s --id user", "differ in --id"),
        ("-k 2", "-k 2 --format lines", "holds lines, but the first holds csv"),
    ],
)
def test_unlike_states_are_refused(tmp_path, ours, theirs, message):
    path = write_rows(tmp_path / "a.csv", ROWS)
    states = saved(path, "1.json", *ours.split()), saved(path, "2.json", *theirs.split())
    assert message in refusal("merge", *states)


def test_a_damaged_state_is_refused(tmp_path):
    path = write_rows(tmp_path / "a.csv", ROWS)
    text = saved(path, "good.json", "-k", 90).read_text()
    for damaged, message in [
        (text[:-30], "corrupt or cut short"),
        (text.replace("e17", "e71"), "checksum"),
        (json.dumps(json.loads(text) | {"version": 2}), "format version 2"),
        (json.dumps(json.loads(text) | {"shape": 1}), "corrupt"),
        (text.replace('"header": "id,user,arm,value\\r\\n"', '"header": 5'), "corrupt"),
        (path.read_text(), "not a state"),
    ]:
        assert message in refusal("merge", put(tmp_path / "bad.json", damaged))


def test_states_of_the_first_format_still_open():
    folder = Path(__file__).with_name("states_v1")
    assert load_sample(folder / "csv.json").records(shuffle=False) == ["007,1.5\n", "8,2\n"]
    table = load_sample(folder / "parquet.json").table(shuffle=False)
    assert table.to_pylist() == [{"id": "007", "value": 1.5}, {"id": "8", "value": 2.0}]


def test_stray_bytes_survive_saving(tmp_path):
    sample = sample_files([put(tmp_path / "a.log", b"a\n\xff\n")], Plan(2))
    save_sample(sample, tmp_path / "state")
    assert run("merge", tmp_path / "state", "--in-order").stdout_bytes == b"a\n\xff\n"


def fit(draw, expected, runs=250):
    """The p-value of the counts of `draw(seed)`'s records, against `expected` relative chances."""
    counts = Counter(record for seed in range(runs) for record in draw(str(seed)))
    scale = counts.total() / sum(expected.values())
    return chisquare([counts[each] for each in expected], [scale * n for n in expected.values()])[1]


@pytest.fixture
def uneven(tmp_path):
    """Ten rows in two files, each with its weight: eight in the first and two in the second."""
    weights = {f"r{n},{n % 4 + 1},x\n": n % 4 + 1 for n in range(10)}
    parts = list(weights)[:8], list(weights)[8:]
    paths = [
        put(tmp_path / f"{n}.csv", "id,w,all\n" + "".join(part)) for n, part in enumerate(parts)
    ]
    return paths, weights


def test_partitions_and_states_merge_fairly(uneven):
    paths, weights = uneven
    options, even = ReadOptions(partition_bytes=25), dict.fromkeys(weights, 1)

    @cache
    def partitioned(seed, size, **columns):
        return sample_files(paths, Plan(size, seed, **columns), options=options).records()

    def merged(seed):
        return merge_samples([sample_files([p], Plan(2, seed + p.name)) for p in paths]).records()

    assert fit(lambda seed: partitioned(seed, 1, group_by="all"), even) > ALARM
    assert fit(merged, even) > ALARM
    assert fit(lambda seed: partitioned(seed, 1, weight="w"), weights) > ALARM
    assert fit(lambda seed: partitioned(seed, 1, weight="w"), even) < ALARM


@pytest.mark.parametrize("weight", [None, "w"])
def test_a_group_is_fair_across_its_reservoirs_and_its_loose_rows(tmp_path, weight):
    parts = [range(17), range(17, 20), range(20, 60), range(60, 61)]
    paths = [
        put(tmp_path / f"{n}.csv", "n,w,all\n" + "".join(f"{i},{1 + i % 3},a\n" for i in part))
        for n, part in enumerate(parts)
    ]

    @cache
    def part_of_pick(seed):
        [record] = sample_files(paths, Plan(1, seed, weight=weight, group_by="all")).records()
        return [next(part for part in parts if int(record.split(",")[0]) in part)]

    shares = {part: sum(1 + i % 3 if weight else 1 for i in part) for part in parts}
    assert fit(part_of_pick, shares) > ALARM
    assert fit(part_of_pick, dict.fromkeys(parts, 1)) < ALARM


def test_the_fit_rejects_merging_without_counts(uneven):
    paths, weights = uneven

    def pooled(seed):
        reservoir = AlgorithmR(2, seed)
        for path in paths:
            reservoir.extend(sample_files([path], Plan(2, seed + path.name)).records())
        return reservoir.items()

    assert fit(pooled, dict.fromkeys(weights, 1)) < ALARM
