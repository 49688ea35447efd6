"""The first stop of every request, as a Granian RSGI application.

It reads the body, answers inline endpoints itself, and passes the rest to Flask.
"""

import asyncio

from flask import Flask
from granian.rsgi import HTTPProtocol, Scope

from assign.api.access import authorise
from assign.api.bodies import SMALL_BODY_BYTES, BodyReader, discard
from assign.api.endpoints import MAX_BODY_BYTES, Call, Endpoint
from assign.api.replies import error_reply
from assign.api.wsgi_bridge import WsgiBridge
from assign.services.worker import Worker


class Gateway:
    def __init__(self, worker: Worker, endpoints: list[Endpoint], app: Flask) -> None:
        self._worker = worker
        self._bodies = BodyReader()
        self._flask = WsgiBridge(app)
        self._by_path: dict[tuple[str, str], Endpoint] = {}
        self._by_parent: dict[tuple[str, str], Endpoint] = {}
        for endpoint in endpoints:
            for method in ("GET", "HEAD") if endpoint.method == "GET" else (endpoint.method,):
                if "{" not in endpoint.path:
                    self._by_path[method, endpoint.path] = endpoint
                elif endpoint.inline:
                    self._by_parent[method, endpoint.path.rpartition("/")[0]] = endpoint

    def __rsgi_init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._worker.start()
        self._bodies.watch(loop)

    def __rsgi_del__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._worker.stop()

    async def __rsgi__(self, scope: Scope, protocol: HTTPProtocol) -> None:
        method, path, headers, body = scope.method, scope.path, scope.headers, b""
        endpoint = self._by_path.get((method, path)) or self._by_parent.get(
            (method, path.rpartition("/")[0])
        )
        token = None
        try:
            # Before the body, so that nobody without a token gets to send a large one.
            token = authorise(self._worker, headers, endpoint.permission if endpoint else None)
            if method not in ("GET", "HEAD"):
                declared = headers.get("content-length")
                limit = endpoint.max_body_bytes if endpoint else MAX_BODY_BYTES
                body = await self._bodies.read(protocol, int(declared) if declared else None, limit)
            if endpoint is None or not endpoint.inline:
                await self._flask.serve(scope, protocol, body)
                return
            call = Call(self._worker, token, headers, path, body)
            if len(body) <= SMALL_BODY_BYTES:
                reply = endpoint.handler(call)
            else:  # A batch takes milliseconds, and single decisions should not wait for it.
                reply = await asyncio.to_thread(endpoint.handler, call)
        except Exception as error:
            if token is None:
                await discard(protocol)
            reply = error_reply(error)
        finally:
            self._bodies.release(body)
        protocol.response_bytes(*reply)
