"""Sends spooled records from a background thread. Each process has its own sender.

A batch is sent unchanged until its fate is known, so it counts once. A record is dropped when the
server refuses that very record. Any other failure is waited out, since the spool is bounded.
"""

import json
import os
import random
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from assign.errors import Unavailable
from assign.sdk.drops import Drops
from assign.sdk.encoding import experiment_and_user
from assign.sdk.poller import Poller
from assign.sdk.reporter import Reporter
from assign.sdk.spool import KEEP_SECONDS, MAX_BATCH_RECORDS, Spool, SpoolFolder
from assign.sdk.spool_chunks import Chunk, is_record
from assign.sdk.throttled_log import Notices, log
from assign.sdk.transport import Address, Answer, Transport

SEND_SECONDS = 1.0
MAX_RETRY_SECONDS = 5.0
HURRIED_RETRY_SECONDS = 0.25
FLUSH_PATIENCE_SECONDS = 5.0
LAST_REPORT_SECONDS = 1.0

_NOT_CAUSED_BY_THE_BATCH = (401, 403, 408, 429, 502, 503, 504)
_CAUSED_BY_A_RECORD = (400, 413)
_FINAL = (*_CAUSED_BY_A_RECORD, 409, 422)

_random = random.SystemRandom()


class Sender:
    def __init__(
        self,
        address: Address,
        name: str,
        poller: Poller,
        folder: SpoolFolder,
        limit: int,
        notices: Notices,
        forget: Callable[[str, str], None],
    ) -> None:
        """`forget` gets the experiment and the user of each exposure that is dropped."""
        self.pid = os.getpid()
        self.drops = Drops()
        self._wake = threading.Event()
        self._notices = notices
        self.exposures = Spool("exposures", folder, limit, self._wake, self._notices)
        self.events = Spool("events", folder, limit, self._wake, self._notices)
        self.spools = self.exposures, self.events
        self._folder = folder
        self._forget = forget
        self._poller = poller
        self._reporter = Reporter(name, poller, self.drops)
        self._progress = threading.Condition()
        self._hurry_until = self._adopt_at = 0.0
        self._is_stopping = False
        self._thread = threading.Thread(
            target=self._run, args=[address], name="assign-send", daemon=True
        )

    def start(self) -> None:
        for spool in self.spools:
            spool.is_attended = True
        self._thread.start()

    def turn_away(self, spool: Spool, line: bytes) -> None:
        cause = "the client is closed" if spool.is_closed else "the queue is full"
        self._drop(spool, [line], cause)

    def flush(self, timeout: float | None) -> bool:
        """With no timeout, it waits for as long as batches keep being settled."""
        patience = FLUSH_PATIENCE_SECONDS if timeout is None else timeout
        self._hurry_until = deadline = time.monotonic() + patience
        while True:
            has_more = self._adopt()
            goals = [goal for spool in self.spools for goal in spool.ends().items()]
            self._wake.set()
            with self._progress:
                before = None
                while left := _bytes_left(goals):
                    if timeout is None and left != before:
                        self._hurry_until = deadline = time.monotonic() + patience
                    if (seconds := deadline - time.monotonic()) <= 0 or self._is_stopping:
                        return False
                    self._progress.wait(min(seconds, threading.TIMEOUT_MAX))
                    before = left
            if not has_more:
                return True

    def close(self, timeout: float | None) -> None:
        if self._thread.is_alive():
            self.flush(timeout)
        self._is_stopping = True
        for spool in self.spools:
            kept, lost = spool.leave()
            if kept:
                message = "Unsent %s stay on disk for another process or the next start: %d"
                log.warning(message, spool.kind, kept)
            if lost:
                self._drop(spool, lost, "the client closed before the server confirmed them")
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join(LAST_REPORT_SECONDS)

    def _run(self, address: Address) -> None:
        transport, pause, retry_seconds = Transport(address), SEND_SECONDS, SEND_SECONDS
        while not self._is_stopping:
            self._wake.wait(pause)
            self._wake.clear()
            has_more = time.monotonic() >= self._adopt_at and self._adopt()
            if self._send_waiting(transport):
                retry_seconds = SEND_SECONDS
                if has_more:
                    self._adopt_at = 0
                is_behind = has_more or any(spool.is_filling for spool in self.spools)
                pause = 0 if is_behind else SEND_SECONDS
            elif time.monotonic() < self._hurry_until:
                pause = HURRIED_RETRY_SECONDS
            else:
                retry_seconds = min(2 * retry_seconds, MAX_RETRY_SECONDS)
                pause = retry_seconds * _random.uniform(0.5, 1)
                for chunk in (*self.exposures.ends(), *self.events.ends()):
                    chunk.sync()  # These may wait long enough to meet a power cut.
            self._reporter.report_if_due(transport, closed=self._is_stopping)
        self._reporter.report_if_due(transport, closed=True)
        transport.close()

    def _adopt(self) -> bool:
        """Takes over what ended processes left. True if there may be more."""
        config, started, has_more = self._poller.config, time.thread_time(), False
        with suppress(OSError):  # A spool that cannot write there says so.
            files = self._folder.files()
            if config and not self._poller.is_token_refused:
                has_more = any([spool.adopt(files, config.store_id) for spool in self.spools])  # noqa: C419
        # A long outage can leave thousands of files. Listing them gets 1% of the time.
        self._adopt_at = time.monotonic() + 100 * (time.thread_time() - started)
        return has_more

    def _send_waiting(self, transport: Transport) -> bool:
        """What is spooled by now, a batch of each kind in turn. False if some must wait."""
        goals, is_sent = {spool: spool.ends() for spool in self.spools}, True
        while goals and not self._is_stopping:
            for spool, ends in list(goals.items()):
                try:
                    if chunk := _next_to_send(ends):
                        self._send_batch(spool, chunk, transport)
                        continue
                except Exception as error:
                    if not self._is_stopping:
                        message = "Sending %s failed and will be tried again: %s"
                        self._notices.warn(spool, message, spool.kind, error)
                    is_sent = False
                if not _next_to_send(ends):  # The batches that were passed get another turn.
                    for each in ends:
                        each.cursor = each.start
                del goals[spool]
            self._reporter.keep_alive(transport)  # A backlog can take minutes.
        return is_sent

    def _send_batch(self, spool: Spool, chunk: Chunk, transport: Transport) -> None:
        with spool.lock:
            lines = chunk.batch(MAX_BATCH_RECORDS)
        batch = list(filter(is_record, lines)) if chunk.is_adopted else lines
        body = b'{"%s":[%s]}' % (spool.kind.encode(), b",".join(batch))
        rejected: list[tuple[bytes, str, str]] | None = []
        if batch:
            headers = {"Assign-Store": chunk.store_id}
            answer = transport.request(f"/v1/{spool.kind}", body, headers)
            rejected = _rejected(answer, batch)
        if self._is_stopping:
            return  # Closing leaves these to another process, or counts them as dropped.
        if rejected is not None:
            if self._notices.resolve(spool):
                log.info("Sending %s succeeds again", spool.kind)
            for line, code, message in rejected:
                self._drop(spool, [line], f"the server rejected them ({code}): ", message)
        elif answer.status in _CAUSED_BY_A_RECORD and len(lines) > 1:
            chunk.cut_after(lines[: len(lines) // 2])
            return
        elif answer.status in _FINAL or _gives_up(chunk, answer):
            self._drop(spool, batch, "the server refused their batch: ", answer.problem)
        else:
            if _may_be_the_batch(answer):
                with spool.lock:
                    chunk.pass_batch()
            raise Unavailable(answer.problem)
        if damaged := len(lines) - len(batch):
            self.drops.add(spool.kind, [""] * damaged, "their lines in the spool are damaged")
        spool.settle(chunk, len(lines))
        with self._progress:
            self._progress.notify_all()

    def _drop(self, spool: Spool, lines: list[bytes], cause: str, detail: str = "") -> None:
        records = list(map(experiment_and_user, lines))
        if spool is self.exposures:
            for experiment, user_id in records:
                self._forget(experiment, user_id)
        self.drops.add(spool.kind, [experiment for experiment, _ in records], cause, detail)


def _next_to_send(ends: dict[Chunk, int]) -> Chunk | None:
    return next((chunk for chunk, end in ends.items() if chunk.cursor < end), None)


def _may_be_the_batch(answer: Answer) -> bool:
    """Whether other batches might fare better."""
    return answer.status not in _NOT_CAUSED_BY_THE_BATCH or b'"unreadable_record"' in answer.body


def _gives_up(chunk: Chunk, answer: Answer) -> bool:
    if not _may_be_the_batch(answer):
        return False
    now = time.monotonic()
    return now - chunk.refused_at.setdefault(chunk.cursor, now) >= KEEP_SECONDS


def _bytes_left(goals: list[tuple[Chunk, int]]) -> int:
    return sum(max(end - chunk.start, 0) for chunk, end in goals)


def _rejected(answer: Answer, batch: list[bytes]) -> list[tuple[bytes, str, str]] | None:
    """`None` unless the answer is the server's receipt, which a proxy's page is not."""
    if answer.status != 200:
        return None
    try:
        problems = json.loads(answer.body)["rejected"]
        return [(batch[each["index"]], each["code"], each["message"]) for each in problems]
    except (ValueError, LookupError, TypeError):
        return None
