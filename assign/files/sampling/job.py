"""Sampling files from start to end."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import Any

from assign.audit import AlgorithmR
from assign.files.executors import THIS_PROCESS, Workers
from assign.files.options import DEFAULT_OPTIONS, ReadOptions
from assign.files.read.inputs import Advance, Inputs, PathName, Progress, no_progress
from assign.files.sampling.lines import sample_lines, sample_rows
from assign.files.sampling.plan import Plan, add_loose_rows, by_group
from assign.files.sampling.result import FileSample
from assign.files.sampling.shape import Shape, alike_partitions


def sample_files(
    paths: Sequence[PathName],
    plan: Plan,
    *,
    options: ReadOptions = DEFAULT_OPTIONS,
    workers: Workers = THIS_PROCESS,
    progress: Progress = no_progress,
) -> FileSample:
    """Reads the files once. The result does not depend on `workers`."""
    with closing(Inputs(paths, options, list(plan.columns.values()))) as inputs:
        reservoir = plan.reservoir(plan.seed)
        sample = FileSample(reservoir, Shape.of(inputs.first), plan.columns, notes=inputs.notes)
        with progress() as advance:
            if inputs.first.format == "parquet" or not isinstance(reservoir, AlgorithmR):
                _sample_partitions(inputs, plan, sample, workers, advance)
            else:
                # Cutting text into partitions finds its line ends, and no other work is left.
                count = sample_rows if inputs.first.header else sample_lines
                count(inputs, reservoir, advance)
                if workers.scheduler:
                    sample.notes.append("the cluster was not used: this sample only counts lines")
    return sample


def _sample_partitions(
    inputs: Inputs, plan: Plan, sample: FileSample, workers: Workers, advance: Advance
) -> None:
    from assign.files.sampling.task import SampleTask

    task = SampleTask(plan, sample.shape)
    rows, left_out = 0, Counter[str]()
    with closing(workers.map(task, alike_partitions(inputs))) as results:
        for partition, part in results:
            sample.reservoir.absorb(part.reservoir, rows)
            add_loose_rows(sample.reservoir, part.loose_rows, rows)
            if plan.is_keyed:
                task.thresholds = _thresholds(sample.groups, by_group(part.reservoir))
            rows += part.rows
            left_out += part.left_out
            inputs.saw(part.keys)
            advance(rows, partition.bytes_done, inputs.total_bytes)
    inputs.check_all_seen()
    sample.left_out = dict(left_out)


def _thresholds(groups: dict[str, Any], keys: Iterable[str]) -> dict[str, float]:
    return {key: found for key in keys if (found := groups[key].threshold) is not None}
