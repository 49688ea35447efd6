"""Answers small decision requests without an asyncio task, which would cost a third of their time.

It takes only those that are in order. The gateway gets all others, unread, and answers alike.
"""

import asyncio
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

from granian import _futures

from assign.api.access import authorise
from assign.api.endpoints import Call, Reply
from assign.api.replies import error_reply
from assign.errors import AssignError
from assign.server.bodies import BODY_SECONDS, SMALL_BODY_BYTES, cut_short, too_slow
from assign.server.dispatch import Route, Routes
from assign.server.worker import Worker

# Granian's handle of a request, with its `scope` and `proto`.
Watcher = Any
# When it began, its route and call, its declared length, and its handle.
Request = tuple[float, Route, Call, int, Watcher]


class Express:
    def __init__(self, worker: Worker, routes: Routes, loop: asyncio.AbstractEventLoop) -> None:
        self._worker = worker
        self._routes = routes
        self._loop = loop
        self._reading: dict[asyncio.Future[bytes], Request] = {}
        self._arrived: list[asyncio.Future[bytes]] = []

    def open(self) -> None:
        """Granian has no public hook before it makes a task, so its version is pinned."""
        with_task = _futures._cbsched_aioschedule

        def scheduler(loop: Any, context: Any, app: Any) -> Callable[[Watcher], None]:
            return partial(self._take, context, with_task(loop, context, app))  # type: ignore[no-untyped-call]

        _futures._cbsched_aioschedule = scheduler
        self._end_overdue()

    def _take(self, context: Any, pass_on: Callable[[Watcher], None], watcher: Watcher) -> None:
        """Runs on the thread that completes Granian's reads. All else here runs on the loop."""
        began, scope = perf_counter(), watcher.scope
        if scope.method != "POST":
            return pass_on(watcher)
        path, headers = scope.path, scope.headers
        route = self._routes.find("POST", path)
        endpoint = route.endpoint
        try:
            length = int(headers.get("content-length") or 0)
            if not (endpoint and endpoint.inline and 0 < length <= SMALL_BODY_BYTES):
                return pass_on(watcher)
            token = authorise(self._worker, headers, endpoint.permission)
        except (AssignError, ValueError):
            return pass_on(watcher)
        body, call = watcher.proto(), Call(self._worker, token, headers, path, b"")
        self._reading[body] = began, route, call, length, watcher
        body.add_done_callback(self._arrive, context=context)
        return None

    def _arrive(self, body: asyncio.Future[bytes]) -> None:
        if not self._arrived:
            self._loop.call_soon(self._answer_all)
        self._arrived.append(body)

    def _answer_all(self) -> None:
        """Those that have arrived together share one write to the spool, before any is answered."""
        bodies, self._arrived = self._arrived, []
        requests = list(map(self._reading.pop, bodies))
        with self._worker.exposures.one_write():
            replies = list(map(_reply, requests, bodies))
        now = perf_counter()
        for (began, route, _, _, watcher), reply in zip(requests, replies, strict=True):
            route.count(reply[0], now - began)
            watcher.proto.response_bytes(*reply)
            watcher.done()

    def _end_overdue(self) -> None:
        overdue = perf_counter() - BODY_SECONDS
        for body, request in self._reading.copy().items():
            if request[0] < overdue:
                body.cancel()
        self._loop.call_later(1, self._end_overdue)


def _reply(request: Request, body: asyncio.Future[bytes]) -> Reply:
    _, route, call, length, _ = request
    if body.cancelled():
        return error_reply(too_slow())
    # Raised, a read's error would hold this frame in a cycle that Python cannot see or free.
    if body.exception() or len(data := body.result()) != length:
        return error_reply(cut_short())
    call.raw_body = data
    assert route.endpoint
    try:
        reply: Reply = route.endpoint.handler(call)
    except Exception as error:
        return error_reply(error)
    return reply
