"""Serving one actor type from Temporal. A delivery is one activity, which ends only once its letter has a receipt."""

from __future__ import annotations

import asyncio
import threading
import time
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
LONGEST_BLOCK_SECONDS = 60
_BEAT_SECONDS = 1


class Courier:
    """Mailboxes need no store, so any worker of the type runs them. Deliveries go only to those on the right store."""

    def __init__(self, client: Client, desk: Desk, answered: Callable[[Letter], None]) -> None:
        self._client, self._desk, self._answered = client, desk, answered
        self._in_hand: dict[asyncio.Task[None], tuple[bytes, float]] = {}  # each one's token and last heartbeat
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._beat_while_blocked, daemon=True)

    def workers(self, mailbox_queue: str, delivery_queue: str) -> list[Worker]:
        if not self._thread.ident:
            self._thread.start()
        mailboxes = Worker(
            self._client,
            task_queue=mailbox_queue,
            workflows=[Mailbox],
            workflow_runner=UnsandboxedWorkflowRunner(),
            max_concurrent_workflow_tasks=8,  # a task's time-out starts when we take it, so under load take few
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
            build_id="folkmoot",  # or the SDK reads every loaded module to make one up
        )
        deliveries = Worker(
            self._client,
            task_queue=delivery_queue,
            activities=[self.deliver],
            max_concurrent_activities=MAX_IN_HAND,
            max_heartbeat_throttle_interval=timedelta(seconds=_BEAT_SECONDS),
            graceful_shutdown_timeout=timedelta(days=365),  # `abandon` decides
            build_id="folkmoot",
        )
        return [mailboxes, deliveries]

    def abandon(self) -> None:
        """Stop for good, and cancel the handlers that are still running. Temporal delivers their letters elsewhere."""
        self._stopped.set()
        for task in self._in_hand:
            task.cancel()

    @activity.defn(name=DELIVER)
    async def deliver(self, id: str) -> None:
        work, token = asyncio.create_task(self._handle(id)), activity.info().task_token
        while not work.done():
            self._in_hand[work] = token, time.monotonic()
            # When Temporal gives an attempt up, its handler goes on until another attempt has really taken the letter.
            with suppress(asyncio.CancelledError):
                if not (await asyncio.wait([work], timeout=_BEAT_SECONDS))[0]:
                    activity.heartbeat()
        del self._in_hand[work]
        if work.cancelled() or isinstance(work.exception(), Superseded | RunLocked):
            raise ApplicationError("The letter is no longer in hand.", category=ApplicationErrorCategory.BENIGN)
        work.result()

    def _beat_while_blocked(self) -> None:
        """From a thread, send the heartbeats that a blocked loop can't. A slow import must not cost a paid call."""

        async def beat(tokens: list[bytes]) -> None:
            handles = [self._client.get_async_activity_handle(task_token=token) for token in tokens]
            beats = [handle.heartbeat(rpc_timeout=timedelta(seconds=2)) for handle in handles]
            await asyncio.gather(*beats, return_exceptions=True)

        while not self._stopped.wait(_BEAT_SECONDS / 2):
            ages = {token: time.monotonic() - at for token, at in self._in_hand.copy().values()}
            if late := [token for token, age in ages.items() if 1.5 * _BEAT_SECONDS < age < LONGEST_BLOCK_SECONDS]:
                asyncio.run(beat(late))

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
            await asyncio.sleep(_BEAT_SECONDS)
            with suppress(StoreError):
                if await self._desk.letters.holder(letter.id) != letter.attempt:
                    task.cancel()
                    return
