"""A column of ids, as the text that is hashed.

Spreadsheets and data frames rewrite ids: 17850 comes back as `17850.0` or `17,850`. Either text
is also a valid id of its own, with another group, so by default nothing is guessed.
"""

import re
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from assign.engine.user_ids import MAX_ID_LENGTH, user_id_text
from assign.errors import Invalid
from assign.files.arrays import empty_as_null, first_true, holds_any, joined_bytes
from assign.files.cells import as_texts
from assign.files.read.batch import Batch
from assign.files.read.spellings import MISSING

_SPACE = "[ \t\r\n\u00a0]"
_GUARDED = re.compile(r"'+(\s*[-=+@＝＋－＠]|[\t\r\n])")


@dataclass(frozen=True)
class _Damage:
    sign: bytes
    """Bytes of which a damaged id holds at least one. Most files have none, and skip the regex."""
    pattern: str
    cause: str
    remove: str | None
    """What a repair takes out, or None if the id cannot be recovered."""


# In the order of repair. A double holds 15 digits for certain.
_DAMAGES = (
    _Damage(
        b" \t\r\n\xa0", f"^{_SPACE}|{_SPACE}$", "has spaces around it", f"^{_SPACE}+|{_SPACE}+$"
    ),
    _Damage(
        b"+.",
        r"^-?(\d([.,]\d+)?[eE]\+\d+|\d{16,}\.0)$",
        "looks like a long number that a spreadsheet or data frame has rounded",
        None,
    ),
    _Damage(
        b".,",
        r"^-?\d+[.,]00?$",
        "looks like a whole number that a spreadsheet or data frame gave a fraction",
        r"[.,]00?$",
    ),
    _Damage(
        b".,' \xa0\xaf",
        "^[1-9]\\d{0,2}((\\.\\d{3}){1,2}|([,' \u00a0\u202f]\\d{3})+)$",
        "looks like a number with thousands separators",
        r"\D",
    ),
    _Damage(
        b"Nn",
        f"^({'|'.join(map(re.escape, MISSING))})$",
        "looks like a marker for a missing value",
        ".+",
    ),
)


def read_ids(batch: Batch, name: str) -> pa.Array:
    """Valid ids as strings, and null for the rows that have none."""
    if (row := batch.first_non_id(name)) is not None:
        raise batch.bad_cell(row, name, "an id must be text or an integer")
    column = batch.column(name)
    if pa.types.is_integer(column.type):
        return as_texts(column)
    ids = as_texts(column)
    if (floats := batch.floats(name)) is not None:
        ids = pc.if_else(floats.is_valid(), as_texts(_whole_floats(batch, name, floats)), ids)
    if batch.source.options.ids != "exact":
        for damage in _DAMAGES:
            ids = _without_damage(batch, name, ids, damage)
    ids = empty_as_null(ids)
    if b"\0" in joined_bytes(ids) or (pc.max(pc.binary_length(ids)).as_py() or 0) > MAX_ID_LENGTH:
        _check_each(batch, name, ids)
    return ids


def as_exported(batch: Batch, ids: list[str | None]) -> list[str | None]:
    """A CSV export puts a quote before what a spreadsheet would run, such as a phone number."""
    if batch.source.format in ("jsonl", "parquet"):
        return ids
    return [id[1:] if id and _GUARDED.match(id) else id for id in ids]


def _without_damage(batch: Batch, name: str, ids: pa.Array, damage: _Damage) -> pa.Array:
    if not holds_any(ids, damage.sign):
        return ids
    is_damaged = pc.match_substring_regex(ids, damage.pattern)
    if not is_damaged.true_count:
        return ids
    advice = "Its digits are lost, so export the column again as text"
    if damage.remove is not None:
        repaired = pc.if_else(is_damaged, pc.replace_substring_regex(ids, damage.remove, ""), ids)
        if batch.source.options.ids == "repair":
            return repaired
        # A cell of spaces is plainly empty.
        is_blank = pc.equal(pc.utf8_trim_whitespace(ids), "")
        is_damaged = pc.and_not(is_damaged, is_blank)
        if not is_damaged.true_count:
            return repaired
    row = first_true(is_damaged)
    assert row is not None
    if damage.remove is not None:
        meant = repaired[row].as_py()
        advice = f"Add --ids repair to read it as {repr(meant) if meant else 'no id'}"
    raise batch.bad_cell(
        row,
        name,
        f"the id {ids[row].as_py()!r} {damage.cause}. {advice}, "
        "or add --ids exact if ids really are written this way",
    )


def _whole_floats(batch: Batch, name: str, column: pa.Array) -> pa.Array:
    """The API takes no float as an id, so one is only of use once repaired."""
    exact_below = 2.0 ** {16: 11, 32: 24, 64: 53}[column.type.bit_width]
    numbers = column.cast(pa.float64())
    numbers = pc.if_else(pc.is_nan(numbers), None, numbers)
    is_inexact = pc.or_(
        pc.greater_equal(pc.abs(numbers), exact_below), pc.not_equal(numbers, pc.floor(numbers))
    )
    if (row := first_true(is_inexact)) is not None:
        advice = "Digits may be lost, so export the column again as text or integers"
    elif (
        batch.source.options.ids != "repair" and (row := first_true(numbers.is_valid())) is not None
    ):
        advice = f"Add --ids repair to read it as '{numbers[row].as_py():.0f}'"
    else:
        return numbers.cast(pa.int64())
    raise batch.bad_cell(row, name, f"the id {numbers[row]} is a floating-point number. {advice}")


def _check_each(batch: Batch, name: str, ids: pa.Array) -> None:
    for row, text in enumerate(ids.to_pylist()):
        try:
            if text is not None:
                user_id_text(text)
        except Invalid as error:
            raise batch.bad_cell(row, name, f"an id {error.message}") from None
