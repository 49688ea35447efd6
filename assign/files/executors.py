"""Running one function on every partition: in this process, on local cores, or on a cluster.

Results come back in the partitions' order, and only a few are under way at a time. So the output
is the same wherever the work is done, and memory does not grow with the input.
"""

import os
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

from assign.errors import Invalid
from assign.files.read.partitions import Partition
from assign.files.run.ordering import Result

# Below this many partitions' worth of input, starting processes costs more than it saves.
_PARTITIONS_WORTH_A_POOL = 6


@dataclass(frozen=True)
class Workers:
    """`processes` local processes (None for one per core), or the Dask cluster at `scheduler`."""

    processes: int | None = 1
    scheduler: str | None = None

    def map(
        self, function: Callable[[Partition], Result], partitions: Iterable[Partition]
    ) -> Generator[tuple[Partition, Result]]:
        """`function` and its results must pickle. It may run twice if a cluster's worker dies."""
        if self.scheduler is not None:
            return _on_cluster(function, iter(partitions), self.scheduler)
        return _on_this_machine(function, iter(partitions), self.processes or _usable_cores())


THIS_PROCESS = Workers()


class NoPandas:
    """Put it first in `sys.meta_path`, in a process of our own.

    Arrow loads pandas wherever that is installed, which takes 50 MB and a quarter of a second.
    """

    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _on_this_machine(
    function: Callable[[Partition], Result], partitions: Iterator[Partition], processes: int
) -> Generator[tuple[Partition, Result]]:
    is_large = False
    if processes > 1:
        is_large, partitions = _look_ahead(partitions)
    if not is_large:
        yield from ((partition, function(partition)) for partition in partitions)
        return
    from assign.files.run.local_pool import run_in_processes

    yield from run_in_processes(function, partitions, processes)


def _on_cluster(
    function: Callable[[Partition], Result], partitions: Iterator[Partition], address: str
) -> Generator[tuple[Partition, Result]]:
    try:
        from assign.files.run.cluster import run_on_cluster
    except ModuleNotFoundError as error:
        raise Invalid(
            "--scheduler needs Dask. Install assign with its dask extra: pip install '.[dask]'"
        ) from error
    yield from run_on_cluster(function, partitions, address)


def _look_ahead(partitions: Iterator[Partition]) -> tuple[bool, Iterator[Partition]]:
    """Whether there is enough to share out. A pipe or a gzip file tells only by being read."""
    seen: list[Partition] = []
    size = 0
    for partition in partitions:
        seen.append(partition)
        size += partition.cut.size
        enough = _PARTITIONS_WORTH_A_POOL * partition.source.options.partition_bytes
        if size >= enough and len(seen) > 1:
            return True, chain(iter(seen), partitions)
    return False, iter(seen)


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
