"""A process of its own for computing, where it cannot take Python's lock from decisions.

It starts with its first job, and ends when the server closes the connection or is gone.
"""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from typing import Any

import structlog

from assign.errors import AssignError, Unavailable
from assign.logs import configure_logging
from assign.services.installation import connect
from assign.settings import Settings
from assign.store.database import Database

IDLE_SECONDS = 60
POLL_SECONDS = 1
# Decisions go first. Much more, and a busy host would keep it waiting with SQLite's lock held.
NICENESS = 5

log = structlog.get_logger()


class JobProcess:
    """Runs one job at a time. A job is a function whose first argument is the database."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._turn = threading.Lock()
        self._child: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._used_at = 0.0

    def run(
        self, job: Callable[..., Any], *arguments: object, meanwhile: Callable[[], object] = list
    ) -> Any:
        with self._turn:
            if self._child and self._child[0].poll() is not None:
                self._end()
            _, pipe = self._child = self._child or self._start()
            try:
                pipe.send((job, arguments))
                while not pipe.poll(POLL_SECONDS):
                    meanwhile()
                answer = pipe.recv()
            except BaseException as error:
                self._end()  # Or the next job would get this one's answer.
                if isinstance(error, EOFError | OSError):
                    raise Unavailable("the process that computes results has ended") from error
                raise
            self._used_at = time.monotonic()
        if isinstance(answer, Exception):
            raise answer
        return answer

    def end_if_idle(self) -> None:
        if time.monotonic() - self._used_at > IDLE_SECONDS and self._turn.acquire(blocking=False):
            self._end()
            self._turn.release()

    def stop(self) -> None:
        if child := self._child:
            child[0].terminate()
        with self._turn:
            self._end()

    def _start(self) -> tuple[subprocess.Popen[bytes], Connection]:
        ours, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-Pm", __name__, str(theirs.fileno())]
            child = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()])
        pipe = Connection(ours.detach())
        pipe.send(self._settings)
        return child, pipe

    def _end(self) -> None:
        if self._child:
            (child, pipe), self._child = self._child, None
            pipe.close()
            child.terminate()
            child.wait()


def _serve(descriptor: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # A terminal sends it to the server too.
    os.nice(NICENESS)
    configure_logging()
    with Connection(descriptor) as pipe, suppress(EOFError, ConnectionError):
        database = connect(pipe.recv())
        while True:
            pipe.send(_outcome(database, *pipe.recv()))


def _outcome(database: Database, job: Callable[..., object], arguments: tuple[object]) -> object:
    try:
        # Its connections go each time, as a restore may replace the store's file.
        with closing(database):
            return job(database, *arguments)
    except AssignError as error:
        return error
    except Exception as error:
        log.exception("results_job_failed")
        return RuntimeError(f"{type(error).__name__}: {str(error)[:300]}")


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
