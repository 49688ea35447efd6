"""One partition's reservoir. This runs in the workers."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any

from assign.audit import (
    AlgorithmR,
    Entry,
    KeyedReservoir,
    Reservoir,
    UserReservoir,
    WeightedReservoir,
)
from assign.audit.batch import contenders
from assign.files.partitions import Partition
from assign.files.reading import read_batches
from assign.files.sampling.lines import kept_indexes
from assign.files.sampling.loose_rows import LooseRow
from assign.files.sampling.plan import Plan, of_group
from assign.files.sampling.rows import RowNumbers, Rows
from assign.files.sampling.shape import Shape

_FEW_ROWS = 16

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
