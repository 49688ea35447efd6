import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from tests.support.waiting import eventually


@dataclass
class Request:
    path: str
    headers: dict
    body: bytes
    status: int | None = None


class Relay:
    """A proxy before a real server. It keeps every request, and a test can make it misbehave.

    `faults[path]` takes the request, and returns a status, headers and body, or `None` to hang up.
    A request is listed before its sender has the answer, so a client that ends then sends it again.
    """

    def __init__(self, upstream):
        self.upstream = upstream
        self.requests = []
        self.faults = {}
        self._http = httpx.Client(timeout=30, verify=False)
        relay = self

        class Handler(BaseHTTPRequestHandler):
            def serve(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                request = Request(self.path, {k.lower(): v for k, v in self.headers.items()}, body)
                reply = relay.faults.get(self.path, relay.forward)(request)
                request.status = reply and reply[0]
                relay.requests.append(request)
                if reply:
                    status, headers, body = reply
                    self.send_response(status)
                    for name, value in ({"content-length": len(body)} | headers).items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(body)

            do_GET = do_POST = serve

            def log_message(self, *arguments):
                pass

        self._listener = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._listener.server_port}"
        threading.Thread(target=self._listener.serve_forever, args=[0.01], daemon=True).start()

    def forward(self, request):
        upstream = self.upstream
        reply = self._http.request(
            "POST" if request.body else "GET",
            upstream.url + request.path,
            content=request.body,
            headers=request.headers | {"authorization": f"Bearer {upstream.service.token}"},
        )
        etag = {"etag": reply.headers["etag"]} if "etag" in reply.headers else {}
        return reply.status_code, etag, reply.content

    def answer(self, path, status, body=b"", **headers):
        self.faults[path] = lambda request: (status, headers, body)

    def asked(self, path):
        return [request for request in self.requests if request.path == path]

    def received(self, kind):
        """The exposures or events that reached the server."""
        batches = [request.body for request in self.asked(f"/v1/{kind}") if request.status == 200]
        return [record for body in batches for record in json.loads(body)[kind]]

    def await_polls(self, count=3):
        goal = len(self.asked("/v1/config")) + count
        eventually(lambda: len(self.asked("/v1/config")) >= goal)

    def close(self):
        self._listener.shutdown()
        self._listener.server_close()
        self._http.close()
