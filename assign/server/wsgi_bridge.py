"""Runs the Flask app on threads, apart from the loop that serves decisions."""

import io
import sys
from typing import IO, Any

from flask import Flask
from granian.rsgi import HTTPProtocol, Scope
from werkzeug.test import run_wsgi_app

from assign.server.download_files import DownloadFiles, send_file
from assign.server.pools import Pool
from assign.server.proxy import see_through_proxy
from assign.settings import Settings


class WsgiBridge:
    def __init__(self, app: Flask, settings: Settings) -> None:
        self._app = app
        self._settings = settings
        self._downloads = DownloadFiles(settings.data_dir)

    async def serve(
        self, pool: Pool, scope: Scope, protocol: HTTPProtocol, path: str, body: bytes
    ) -> int:
        """Returns the status that it has sent."""
        environ = _environ(scope, path, body)
        see_through_proxy(environ, self._settings)
        status, headers, content = await pool.run(self._run, environ)
        if isinstance(content, bytes):
            protocol.response_bytes(status, headers, content)
        else:
            send_file(protocol, status, headers, content)
        return status

    def _run(self, environ: dict[str, Any]) -> tuple[int, list[tuple[str, str]], bytes | IO[bytes]]:
        chunks, status_line, headers = run_wsgi_app(self._app, environ)
        try:
            gather = b"".join if "content-length" in headers else self._downloads.gather
            return int(status_line[:3]), headers.to_wsgi_list(), gather(chunks)
        finally:
            getattr(chunks, "close", lambda: None)()


def _environ(scope: Scope, path: str, body: bytes) -> dict[str, Any]:
    host, _, port = scope.server.rpartition(":")
    environ: dict[str, Any] = {}
    for name, value in scope.headers.items():
        if "_" not in name:  # It would pass for the header with a hyphen, which a proxy may vet.
            key = "HTTP_" + name.upper().replace("-", "_")
            separator = "; " if name == "cookie" else ", "
            environ[key] = environ[key] + separator + value if key in environ else value
    environ.pop("HTTP_TRANSFER_ENCODING", None)
    if scope.authority:
        environ.setdefault("HTTP_HOST", scope.authority)
    return environ | {
        "REQUEST_METHOD": scope.method,
        "SCRIPT_NAME": "",
        "PATH_INFO": path.encode().decode("latin-1"),
        "QUERY_STRING": scope.query_string.encode().decode("latin-1"),
        "CONTENT_TYPE": environ.get("HTTP_CONTENT_TYPE", ""),
        "CONTENT_LENGTH": str(len(body)),
        "SERVER_NAME": host,
        "SERVER_PORT": port,
        "SERVER_PROTOCOL": f"HTTP/{scope.http_version}",
        "REMOTE_ADDR": scope.client.rpartition(":")[0].strip("[]"),
        "wsgi.version": (1, 0),
        "wsgi.url_scheme": scope.scheme,
        "wsgi.input": io.BytesIO(body),
        "wsgi.errors": sys.stderr,
        "wsgi.multithread": True,
        "wsgi.multiprocess": True,
        "wsgi.run_once": False,
    }
