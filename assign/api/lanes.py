"""Threads for the work that cannot run on the event loop. A full lane holds up no other."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from assign.errors import Unavailable

MAX_PENDING = 256
QUEUE_SECONDS = 10

_BUSY = "the server has too many requests waiting"

T = TypeVar("T")


class Lane:
    def __init__(self, name: str, threads: int) -> None:
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix=name)
        self._pending = 0

    async def run(self, work: Callable[..., T], *arguments: object) -> T:
        if self._pending >= MAX_PENDING:
            raise Unavailable(_BUSY)
        queued_at = time.monotonic()

        def unless_overdue() -> T:
            if time.monotonic() - queued_at > QUEUE_SECONDS:
                raise Unavailable(_BUSY)
            return work(*arguments)

        self._pending += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._pool, unless_overdue)
        finally:
            self._pending -= 1
