"""Sends queued records from a background thread. Each process has its own sender.

A batch is sent unchanged until its fate is known, so it counts once. An outage is waited out for
as long as it lasts, since the queues are bounded. A refusal is not.
"""

import json
import random
import threading
import time
from collections.abc import Callable

from assign.errors import Unavailable
from assign.sdk.drops import Drops
from assign.sdk.notices import Notices, log
from assign.sdk.poller import Poller
from assign.sdk.queues import Queue, Record
from assign.sdk.reports import Reporter
from assign.sdk.transport import Address, Answer, Transport

SEND_SECONDS = 1.0
MAX_RETRY_SECONDS = 5.0
HURRIED_RETRY_SECONDS = 0.25
FLUSH_PATIENCE_SECONDS = 5.0
LAST_REPORT_SECONDS = 1.0
# A new token, or a proxy in mid-deployment, can be refused for a moment.
REFUSAL_PATIENCE_SECONDS = 60.0
# The server may file an event in every running experiment, and config changes wait for a batch.
MAX_FILINGS = 50_000
MIN_EVENT_BATCH = 100

_OUTAGE = (408, 429, 502, 503, 504)
_CAUSED_BY_A_RECORD = (400, 413)
_FINAL = (*_CAUSED_BY_A_RECORD, 409, 422)

_random = random.SystemRandom()


class Sender:
    def __init__(
        self, address: Address, name: str, poller: Poller, limit: int, forget: Callable[[int], None]
    ) -> None:
        """`forget` gets the key of each exposure that is dropped."""
        self.drops = Drops()
        self._wake = threading.Event()
        self.exposures = Queue("exposures", limit, self._wake)
        self.events = Queue("events", limit, self._wake)
        self._queues = self.exposures, self.events
        self._forget = forget
        self._poller = poller
        self._reporter = Reporter(name, poller, self.drops)
        self._notices = Notices()
        self._refused_since: dict[Queue, float] = {}
        self._progress = threading.Condition()
        self._hurry_until = 0.0
        self._is_stopping = False
        self._thread = threading.Thread(
            target=self._run, args=[address], name="assign-send", daemon=True
        )
        self._thread.start()

    def turn_away(self, queue: Queue, record: Record) -> None:
        cause = "the client is closed" if queue.is_closed else "the queue is full"
        self._drop(queue, [record], cause)

    def flush(self, timeout: float | None) -> bool:
        """With no timeout, it waits for as long as batches keep being settled."""
        goals = [(queue, queue.added) for queue in self._queues]

        def left() -> int:
            return sum(max(goal - queue.settled, 0) for queue, goal in goals)

        patience = FLUSH_PATIENCE_SECONDS if timeout is None else timeout
        self._hurry_until = deadline = time.monotonic() + patience
        self._wake.set()
        with self._progress:
            while (before := left()) and not self._is_stopping:
                if (seconds := deadline - time.monotonic()) <= 0:
                    break
                self._progress.wait(min(seconds, threading.TIMEOUT_MAX))
                if timeout is None and left() < before:
                    self._hurry_until = deadline = time.monotonic() + patience
        return not left()

    def close(self, timeout: float | None) -> None:
        self.flush(timeout)
        for queue in self._queues:
            if not queue.is_closed and (unsent := queue.close()):
                self._drop(queue, unsent, "the client closed before the server confirmed them")
        self._is_stopping = True
        self._wake.set()
        self._thread.join(LAST_REPORT_SECONDS)

    def _run(self, address: Address) -> None:
        transport, pause, retry_seconds = Transport(address), SEND_SECONDS, SEND_SECONDS
        while not self._is_stopping:
            self._wake.wait(pause)
            self._wake.clear()
            if self._send_waiting(transport):
                retry_seconds = SEND_SECONDS
                pause = 0 if any(queue.is_filling for queue in self._queues) else SEND_SECONDS
            elif time.monotonic() < self._hurry_until:
                pause = HURRIED_RETRY_SECONDS
            else:
                retry_seconds = min(2 * retry_seconds, MAX_RETRY_SECONDS)
                pause = retry_seconds * _random.uniform(0.5, 1)
            self._reporter.report_if_due(transport, closed=self._is_stopping)
        self._reporter.report_if_due(transport, closed=True)
        transport.close()

    def _send_waiting(self, transport: Transport) -> bool:
        """What is queued by now, a batch from each queue in turn. False if some must wait."""
        goals, is_sent = {queue: queue.added for queue in self._queues}, True
        while goals and not self._is_stopping:
            for queue, goal in list(goals.items()):
                try:
                    if queue.settled < goal:
                        self._send_batch(queue, transport)
                        continue
                except Exception as error:
                    message = "Sending %s failed and will be tried again: %s"
                    self._notices.warn(queue, message, queue.kind, error)
                    is_sent = False
                del goals[queue]
            self._reporter.keep_alive(transport)  # A backlog can take minutes.
        return is_sent

    def _send_batch(self, queue: Queue, transport: Transport) -> None:
        config = self._poller.config
        filings_each = config.running_experiments if config and queue is self.events else 1
        batch = queue.batch(max(MAX_FILINGS // max(filings_each, 1), MIN_EVENT_BATCH))
        body = f'{{"{queue.kind}":[{",".join([record[0] for record in batch])}]}}'.encode()
        answer = transport.request(f"/v1/{queue.kind}", body, {"Assign-Store": batch[0][1]})
        rejected = _rejected(answer, batch)
        if rejected is not None:
            self._refused_since.pop(queue, None)
            if self._notices.resolve(queue):
                log.info("Sending %s succeeds again", queue.kind)
            for record, code, message in rejected:
                self._drop(queue, [record], f"the server rejected them ({code}): ", message)
        elif answer.status in _CAUSED_BY_A_RECORD and len(batch) > 1:
            queue.split()
            return
        elif answer.status in _FINAL or (answer.status not in _OUTAGE and self._gives_up(queue)):
            self._drop(queue, batch, "the server refused their batch: ", answer.problem)
        else:
            raise Unavailable(answer.problem)
        with self._progress:
            queue.settle()
            self._progress.notify_all()

    def _gives_up(self, queue: Queue) -> bool:
        now = time.monotonic()
        return now - self._refused_since.setdefault(queue, now) >= REFUSAL_PATIENCE_SECONDS

    def _drop(self, queue: Queue, records: list[Record], cause: str, detail: str = "") -> None:
        if queue is self.exposures:
            for record in records:
                self._forget(record[3])
        self.drops.add(queue.kind, [record[2] for record in records], cause, detail)


def _rejected(answer: Answer, batch: list[Record]) -> list[tuple[Record, str, str]] | None:
    """`None` unless the answer is the server's receipt, which a proxy's page is not."""
    if answer.status != 200:
        return None
    try:
        problems = json.loads(answer.body)["rejected"]
        return [(batch[each["index"]], each["code"], each["message"]) for each in problems]
    except (ValueError, LookupError, TypeError):
        return None
