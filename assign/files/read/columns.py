"""Finding a column by the name that a user typed."""

import unicodedata
from collections.abc import Sequence

from assign.errors import Invalid

_MOST_NAMES_SHOWN = 30


class MissingColumn(Invalid):
    """`field` stays unset; `column` is the name that was asked for."""

    column: str


def fold(name: str) -> str:
    """`User ID`, `user_id` and `userId` are one name."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return "".join(filter(str.isalnum, folded)) or name


def matching_columns(name: str, columns: Sequence[str]) -> list[int]:
    exact = [index for index, column in enumerate(columns) if column == name]
    return exact or [index for index, column in enumerate(columns) if fold(column) == fold(name)]


def find_column(name: str, columns: Sequence[str], source: str) -> int:
    matches = matching_columns(name, columns)
    if not matches:
        raise missing_column(name, columns, source)
    if len(matches) > 1:
        numbers = " and ".join(str(index + 1) for index in matches)
        raise Invalid(f"{source}: {name!r} could be any of columns {numbers}. Rename all but one")
    return matches[0]


def missing_column(name: str, columns: Sequence[str], source: str) -> MissingColumn:
    error = MissingColumn(f"{source}: no column is named {name!r}. Found: {list_names(columns)}")
    error.column = name
    return error


def list_names(columns: Sequence[str]) -> str:
    shown = ", ".join(repr(column[:60]) for column in columns[:_MOST_NAMES_SHOWN])
    return shown + (", ..." if len(columns) > _MOST_NAMES_SHOWN else "") or "none"
