"""Numbers as people write them: `12.5`, `12,5`, `1,234.5`, `1.234,5`, `1 234,5`."""

import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from assign.engine.values import as_number
from assign.files.arrays import empty_as_null, first_true
from assign.files.batch import Batch
from assign.files.cells import as_texts
from assign.files.partitions import Source

_EITHER_WAY = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_SPELLINGS = {
    mark: re.compile(
        rf"[-+]?(\d*|[1-9]\d{{0,2}}([{other} ']\d{{2,3}})*[{other} ']\d{{3}})"
        rf"([{mark}]\d*)?([eE][-+]?\d+)?",
        re.ASCII,
    )
    for mark, other in ((".", ","), (",", "."))
}


class UnclearNumber(Exception):
    """The message names the cause and the cure."""


class AmbiguousNumber(UnclearNumber):
    def __init__(self, text: str) -> None:
        super().__init__(
            f"the {text[-4]!r} in {text!r} could mark decimals or thousands. "
            "Name the decimal mark with --decimal . or --decimal ,"
        )


def plain_number(text: str, source: Source) -> str | None:
    """The number as JSON would spell it, or None if the text is not a number."""
    text = unicodedata.normalize("NFKC", text).strip().replace("\u2212", "-")
    mark = source.options.decimal
    if mark is None and re.match(_EITHER_WAY, text) and ("," in text or _points_in_doubt(source)):
        raise AmbiguousNumber(text)
    for candidate in mark or ".,":
        if _SPELLINGS[candidate].fullmatch(text):
            plain = re.sub(rf"[^-+\deE{candidate}]", "", text).replace(",", ".")
            return None if as_number(plain) is None else plain
    return None


def read_numbers(batch: Batch, name: str) -> NDArray[np.float64]:
    """Finite numbers, and NaN for the rows that have none."""
    column = batch.column(name)
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        numbers = column.cast(pa.float64(), safe=False)
    else:
        numbers = _parse(batch, name, empty_as_null(pc.utf8_trim_whitespace(as_texts(column))))
    if (row := first_true(pc.invert(pc.is_finite(numbers)))) is not None:
        raise batch.bad_cell(row, name, f"{str(column[row])!r} is not a finite number")
    result: NDArray[np.float64] = numbers.to_numpy(zero_copy_only=False)
    return result


def _points_in_doubt(source: Source) -> bool:
    """Spreadsheets separate with semicolons in the countries where 1.234 is over a thousand."""
    return source.header is not None and source.header.dialect.separator == ";"


def _parse(batch: Batch, name: str, texts: pa.Array) -> pa.Array:
    source = batch.source
    in_doubt = source.options.decimal is None and _points_in_doubt(source)
    if source.options.decimal != "," and not (
        in_doubt and pc.match_substring_regex(texts, _EITHER_WAY).true_count
    ):
        try:
            return texts.cast(pa.float64())
        except pa.ArrowInvalid:
            pass  # another spelling, or no number at all
    distinct = texts.dictionary_encode()
    written: list[str] = distinct.dictionary.to_pylist()
    has_decimal_commas = source.options.decimal is None and any(
        re.fullmatch(r".*,(\d{1,2}|\d{4,})", text) for text in written
    )
    numbers = []
    for text in written:
        try:
            if has_decimal_commas and re.match(_EITHER_WAY, text):
                raise AmbiguousNumber(text)
            plain = plain_number(text, source)
        except AmbiguousNumber as error:
            raise batch.bad_cell(texts.index(text).as_py(), name, str(error)) from None
        if plain is None:
            problem = f"{text[:60]!r} is not a number. Correct it, or leave the cell empty"
            raise batch.bad_cell(texts.index(text).as_py(), name, problem)
        numbers.append(float(plain))
    return pa.array(numbers, pa.float64()).take(distinct.indices)
