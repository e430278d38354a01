"""Serving one actor type from Temporal. A delivery is one activity, which ends only once its envelope has a receipt."""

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

from folkmoot.actors.dispatcher import Dispatcher
from folkmoot.actors.envelope import Envelope
from folkmoot.actors.errors import Superseded
from folkmoot.actors.temporal.mailbox import DELIVER, Mailbox
from folkmoot.errors import RunLocked, StoreError
from folkmoot.journal import tracing

MAX_IN_HAND = 1000  # of one type, in one process
LONGEST_BLOCK_SECONDS = 60
_BEAT_SECONDS = 1


class Deliveries:
    """Mailboxes need no store, so any worker of the type runs them. Deliveries go only to those on the right store."""

    def __init__(self, client: Client, dispatcher: Dispatcher, answered: Callable[[Envelope], None]) -> None:
        self._client, self._dispatcher, self._answered = client, dispatcher, answered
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
        """Stop for good, and cancel the handlers that are still running. Their envelopes go elsewhere."""
        self._stopped.set()
        for task in self._in_hand:
            task.cancel()

    @activity.defn(name=DELIVER)
    async def deliver(self, id: str) -> None:
        work, token = asyncio.create_task(self._handle(id)), activity.info().task_token
        while not work.done():
            self._in_hand[work] = token, time.monotonic()
            # When Temporal gives an attempt up, its handler goes on until another attempt has taken the envelope.
            with suppress(asyncio.CancelledError):
                if not (await asyncio.wait([work], timeout=_BEAT_SECONDS))[0]:
                    activity.heartbeat()
        del self._in_hand[work]
        if work.cancelled() or isinstance(work.exception(), Superseded | RunLocked):
            raise ApplicationError("The envelope is no longer in hand.", category=ApplicationErrorCategory.BENIGN)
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
        if not (stored := await self._dispatcher.mail.take(id)):
            return
        envelope, task = Envelope.read(id, stored), asyncio.current_task()
        assert task
        del stored  # it holds a second copy of the body
        watch = asyncio.create_task(self._cancel_when_lost(envelope, task))
        try:
            async with self._dispatcher.instances.hold(envelope.to) as instance:
                with tracing.hooks.incoming(envelope.trace or {}):
                    await self._dispatcher.handle(instance, envelope)
        finally:
            watch.cancel()
        self._answered(envelope)

    async def _cancel_when_lost(self, envelope: Envelope, task: asyncio.Task[None]) -> None:
        """The sender may withdraw the envelope, or another worker take it."""
        while True:
            await asyncio.sleep(_BEAT_SECONDS)
            with suppress(StoreError):
                if await self._dispatcher.mail.holder(envelope.id) != envelope.attempt:
                    task.cancel()
                    return
