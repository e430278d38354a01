"""What the two transports share: putting an envelope in the store, and waiting there for its receipt."""

from __future__ import annotations

import asyncio
import contextvars
import time
from abc import ABC, abstractmethod
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from folkmoot.actors.dispatcher import Dispatcher
from folkmoot.actors.envelope import Envelope, Receipt
from folkmoot.actors.errors import ActorError
from folkmoot.errors import ConfigError, StoreError

MAX_WAITING = 5000  # for one actor: their ids must fit in one Temporal payload
KEEP_RECEIPTS_SECONDS = 7 * 24 * 3600
_POLL_SECONDS = (0.003, 0.2)


class Outdated(Exception):
    """The envelope that was to be replaced has changed since it was read."""


class Transport(ABC):
    is_remote: bool

    def __init__(self, dispatcher: Dispatcher) -> None:
        self.dispatcher, self.mail = dispatcher, dispatcher.mail
        self.failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()  # set if it can't go on serving
        self._background: set[asyncio.Task[Any]] = set()
        self._waiting: dict[str, set[asyncio.Future[str]]] = {}
        self._news = asyncio.Event()

    async def start(self) -> None:
        self.background(self._poll())
        self.background(self._forget_old_receipts())

    async def stop(self, drain_seconds: float) -> None:
        """Let the work in hand finish for that long, and cancel the rest."""
        for task in self._background:
            task.cancel()
        await asyncio.gather(*self._background, return_exceptions=True)
        self._fail_waiters(StoreError("The runtime was closed before the reply came. The message may yet take effect."))

    @abstractmethod
    async def serve(self, type: str) -> None: ...

    @abstractmethod
    async def is_served(self, type: str) -> bool: ...

    @abstractmethod
    async def send(self, envelope: Envelope, timeout: float | None) -> Receipt:
        """Faults come back in the receipt. An envelope that times out or is cancelled has no effect afterwards."""

    @abstractmethod
    async def post(self, envelope: Envelope, timeout: float | None) -> None:
        """Return once the envelope has its place in line."""

    def background(self, work: Coroutine[Any, Any, object]) -> None:
        """Run `work` until the runtime closes, outside whatever run or handler is asking."""
        self._background.add(asyncio.create_task(work, context=contextvars.Context()))

    async def keep(self, envelope: Envelope) -> bool:
        """Store the envelope. Return False if it has been handled before, and so has its receipt."""
        fingerprint, head, body = envelope.fingerprint, envelope.head(), envelope.body.decode()
        row = await self.mail.send(
            envelope.id, str(envelope.to), fingerprint, head, body, MAX_WAITING, envelope.replaces
        )
        if not row:
            raise ActorError(
                f'"{envelope.to}" has {MAX_WAITING:,} messages waiting. Let it catch up, or use more keys.',
                "mailbox-full",
            )
        stored_fingerprint, stored_head, waits = row
        if stored_fingerprint != fingerprint:
            raise ConfigError(
                f'The id "{envelope.id}" has been used for another message, task or actor. Use a new one.'
            )
        if envelope.replaces and stored_head != head:
            raise Outdated
        return waits

    async def withdraw(self, envelope: Envelope) -> int | None:
        """Return how often it had been delivered, or None if it has its receipt already."""
        gave_up = ActorError(f"The sender gave up on {envelope.what}. Send it again to carry on.", "timeout")
        return await self.mail.withdraw(envelope.id, Receipt(error=gave_up, withdrawn=True).text())

    async def receipt(self, id: str) -> Receipt:
        future: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        (waiters := self._waiting.setdefault(id, set())).add(future)
        self._news.set()
        try:
            return Receipt.read(await future)
        finally:
            waiters.remove(future)
            if not waiters:
                del self._waiting[id]

    def answered(self, envelope: Envelope) -> None:
        """This process has written the receipt, so whoever waits for it here need not wait for the next look."""
        if envelope.id in self._waiting:
            self._news.set()

    async def _poll(self) -> None:
        """One query serves all who wait. It is made less often the longer that nothing has happened."""
        shortest, longest = _POLL_SECONDS
        quiet_since = time.monotonic()
        while True:
            pause = min(max((time.monotonic() - quiet_since) / 5, shortest), longest)
            with suppress(TimeoutError):
                async with asyncio.timeout(pause if self._waiting else None):
                    await self._news.wait()
                quiet_since = time.monotonic()
            self._news.clear()
            asked = {id: set(waiters) for id, waiters in self._waiting.items()}  # a later waiter may have sent anew
            try:
                for id, text in (await self.mail.receipts(list(asked))).items():
                    for future in asked[id]:
                        if not future.done():
                            future.set_result(text)
            except StoreError as error:
                self._fail_waiters(error)
            await asyncio.sleep(min(shortest * (1 + len(asked) / 10), longest))

    def _fail_waiters(self, error: Exception) -> None:
        for waiters in self._waiting.values():
            for future in waiters:
                if not future.done():
                    future.set_exception(error)

    async def _forget_old_receipts(self) -> None:
        while True:
            with suppress(StoreError):
                await self.mail.forget(time.time() - KEEP_RECEIPTS_SECONDS)
            await asyncio.sleep(3600)


def timed_out(envelope: Envelope, timeout: float | None) -> ActorError:
    return ActorError(
        f"No reply to {envelope.what} came within {timeout:g} seconds, so it was cancelled. "
        "If the actor needs longer, raise timeout.",
        "timeout",
    )
