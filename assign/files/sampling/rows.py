"""The rows of a batch as a sampler needs them: columns, eligibility, groups and items."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from assign.files.batch import Batch
from assign.files.cells import as_texts, coded_values
from assign.files.ids import read_ids
from assign.files.numbers import read_numbers
from assign.files.sampling.loose_rows import LooseRow
from assign.files.sampling.parquet_rows import as_stored, row_item
from assign.files.sampling.plan import Plan
from assign.files.sampling.shape import Shape
from assign.files.times import read_times

RowNumbers = NDArray[np.intp]


class Rows:
    def __init__(self, batch: Batch, plan: Plan, shape: Shape, partition: int, start: int) -> None:
        """`start` is the position of the first row in its partition."""
        self._partition, self.start = partition, start
        self._batch, self._plan, self._shape = batch, plan, shape
        self.ids = None if plan.id is None else read_ids(batch, plan.id)
        self.users = None if plan.user is None else read_ids(batch, plan.user)
        self.weights = None if plan.weight is None else read_numbers(batch, plan.weight)
        self.times = None if plan.time is None else read_times(batch, plan.time)
        self.left_out: Counter[str] = Counter()
        self._eligible = np.ones(len(batch), bool)
        for role, ids in (("user", self.users), ("id", self.ids)):
            if ids is not None:
                self._leave_out(f"no {role}", ids.is_null().to_numpy(zero_copy_only=False))
        if self.weights is not None:
            self._leave_out("no weight or a weight of 0", ~(np.abs(self.weights) > 0))
        if self.times is not None:
            self._leave_out("no time", np.isnan(self.times))

    def groups(self) -> Iterator[tuple[str, RowNumbers]]:
        """The eligible rows of each group, ascending. An empty cell is the group ""."""
        eligible = np.flatnonzero(self._eligible)
        if self._plan.group_by is None:
            yield "", eligible
            return
        keys = as_texts(self._batch.column(self._plan.group_by)).fill_null("")
        if self._batch.source.header:
            keys = pc.utf8_trim_whitespace(keys)
        names, codes = coded_values(keys.take(eligible))
        ordered = eligible[np.argsort(codes, kind="stable")]
        edges = pairwise([0, *np.cumsum(np.bincount(codes)).tolist()])
        yield from zip(names, (ordered[start:end] for start, end in edges), strict=False)

    def item(self, row: int) -> str:
        if self._shape.format == "parquet":
            return row_item(self._originals, row)
        record: bytes = self._originals[row].as_py()
        return record.decode(errors="surrogateescape")

    def event_id(self, row: int, item: str) -> str:
        """Without a column of ids, each row gets its own: a history keeps repeated rows."""
        if self.ids is not None:
            return str(self.ids[row].as_py())
        place = ascii((self._partition, self.start + row, item))
        return hashlib.blake2b(place.encode(), digest_size=12).hexdigest()

    def loose(self, row: int, group: str) -> LooseRow:
        item = self.item(row)
        return LooseRow(
            group,
            self.start + row,
            item,
            self.event_id(row, item) if self._plan.is_keyed else None,
            None if self.users is None else self.users[row].as_py(),
            None if self.weights is None else self.weights.item(row),
            None if self.times is None else self.times.item(row),
        )

    @cached_property
    def _originals(self) -> pa.RecordBatch | pa.Array:
        table = self._batch.originals()
        if self._shape.format == "parquet":
            return as_stored(table, self._shape).combine_chunks().to_batches()[0]
        return table.column(0).chunk(0)

    def _leave_out(self, lack: str, lacking: NDArray[np.bool_]) -> None:
        self.left_out += {lack: int(np.count_nonzero(lacking & self._eligible))}
        self._eligible &= ~lacking
