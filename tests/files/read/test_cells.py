"""Ids, numbers and times, from every format."""

import math
import uuid
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from assign.errors import AssignError
from assign.files.read.ids import read_ids
from assign.files.read.numbers import read_numbers
from assign.files.read.times import read_times
from tests.support.tables import FORMATS, batches, put, write_rows


@pytest.fixture
def column(tmp_path):
    """Reads `values`, saved as the column x, with one of the readers."""

    def read(reader, values, format="csv", **options):
        path = tmp_path / f"column.{format}"
        if isinstance(values, pa.Array):
            pq.write_table(pa.table({"x": values}), path := path.with_suffix(".parquet"))
        else:
            write_rows(path, [{"x": value, "other": "y"} for value in values])
        return reader(batches(path, ["x"], **options)[0], "x").tolist()

    return read


@pytest.mark.parametrize("format", FORMATS)
def test_ids_stay_as_written(column, format):
    ids = ["007", "7", "0", "9007199254740993", "用户", "🙂", "Anna Nn", "123e4567", "1.5"]
    ids += ["1234567890.1500000000", "192.168.100.200", "+4915112345678", "é" * 256]
    assert column(read_ids, [*ids, "", None], format) == [*ids, None, None]


@pytest.mark.parametrize("format", ["jsonl", "parquet"])
def test_an_integer_stands_for_its_decimal_text(column, format):
    assert column(read_ids, [0, -4, 9007199254740993, None], format) == [
        "0",
        "-4",
        "9007199254740993",
        None,
    ]


@pytest.mark.parametrize(
    ("values", "text"),
    [
        (pa.array([2**64 - 1], pa.uint64()), "18446744073709551615"),
        (pa.array([Decimal(10**30)], pa.decimal128(38, 0)), str(10**30)),
        (pa.array(["a"]).dictionary_encode(), "a"),
        (pa.array(["a"], pa.large_string()), "a"),
        (pa.array(["é".encode()]), "é"),
        (pa.array([uuid.UUID(int=1).bytes], pa.uuid()), str(uuid.UUID(int=1))),
    ],
)
def test_warehouse_id_types(column, values, text):
    assert column(read_ids, values) == [text]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("17850.0", "17850"),
        ("17850,00", "17850"),
        (" 42 ", "42"),
        ("a\u00a0", "a"),
        ("17,000", "17000"),
        ("1.234.567", "1234567"),
        ("1\u202f234", "1234"),
        ("NaN", None),
        ("#N/A", None),
        ("\\N", None),
    ],
)
def test_a_mangled_id_is_never_guessed(column, written, meant):
    with pytest.raises(AssignError, match=r"line 3, column 'x'.*--ids repair.*--ids exact"):
        column(read_ids, ["fine", written])
    assert column(read_ids, ["fine", written], ids="repair") == ["fine", meant]
    assert column(read_ids, ["fine", written], ids="exact") == ["fine", written]


def test_a_cell_of_spaces_is_no_id(column):
    assert column(read_ids, ["a", "  "]) == ["a", None]


@pytest.mark.parametrize("written", ["1.23E+15", "1,23E+15", "1e+16", "9007199254740992.0"])
def test_a_rounded_id_cannot_be_repaired(column, written):
    with pytest.raises(AssignError, match="digits are lost"):
        column(read_ids, [written], ids="repair")


@pytest.mark.parametrize("format", ["jsonl", "parquet"])
@pytest.mark.parametrize("policy", ["check", "exact"])
def test_a_float_is_an_id_only_once_repaired(column, format, policy):
    with pytest.raises(AssignError, match="--ids repair to read it as '42'"):
        column(read_ids, [None, 42.0], format, ids=policy)
    assert column(read_ids, [None, 42.0], format, ids="repair") == [None, "42"]


@pytest.mark.parametrize("format", ["jsonl", "parquet"])
@pytest.mark.parametrize("value", [True, [1], {"a": 1}, 1.5, 2.0**53, "a\0b", "x" * 257])
def test_what_the_api_refuses_is_refused(column, format, value):
    with pytest.raises(AssignError, match=r"(line|row) 2, column 'x'"):
        column(read_ids, [None, value], format, ids="repair")


def test_a_32_bit_float_loses_digits_early(column):
    with pytest.raises(AssignError, match="Digits may be lost"):
        column(read_ids, pa.array([16_777_217.0], pa.float32()), ids="repair")


def test_a_lone_surrogate_is_refused(column):
    with pytest.raises(AssignError, match=r"line 2.*lone surrogate"):
        column(read_ids, ["a", "\ud800"], "jsonl")


@pytest.mark.parametrize(
    ("written", "number"),
    [
        ("12.5", 12.5),
        (" -1e-9 ", -1e-9),
        ("1.234", 1.234),
        ("12,5", 12.5),
        ("0,125", 0.125),
        ("1.234.567", 1234567),
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1\u00a0234,5", 1234.5),
        ("1,234,567", 1234567),
        ("１２", 12),
    ],
)
def test_spellings_of_a_number(column, written, number):
    first, empty = column(read_numbers, [written, ""])
    assert first == number
    assert math.isnan(empty)


def test_a_number_that_reads_two_ways_needs_the_decimal_mark(column, tmp_path):
    for values in (["1,234"], ["1.234", "2,5"]):
        with pytest.raises(AssignError, match=r"line 2.*--decimal"):
            column(read_numbers, values)
    with pytest.raises(AssignError, match="--decimal"):
        read_numbers(batches(put(tmp_path / "a.csv", "x;y\n1.234;a\n"))[0], "x")
    assert column(read_numbers, ["1,234", "1.234"], decimal=",") == [1.234, 1234]
    assert column(read_numbers, ["1,234", "1.234"], decimal=".") == [1234, 1.234]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("value", [math.inf, "1e999", "about 12.5", "5 kg", "-", "1,2,3", True])
def test_what_is_not_a_finite_number_is_refused(column, format, value):
    with pytest.raises(AssignError, match=r"column 'x': .* is not a (finite )?number"):
        column(read_numbers, [value], format)


def test_spellings_of_a_time(column):
    moment = datetime(2026, 3, 1, 9, 30, tzinfo=UTC)
    written = ["2026-03-01T09:30:00Z", "2026-03-01 10:30+01:00", "2026/03/01 09:30", "1772357400"]
    assert column(read_times, written) == [moment.timestamp()] * 4
    assert column(read_times, pa.array([moment], pa.timestamp("ns", "UTC"))) == [moment.timestamp()]


@pytest.mark.parametrize("written", ["01/03/2026", "46082.4", "20260301093000", "soon"])
def test_a_time_that_reads_two_ways_is_refused(column, written):
    with pytest.raises(AssignError, match=r"line 2.*not a time"):
        column(read_times, [written])
