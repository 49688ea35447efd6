"""What sampled rows need around them to be a file of the input's format again."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from assign.errors import Invalid
from assign.files.options import Format, format_of_name
from assign.files.read.columns import fold, list_names
from assign.files.read.inputs import Inputs
from assign.files.read.partitions import Partition, Source

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Shape:
    format: Format
    columns: list[str]
    separator: str = ""
    header: str = ""
    schema: str = ""
    """A Parquet file's Arrow schema, in Base64."""

    @classmethod
    def of(cls, source: Source) -> Self:
        columns = list(source.columns or ())
        if source.schema is not None:
            # The metadata describes the whole input, such as the range of a data frame's index.
            schema = source.schema.remove_metadata().serialize().to_pybytes()
            return cls(source.format, columns, schema=base64.b64encode(schema).decode())
        if header := source.header:
            text = header.text.decode()
            line_end = "\n" if text and not text.endswith("\n") else ""
            return cls(source.format, columns, header.dialect.separator, text + line_end)
        return cls(source.format, columns)

    def arrow_schema(self) -> "pa.Schema":
        import pyarrow as pa

        return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(self.schema)))

    def check_like(self, other: "Shape", name: str) -> None:
        """Rows come out as they went in, so all must fit under one header."""
        if self.format != other.format and not (self.separator and other.separator):
            raise Invalid(f"{name} holds {other.format}, but the first holds {self.format}")
        if self.separator != other.separator:
            raise Invalid(
                f"{name} separates cells with {other.separator!r}, "
                f"but the first with {self.separator!r}"
            )
        if list(map(fold, self.columns)) != list(map(fold, other.columns)):
            raise Invalid(
                f"{name} has the columns {list_names(other.columns)}, but the first has "
                f"{list_names(self.columns)}. They must be the same, in the same order"
            )
        if self.schema != other.schema:
            from assign.files.write.parquet import check_same_types

            check_same_types(other.arrow_schema().types, name, self.arrow_schema())

    def check_output_name(self, path: str | None) -> None:
        named = format_of_name(path or "")
        if named not in (None, self.format) and not (self.separator and named in ("csv", "tsv")):
            raise Invalid(
                f"a sample has its input's format, {self.format}, which {path} does not say"
            )


def alike_partitions(inputs: Inputs) -> Iterator[Partition]:
    """The partitions, refusing a file whose rows would not fit with the first file's."""
    shape, checked = Shape.of(inputs.first), inputs.first
    for partition in inputs.partitions():
        if partition.source is not checked:
            checked = partition.source
            shape.check_like(Shape.of(checked), checked.name)
        yield partition
