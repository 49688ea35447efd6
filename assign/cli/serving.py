"""What `assign serve` and `assign demo` share: the address, and the HTTP server."""

import resource
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pkgutil import resolve_name

from granian import Granian
from granian.constants import HTTPModes, Interfaces, Loops, RuntimeModes
from granian.http import HTTP1Settings

from assign.errors import Conflict
from assign.server.counters import SharedRows
from assign.server.worker_process import STOP_SECONDS, load_app

# It is also how long an idle connection is kept, which must outlast a load balancer's 60 seconds.
HEADER_SECONDS = 75
HEADER_BYTES = 32 << 10
MAX_CONNECTIONS = 4_096
# Granian's messages pass up to the root logger, which writes them as JSON.
_GRANIAN_LOG = {"loggers": {"_granian": {"handlers": [], "propagate": True}}}


def serve_http(
    factory: str, address: str, port: int, workers: int, on_start: Callable[[], None] | None = None
) -> None:
    """`factory` names the function that builds the app in each worker process."""
    _allow_open_files()
    resolve_name(factory)  # Imported before the fork, so a worker restarts quickly.
    server = Granian(
        factory,
        address=address,
        port=port,
        workers=workers,
        interface=Interfaces.RSGI,
        loop=Loops.uvloop,
        runtime_mode=RuntimeModes.mt,
        http=HTTPModes.http1,
        http1_settings=HTTP1Settings(
            header_read_timeout=HEADER_SECONDS * 1000, max_buffer_size=HEADER_BYTES
        ),
        websockets=False,
        backpressure=MAX_CONNECTIONS,
        respawn_failed_workers=True,
        workers_kill_timeout=STOP_SECONDS,
        log_dictconfig=_GRANIAN_LOG,
    )
    if on_start:
        server.on_startup(on_start)
    server.serve(target_loader=partial(load_app, factory, SharedRows(workers)), wrap_loader=False)


def _allow_open_files() -> None:
    """Under the usual limit of 1,024, connections would leave none for the spool or the store."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        wanted = min(2 * MAX_CONNECTIONS, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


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
