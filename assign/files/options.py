"""What a user can say about how files are to be read."""

import codecs
import re
from dataclasses import dataclass
from pathlib import PurePath
from typing import Literal

from assign.errors import Invalid

Format = Literal["lines", "csv", "tsv", "jsonl", "parquet"]
IdPolicy = Literal["check", "repair", "exact"]

_FORMAT_OF_SUFFIX: dict[str, Format] = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".parquet": "parquet",
    ".pq": "parquet",
}


@dataclass(frozen=True)
class ReadOptions:
    """`None` leaves a choice to the file's name and first rows."""

    format: Format | None = None
    encoding: str = "utf-8"
    separator: str | None = None
    header_line: int | None = None
    """Counted from 1. With 0 there is no header, and the columns are named 1, 2, 3..."""
    quotes: bool = True
    decimal: Literal[".", ","] | None = None
    ids: IdPolicy = "check"
    max_line_bytes: int = 4 << 20
    partition_bytes: int = 4 << 20
    wait: float | None = None
    """The most seconds to wait for a slow pipe to fill a partition. Cuts then depend on timing."""

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except LookupError:
            raise Invalid(f"{self.encoding!r} is not a text encoding", field="encoding") from None
        separator = self.separator
        if separator is not None and (
            len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0'
        ):
            raise Invalid("must be one ASCII character, such as ; or |", field="separator")

    @property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")

    @property
    def too_long(self) -> str:
        return (
            f"longer than {self.max_line_bytes >> 20} MB. With memory to spare, use --max-line-mb"
        )


DEFAULT_OPTIONS = ReadOptions()


def format_of_name(name: str) -> Format | None:
    return _FORMAT_OF_SUFFIX.get(PurePath(re.sub(r"\.(gz|zst|bz2|xz)$", "", name.lower())).suffix)
