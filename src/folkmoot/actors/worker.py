"""Serving one actor type from Temporal. A delivery is one activity, which ends only once its letter has a receipt."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from folkmoot.actors.desk import Desk, Superseded
from folkmoot.actors.letter import Letter
from folkmoot.actors.mailbox import DELIVER, Mailbox
from folkmoot.errors import RunLocked, StoreError
from folkmoot.journal import tracing

MAX_IN_HAND = 1000  # of one type, in one process
_BEAT = timedelta(seconds=1)


class Courier:
    """Mailboxes need no store, so any worker of the type runs them. Deliveries go only to those on the right store."""

    def __init__(self, desk: Desk, answered: Callable[[Letter], None]) -> None:
        self._desk, self._answered = desk, answered
        self._in_hand: set[asyncio.Task[None]] = set()

    def workers(self, client: Client, mailbox_queue: str, delivery_queue: str) -> list[Worker]:
        mailboxes = Worker(
            client,
            task_queue=mailbox_queue,
            workflows=[Mailbox],
            workflow_runner=UnsandboxedWorkflowRunner(),
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
            build_id="folkmoot",  # or the SDK reads every loaded module to make one up
        )
        deliveries = Worker(
            client,
            task_queue=delivery_queue,
            activities=[self.deliver],
            max_concurrent_activities=MAX_IN_HAND,
            max_heartbeat_throttle_interval=_BEAT,
            graceful_shutdown_timeout=timedelta(days=365),  # `abandon` decides
            build_id="folkmoot",
        )
        return [mailboxes, deliveries]

    def abandon(self) -> None:
        """Cancel the handlers that are still running. Temporal delivers their letters elsewhere."""
        for task in self._in_hand:
            task.cancel()

    @activity.defn(name=DELIVER)
    async def deliver(self, id: str) -> None:
        # The handler gets a task of its own, so that heartbeats go on while it waits or unwinds.
        self._in_hand.add(work := asyncio.create_task(self._handle(id)))
        try:
            while not (await asyncio.wait([work], timeout=_BEAT.total_seconds()))[0]:
                activity.heartbeat()
        finally:
            work.cancel()
            await asyncio.wait([work])
            self._in_hand.remove(work)
        if work.cancelled() or isinstance(work.exception(), Superseded | RunLocked):
            raise ApplicationError("The letter is no longer in hand.", category=ApplicationErrorCategory.BENIGN)
        work.result()

    async def _handle(self, id: str) -> None:
        if not (stored := await self._desk.letters.take(id)):
            return
        letter, task = Letter.read(id, stored), asyncio.current_task()
        assert task
        del stored  # it holds a second copy of the body
        watch = asyncio.create_task(self._cancel_when_lost(letter, task))
        try:
            async with self._desk.residents.cell(letter.to) as cell:
                with tracing.hooks.incoming(letter.trace or {}):
                    await self._desk.handle(cell, letter)
        finally:
            watch.cancel()
        self._answered(letter)

    async def _cancel_when_lost(self, letter: Letter, task: asyncio.Task[None]) -> None:
        """The sender may withdraw the letter, or another worker take it."""
        while True:
            await asyncio.sleep(_BEAT.total_seconds())
            with suppress(StoreError):
                if await self._desk.letters.holder(letter.id) != letter.attempt:
                    task.cancel()
                    return
