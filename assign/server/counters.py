"""Counts that all of a server's workers keep in shared memory, each in a row of its own.

Counting is one addition, with no lock or system call. A worker carries on in the row of one that
has died, so a total never falls, and even `kill -9` loses no count.
"""

import multiprocessing
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from assign.engine import Decision, Reason

ROW_CELLS = 8_192

_PID = 0


class Series(NamedTuple):
    name: str
    labels: tuple[str, ...]


class SharedRows:
    """Made by the main process, and handed to each worker as it starts."""

    def __init__(self, workers: int) -> None:
        # On SIGHUP a new worker starts before the old one stops.
        self._count = workers + 1
        self._memory = multiprocessing.RawArray("d", self._count * ROW_CELLS)
        self.claiming = multiprocessing.Lock()

    def rows(self) -> list["memoryview[float]"]:
        cells = memoryview(self._memory).cast("B").cast("d")
        return [cells[n * ROW_CELLS : (n + 1) * ROW_CELLS] for n in range(self._count)]


class Counters:
    """Every worker declares the same series in the same order, so a cell means the same in all.

    Any thread may run `cells[index] += n`: Python does not switch threads inside it.
    """

    def __init__(self) -> None:
        self.cells = memoryview(bytearray(8 * ROW_CELLS)).cast("d")
        self.cells[_PID] = os.getpid()
        self._rows = [self.cells]
        self._indexes = {Series("pid", ()): _PID}
        self._reasons = {reason: self.cell("decisions", reason) for reason in Reason}
        self._receipts = {
            kind: (self.cell("ingested", kind, "accepted"), self.cell("ingested", kind, "rejected"))
            for kind in ("event", "exposure")
        }

    def cell(self, name: str, *labels: str) -> int:
        """Declares a series. Those declared one after another have consecutive cells."""
        assert len(self._indexes) < ROW_CELLS
        return self._indexes.setdefault(Series(name, labels), len(self._indexes))

    def join(self, shared: SharedRows) -> None:
        """Call it before anything is counted."""
        self._rows = shared.rows()
        with shared.claiming:
            free = [row for row in self._rows if not _is_alive(row)]
            for row in free:
                row[_PID] = 0  # Some other process will get that id.
            self.cells = free[0]
            self.cells[_PID] = os.getpid()

    def leave(self) -> None:
        self.cells[_PID] = 0

    def decided(self, decision: Decision) -> None:
        self.cells[self._reasons[decision.reason]] += 1

    def decided_many(self, decisions: Iterable[Decision]) -> None:
        for reason, count in Counter([decision.reason for decision in decisions]).items():
            self.cells[self._reasons[reason]] += count

    def ingested(self, kind: str, accepted: int, rejected: int) -> None:
        for index, count in zip(self._receipts[kind], (accepted, rejected), strict=True):
            self.cells[index] += count

    def totals(self, name: str) -> Iterator[tuple[tuple[str, ...], float]]:
        """Each series' labels and its sum over all workers, past and present."""
        for series, index in self._indexes.items():
            if series.name == name:
                yield series.labels, sum(row[index] for row in self._rows)

    def of_living_workers(self, index: int) -> list[float]:
        return [row[index] for row in self._rows if _is_alive(row)]


def _is_alive(row: "memoryview[float]") -> bool:
    if not row[_PID]:
        return False
    try:
        os.kill(int(row[_PID]), 0)
    except OSError:
        return False
    return True
