"""Records on their way to the server. Any thread may add; one thread takes."""

import threading
from collections import deque
from typing import Literal

from assign.sdk.records import MAX_BATCH_BYTES

MAX_BATCH_RECORDS = 2_000
MAX_QUEUED_BYTES = 32 << 20

Kind = Literal["exposures", "events"]
# The JSON; the store it is meant for; its experiment, or ""; and an exposure's key in `Recent`.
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
        with self._adding:
            waiting, size = self.added - self.settled, self._bytes_added - self._bytes_settled
            if waiting >= self._limit or size >= MAX_QUEUED_BYTES or self.is_closed:
                return False
            self._records.append(record)  # First, as the taker trusts the count.
            self.added += 1
            self._bytes_added += len(record[0])
        if waiting == self._worth_sending:
            self._wake.set()
        return True

    @property
    def is_filling(self) -> bool:
        return self.added - self.settled > self._worth_sending

    def batch(self) -> list[Record]:
        """The same records until they are settled: the server knows a batch that comes twice."""
        if not self._batches:
            records = self._records
            batch: list[Record] = []
            self._batches.append(batch)
            room, store_id = MAX_BATCH_BYTES, records[0][1]
            for _ in range(min(len(records), MAX_BATCH_RECORDS)):
                text, meant_for, _, _ = records[0]
                room -= len(text)
                if room < 0 or meant_for != store_id:
                    break
                batch.append(records.popleft())
        return self._batches[-1]

    def split(self) -> None:
        """Only for a batch that was refused whole."""
        batch = self._batches[-1]
        self._batches[-1:] = batch[len(batch) // 2 :], batch[: len(batch) // 2]

    def settle(self) -> None:
        batch = self._batches.pop()
        self._bytes_settled += sum([len(record[0]) for record in batch])
        self.settled += len(batch)

    def close(self) -> list[Record]:
        """Returns what was never settled."""
        with self._adding:
            self.is_closed = True
            return [record for part in (*self._batches, self._records.copy()) for record in part]
