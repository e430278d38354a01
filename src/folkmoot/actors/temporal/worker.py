"""A process's part in sharing out shards: it takes those that Temporal offers, and cuts new ones as workers change.

No message passes through Temporal, so while that is away each worker goes on serving the shards that it has.
"""

from __future__ import annotations

import asyncio
import contextvars
import os
import secrets
import socket
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

from temporalio import activity, worker
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError, RPCStatusCode

from folkmoot.actors.deliveries import Deliveries
from folkmoot.actors.dispatcher import Dispatcher
from folkmoot.actors.receipts import Receipts
from folkmoot.actors.temporal.heartbeats import Heartbeats
from folkmoot.actors.temporal.mailbox import DELIVER, Mailbox
from folkmoot.actors.temporal.names import Names
from folkmoot.actors.temporal.shard import OWN, Offer, ShardWorkflow
from folkmoot.errors import StoreError
from folkmoot.store.letters import MAIL_CHANNEL
from folkmoot.store.lines import LINES
from folkmoot.store.shards import Shard, Shards

_RENEW_SECONDS = 1
_UNWATCHED_SECONDS = 3  # after this long with nobody vouching for a shard, Temporal may not know of it
_SETTLE_SECONDS = 10  # how long one worker may have several shards of a type, while another has none
_REFUSALS_FOR_EACH_WORKER = 4
_PATIENCE_SECONDS = 5  # with a call to Temporal, or with the store when we are leaving
_PASSING = (StoreError, RPCError, TimeoutError)


class Worker:
    """Serves the dispatcher's types. `on_failure` is given an error after which it can't."""

    def __init__(
        self,
        client: Client,
        names: Names,
        dispatcher: Dispatcher,
        receipts: Receipts,
        on_failure: Callable[[BaseException], None],
    ) -> None:
        self._client, self._names, self._on_failure = client, names, on_failure
        self._mail, self._shards = dispatcher.mail, Shards(dispatcher.store)
        self._name = f"{os.getpid()}@{socket.gethostname()}/{secrets.token_hex(3)}"
        self._types: list[str] = []
        self._pollers: list[worker.Worker] = []
        self._tasks: list[asyncio.Task[None]] = []
        self._may_have_unsorted = True
        self._taking = asyncio.Lock()
        self._heartbeats = Heartbeats(client)
        self.deliveries = Deliveries(dispatcher, receipts, self._name)
        self._balancing: asyncio.Task[None] | None = None
        self._run(self.deliveries.keep_claiming())
        self._run(self._keep_in_step())
        self._run(dispatcher.store.listen(MAIL_CHANNEL, self.deliveries.notified))

    async def serve(self, type: str) -> None:
        """Join the workers of `type`."""
        one_at_a_time = worker.PollerBehaviorSimpleMaximum(1)  # each open poll of a frozen worker delays a takeover
        shards = worker.Worker(
            self._client,
            task_queue=self._names.shard_queue(type),
            workflows=[ShardWorkflow],
            activities=[self._own, self._adopt],
            workflow_runner=worker.UnsandboxedWorkflowRunner(),
            workflow_task_poller_behavior=one_at_a_time,
            activity_task_poller_behavior=one_at_a_time,
            max_cached_workflows=0,
            disable_eager_activity_execution=True,  # or whoever runs the workflow would get every offer
            build_id="folkmoot",  # or the SDK reads every loaded module to make one up
        )
        mailboxes = worker.Worker(
            self._client,
            task_queue=self._names.type_queue(type),
            workflows=[Mailbox],
            workflow_runner=worker.UnsandboxedWorkflowRunner(),
            max_concurrent_workflow_tasks=8,  # a task's time-out starts when we take it, so under load take few
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
            build_id="folkmoot",
        )
        for poller in (shards, mailboxes):
            self._pollers.append(poller)
            self._run(poller.run())
        await self._shards.join(self._name, type)
        self._types.append(type)
        self.deliveries.changed.set()

    async def stop(self, drain_seconds: float) -> None:
        """Leave our keys to the other workers at once, but for those in hand, which have that long to finish."""
        self.deliveries.is_draining = True
        goodbyes = [asyncio.create_task(poller.shutdown()) for poller in self._pollers]
        try:
            await _briefly(self._leave())
            await self.deliveries.drain(drain_seconds)
        finally:
            try:
                if handlers := self.deliveries.tasks:
                    for task in handlers:
                        task.cancel()
                    await asyncio.wait(handlers, timeout=_PATIENCE_SECONDS)
                await _briefly(self._end([owned.shard for owned in self.deliveries.owned.values()]))
                if goodbyes:  # with the server gone, the SDK would keep trying
                    await asyncio.wait(goodbyes, timeout=_PATIENCE_SECONDS)
            finally:
                self._heartbeats.stop()
                for task in (*goodbyes, *self._tasks):
                    task.cancel()
                await asyncio.wait(self._tasks, timeout=_PATIENCE_SECONDS)

    async def _leave(self) -> None:
        if self._balancing:  # it might count us in again
            self._balancing.cancel()
            await asyncio.wait([self._balancing])
        async with self._taking:
            await self._shards.leave(self._name, self._types)

    def _run(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work, context=contextvars.Context())
        self._tasks.append(task)
        task.add_done_callback(self._task_ended)
        return task

    def _task_ended(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            self._on_failure(error)
        if not self.deliveries.is_draining:
            self._tasks.remove(task)

    @activity.defn(name=OWN)
    async def _own(self, offer: Offer) -> bool:
        async with self._taking:
            if self.deliveries.is_draining:
                raise ApplicationError("This worker is stopping.", category=ApplicationErrorCategory.BENIGN)
            shards = {shard.id: shard for shard in await self._shards.of([offer.type])}
            has_one = any(shard.worker == self._name and not shard.retired for shard in shards.values())
            is_new = offer.shard in shards and shards[offer.shard].worker is None
            if has_one and is_new and offer.refusals > 0:
                return False
            shard = await self._shards.take(offer.shard, self._name)
            if not shard:
                return True
            self._heartbeats.begin(shard.id, activity.info().task_token)
            self.deliveries.own(shard)
        if shard.retired:
            self.deliveries.changed.set()
        return activity.raise_complete_async()  # it stays open for as long as its heartbeats go on

    @activity.defn(name=DELIVER)
    async def _adopt(self, id: str) -> None:
        """A mailbox of format 1 gives us its ids in order."""
        await self._mail.adopt(Names.type_of(activity.info().task_queue), [id])

    async def _keep_in_step(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_RENEW_SECONDS):
                    await self.deliveries.changed.wait()
            self.deliveries.changed.clear()
            if self._types:
                with suppress(StoreError):
                    await self._step()

    async def _step(self) -> None:
        types = list(self._types)
        await self._shards.renew(self._name, self._heartbeats.watched)
        async with self._taking:
            shards = await self._shards.of(types)
            self._note(shards)
        owned = self.deliveries.owned.values()
        await self._end([one.shard for one in owned if one.shard.retired and not one.work])
        if not self.deliveries.is_draining and (not self._balancing or self._balancing.done()):
            self._balancing = self._run(self._balance(types, shards))  # apart, since Temporal may keep it waiting

    def _note(self, shards: Sequence[Shard]) -> None:
        """Learn which of our shards have been retired, or taken by others."""
        still_ours = {shard.id: shard for shard in shards if shard.worker == self._name}
        for id, owned in list(self.deliveries.owned.items()):
            if id in still_ours:
                owned.shard = still_ours[id]
            elif owned.shard.type in self._types:
                self._heartbeats.drop(id)
                self.deliveries.disown(owned)

    async def _end(self, shards: Sequence[Shard]) -> None:
        for shard in shards:
            await self._shards.end(shard.id, shard.epoch)
        await asyncio.gather(*(self._heartbeats.complete(shard.id) for shard in shards))

    async def _balance(self, types: Sequence[str], shards: Sequence[Shard]) -> None:
        with suppress(*_PASSING):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                for type, workers in (await self._shards.workers(types)).items():
                    own_shards = [shard for shard in shards if shard.type == type]
                    if self._name not in workers or not _is_balanced(own_shards, workers):
                        await self._cut(type)
                    unwatched = [shard.id for shard in own_shards if shard.silence > _UNWATCHED_SECONDS]
                    await self._offer(type, unwatched, len(workers))
                await self._adopt_orphans(types)

    async def _cut(self, type: str) -> None:
        await self._client.service_client.check_health()  # or we would retire shards that nobody can replace
        await self._shards.join(self._name, type)
        version = await self._shards.version(type)
        workers = (await self._shards.workers([type]))[type]
        if workers and not _is_balanced(await self._shards.of([type]), workers):
            await self._offer(type, await self._shards.cut(type, version, len(workers)), len(workers))

    async def _offer(self, type: str, shards: Sequence[str], workers: int) -> None:
        """Have Temporal find each shard an owner, unless it is doing so already."""
        starts = [
            self._client.start_workflow(
                ShardWorkflow.run,
                Offer(type, shard, _REFUSALS_FOR_EACH_WORKER * workers),
                id=self._names.shard_workflow(type, shard),
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                task_queue=self._names.shard_queue(type),
                task_timeout=timedelta(seconds=3),
            )
            for shard in shards
        ]
        await asyncio.gather(*starts)

    async def _adopt_orphans(self, types: Sequence[str]) -> None:
        """Mail of format 1 that no open mailbox will give us must not hold up its key for good."""
        actors = await self._mail.unsorted_actors() if self._may_have_unsorted else []
        self._may_have_unsorted = bool(actors)  # no more is ever written
        for actor in actors:
            type, _, key = actor.partition("/")
            if type in types and not await self._is_open(self._names.mailbox_workflow(type, key)):
                await self._mail.adopt(type, await self._mail.unsorted(actor))

    async def _is_open(self, workflow_id: str) -> bool:
        try:
            described = await self._client.get_workflow_handle(workflow_id).describe()
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            return False
        return described.status in (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)


def _is_balanced(shards: Sequence[Shard], workers: Sequence[str]) -> bool:
    active = [shard for shard in shards if not shard.retired]
    covers_every_line = sum(shard.high - shard.low for shard in active) == LINES
    if not covers_every_line or len(active) != len(workers):
        return False
    each_has_one = {shard.worker for shard in active} == set(workers)
    return each_has_one or active[0].age < _SETTLE_SECONDS


async def _briefly(work: Coroutine[Any, Any, None]) -> None:
    """If it fails, the other workers find out for themselves that we have gone."""
    with suppress(*_PASSING):
        async with asyncio.timeout(_PATIENCE_SECONDS):
            await work
