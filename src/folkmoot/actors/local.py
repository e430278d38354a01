"""Carrying envelopes within one process. A handler runs in its sender's task, so a reply costs no switch of tasks."""

from __future__ import annotations

import asyncio
import contextvars
from contextlib import suppress

from folkmoot.actors.dispatcher import Dispatcher, log
from folkmoot.actors.envelope import Envelope, Receipt
from folkmoot.actors.errors import ActorError, Superseded
from folkmoot.actors.instances import Instance
from folkmoot.actors.transport import Transport, mailbox_full, timed_out
from folkmoot.errors import StoreError, suggest
from folkmoot.run.scope import current
from folkmoot.store.letters import Answer

_SENDS_PER_YIELD = 64


class LocalTransport(Transport):
    """An actor's line is the queue of tasks that wait for its instance."""

    is_remote = False

    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__(dispatcher)
        self._posted: set[asyncio.Task[None]] = set()
        self._sends = 0

    async def stop(self, drain_seconds: float) -> None:
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(drain_seconds):
                    while self._posted:  # they may post more
                        await asyncio.wait(self._posted)
            if self._posted and drain_seconds:
                log.warning("%d messages or runs were unfinished when the runtime closed.", len(self._posted))
        finally:
            self._background |= self._posted
            await super().stop(0)

    async def serve(self, type: str) -> None:
        pass

    async def is_served(self, type: str) -> bool:
        return type in self.dispatcher.types

    def _check(self, envelope: Envelope) -> None:
        types = self.dispatcher.types
        if envelope.to.type not in types:
            advice = suggest(envelope.to.type, types) if types else "Call runtime.register first."
            raise ActorError(f'There is no actor type "{envelope.to.type}". {advice}', "unknown-type")

    async def send(self, envelope: Envelope, timeout: float | None) -> Receipt:
        self._check(envelope)
        try:
            async with asyncio.timeout(timeout) as clock, self.dispatcher.instances.hold(envelope.to) as instance:
                self._sends += 1
                if not self._sends % _SENDS_PER_YIELD:  # or a loop of sends would starve every other task
                    await asyncio.sleep(0)
                if envelope.kept:
                    stored = await self.keep(envelope) and await self.mail.claim(envelope.id)
                    if not stored:
                        return await self.receipts.of(envelope.id)
                    envelope.attempt, envelope.deliveries = stored.attempts, stored.deliveries
                handle = self._handle_in_turn if self.dispatcher.capacity.is_limited else self.dispatcher.handle
                return await handle(instance, envelope, clock)
        except (TimeoutError, asyncio.CancelledError) as error:
            if envelope.attempt:
                await self.withdraw(envelope)
            if isinstance(error, asyncio.CancelledError):
                raise
            return Receipt(error=timed_out(envelope, timeout))

    async def post(self, envelope: Envelope, timeout: float | None) -> None:
        self._check(envelope)
        if envelope.kept:
            if not await self.keep(envelope):
                return
        elif instance := self.dispatcher.instances.busy(envelope.to):
            try:  # posting is quicker than handling, so a long loop of posts slows down before it is refused
                await instance.until_fewer_than(self.most_waiting, timeout)
            except TimeoutError:
                raise mailbox_full(envelope) from None
        context = contextvars.copy_context()
        context.run(current.set, None)
        task = asyncio.create_task(self._deliver(envelope), context=context)
        self._posted.add(task)
        task.add_done_callback(self._posted.discard)
        await asyncio.sleep(0)  # it takes its place in line

    async def _deliver(self, envelope: Envelope) -> None:
        async with self.dispatcher.instances.hold(envelope.to) as instance:
            try:
                if envelope.kept:
                    stored = await self.mail.claim(envelope.id)
                    if not stored:
                        return
                    envelope = Envelope.read(stored)
                await self._handle_in_turn(instance, envelope)
            except StoreError as error:
                if isinstance(error, Superseded) and not envelope.kinds:
                    return  # the run has been resumed, and is next in line
                log.error("Nobody waits for %s, and it failed.", envelope.what, exc_info=error)
                if envelope.kept:
                    failure = Answer(envelope.id, envelope.attempt, Receipt(error=error).text(), True, lasting=True)
                    with suppress(StoreError):
                        await self.mail.answer([failure])
            self.receipts.written(envelope.id)

    async def _handle_in_turn(
        self, instance: Instance, envelope: Envelope, clock: asyncio.Timeout | None = None
    ) -> Receipt:
        capacity = self.dispatcher.capacity
        await capacity.until_room()
        capacity.add(envelope)
        try:
            return await self.dispatcher.handle(instance, envelope, clock)
        finally:
            capacity.remove(envelope)
