"""Partitions as tasks on Dask distributed. The scheduler reruns the tasks of a lost worker."""

import re
import time
from collections.abc import Callable, Iterator
from typing import Any

import distributed
from distributed.client import FutureCancelledError
from distributed.comm.core import CommClosedError

from assign.errors import Invalid, Unavailable
from assign.files.read.partitions import Partition
from assign.files.run.ordering import Result, in_order

CONNECT_SECONDS = 10
WORKER_WAIT_SECONDS = 60
# Enough that one slow task does not leave the other workers idle. Results wait on the workers.
_TASKS_PER_THREAD = 5
_ADDRESS = re.compile(r"((tcp|tls|wss?)://)?[^\s/]+:\d{1,5}")


class _Cluster:
    def __init__(self, client: Any, address: str) -> None:
        self._client = client
        self._address = address
        self._threads = 0
        self._counted_at = 0.0

    def threads(self) -> int:
        """Counted again every second, as workers come and go. Waits for one if there is none."""
        deadline = time.monotonic() + WORKER_WAIT_SECONDS
        while not self._threads or time.monotonic() - self._counted_at > 1:
            self._threads = sum(self._client.nthreads().values())
            self._counted_at = time.monotonic()
            if not self._threads:
                if self._counted_at > deadline:
                    raise Unavailable(
                        f"the scheduler at {self._address} had no worker for "
                        f"{WORKER_WAIT_SECONDS} seconds"
                    )
                time.sleep(0.2)
        return self._threads

    def result(self, future: Any) -> Any:
        while True:
            try:
                return future.result(timeout=1)
            except TimeoutError:
                if future.status == "error":
                    raise
                self.threads()


def run_on_cluster(
    function: Callable[[Partition], Result], partitions: Iterator[Partition], address: str
) -> Iterator[tuple[Partition, Result]]:
    with _connect(address) as client:
        cluster = _Cluster(client, address)

        def start(partition: Partition) -> Callable[[], Result]:
            future = client.submit(_run, _Task(function, partition), pure=False)
            return lambda: cluster.result(future)

        try:
            yield from in_order(start, partitions, lambda: _TASKS_PER_THREAD * cluster.threads())
        except distributed.KilledWorker as error:
            raise Unavailable("one partition ended every worker that tried it") from error
        except Exception as error:  # A closed client has no error type in all of Dask's versions.
            is_cut_off = isinstance(error, FutureCancelledError | CommClosedError)
            if client.status == "running" and not is_cut_off:
                raise
            raise Unavailable(f"lost the scheduler at {address}") from error


class _Task:
    """Opaque to Dask, which would otherwise take dataclasses apart in search of futures."""

    def __init__(self, function: Callable[[Partition], Any], partition: Partition) -> None:
        self.function = function
        self.partition = partition


def _run(task: _Task) -> Any:
    try:
        return task.function(task.partition)
    except FileNotFoundError as error:
        raise Invalid(
            f"a worker cannot see {task.partition.source.name}. Workers need the files at the same "
            "path as here; or pipe the data in, and it is sent to them"
        ) from error


def _connect(address: str) -> Any:
    if not _ADDRESS.fullmatch(address):
        raise Invalid(f"{address!r} is not an address like tcp://HOST:8786", field="scheduler")
    client_class: Any = distributed.Client
    try:
        return client_class(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise Unavailable(f"no Dask scheduler answers at {address!r}: {error}") from error
