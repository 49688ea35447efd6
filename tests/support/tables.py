"""Small files in each format, and the file commands run in this process."""

import csv
import io
import json
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
from click.testing import CliRunner

from assign.cli.main import main
from assign.files.options import ReadOptions
from assign.files.read.formats import read_batches
from assign.files.read.inputs import Inputs

FORMATS = ["csv", "tsv", "jsonl", "parquet"]


def put(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_rows(path, rows, row_group_size=None):
    """Dicts with the same keys, in the format that the path's suffix names."""
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=row_group_size)
        return path
    if path.suffix == ".jsonl":
        return put(path, "".join(json.dumps(row) + "\n" for row in rows))
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), delimiter="\t" if path.suffix == ".tsv" else ",")
    writer.writeheader()
    writer.writerows(rows)
    return put(path, text.getvalue())


def parse_rows(data, format="csv"):
    """Read with other parsers than the product's."""
    if format == "parquet":
        return pq.read_table(pa.BufferReader(data)).to_pylist()
    if format == "jsonl":
        return [json.loads(line) for line in data.splitlines()]
    text = io.StringIO(data.decode(), newline="")
    return list(csv.DictReader(text, delimiter="\t" if format == "tsv" else ","))


def batches(path, wanted=(), **options):
    with closing(Inputs([path], ReadOptions(**options), wanted)) as inputs:
        return [batch for each in inputs.partitions() for batch in read_batches(each) if len(batch)]


def run(*arguments, input=None, env=None, fails=False):
    result = CliRunner().invoke(
        main, list(map(str, arguments)), input=input, env=env, catch_exceptions=False
    )
    assert bool(result.exit_code) == fails, result.stderr
    return result


def refusal(*arguments, **settings):
    """The message of a command that must fail, and print no data."""
    result = run(*arguments, fails=True, **settings)
    assert result.stdout_bytes == b""
    return result.stderr
