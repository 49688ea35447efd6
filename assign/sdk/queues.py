"""Records on their way to the server. Any thread may add; one thread takes."""

import threading
from collections import deque
from operator import itemgetter
from typing import Literal

from assign.sdk.records import MAX_BATCH_BYTES

MAX_BATCH_RECORDS = 2_000
MAX_QUEUED_BYTES = 32 << 20

Kind = Literal["exposures", "events"]
# The JSON; the store it is meant for; its experiment, or ""; and an exposure's key in `Exposed`.
Record = tuple[str, str | None, str, int]


class Queue:
    def __init__(self, kind: Kind, limit: int, wake: threading.Event) -> None:
        self.kind = kind
        self.added = self.settled = 0
        self.is_closed = False
        self._limit = limit
        self._worth_sending = min(MAX_BATCH_RECORDS, limit // 2)
        self._wake = wake
        self._records: deque[Record] = deque()
        self._batches: list[list[Record]] = []
        self._bytes_added = self._bytes_settled = 0
        # Only adders take it, and it is re-entrant, so a signal handler can track or close.
        self._adding = threading.RLock()

    def add(self, record: Record) -> bool:
        """False where there is no room."""
        self._adding.acquire()  # `with` takes twice as long.
        try:
            waiting, size = self.added - self.settled, self._bytes_added - self._bytes_settled
            if waiting >= self._limit or size >= MAX_QUEUED_BYTES or self.is_closed:
                return False
            self._records.append(record)  # First, as the taker trusts the count.
            self.added += 1
            self._bytes_added += len(record[0])
        finally:
            self._adding.release()
        if waiting == self._worth_sending:
            self._wake.set()
        return True

    @property
    def is_filling(self) -> bool:
        return self.added - self.settled > self._worth_sending

    def batch(self, most: int) -> list[Record]:
        """The same records until they are settled: the server knows a batch that comes twice."""
        if not self._batches:
            take, count = self._records.popleft, min(len(self._records), most, MAX_BATCH_RECORDS)
            self._batches.append([take() for _ in range(count)])
        while not _go_together(self._batches[-1]):
            self.split()
        return self._batches[-1]

    def split(self) -> None:
        """Halves the next batch, which the server must not have counted."""
        batch = self._batches[-1]
        self._batches[-1:] = batch[len(batch) // 2 :], batch[: len(batch) // 2]

    def settle(self) -> None:
        batch = self._batches.pop()
        self._bytes_settled += _size(batch)
        self.settled += len(batch)

    def close(self) -> list[Record]:
        """Returns what was never settled."""
        with self._adding:
            self.is_closed = True
            return [record for part in (*self._batches, self._records.copy()) for record in part]


def _size(records: list[Record]) -> int:
    return sum(map(len, map(itemgetter(0), records)))


def _go_together(records: list[Record]) -> bool:
    is_one_store = len(set(map(itemgetter(1), records))) == 1
    return len(records) == 1 or (is_one_store and _size(records) <= MAX_BATCH_BYTES)
