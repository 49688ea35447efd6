"""Ways to hurt a server that the tests have started."""

import socket
from contextlib import contextmanager, suppress

import psutil

from tests.support.waiting import eventually


def has_ended(process):
    """Its files and ports stay open until its last thread has gone."""
    return _has_every_thread(process, psutil.STATUS_ZOMBIE)


def freeze(processes):
    """Returns once they stand still. The other threads run on until one has taken the signal."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.suspend()
    halted = psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE
    eventually(lambda: all(_has_every_thread(process, *halted) for process in processes))


def thaw(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.resume()


def _has_every_thread(process, *statuses):
    try:
        return all(psutil.Process(each.id).status() in statuses for each in process.threads())
    except psutil.NoSuchProcess:
        return not process.is_running()


@contextmanager
def full_disk(processes):
    """The kernel refuses these processes every write to a file, their log included."""
    limits = [process.rlimit(psutil.RLIMIT_FSIZE) for process in processes]
    for process, (_, hard) in zip(processes, limits, strict=True):
        process.rlimit(psutil.RLIMIT_FSIZE, (0, hard))
    try:
        yield
    finally:
        for process, limit in zip(processes, limits, strict=True):
            process.rlimit(psutil.RLIMIT_FSIZE, limit)


def half_sent(server, path, length, body=b"{"):
    """The socket of a request that has stopped short of its declared length."""
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=30)
    head = f"POST {path} HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {server.admin.token}\r\n"
    connection.sendall(f"{head}Content-Length: {length}\r\n\r\n".encode() + body)
    return connection
