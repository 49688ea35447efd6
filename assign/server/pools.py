"""Threads for the work that cannot run on the event loop. A full pool holds up no other."""

import asyncio
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from assign.errors import Unavailable

MAX_PENDING = 256
QUEUE_SECONDS = 10
DOWNLOAD_QUEUE_SECONDS = 120
# Parsed, a body can take 30 times its size, so few of those past this are worked on at once.
LARGE_BODY_BYTES = 256 << 10

_BUSY = "the server has too many requests waiting"

# These match a request's method and path.
_DOWNLOADS = re.compile(
    r"(GET|HEAD) (/v1/((\w+/[^/]+/)?exposures|(experiments|draws)/[^/]+/(.+/)?export)"
    r"|/admin/(experiments|draws)/[^/]+/\w+\.(csv|json|xlsx))"
)
# Their cost grows with the stored data.
_REPORTS = re.compile(
    r"\w+ /(v1|admin)/(health|history|lookup|erasures"
    r"|experiments/[^/]+/(health|history|preview|samples|draws)(/.*)?"
    r"|(experiments/[^/]+/)?standing-reviews(/.*)?"
    r"|draws/[^/]+/(events|estimates|report|disputes))"
)
# They may wait for figures to be computed.
_RESULTS = re.compile(
    r"\w+ (/v1/(experiments|holdouts)/[^/]+/results(/.*)?|/admin/\w+/[^/]+/results/refresh)"
)
# They wait for a receiver.
_WEBHOOK_TESTS = re.compile(r"POST /(v1|admin)/webhooks/[^/]+/test")
# Pausing, stopping and revoking, with the reads that they need first.
_CONTROLS = re.compile(
    r"\w+ (/v1/experiments/[^/]+|/(v1|admin)/tokens(/.+)?"
    r"|/admin/experiments/[^/]+/(status/pause|stop)|/admin/people/[^/]+/disable)"
)
# They wait for the sign-in provider.
_SIGN_ON = re.compile(r"\w+ /admin/+sso(/.*)?")

T = TypeVar("T")


class Pool:
    def __init__(self, name: str, threads: int, queue_seconds: float = QUEUE_SECONDS) -> None:
        self._queue_seconds = queue_seconds
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix=name)
        self._pending = 0

    async def run(self, work: Callable[..., T], *arguments: object) -> T:
        if self._pending >= MAX_PENDING:
            raise Unavailable(_BUSY)
        queued_at = time.monotonic()

        def unless_overdue() -> T:
            if time.monotonic() - queued_at > self._queue_seconds:
                raise Unavailable(_BUSY)
            return work(*arguments)

        self._pending += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._pool, unless_overdue)
        finally:
            self._pending -= 1


class RequestPools:
    """Keeps slow requests from the others, and all of them from a pause or a revocation."""

    def __init__(self) -> None:
        self._by_pattern = {
            _DOWNLOADS: Pool("download", 2, DOWNLOAD_QUEUE_SECONDS),
            _REPORTS: Pool("report", 4),
            _RESULTS: Pool("results", 4, DOWNLOAD_QUEUE_SECONDS),
            _WEBHOOK_TESTS: Pool("webhook-test", 4),
            _CONTROLS: Pool("control", 4),
            _SIGN_ON: Pool("sign-on", 4),
        }
        self._rest = Pool("request", 8)
        self._large_rest = Pool("large-request", 2)

    def find(self, method: str, path: str, body_bytes: int = 0) -> Pool:
        request = f"{method} {path}"
        pools = (pool for pattern, pool in self._by_pattern.items() if pattern.fullmatch(request))
        return next(pools, self._large_rest if body_bytes > LARGE_BODY_BYTES else self._rest)
