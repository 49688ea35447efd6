"""A column of decisions equals the engine's, one user at a time."""

from decimal import Decimal
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from assign.engine import CompiledExperiment, compile_experiment
from assign.engine.hashing import BUCKETS, buckets
from assign.errors import AssignError
from assign.files.bulk import assign_files
from assign.files.bulk.deciding import decide_column
from assign.files.cells import Coded
from tests.support.definitions import SALT, definition
from tests.support.tables import FORMATS, parse_rows, put, write_rows

IDS = [*map(str, range(150)), "用户", "🙂", "x" * 256, "7"]
COUNTRIES = [{"country": "US"}, {"country": "DE"}, {}]
LAYER_SALT, HOLDOUT_SALT = "a" * 32, "b" * 32
NOW = 1_800_000_000
TIMES = st.sampled_from([None, None, "2020-01-01T00:00:00Z", "2040-01-01T00:00:00Z"])


def edges(salt, half):
    """Bucket edges right beside real users, where an error of one would show."""
    taken = st.sampled_from([buckets(salt, user_id)[half] for user_id in IDS])
    return st.builds(int.__add__, taken, st.integers(0, 1))


@st.composite
def experiments(draw):
    cuts = [0, *sorted(draw(st.sets(edges(SALT, 1), max_size=6))), BUCKETS]
    owned = [(draw(st.sampled_from("abc")), pair) for pair in pairwise(cuts)]
    layer_cuts = sorted(draw(st.lists(edges(LAYER_SALT, 0), max_size=6)))
    layer_ranges = list(zip(layer_cuts[::2], layer_cuts[1::2], strict=False))
    override = {"user_id": st.sampled_from(IDS), "group": st.just("c"), "expires_at": TIMES}
    holdout = {"key": "h", "salt": HOLDOUT_SALT, "buckets": draw(edges(HOLDOUT_SALT, 0))}
    return definition(
        status=draw(st.sampled_from(["running"] * 8 + ["paused", "stopped"])),
        winner="a",
        start_at=draw(TIMES),
        groups=[
            {"key": key, "payload": None, "ranges": [pair for own, pair in owned if own == key]}
            for key in "abc"
        ],
        traffic_buckets=draw(st.just(BUCKETS) | edges(SALT, 0)),
        layer=draw(
            st.sampled_from([None, {"key": "l", "salt": LAYER_SALT, "ranges": layer_ranges}])
        ),
        holdout=draw(st.sampled_from([None, holdout])),
        overrides=draw(st.lists(st.fixed_dictionaries(override), max_size=3)),
        targeting=draw(
            st.sampled_from([[], [{"attribute": "country", "op": "in", "value": ["US"]}]])
        ),
    )


def assert_agrees(experiment):
    attributes = Coded(COUNTRIES, np.arange(len(IDS)) % 3)
    decisions, codes = decide_column(experiment, pa.array(IDS), attributes, NOW)
    expected = [experiment.decide(id, COUNTRIES[row % 3], NOW) for row, id in enumerate(IDS)]
    assert [decisions[code] for code in codes] == expected


@settings(max_examples=200)
@given(experiments())
def test_the_column_path_equals_the_engine(drawn):
    experiment = compile_experiment(drawn, 1)
    assert experiment.problem is None
    assert_agrees(experiment)


def test_another_hash_scheme_is_left_to_the_engine():
    other = compile_experiment(definition(salt="c" * 32), 1)
    assert_agrees(CompiledExperiment(definition(hash_scheme="other"), other.decide))


def test_the_column_path_knows_every_part_of_a_definition():
    """A new key here needs a look at `deciding._classes`, and a place in `experiments` above."""
    known = "key status winner start_at end_at overrides holdout targeting layer traffic_buckets"
    assert set(definition()) == {*known.split(), "groups", "hash_scheme", "salt", "phase"}


@pytest.fixture
def enrolled(tmp_path):
    def which(path, op, value=None, **settings):
        experiment = definition(targeting=[{"any": [{"attribute": "x", "op": op, "value": value}]}])
        assign_files(experiment, [path], "id", tmp_path / "out.csv", **settings)
        return [bool(row["group"]) for row in parse_rows((tmp_path / "out.csv").read_bytes())]

    return which


@pytest.mark.parametrize(
    ("op", "value", "matching", "other"),
    [
        ("in", ["US"], [" US ", "US"], ["us", ""]),
        ("not_in", ["US"], ["DE"], ["US", "", " "]),
        ("not_exists", None, [""], ["0"]),
        ("in", [True], ["TRUE", "True", "true"], ["FALSE"]),
        ("in", [3, 2.5], ["3", "3.0", "2.50"], ["4", "003"]),
        ("in", [3, 2.5], ["3,0", "2,5"], ["4"]),
        ("in", ["10001"], ["10001.0"], ["010001"]),
        ("gt", 12, ["1,200.5", "1e3"], ["12", "n/a", ""]),
        ("gt", 12, ["12,5", "1.200,5"], ["12"]),
        ("in", ["NA"], ["NA"], ["NULL"]),
        ("in", ["a"], ['["b", "a"]'], ["[]", "[deleted]"]),
        ("eq", 9007199254740993, ["9007199254740993"], ["9007199254740992"]),
        ("version_gte", "1.10", ["1.10", "v1.11.0"], ["1.9", "1.1"]),
    ],
)
def test_cells_as_attributes(enrolled, tmp_path, op, value, matching, other):
    path = write_rows(tmp_path / "a.csv", [{"id": 1, "X": cell} for cell in matching + other])
    assert enrolled(path, op, value) == [True] * len(matching) + [False] * len(other)


@pytest.mark.parametrize(
    "values",
    [pa.array([Decimal("0.10"), Decimal("0.11")]), pa.array([0.1, 0.11], pa.float32())],
)
def test_parquet_numbers_match_as_they_would_in_json(enrolled, tmp_path, values):
    pq.write_table(pa.table({"id": [1, 2], "x": values}), path := tmp_path / "a.parquet")
    assert enrolled(path, "in", [0.1]) == enrolled(path, "lte", 0.1) == [True, False]


@pytest.mark.parametrize(("cell", "cure"), [("1,200", "--decimal"), ("$9.50", "no unit")])
def test_an_unclear_number_in_an_attribute_is_refused(enrolled, tmp_path, cell, cure):
    with pytest.raises(AssignError, match=f"line 3, column 'x'.*{cure}"):
        enrolled(put(tmp_path / "a.csv", f'id,x\n1,2\n2,"{cell}"\n'), "gt", 5)


@pytest.mark.parametrize("format", FORMATS)
def test_a_targeted_attribute_needs_a_source(enrolled, tmp_path, format):
    path = write_rows(tmp_path / f"a.{format}", [{"id": 1, "y": "US"}, {"id": 2, "y": "DE"}])
    with pytest.raises(AssignError, match=r"no column is named 'x'.*--attribute x=COLUMN"):
        enrolled(path, "in", ["US"])
    assert not (tmp_path / "out.csv").exists()
    assert enrolled(path, "in", ["US"], attribute_columns={"x": "y"}) == [True, False]
    assert enrolled(path, "in", ["US"], attribute_values={"x": "US"}) == [True, True]
    assert enrolled(path, "exists", attribute_values={"x": ""}) == [False, False]
    with pytest.raises(AssignError, match="does not target on 'z'"):
        enrolled(path, "exists", attribute_values={"z": "1"})
