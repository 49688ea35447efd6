"""A receiver of webhooks, on loopback."""

import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

LOOPBACK = "127.0.0.1/32"


class Received(NamedTuple):
    headers: dict
    body: bytes
    path: str
    time: float

    @property
    def id(self):
        return self.headers["webhook-id"]

    @property
    def json(self):
        return json.loads(self.body)


class Receiver:
    """`answer` is a status, `hang` or `drip`."""

    def __init__(self, answer=200, headers=None, body=b"", tls=None):
        self.answer, self.headers, self.body = answer, headers or {}, body
        self.received = []
        self._closing = threading.Event()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                with suppress(OSError):
                    receiver._handle(self)

            do_GET = do_POST

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}/hooks/private-path"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *error):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def alerts(self, type=None):
        """Each message once, however often it came."""
        bodies = {each.id: each.json for each in list(self.received)}.values()
        return [body for body in bodies if type in (None, body.get("type"))]

    def _handle(self, request):
        answer, body = self.answer, request.rfile.read(int(request.headers["content-length"] or 0))
        headers = {name.lower(): value for name, value in request.headers.items()}
        self.received.append(Received(headers, body, request.path, time.time()))
        if answer == "hang":
            self._closing.wait()
        elif answer == "drip":
            while not self._closing.wait(0.02):
                request.wfile.write(b"H")
        else:
            request.send_response(answer)
            for name, value in self.headers.items():
                request.send_header(name, value)
            request.end_headers()
            request.wfile.write(self.body)
