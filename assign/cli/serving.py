"""What `assign serve` and `assign demo` share: the address, and the HTTP server."""

import socket
from typing import Any

from granian import Granian
from granian.constants import HTTPModes, Interfaces, Loops, RuntimeModes
from granian.http import HTTP1Settings
from granian.server.common import AbstractServer

from assign.errors import Conflict

HEADER_SECONDS = 75
# Granian's messages pass up to the root logger, which writes them as JSON.
_GRANIAN_LOG = {"loggers": {"_granian": {"handlers": [], "propagate": True}}}


def http_server(factory: str, address: str, port: int, workers: int) -> AbstractServer[Any]:
    """`factory` names the function that builds the app in each worker process."""
    return Granian(
        factory,
        factory=True,
        address=address,
        port=port,
        workers=workers,
        interface=Interfaces.RSGI,
        loop=Loops.uvloop,
        runtime_mode=RuntimeModes.mt,
        http=HTTPModes.http1,
        http1_settings=HTTP1Settings(header_read_timeout=HEADER_SECONDS * 1000),
        websockets=False,
        backpressure=4_096,
        respawn_failed_workers=True,
        workers_kill_timeout=20,
        log_dictconfig=_GRANIAN_LOG,
    )


def server_url(host: str, port: int) -> str:
    if host in ("0.0.0.0", "::"):  # It means every address, and browsers refuse to open it.
        host = "localhost"
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def free_address(host: str, port: int) -> str:
    """Granian would share a busy port, and two stores would then answer in turn."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        socket.create_server((str(address[0]), port), family=family).close()
    except OSError as error:
        raise Conflict(f"cannot listen on {host}:{port}: {error.strerror}") from error
    return str(address[0])
