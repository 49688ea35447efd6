import csv
import gzip
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from assign.errors import AssignError, TooLarge
from tests.support.tables import batches, put

CLEAN = 'user_id,city,amount\n007,Köln,12.5\n7,"Paris, TX",3\n9007199254740993,Oslo,\n'
ROWS = [["007", "Köln", "12.5"], ["7", "Paris, TX", "3"], ["9007199254740993", "Oslo", ""]]


def cells(path, wanted=(), **options):
    tables = [batch.table() for batch in batches(path, wanted, **options)]
    columns = ([column.to_pylist() for column in table.columns] for table in tables)
    return [list(row) for each in columns for row in zip(*each, strict=True)]


def separated(separator):
    return CLEAN.replace(",", separator).replace(f"Paris{separator}", "Paris,")


SAVED_AS = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "doubled carriage returns": CLEAN.replace("\n", "\r\r\n"),
    "no final line end": CLEAN.rstrip(),
    "semicolons": separated(";"),
    "tabs": separated("\t"),
    "pipes": separated("|"),
    "space after separator": separated(", "),
    "declared separator": "sep=;\n" + separated(";"),
    "title": "Users, by city\n\n" + CLEAN,
    "padded title": "Users,,\n,,\n" + CLEAN,
    "title above semicolons": "Users, all, by city\r\n\r\n" + separated(";"),
    "comments": "# Exported: 2026-01-01\n# By: a robot, nightly\n# 3 rows\n" + CLEAN,
    "empty row under the header": CLEAN.replace("amount\n", "amount\n\n"),
    "export details": "Exported:,2026-01-01\nBy:,robot\n\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("12.5\n", "12.5\n\n  \n,,\n") + "\n,,\n",
    "header case": CLEAN.replace("user_id", "User ID "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator on rows only": CLEAN.replace("\n", ",\n").replace("amount,", "amount"),
    "pasted with its fence": "```csv\n" + CLEAN + "```\n",
    "short row": CLEAN.replace("Oslo,", "Oslo"),
    "repeated header": CLEAN.replace("12.5\n", "12.5\nuser_id,city,amount\n"),
}


@pytest.mark.parametrize("wanted", [[], ["user_id"]])
@pytest.mark.parametrize("text", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_as_users_save_it_reads_like_the_clean_one(tmp_path, text, wanted):
    assert cells(put(tmp_path / "users.CSV", text), wanted) == ROWS


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("user_id\nauth0|5f7c\ngoogle|bb2c\n", [["auth0|5f7c"], ["google|bb2c"]]),
        ("Users, all, by city\r\n" + separated(";"), ROWS),
        ("Who,,What\n" + CLEAN, ROWS),
        ("Users, by city, all\n\n" + CLEAN, ROWS),
        ("# a\nuser_id\nu1\n", [["u1"]]),
        ("user_id;price, net\nu1;1,5\n", [["u1", "1,5"]]),
    ],
)
def test_a_named_column_settles_what_the_rows_do_not(tmp_path, text, rows):
    path = put(tmp_path / "a.csv", text)
    assert cells(path, ["user_id"]) == rows
    with pytest.raises(AssignError, match=r"a\.csv: .*--(header-line|separator)"):
        cells(path)


def test_a_last_row_of_totals_is_not_taken_for_data(tmp_path):
    path = put(tmp_path / "a.csv", CLEAN + "Total,,15.5\r\n,,\r\n")
    with pytest.raises(AssignError, match=r"line 5: .*totals.*--header-line 1"):
        cells(path)
    assert cells(path, header_line=1) == [*ROWS, ["Total", "", "15.5"]]


def test_gzip_is_known_by_its_content(tmp_path):
    members = gzip.compress(CLEAN[:30].encode()) + gzip.compress(CLEAN[30:].encode())
    assert cells(put(tmp_path / "export", members), ["user_id"]) == ROWS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(tmp_path, encoding):
    path = put(tmp_path / "users.csv", CLEAN.encode(encoding))
    with pytest.raises(AssignError, match=r"users\.csv.*not UTF-8.*--encoding"):
        cells(path)
    assert cells(path, encoding=encoding) == ROWS


def test_a_bad_byte_far_into_a_file_is_named_by_line(tmp_path):
    path = put(tmp_path / "late.csv", b"id,name\n" + b"1,abcdefgh\n" * 30_000 + b"2,K\xf6ln\n")
    with pytest.raises(AssignError, match="line 30002: this is not UTF-8"):
        cells(path, partition_bytes=100_000)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("id,a\n1,2\n\n3,4,5\n", "line 4: more cells than the header's 2"),
        ("id,a\n1,2,3\n4,5,6\n7,8,9\n", "line 2: more cells than the header's 2"),
        ('id,a\n1,"x\ny"\n2,"open\n3,z\n', "line 4: a cell opens with a quote"),
        ('id,a\n1,"open\n2,z\n3,"b"\n', "line 2: a cell opens with a quote"),
        ("id,a\n1,x\ry\n2,z\n", "line 2: a carriage return"),
        ("1,2\n3,4\n", "--header-line 0"),
    ],
)
def test_a_broken_file_is_refused_by_line_and_cause(tmp_path, text, message):
    with pytest.raises(AssignError, match=message):
        cells(put(tmp_path / "bad.csv", text))


def test_cut_gzip_data_is_refused(tmp_path):
    whole = gzip.compress(b"id\n" + b"".join(b"%d\n" % n for n in range(100_000)))
    with pytest.raises(
        AssignError, match=r"cut\.csv\.gz: the compressed data is damaged or cut short"
    ):
        cells(put(tmp_path / "cut.csv.gz", whole[:-50]))


def test_options_settle_what_cannot_be_found(tmp_path):
    assert cells(put(tmp_path / "a.csv", "1,2\n3,4\n"), ["2"], header_line=0) == [
        ["1", "2"],
        ["3", "4"],
    ]
    assert cells(put(tmp_path / "b.csv", "Title\nid\nx\n"), header_line=2) == [["x"]]
    assert cells(put(tmp_path / "c.csv", "id:a\nx:y,z\n"), separator=":") == [["x", "y,z"]]
    path = put(tmp_path / "d.tsv", 'id\tsaid\n1\t"Hi" twice\n')
    assert cells(path, quotes=False) == [["1", '"Hi" twice']]


def test_a_missing_or_doubled_column_is_named(tmp_path):
    path = put(tmp_path / "a.csv", "User ID,user-id,city\n1,2,x\n")
    with pytest.raises(
        AssignError, match=r"no column is named 'town'\. Found: 'User ID', 'user-id'"
    ):
        cells(path, ["town"])
    with pytest.raises(AssignError, match="could be any of columns 1 and 2"):
        cells(path, ["user_id"])
    assert batches(path, ["user-id"])[0].column("user-id").to_pylist() == ["2"]


def test_a_cell_that_spells_the_wanted_name_is_not_the_header(tmp_path):
    with pytest.raises(AssignError, match="no column is named 'user'"):
        cells(put(tmp_path / "a.csv", "uid,role\n7,admin\n8,user\n9,admin\n"), ["user"])


def test_an_endless_line_or_cell_is_refused_at_the_limit(tmp_path):
    for body in ("x" * 5_000, '"' + "x\n" * 5_000):
        with pytest.raises(TooLarge):
            cells(
                put(tmp_path / "long.csv", "id\n" + body), partition_bytes=100, max_line_bytes=1_000
            )


CELL = st.text('ab"é, \n\r;\t\0', max_size=5)


@settings(max_examples=150)
@given(
    rows=st.lists(st.tuples(CELL, CELL, st.booleans()), max_size=12),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    partition_bytes=st.integers(1, 80),
)
def test_any_cut_gives_the_cells_that_were_written(tmp_path, rows, quoting, partition_bytes):
    text = io.StringIO("id,first,second\r\n", newline="")
    text.seek(0, io.SEEK_END)
    expected = []
    for number, (first, second, with_inch_mark) in enumerate(rows):
        name = f'{number}" nail' if with_inch_mark else str(number)
        text.write(name + ",")
        csv.writer(text, quoting=quoting).writerow([first, second])
        expected.append([name, first, second])
    path = put(tmp_path / "any.csv", text.getvalue())
    assert cells(path, ["id"], partition_bytes=partition_bytes) == expected
