"""Reads request bodies within limits of size, time and total memory, holding no thread."""

import asyncio
from contextlib import suppress
from typing import Any

from granian.rsgi import HTTPProtocol, ProtocolClosed, ProtocolError

from assign.errors import AssignError, Malformed, TooLarge, TooSlow, Unavailable

BODY_SECONDS = 10
# Up to this size a body is read in one step, which is all that a decision needs.
SMALL_BODY_BYTES = 16 << 10

_CUT_SHORT = "the body was cut short"


class BodyReader:
    def __init__(self, max_buffered_bytes: int) -> None:
        self._max_buffered = max_buffered_bytes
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
            raise Malformed(_CUT_SHORT) from error
        except asyncio.CancelledError:
            if task in self._waiting:
                raise
            task.uncancel()
            raise TooSlow(f"the body must arrive within {BODY_SECONDS} seconds") from None
        finally:
            self._waiting.pop(task, None)
        if length is not None and len(body) != length:
            self.release(body)
            raise Malformed(_CUT_SHORT)
        return body

    def release(self, body: bytes) -> None:
        self._buffered -= len(body)

    async def _read_chunks(self, protocol: HTTPProtocol, limit: int) -> bytes:
        body = bytearray()  # A list of one-byte chunks would take 40 times their size.
        try:
            async for chunk in protocol:
                body += chunk
                self._buffered += len(chunk)
                if len(body) > limit:
                    refusal: AssignError = _too_large(limit)
                    break
                if len(body) > SMALL_BODY_BYTES and self._buffered > self._max_buffered:
                    refusal = Unavailable("the server is receiving too many large requests at once")
                    break
            else:
                whole = bytes(body)
                self._buffered += len(whole)  # Until `release`.
                return whole
        finally:
            self._buffered -= len(body)
            body.clear()
        await _drain(protocol)
        raise refusal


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
