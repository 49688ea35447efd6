"""Reads request bodies within limits of size, time and total memory, holding no thread."""

import asyncio
from contextlib import suppress
from typing import Any

from granian.rsgi import HTTPProtocol, ProtocolClosed, ProtocolError

from assign.errors import Malformed, TooLarge, TooSlow, Unavailable

BODY_SECONDS = 10
# Up to this size a body is read in one step, which is all that a decision needs.
SMALL_BODY_BYTES = 16 << 10
MAX_BUFFERED_BYTES = 64 << 20


class BodyReader:
    def __init__(self) -> None:
        self._buffered = 0
        self._second = 0
        self._loop: asyncio.AbstractEventLoop | None = None
        self._waiting: dict[asyncio.Task[Any], int] = {}

    def watch(self, loop: asyncio.AbstractEventLoop) -> None:
        """One sweep a second ends overdue reads. A timer for each would slow every decision."""
        self._loop = loop
        self._second += 1
        for task, since in list(self._waiting.items()):
            if self._second - since > BODY_SECONDS:
                del self._waiting[task]
                task.cancel()
        loop.call_later(1, self.watch, loop)

    async def read(self, protocol: HTTPProtocol, length: int | None, limit: int) -> bytes:
        """Pass the result to `release` when done. `length` is `None` for a chunked body."""
        if length is not None and length > limit:
            await discard(protocol)
            raise _too_large(limit)
        task = asyncio.current_task(self._loop)  # Looking the loop up costs a system call.
        assert task
        self._waiting[task] = self._second
        try:
            if length is not None and length <= SMALL_BODY_BYTES:
                body = await protocol()
                self._buffered += len(body)
            else:
                body = await self._read_chunks(protocol, limit)
        except (ProtocolClosed, ProtocolError) as error:
            raise Malformed("the body was cut short") from error
        except asyncio.CancelledError:
            if task in self._waiting:
                raise
            task.uncancel()
            raise TooSlow(f"the body must arrive within {BODY_SECONDS} seconds") from None
        finally:
            self._waiting.pop(task, None)
        if length is not None and len(body) != length:
            self.release(body)
            raise Malformed("the body was cut short")
        return body

    def release(self, body: bytes) -> None:
        self._buffered -= len(body)

    async def _read_chunks(self, protocol: HTTPProtocol, limit: int) -> bytes:
        chunks, size = [], 0
        try:
            async for chunk in protocol:
                size += len(chunk)
                self._buffered += len(chunk)
                if size > limit:
                    await _drain(protocol)
                    raise _too_large(limit)
                if size > SMALL_BODY_BYTES and self._buffered > MAX_BUFFERED_BYTES:
                    raise Unavailable("the server is receiving too many large requests at once")
                chunks.append(chunk)
        except BaseException:
            self._buffered -= size
            raise
        return b"".join(chunks)


async def discard(protocol: HTTPProtocol) -> None:
    """Many clients read no answer until they have sent everything, and would see only a reset."""
    await _drain(aiter(protocol))


async def _drain(chunks: Any) -> None:
    with suppress(StopAsyncIteration, TimeoutError, ProtocolClosed, ProtocolError):
        async with asyncio.timeout(0.5):
            while True:
                await anext(chunks)


def _too_large(limit: int) -> TooLarge:
    return TooLarge(f"the body may have at most {limit:,} bytes")
