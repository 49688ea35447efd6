"""Sends an answer of unknown length, such as an export.

Granian queues chunks without limit, and can only end a stream properly. So this goes to the
socket, to keep pace with the client, and to hang up where half an export would pass for a whole.
"""

import asyncio
import os
import select
import socket
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from granian.rsgi import ProtocolClosed, ProtocolError

from assign.api.proxy import read_address

STALL_SECONDS = 60


def stream(
    chunks: Iterable[bytes],
    send: Callable[[bytes], Any],
    client: str,
    loop: asyncio.AbstractEventLoop,
) -> None:
    """Call it on a thread. `client` is an address with its port."""

    async def queue(chunk: bytes) -> None:
        await send(chunk)

    descriptors = list(map(int, os.listdir("/dev/fd")))
    try:
        with _socket_of(client, descriptors) as connection:
            descriptors = [connection.fileno()]
        for chunk in chunks:
            _wait_for_room(client, descriptors)
            asyncio.run_coroutine_threadsafe(queue(chunk), loop).result(STALL_SECONDS)
    except BaseException as error:
        with suppress(OSError), _socket_of(client, descriptors) as connection:
            connection.shutdown(socket.SHUT_RDWR)
        if not isinstance(error, ConnectionError | TimeoutError | ProtocolClosed | ProtocolError):
            raise


def _wait_for_room(client: str, descriptors: list[int]) -> None:
    """It looks now and then. Woken by the kernel, it would race Granian for the room."""
    deadline = time.monotonic() + STALL_SECONDS
    while time.monotonic() < deadline:
        with _socket_of(client, descriptors) as connection:
            poll = select.poll()
            poll.register(connection, select.POLLOUT)
            if poll.poll(0):
                return
        time.sleep(0.02)
    raise TimeoutError


@contextmanager
def _socket_of(client: str, descriptors: list[int]) -> Iterator[socket.socket]:
    """Granian owns the descriptor, and may have closed it and used the number again."""
    wanted = read_address(client), int(client.rpartition(":")[2])
    for descriptor in descriptors:
        try:
            connection = socket.socket(fileno=descriptor)
        except OSError:
            continue
        try:
            if _peer(connection) == wanted:
                yield connection
                return
        finally:
            connection.detach()
    raise ConnectionResetError


def _peer(connection: socket.socket) -> object:
    try:
        peer = connection.getpeername()
    except OSError:
        return None
    return (read_address(peer[0]), peer[1]) if isinstance(peer, tuple) else None
