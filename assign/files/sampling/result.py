"""A finished sample of files."""

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from assign.audit import Reservoir, UserReservoir
from assign.errors import Invalid
from assign.files.read.inputs import PathName
from assign.files.sampling.plan import by_group
from assign.files.sampling.shape import Shape
from assign.files.write.output import whole_output

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass
class FileSample:
    """`left_out` counts the rows that could not be sampled, by what they lack."""

    reservoir: Reservoir[str]
    shape: Shape
    columns: dict[str, str]
    """The column that played each role of the plan."""
    left_out: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def seed(self) -> str:
        return self.reservoir.seed

    @property
    def groups(self) -> dict[str, Reservoir[Any]]:
        """Each group's reservoir. Without `group_by` there is one, under ""."""
        return by_group(self.reservoir)

    @property
    def capped_users(self) -> list[str]:
        """Users whose history was longer than the cap, and was itself sampled."""
        histories = (each for each in self.groups.values() if isinstance(each, UserReservoir))
        return [user for each in histories for user in each.sample().capped_users]

    def records(self, *, shuffle: bool = True) -> list[str]:
        """The sampled lines or rows as they were written, each with its line end."""
        if self.shape.format == "parquet":
            raise Invalid("a Parquet sample has no text; use table()")
        return self.reservoir.items(shuffle=shuffle)

    def table(self, *, shuffle: bool = True) -> "pa.Table":
        """The sampled rows of Parquet input."""
        if self.shape.format != "parquet":
            raise Invalid("only a Parquet sample is a table; use records()")
        from assign.files.sampling.parquet_rows import table_of

        return table_of(self.reservoir.items(shuffle=shuffle), self.shape)

    def write(self, output: PathName | None, *, shuffle: bool = True) -> None:
        """In the input's format, to a file, or to standard output for None."""
        path = None if output is None else os.fspath(output)
        self.shape.check_output_name(path)
        if self.shape.format == "parquet":
            from assign.files.sampling.parquet_rows import write_tables

            write_tables([self.table(shuffle=shuffle)], self.shape, path)
            return
        with whole_output(path) as file:
            for text in (self.shape.header, *self.records(shuffle=shuffle)):
                file.write(text.encode(errors="surrogateescape"))
