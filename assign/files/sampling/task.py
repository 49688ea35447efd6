"""One partition's reservoir. This runs in the workers."""

import hashlib
import math
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass, field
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
from assign.files.sampling.plan import Plan, by_group, of_group
from assign.files.sampling.rows import RowNumbers, Rows
from assign.files.sampling.shape import Shape


@dataclass
class Part:
    """Positions in `reservoir` count from the partition's first row."""

    reservoir: Reservoir[Any]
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
        starts: list[int] = []
        for batch in filter(len, read_batches(partition)):
            rows = Rows(batch, plan, self.shape)
            for key, numbers in rows.groups():
                reservoir = of_group(part.reservoir, key)
                if plan.is_keyed:
                    limit = self.thresholds.get(key, math.inf)
                    _add_keyed(reservoir, rows, numbers, part.rows, limit, partition.number)
                else:
                    _add_by_position(reservoir, rows, numbers, part.rows)
            if not plan.is_keyed:
                batches.append(rows)
                starts.append(part.rows)
            part.rows += len(batch)
            part.left_out += rows.left_out
            part.keys = batch.keys(list(plan.columns.values()))
        if not plan.is_keyed:
            for reservoir in by_group(part.reservoir).values():
                _fetch_items(reservoir, batches, starts)
        return part


def _add_keyed(
    reservoir: KeyedReservoir[str] | UserReservoir[str],
    rows: Rows,
    numbers: RowNumbers,
    start: int,
    limit: float,
    partition_number: int,
) -> None:
    def cutoff() -> float | None:
        threshold = reservoir.threshold
        return limit if threshold is None else min(threshold, limit)

    ranked = rows.ids if rows.users is None else rows.users
    assert ranked is not None
    keys = ranked.take(numbers).to_pylist()
    values, times = (None if each is None else each[numbers] for each in (rows.weights, rows.times))
    for index, rank, log_weight in contenders(
        reservoir.sampler, keys, cutoff, values=values, times=times
    ):
        row = int(numbers[index])
        item, position = rows.item(row), start + row
        if isinstance(reservoir, KeyedReservoir):
            reservoir.offer(Entry(keys[index], rank, log_weight, item, position))
            continue
        if rows.ids is not None:
            event_id = rows.ids[row].as_py()
        else:  # A history keeps repeated rows, so each needs an id that no other has.
            place = ascii((partition_number, position, item))
            event_id = hashlib.blake2b(place.encode(), digest_size=12).hexdigest()
        history_rank = reservoir.sampler.history_rank(event_id)
        reservoir.offer(keys[index], Entry(event_id, history_rank, 0.0, item, position))
    reservoir.seen += len(numbers)


def _add_by_position(
    reservoir: AlgorithmR[None] | WeightedReservoir[None],
    rows: Rows,
    numbers: RowNumbers,
    start: int,
) -> None:
    positions = numbers + start
    if isinstance(reservoir, WeightedReservoir):
        assert rows.weights is not None
        for position, weight in zip(
            positions.tolist(), rows.weights[numbers].tolist(), strict=True
        ):
            reservoir.add(None, weight, position=position)
    else:
        for index in kept_indexes(reservoir, len(positions)):
            reservoir.add(None, position=positions.item(index))


def _fetch_items(reservoir: Reservoir[Any], batches: list[Rows], starts: list[int]) -> None:
    """Most picks are replaced again, so only those that last are turned into items."""
    contents = reservoir.contents()
    for pick in contents["picks"]:
        *_, position, _ = pick
        index = bisect_right(starts, position) - 1
        pick[-1] = batches[index].item(position - starts[index])
    reservoir.restore(contents, reservoir.seen)
