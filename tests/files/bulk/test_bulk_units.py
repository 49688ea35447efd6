"""Bulk jobs for an experiment whose unit is not the user."""

import pytest

from assign.engine import compile_experiment
from assign.errors import AssignError
from assign.files.bulk import assign_files
from tests.support.definitions import definition
from tests.support.tables import FORMATS, parse_rows, write_rows

BY_ACCOUNT = definition(
    hash_scheme="murmur3_x64_128+unit",
    unit="account_id",
    traffic_buckets=800_000,
    holdout={"key": "h", "salt": "b" * 32, "buckets": 100_000},
    overrides=[
        {"user_id": name, "group": "control", "expires_at": None} for name in ("u0", "u4", "7", "8")
    ],
)
ROWS = [{"id": f"u{n}", "account_id": str(n % 60) if n % 9 else None} for n in range(400)]
ON_THE_UNIT = {"attribute": "account_id", "op": "lt", "value": 30}


def groups_of(experiment, path, tmp_path, **options):
    report = assign_files(experiment, [path], "id", tmp_path / "out.csv", **options)
    rows = parse_rows((tmp_path / "out.csv").read_bytes())
    return [row["group"] or None for row in rows], report


@pytest.mark.parametrize("targeting", [[], [ON_THE_UNIT]])
@pytest.mark.parametrize("format", FORMATS)
def test_each_row_gets_the_engines_decision(format, targeting, tmp_path):
    experiment = BY_ACCOUNT | {"targeting": targeting}
    decide = compile_experiment(experiment, 0).decide
    found, report = groups_of(experiment, write_rows(tmp_path / f"in.{format}", ROWS), tmp_path)
    assert found == [decide(row["id"], row, 0).group for row in ROWS]
    assert report.ungrouped["no_unit"] == 44  # Of 45, one is overridden.


def test_the_unit_can_come_from_another_column_or_be_one_value(tmp_path):
    path = write_rows(tmp_path / "in.csv", [{"id": "a", "org": "7"}, {"id": "b", "org": ""}])
    with pytest.raises(AssignError, match=r"unit of checkout .* --attribute account_id=COLUMN"):
        groups_of(BY_ACCOUNT, path, tmp_path)
    mapped, _ = groups_of(BY_ACCOUNT, path, tmp_path, attribute_columns={"account_id": "org"})
    assert mapped == ["control", None]
    fixed, _ = groups_of(BY_ACCOUNT, path, tmp_path, attribute_values={"account_id": "7"})
    assert fixed == ["control", "control"]


def test_a_units_id_that_a_spreadsheet_rewrote_is_not_guessed(tmp_path):
    path = write_rows(tmp_path / "in.csv", [{"id": "a", "account_id": "17850.0"}])
    with pytest.raises(AssignError, match="--ids repair"):
        groups_of(BY_ACCOUNT, path, tmp_path)


def test_an_experiment_that_is_assigned_elsewhere_is_refused(tmp_path):
    elsewhere = definition(hash_scheme="murmur3_x64_128+assigned_elsewhere")
    with pytest.raises(AssignError, match="another system assigns"):
        groups_of(elsewhere, write_rows(tmp_path / "in.csv", ROWS), tmp_path)
