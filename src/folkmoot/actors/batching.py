"""Doing for many callers at once what would cost each a round trip to the store."""

from __future__ import annotations

import asyncio
import contextvars
from collections import deque
from collections.abc import Awaitable, Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from folkmoot.errors import StoreError

T = TypeVar("T")
R = TypeVar("R")

MOST_ITEMS = 200
MOST_BYTES = 4_000_000  # a larger item goes alone


@dataclass(slots=True)
class _Request(Generic[T, R]):
    item: T
    key: Hashable
    size: int
    result: asyncio.Future[R]
    has_begun: bool = False


class Batcher(Generic[T, R]):
    """Calls `work` with the items that came while its last call was running, in order, so no item waits for a timer."""

    def __init__(self, work: Callable[[Sequence[T]], Awaitable[Sequence[R]]]) -> None:
        self._work = work
        self._queue: deque[_Request[T, R]] = deque()
        self._running: asyncio.Task[None] | None = None
        self._batch_ended = asyncio.Event()

    async def do(self, item: T, key: Hashable, size: int = 0) -> R:
        """The result for `item`. No batch has one `key` twice.

        If the caller is cancelled, then by the time that this raises, the item has been done or never will be.
        """
        request: _Request[T, R] = _Request(item, key, size, asyncio.get_running_loop().create_future())
        self._queue.append(request)
        if not self._running:
            self._running = asyncio.create_task(self._run(), context=contextvars.Context())
        try:
            return await request.result
        except asyncio.CancelledError:
            if request.has_begun and request.result.cancelled():
                await self._batch_ended.wait()
            raise

    async def close(self) -> None:
        """Cut short the batch that is running, and fail those who wait."""
        if self._running:
            self._running.cancel()
            await asyncio.wait([self._running])
        while self._queue:
            _fail([self._queue.popleft()], _closed())

    async def _run(self) -> None:
        try:
            while batch := self._next_batch():
                await self._serve(batch)
        finally:
            self._running = None

    def _next_batch(self) -> list[_Request[T, R]]:
        batch: dict[Hashable, _Request[T, R]] = {}
        size = 0
        while self._queue and len(batch) < MOST_ITEMS:
            request = self._queue[0]
            size += request.size
            if batch and (size > MOST_BYTES or request.key in batch):
                break
            self._queue.popleft()
            if not request.result.cancelled():
                request.has_begun, batch[request.key] = True, request
        return list(batch.values())

    async def _serve(self, batch: list[_Request[T, R]]) -> None:
        self._batch_ended.clear()
        try:
            results = await self._work([request.item for request in batch])
            for request, result in zip(batch, results, strict=True):
                if not request.result.done():
                    request.result.set_result(result)
        except Exception as error:
            _fail(batch, error)
        except asyncio.CancelledError:
            _fail(batch, _closed())
            raise
        finally:
            for request in batch:
                request.has_begun = False
            self._batch_ended.set()


def _fail(requests: list[_Request[T, R]], error: Exception) -> None:
    for request in requests:
        if not request.result.done():
            request.result.set_exception(error)


def _closed() -> StoreError:
    return StoreError("The runtime was closed while a message was being stored. It may yet take effect.")
