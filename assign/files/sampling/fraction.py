"""Every row of a fixed fraction of users. The sample can be any size, so it waits on disk."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from assign.audit import UserFraction
from assign.audit.reservoirs.ranks import utf8
from assign.files.arrays import gathered, joined_bytes
from assign.files.executors import THIS_PROCESS, Workers
from assign.files.options import DEFAULT_OPTIONS, ReadOptions
from assign.files.read.formats import read_batches
from assign.files.read.ids import read_ids
from assign.files.read.inputs import Inputs, PathName, Progress, no_progress
from assign.files.read.partitions import Partition
from assign.files.sampling.parquet_rows import as_stored, write_tables
from assign.files.sampling.shape import Shape, alike_partitions
from assign.files.write.output import check_not_an_input, whole_output
from assign.files.write.spill import SpilledTables

_PARTITIONS_IN_A_PILE = 4


@dataclass
class FractionReport:
    rows: int = 0
    kept: int = 0
    without_user: int = 0
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Task:
    user: str
    fraction: UserFraction[None]
    shape: Shape

    def __call__(self, partition: Partition) -> tuple[list[pa.Table], FractionReport, list[str]]:
        tables, report, keys = [], FractionReport(), []
        for batch in filter(len, read_batches(partition)):
            users, rows = read_ids(batch, self.user), batch.originals()
            if self.shape.format == "parquet":
                rows = as_stored(rows, self.shape)
            has_user = np.flatnonzero(users.is_valid().to_numpy(zero_copy_only=False))
            tables.append(rows.take(has_user[self.fraction.select(users.drop_null().to_pylist())]))
            report.rows += len(batch)
            report.without_user += users.null_count
            keys = batch.keys([self.user])
        return tables, report, keys


def sample_fraction(
    paths: Sequence[PathName],
    user: str,
    fraction: float,
    seed: str,
    output: PathName | None,
    *,
    shuffle: bool = True,
    options: ReadOptions = DEFAULT_OPTIONS,
    workers: Workers = THIS_PROCESS,
    progress: Progress = no_progress,
) -> FractionReport:
    """Writes the rows whose `user` column hashes below `fraction`; to standard output for None."""
    path = None if output is None else os.fspath(output)
    with closing(Inputs(paths, options, [user])) as inputs, closing(SpilledTables()) as spilled:
        shape = Shape.of(inputs.first)
        check_not_an_input(path, inputs.names)
        shape.check_output_name(path)
        task = _Task(user, UserFraction(fraction, seed), shape)
        report = FractionReport(notes=inputs.notes)
        with closing(workers.map(task, alike_partitions(inputs))) as results, progress() as advance:
            for partition, (tables, part, keys) in results:
                for table in filter(len, tables):
                    spilled.add(table)
                    report.kept += len(table)
                report.rows += part.rows
                report.without_user += part.without_user
                inputs.saw(keys)
                advance(report.rows, partition.bytes_done, inputs.total_bytes)
        inputs.check_all_seen()
        pile_bytes = _PARTITIONS_IN_A_PILE * options.partition_bytes
        _write(_shuffled(spilled, seed, pile_bytes) if shuffle else spilled.tables(), shape, path)
    return report


def _shuffled(spilled: SpilledTables, seed: str, pile_bytes: int) -> Iterator[pa.Table]:
    """Deals the rows at random into piles that fit in memory, and shuffles each pile."""
    # NumPy promises that a bit generator's raw output stays the same in later versions.
    random = np.random.PCG64(int.from_bytes(hashlib.sha256(utf8(seed)).digest())).random_raw
    piles = spilled.size // pile_bytes + 1
    if piles > 1:
        for table in gathered(spilled.tables(), pile_bytes):
            dealt = (random(len(table)) % piles).astype(np.intp)
            table, start = table.take(np.argsort(dealt, kind="stable")), 0
            for pile, rows in enumerate(np.bincount(dealt).tolist(), 1):
                if rows:
                    spilled.add(table.slice(start, rows), pile)
                start += rows
    for pile in range(1, piles + 1) if piles > 1 else [0]:
        if tables := list(spilled.tables(pile)):
            table = pa.concat_tables(tables)
            yield table.take(np.argsort(random(len(table)), kind="stable"))


def _write(tables: Iterator[pa.Table], shape: Shape, path: str | None) -> None:
    if shape.format == "parquet":
        write_tables(tables, shape, path)
        return
    with whole_output(path) as file:
        file.write(shape.header.encode())
        file.writelines(joined_bytes(table.column(0).combine_chunks()) for table in tables)
