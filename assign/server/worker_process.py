"""How a worker process begins, and how it ends if the main process is gone."""

import ctypes
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any

import structlog

from assign.errors import Unavailable
from assign.logs import configure_logging
from assign.server.counters import SharedRows

STOP_SECONDS = 20
RETRY_SECONDS = 0.5

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3

log = structlog.get_logger()


def load_app(factory: str, shared: SharedRows) -> Any:
    """Granian calls this in each new worker."""
    for ending in (signal.SIGTERM, signal.SIGINT):  # A fork inherits the main process's handlers.
        signal.signal(ending, signal.SIG_DFL)
    configure_logging()
    _give_back_large_blocks()
    # A request passes between three threads. If each could interrupt the one that woke it, they
    # would take turns four times a request, which costs a quarter of the time on a busy core.
    with suppress(OSError):  # A sandbox may forbid it.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    threading.Thread(target=_end_with_parent, name="parent", daemon=True).start()
    gateway = _once_the_store_answers(resolve_name(factory))
    gateway.worker.counters.join(shared)
    _once_the_store_answers(gateway.background.start)
    return gateway


def _give_back_large_blocks() -> None:
    """Left to itself, glibc keeps up to 64 MB for each thread that has handled a large body."""
    with suppress(AttributeError):  # Other C libraries have no such settings.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 2 << 20)
        mallopt(_M_TRIM_THRESHOLD, 4 << 20)


def _once_the_store_answers(step: Callable[[], Any]) -> Any:
    """Granian would take a failure for a crash loop, and stop the workers that still serve."""
    reported = False
    while True:
        try:
            return step()
        except Unavailable as error:
            if not reported:
                log.error("worker_waiting", error=str(error))
            reported = True
            time.sleep(RETRY_SECONDS)


def _end_with_parent() -> None:
    """An orphan would keep the port, with nothing to restart or stop it."""
    parent = multiprocessing.parent_process()
    assert parent
    while os.getppid() == parent.pid:
        time.sleep(0.2)
    log.error("main_process_gone")
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(STOP_SECONDS)
    os._exit(1)
