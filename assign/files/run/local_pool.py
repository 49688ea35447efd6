"""Partitions as tasks for processes on this machine."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from assign.errors import Unavailable
from assign.files.executors import NoPandas
from assign.files.read.partitions import Partition
from assign.files.run.ordering import Result, in_order

# The second keeps a process busy while its last result is collected.
_TASKS_PER_PROCESS = 2


def run_in_processes(
    function: Callable[[Partition], Result], partitions: Iterator[Partition], processes: int
) -> Iterator[tuple[Partition, Result]]:
    # Forking is unsafe once Arrow or a progress bar has started threads.
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(processes, context, initializer=_start_worker)
    try:
        yield from in_order(
            lambda each: pool.submit(function, each).result,
            partitions,
            lambda: _TASKS_PER_PROCESS * processes,
        )
    except BrokenProcessPool as error:
        raise Unavailable(
            "a worker process died, perhaps for lack of memory. Try a lower --jobs"
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    sys.meta_path.insert(0, NoPandas())
    _follow_parent()


def _follow_parent() -> None:
    """Leaves Ctrl-C to the parent, and ends with it even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = multiprocessing.parent_process()
    assert parent

    def exit_after_parent() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=exit_after_parent, daemon=True).start()
