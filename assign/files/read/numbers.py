"""A column of numbers. It has one decimal mark, which the file's first rows settle."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from assign.errors import Invalid
from assign.files.arrays import empty_as_null, first_true
from assign.files.cells import as_texts
from assign.files.read.batch import Batch
from assign.files.read.columns import find_column
from assign.files.read.spellings import MISSING, readings


class NumberColumn:
    def __init__(self, batch: Batch, name: str) -> None:
        source, header = batch.source, batch.source.header
        has_commas = header and find_column(name, header.columns, "") in header.decimal_commas
        self._is_told = source.options.decimal is not None
        self.mark = source.options.decimal or ("," if has_commas else ".")
        # Spreadsheets separate with semicolons in the countries where 1.234 is over a thousand.
        self.doubts_points = bool(has_commas or (header and header.dialect.separator == ";"))

    def plain(self, text: str) -> str | None:
        """The number as JSON would spell it, or None if the text is not a number."""
        found = readings(text)
        if len(set(found.values())) > 1 and not self._is_told:
            if self.doubts_points or "," in text:
                raise Invalid(
                    f"the {text[-4]!r} in {text!r} could mark decimals or thousands. "
                    "Name the decimal mark with --decimal . or --decimal ,"
                )
        elif found and self.mark not in found:
            raise Invalid(
                f"{text!r} does not have this column's decimal mark, {self.mark!r}. "
                "Write all its numbers one way, and name the mark with --decimal . or --decimal ,"
            )
        return found.get(self.mark)

    def required(self, text: str) -> str:
        if (plain := self.plain(text)) is None:
            raise Invalid(
                f"{text[:60]!r} is not a number. Write one with no unit, or leave the cell empty"
            )
        return plain


def read_numbers(batch: Batch, name: str) -> NDArray[np.float64]:
    """Finite numbers, and NaN for the rows that have none."""
    column = batch.column(name)
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        numbers = column.cast(pa.float64(), safe=False)
    else:
        numbers = _parse(batch, name, empty_as_null(pc.utf8_trim_whitespace(as_texts(column))))
    if (row := first_true(pc.is_inf(numbers))) is not None:
        raise batch.bad_cell(row, name, f"{str(column[row])!r} is not a finite number")
    result: NDArray[np.float64] = numbers.to_numpy(zero_copy_only=False)
    return result


def _parse(batch: Batch, name: str, texts: pa.Array) -> pa.Array:
    column = NumberColumn(batch, name)
    in_doubt = column.doubts_points and pc.match_substring_regex(texts, r"\.\d{3}$").true_count
    if column.mark == "." and not in_doubt:
        with suppress(pa.ArrowInvalid):  # another spelling, or no number at all
            return texts.cast(pa.float64())
    numbers = batch.converted(
        name, lambda text: None if text in MISSING else float(column.required(text))
    )
    return pa.array(numbers.values, pa.float64()).take(numbers.codes)
