"""One partition's reservoir, from the rows of its batches. This runs in the workers."""

import hashlib
import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from assign.audit import (
    AlgorithmR,
    Entry,
    KeyedReservoir,
    Reservoir,
    UserReservoir,
    WeightedReservoir,
)
from assign.audit.reservoirs.batch_ranks import contenders
from assign.files.cells import as_texts, coded_values
from assign.files.read.batch import Batch
from assign.files.read.formats import read_batches
from assign.files.read.ids import read_ids
from assign.files.read.numbers import read_numbers
from assign.files.read.partitions import Partition
from assign.files.read.times import read_times
from assign.files.sampling.lines import kept_indexes
from assign.files.sampling.parquet_rows import as_stored, row_item
from assign.files.sampling.plan import LooseRow, Plan, of_group
from assign.files.sampling.shape import Shape

RowNumbers = NDArray[np.intp]

_FEW_ROWS = 16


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


# One group's rows in one batch.
Run = tuple[Rows, RowNumbers]


@dataclass
class Part:
    """Positions count from the partition's first row."""

    reservoir: Reservoir[Any]
    loose_rows: list[LooseRow] = field(default_factory=list)
    rows: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    keys: list[str] = field(default_factory=list)


@dataclass
class SampleTask:
    plan: Plan
    shape: Shape
    thresholds: dict[str, float] = field(default_factory=dict)
    """Of each group so far. They only save work: what ranks above them would lose in the merge."""

    def __call__(self, partition: Partition) -> Part:
        plan = self.plan
        seed = plan.seed if plan.is_keyed else f"{plan.seed}:{partition.number}"
        part = Part(plan.reservoir(seed))
        batches: list[Rows] = []
        runs: dict[str, list[Run]] = defaultdict(list)
        for batch in filter(len, read_batches(partition)):
            rows = Rows(batch, plan, self.shape, partition.number, start=part.rows)
            batches.append(rows)
            for key, numbers in rows.groups():
                runs[key].append((rows, numbers))
            part.rows += len(batch)
            part.left_out += rows.left_out
            part.keys = batch.keys(list(plan.columns.values()))
        for key, own in runs.items():
            if sum(len(numbers) for _, numbers in own) <= self._most_loose_rows:
                for rows, numbers in own:
                    part.loose_rows += [rows.loose(row, key) for row in numbers.tolist()]
            elif plan.is_keyed:
                _add_keyed(of_group(part.reservoir, key), own, self.thresholds.get(key, math.inf))
            else:
                _add_by_position(reservoir := of_group(part.reservoir, key), own)
                _fetch_items(reservoir, batches)
        return part

    @cached_property
    def _most_loose_rows(self) -> int:
        if self.plan.group_by is None:
            return 0
        # A Parquet row is slow to build, so none is built that a reservoir would have dropped.
        return min(self.plan.size, _FEW_ROWS) if self.shape.format == "parquet" else _FEW_ROWS


def _add_keyed(
    reservoir: KeyedReservoir[str] | UserReservoir[str], runs: list[Run], limit: float
) -> None:
    def cutoff() -> float | None:
        threshold = reservoir.threshold
        return limit if threshold is None else min(threshold, limit)

    for rows, numbers in runs:
        ranked = rows.ids if rows.users is None else rows.users
        assert ranked is not None
        keys = ranked.take(numbers).to_pylist()
        values, times = (None if c is None else c[numbers] for c in (rows.weights, rows.times))
        for index, rank, log_weight in contenders(
            reservoir.sampler, keys, cutoff, values=values, times=times
        ):
            row = int(numbers[index])
            item, position = rows.item(row), rows.start + row
            if isinstance(reservoir, KeyedReservoir):
                reservoir.offer(Entry(keys[index], rank, log_weight, item, position))
            else:
                event_id = rows.event_id(row, item)
                history_rank = reservoir.sampler.history_rank(event_id)
                reservoir.offer(keys[index], Entry(event_id, history_rank, 0.0, item, position))
        reservoir.seen += len(numbers)


def _add_by_position(
    reservoir: AlgorithmR[None] | WeightedReservoir[None], runs: list[Run]
) -> None:
    for rows, numbers in runs:
        positions = numbers + rows.start
        if isinstance(reservoir, WeightedReservoir):
            assert rows.weights is not None
            weights = rows.weights[numbers].tolist()
            for position, weight in zip(positions.tolist(), weights, strict=True):
                reservoir.add(None, weight, position=position)
        else:
            for index in kept_indexes(reservoir, len(positions)):
                reservoir.add(None, position=positions.item(index))


def _fetch_items(reservoir: Reservoir[Any], batches: list[Rows]) -> None:
    """Most picks are replaced again, so only those that last are turned into items."""
    contents = reservoir.contents()
    for pick in contents["picks"]:
        *_, position, _ = pick
        rows = batches[bisect_right(batches, position, key=attrgetter("start")) - 1]
        pick[-1] = rows.item(position - rows.start)
    reservoir.restore(contents, reservoir.seen)
