"""Tables as CSV, TSV or JSON Lines text."""

import json
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from assign.files.arrays import holds_any, joined_bytes
from assign.files.cells import as_texts, json_values
from assign.files.options import Format

# What a spreadsheet would run. Phone numbers, negative numbers and ids like -Nx3 are left alone.
_FORMULA = r"(?s)^\s*(=|[-+@].*[(|!])"


def encode_header(names: Sequence[str], format: Format, *, defuse: bool) -> bytes:
    if format == "jsonl":
        return b""
    return _delimited([pa.array([name], pa.string()) for name in names], format, defuse)


def encode_rows(table: pa.Table, format: Format, *, defuse: bool) -> bytes:
    """With `defuse`, a CSV cell that is a formula gets a leading apostrophe, and stays text."""
    columns = [column.combine_chunks() for column in table.columns]
    if format != "jsonl":
        return _delimited([as_texts(column) for column in columns], format, defuse)
    encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
    names = table.column_names
    rows = zip(*map(json_values, columns), strict=True)
    return "".join(encode(dict(zip(names, row, strict=True))) + "\n" for row in rows).encode()


def _delimited(columns: list[pa.Array], format: Format, defuse: bool) -> bytes:
    separator = "\t" if format == "tsv" else ","
    cells = [_quoted(_defused(texts) if defuse else texts, separator) for texts in columns]
    cells[-1] = _joined(cells[-1], "", "\n")
    return joined_bytes(_joined(*cells, separator))


def _joined(*parts_and_separator: str | pa.Array) -> pa.Array:
    typed = [
        pa.scalar(each, pa.string()) if type(each) is str else each for each in parts_and_separator
    ]
    return pc.binary_join_element_wise(*typed, null_handling="replace")


def _quoted(texts: pa.Array, separator: str) -> pa.Array:
    special = separator + '"\r\n'
    if not holds_any(texts, special.encode()):
        return texts
    needs_quotes = pc.match_substring_regex(texts, f"[{special}]").fill_null(False)
    escaped = pc.replace_substring(texts.filter(needs_quotes), '"', '""')
    return pc.replace_with_mask(texts, needs_quotes, _joined('"', escaped, '"', ""))


def _defused(texts: pa.Array) -> pa.Array:
    if not holds_any(texts, b"=(|!"):
        return texts
    return pc.if_else(pc.match_substring_regex(texts, _FORMULA), _joined("'", texts, ""), texts)
