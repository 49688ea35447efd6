"""Collecting results in order while keeping a bounded number of tasks under way."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import TypeVar

from assign.files.read.partitions import Partition

Result = TypeVar("Result")


def in_order(
    start: Callable[[Partition], Callable[[], Result]],
    partitions: Iterator[Partition],
    window: Callable[[], int],
) -> Iterator[tuple[Partition, Result]]:
    """`start` begins a task, and returns a function that waits for its result.

    At most `window()` tasks are started and not yet collected.
    """
    pending: deque[tuple[Partition, Callable[[], Result]]] = deque()
    for partition in partitions:
        pending.append((partition, start(partition)))
        while len(pending) >= window():
            done, wait = pending.popleft()
            yield done, wait()
    while pending:
        done, wait = pending.popleft()
        yield done, wait()
