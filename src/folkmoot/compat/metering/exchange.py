"""One HTTP request, between the program, which waits in its own thread or task, and the run's event loop.

The program's client sends the request and reads the response in a task or thread of its own, whether or not the program
reads on. So a call always ends and gives back what it holds, even while the program makes another.
"""

from __future__ import annotations

import asyncio
import json
import queue
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from folkmoot.compat.bridge import start_on
from folkmoot.compat.metering.request import ModelRequest
from folkmoot.compat.metering.response import Head, Incoming
from folkmoot.errors import BudgetExceeded, FolkmootError, InputNeeded
from folkmoot.loops import running_loop, start_thread

Delivery = Head | bytes | Exception | None  # a head, the body's chunks and then None, or at any point an error


class Exchange:
    """What the run's side uses. A subclass is the program's side.

    Attributes:
        step: The run's work on it, once that has begun.
        has_hung_up: Whether the program closed a stream early, on purpose. Then `on_hang_up` is called.
        blocks_a_loop: Whether an event loop stands still until it has its answer.
        on_overrun: Called if the program reads past the end of a stream that it hung up on before.
    """

    def __init__(self, request: ModelRequest) -> None:
        self.request = request
        self.step: Future[None] | None = None
        self.has_hung_up = False
        self.on_hang_up: Callable[[], object] | None = None
        self.blocks_a_loop = False
        self.on_overrun: Callable[[], Exception] | None = None
        self._has_head = False
        self._is_over = False

    def transfer(self, content: bytes, incoming: Incoming) -> Future[None]:
        """Have the program's client send `content`, and feed the response to `incoming`."""
        raise NotImplementedError

    @property
    def is_stranded(self) -> bool:
        """Whether the transfer stands still, because nothing runs its event loop."""
        return False

    def _put(self, delivery: Delivery) -> None:
        raise NotImplementedError

    def deliver(self, *deliveries: Delivery) -> None:
        """Hand something to the program, from any thread."""
        for delivery in deliveries:
            self._has_head |= isinstance(delivery, Head)
            self._put(delivery)

    def refuse(self, error: FolkmootError) -> None:
        """Tell the program that the run won't make this call.

        It goes as an HTTP rejection, which every SDK raises with our words in it. An exception would be retried, and
        then reported as a connection error.
        """
        if self._has_head:
            self.deliver(error)
            return
        status = 402 if isinstance(error, BudgetExceeded | InputNeeded) else 400
        body = {"error": {"message": f"folkmoot: {error}", "type": "folkmoot", "code": status}}
        head = Head(status, [("content-type", "application/json"), ("x-should-retry", "false")])
        self.deliver(head, json.dumps(body).encode(), None)

    def close(self) -> None:
        """The program is done with the response. Closing it in mid-stream is a decision, unless an error led to it."""
        if self._is_over:
            return
        self._is_over = True
        if isinstance(sys.exception(), GeneratorExit | None):
            self.has_hung_up = True
            if tell := self.on_hang_up:
                tell()
        elif self.step:
            self.step.cancel()

    def _checked(self, delivery: Delivery) -> Head | bytes | None:
        if isinstance(delivery, Head | bytes):
            return delivery
        self._is_over = True
        if delivery is None and self.on_overrun:
            raise self.on_overrun()
        if delivery is not None:
            raise delivery
        return None


class SyncExchange(Exchange):
    """For a blocking client. `send` makes the real request."""

    def __init__(self, request: ModelRequest, send: Callable[[bytes, Incoming], None]) -> None:
        super().__init__(request)
        self.blocks_a_loop = running_loop() is not None
        self._send = send
        self._inbox = queue.SimpleQueue[Delivery]()

    def transfer(self, content: bytes, incoming: Incoming) -> Future[None]:
        return start_thread(partial(self._send, content, incoming))

    def _put(self, delivery: Delivery) -> None:
        self._inbox.put(delivery)

    def _next(self) -> Head | bytes | None:
        try:
            return self._checked(self._inbox.get())
        except BaseException:
            self.close()
            raise

    def head(self) -> Head:
        """Wait for the response to begin."""
        head = self._next()
        assert isinstance(head, Head)
        return head

    def chunks(self) -> Iterator[bytes]:
        """The rest of the body."""
        while not self._is_over and isinstance(chunk := self._next(), bytes):
            yield chunk


class AsyncExchange(Exchange):
    """For an async client, which belongs to the loop that it is called on. `send` makes the real request."""

    def __init__(self, request: ModelRequest, send: Callable[[bytes, Incoming], Awaitable[None]]) -> None:
        super().__init__(request)
        self._send = send
        self._loop = asyncio.get_running_loop()
        self._inbox = asyncio.Queue[Delivery]()

    def transfer(self, content: bytes, incoming: Incoming) -> Future[None]:
        return start_on(self._loop, partial(self._send, content, incoming))

    @property
    def is_stranded(self) -> bool:
        return not self._loop.is_running()

    def deliver(self, *deliveries: Delivery) -> None:
        if running_loop() is self._loop:
            super().deliver(*deliveries)
        else:
            with suppress(RuntimeError):  # its loop has closed, so nobody waits
                self._loop.call_soon_threadsafe(super().deliver, *deliveries)

    def _put(self, delivery: Delivery) -> None:
        self._inbox.put_nowait(delivery)

    async def _next(self) -> Head | bytes | None:
        try:
            return self._checked(await self._inbox.get())
        except BaseException:
            self.close()
            raise

    async def head(self) -> Head:
        """Wait for the response to begin."""
        head = await self._next()
        assert isinstance(head, Head)
        return head

    async def chunks(self) -> AsyncIterator[bytes]:
        """The rest of the body."""
        while not self._is_over and isinstance(chunk := await self._next(), bytes):
            yield chunk
