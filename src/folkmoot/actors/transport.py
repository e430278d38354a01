"""What the two transports share: putting an envelope in the store, taking it back, and waiting for its receipt."""

from __future__ import annotations

import asyncio
import contextvars
import time
from abc import ABC, abstractmethod
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from typing import Any

from folkmoot.actors.dispatcher import Dispatcher
from folkmoot.actors.envelope import Envelope, Receipt
from folkmoot.actors.errors import ActorError
from folkmoot.actors.receipts import Receipts
from folkmoot.errors import ConfigError, StoreError
from folkmoot.store.letters import NewEnvelope, Sent

MAX_WAITING = 5000  # for one actor
KEEP_RECEIPTS_SECONDS = 7 * 24 * 3600


class Outdated(Exception):
    """The envelope that was to be replaced has changed since it was read."""


class Transport(ABC):
    """Carries envelopes to the dispatcher of whichever process serves them, and their receipts back."""

    is_remote: bool

    def __init__(self, dispatcher: Dispatcher) -> None:
        self.dispatcher, self.mail = dispatcher, dispatcher.mail
        self.receipts = Receipts(self.mail)
        self.failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()  # set if it can't go on serving
        self._background: set[asyncio.Task[Any]] = set()

    @property
    def most_waiting(self) -> int:
        """How many envelopes may wait for one actor."""
        return MAX_WAITING

    async def start(self) -> None:
        """Get ready to carry envelopes."""
        self.background(self.receipts.keep_looking())
        self.background(self._forget_old_receipts())

    async def stop(self, drain_seconds: float) -> None:
        """Let the work in hand finish for that long, and cancel the rest."""
        for task in self._background:
            task.cancel()
        await asyncio.gather(*self._background, return_exceptions=True)
        await self.dispatcher.close()
        closed = StoreError("The runtime was closed before the reply came. The message may yet take effect.")
        self.receipts.fail_all(closed)

    @abstractmethod
    async def serve(self, type: str) -> None:
        """Begin to deliver the envelopes of a type that the dispatcher has."""

    @abstractmethod
    async def is_served(self, type: str) -> bool:
        """Whether any live process would handle an envelope of `type`."""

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
        type = envelope.to.type if self.is_remote else ""
        body = envelope.body.decode()
        new = NewEnvelope(envelope.id, str(envelope.to), envelope.fingerprint, envelope.head(), body, type)
        sent = await self._store_one(new, envelope.replaces)
        if not sent:
            raise mailbox_full(envelope)
        if sent.fingerprint != new.fingerprint:
            raise ConfigError(f'The id "{new.id}" has been used for another message, task or actor. Use a new one.')
        if envelope.replaces and sent.head != new.head:
            raise Outdated
        return sent.waits

    async def _store_one(self, new: NewEnvelope, replaces: str) -> Sent | None:
        return (await self._store_all([new], replaces))[0]

    async def _store_all(self, envelopes: Sequence[NewEnvelope], replaces: str = "") -> list[Sent | None]:
        return await self.mail.send(envelopes, self.most_waiting, replaces)

    async def withdraw(self, envelope: Envelope) -> int | None:
        """Return how often it had been delivered, or None if it has its receipt already."""
        gave_up = ActorError(f"The sender gave up on {envelope.what}. Send it again to carry on.", "timeout")
        return await self.mail.withdraw(envelope.id, Receipt(error=gave_up, withdrawn=True).text())

    async def _forget_old_receipts(self) -> None:
        while True:
            with suppress(StoreError):
                await self.mail.forget(time.time() - KEEP_RECEIPTS_SECONDS)
            await asyncio.sleep(3600)


def mailbox_full(envelope: Envelope) -> ActorError:
    """The error for an envelope that its actor has no room for."""
    problem = f'"{envelope.to}" has {MAX_WAITING:,} messages waiting.'
    return ActorError(f"{problem} Let it catch up, or spread them over more keys.", "mailbox-full")


def timed_out(envelope: Envelope, timeout: float | None) -> ActorError:
    """The error for an envelope that was withdrawn while a live process served its actor."""
    return ActorError(
        f"No reply to {envelope.what} came within {timeout:g} seconds, so it was cancelled. "
        "If the actor needs longer, raise timeout.",
        "timeout",
    )
