"""The first stop of every request, as a Granian RSGI application.

It reads the body, answers inline endpoints itself, and passes the rest to Flask.
"""

import asyncio
import re
from time import perf_counter

from flask import Flask
from granian.rsgi import HTTPProtocol, Scope

from assign.api.access import authorise
from assign.api.endpoints import MAX_BODY_BYTES, Call, Endpoint
from assign.api.replies import error_reply
from assign.server.background import Background
from assign.server.bodies import SMALL_BODY_BYTES, BodyReader
from assign.server.browser_gateway import BrowserGateway
from assign.server.dispatch import Route, Routes
from assign.server.pools import Pool, RequestPools
from assign.server.worker import Worker
from assign.server.wsgi_bridge import WsgiBridge


class Gateway:
    def __init__(self, worker: Worker, endpoints: list[Endpoint], app: Flask) -> None:
        self.worker = worker
        self.background = Background(worker)
        self._routes = Routes(worker.counters, endpoints)
        # Strangers, who can post to the sign-in page, have an allowance apart.
        self._bodies, self._strangers_bodies = BodyReader(64 << 20), BodyReader(16 << 20)
        self._browsers = BrowserGateway(worker)
        self._flask = WsgiBridge(app, worker.settings)
        # Parsed, a body can take 100 MB, and every busy thread competes with decisions.
        self._batches = Pool("batch", 1)
        self._large_ingest = Pool("large-ingest", 1)
        self._ingest = Pool("ingest", 2)
        self._scrapes = Pool("scrape", 1)
        self._requests = RequestPools()

    def __rsgi_init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._bodies.watch(loop)
        self._strangers_bodies.watch(loop)
        self._browsers.bodies.watch(loop)

    def __rsgi_del__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.background.stop()

    async def __rsgi__(self, scope: Scope, protocol: HTTPProtocol) -> None:
        began = perf_counter()
        method, path, headers, body = scope.method, scope.path, scope.headers, b""
        if "//" in path:  # As from a client whose base URL ends in a slash.
            path = re.sub("/+", "/", path)
        route = self._routes.find(method, path)
        endpoint = route.endpoint
        permission = endpoint.permission if endpoint else None
        bodies = self._bodies if permission else self._strangers_bodies
        token = None
        try:
            # Before the body, so that nobody without a token gets to send a large one.
            token = authorise(self.worker, headers, permission)
            # A body left unread, even a GET's, would make Granian drop the connection.
            declared = headers.get("content-length")
            if declared or method not in ("GET", "HEAD"):
                length = int(declared) if declared else None
                body = await bodies.read(protocol, length, route.max_body_bytes)
            if endpoint is None or not endpoint.inline:
                if method == "OPTIONS" and (
                    allowed := self._browsers.preflight(
                        self._routes.find("POST", path).endpoint, scope
                    )
                ):
                    route.count(allowed[0], perf_counter() - began)
                    protocol.response_bytes(*allowed)
                    return
                pool = self._pool(route, body) or self._requests.find(method, path, len(body))
                status = await self._flask.serve(pool, scope, protocol, path, body)
                route.count(status, perf_counter() - began)
                return
            call = Call(self.worker, token, headers, path, body)
            if len(body) <= SMALL_BODY_BYTES:
                reply = endpoint.handler(call)
            else:  # A batch takes milliseconds, and single decisions should not wait for it.
                reply = await self._batches.run(endpoint.handler, call)
        except Exception as error:
            reply = error_reply(error)
            if token is None:
                reply = await self._browsers.serve(endpoint, scope, protocol, path, reply)
        finally:
            bodies.release(body)
        route.count(reply[0], perf_counter() - began)
        protocol.response_bytes(*reply)

    def _pool(self, route: Route, body: bytes) -> Pool | None:
        if route.max_body_bytes > MAX_BODY_BYTES:
            return self._large_ingest if len(body) > MAX_BODY_BYTES else self._ingest
        is_scrape = route.endpoint and route.endpoint.path == "/metrics"
        return self._scrapes if is_scrape else None
