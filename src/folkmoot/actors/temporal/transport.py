"""Carrying envelopes between processes. They go through the store, and only their ids through Temporal.

Queue and mailbox names include the store's id, so a worker on another store never gets an envelope that it can't read.
"""

from __future__ import annotations

import asyncio
import contextvars
import os
import secrets
import socket
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any

from folkmoot.actors.dispatcher import Dispatcher
from folkmoot.actors.envelope import Envelope, Receipt
from folkmoot.actors.errors import ActorError
from folkmoot.actors.instances import InstanceCache
from folkmoot.actors.transport import Transport, timed_out
from folkmoot.errors import ConfigError, StoreError, needs_extra
from folkmoot.journal import tracing
from folkmoot.values import fingerprint

with needs_extra("cluster"):
    from temporalio.api.enums.v1 import TaskQueueType
    from temporalio.api.taskqueue.v1 import TaskQueue
    from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
    from temporalio.client import Client
    from temporalio.service import RPCError, RPCStatusCode
    from temporalio.worker import Worker

    from folkmoot.actors.temporal.client import connect
    from folkmoot.actors.temporal.mailbox import Mailbox
    from folkmoot.actors.temporal.worker import Deliveries

CONNECT_SECONDS = 30
NEW_TYPE_SECONDS = 10  # how long a sender waits for the first worker of a type, which may be starting
_ANNOUNCE_SECONDS = 2
_RPC_TIMEOUT = timedelta(seconds=5)
_REFUSALS = (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED, RPCStatusCode.INVALID_ARGUMENT)


class TemporalTransport(Transport):
    is_remote = True

    def __init__(self, dispatcher: Dispatcher, address: str, connection: Mapping[str, Any]) -> None:
        super().__init__(dispatcher)
        self._store, self._address, self._connection = dispatcher.store, address, connection
        self._workers: dict[Worker, asyncio.Task[None]] = {}
        self._known_types: set[str] = set()
        self._give_up_at: dict[str, float] = {}
        self._lines = InstanceCache()  # envelopes to one actor reach Temporal in the order they were sent
        self._announcing = asyncio.Lock()
        self._stopping = False

    async def start(self) -> None:
        await self._store.save({"store-id": (0, secrets.token_hex(6))})
        self._store_id = (await self._store.load("store-id"))[1]
        self._client = await self._connect()
        self._deliveries = Deliveries(self._client, self.dispatcher, self.answered)
        await super().start()
        self.background(self._keep_announcing())

    async def _connect(self) -> Client:
        identity = f"{os.getpid()}@{socket.gethostname()} store={self._store_id}"
        namespace, problem = self._connection["namespace"], "it did not answer"
        with suppress(TimeoutError):
            async with asyncio.timeout(CONNECT_SECONDS):
                while True:
                    try:
                        return await connect(self._address, identity=identity, **self._connection)
                    except ValueError as error:
                        raise ConfigError(f'Can\'t use the address "{self._address}": {error}.') from None
                    except (RuntimeError, RPCError) as error:
                        problem = str(error)
                        if (status := getattr(error, "status", None)) in _REFUSALS:
                            break
                        if status == RPCStatusCode.NOT_FOUND:  # a server that is starting may not have it yet
                            problem = f'it has no namespace "{namespace}"'
                    await asyncio.sleep(0.25)
        raise self._unreachable(problem)

    def _unreachable(self, problem: str) -> ActorError:
        if key := self._connection["api_key"]:
            problem = problem.replace(key, "[key]")
        return ActorError(
            f"Can't use Temporal at {self._address}: {problem[:300]}. "
            'Check the address, namespace, TLS and key, or start a server with "folkmoot host".',
            "unreachable",
        )

    async def serve(self, type: str) -> None:
        for worker in self._deliveries.workers(_mailbox_queue(type), self._delivery_queue(type)):
            self._workers[worker] = task = asyncio.create_task(worker.run(), context=contextvars.Context())
            task.add_done_callback(self._worker_ended)
        await self._announce(time.time())

    def _worker_ended(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()) and not self.failure.done():
            self.failure.set_exception(self._unreachable(f"its worker stopped with {error}"))

    async def stop(self, drain_seconds: float) -> None:
        self._stopping = True
        try:
            if self._workers:
                stopping = [asyncio.create_task(worker.shutdown()) for worker in self._workers]
                with suppress(StoreError, TimeoutError):
                    async with asyncio.timeout(_ANNOUNCE_SECONDS):
                        await self._announce(0)
                try:
                    await asyncio.wait(stopping, timeout=drain_seconds)
                finally:
                    self._deliveries.abandon()
                    # With the server gone, the SDK would keep trying to say goodbye.
                    await asyncio.wait(stopping, timeout=_RPC_TIMEOUT.total_seconds())
                    for task in (*stopping, *self._workers.values()):
                        task.cancel()
        finally:
            await super().stop(0)

    async def _announce(self, at: float) -> None:
        async with self._announcing:
            for type in list(self.dispatcher.types):
                version, _ = await self._store.load(_type_record(type))
                await self._store.save({_type_record(type): (version, str(at))})  # or another worker just has

    async def _keep_announcing(self) -> None:
        while True:
            await asyncio.sleep(_ANNOUNCE_SECONDS)
            if not self._stopping:
                with suppress(StoreError):
                    await self._announce(time.time())

    async def is_served(self, type: str) -> bool:
        _, at = await self._store.load(_type_record(type))
        return at is not None and float(at) > time.time() - 3 * _ANNOUNCE_SECONDS

    async def send(self, envelope: Envelope, timeout: float | None) -> Receipt:
        return await self._carry(envelope, timeout) or Receipt()

    async def post(self, envelope: Envelope, timeout: float | None) -> None:
        if (receipt := await self._carry(envelope, timeout)) and receipt.error:
            raise receipt.error

    async def _carry(self, envelope: Envelope, timeout: float | None) -> Receipt | None:
        envelope.id, envelope.kept = envelope.id or secrets.token_hex(12), True
        envelope.trace = tracing.hooks.outgoing()
        signalled = False
        try:
            async with asyncio.timeout(timeout):
                while True:
                    async with self._lines.hold(envelope.to):
                        if not await self._is_known(envelope.to.type):
                            break
                        signalled = False
                        if await self.keep(envelope):
                            await self._signal(envelope)
                        signalled = True
                    if envelope.one_way:
                        return None
                    # If it was withdrawn, then by an earlier attempt of our own sender, and we still want it.
                    if not (receipt := await self.receipt(envelope.id)).withdrawn:
                        return receipt
        except TimeoutError:
            pass
        except (asyncio.CancelledError, ActorError):
            with suppress(StoreError):
                await self.withdraw(envelope)
            raise
        return await self._give_up(envelope, timeout, signalled)

    async def _give_up(self, envelope: Envelope, timeout: float | None, signalled: bool) -> Receipt:
        if envelope.to.type not in self._known_types:
            return Receipt(error=await self._why_unserved(envelope, timeout), delivered=False)
        if (deliveries := await self.withdraw(envelope)) is None:
            found = await self.mail.receipts([envelope.id])
            if found and not (receipt := Receipt.read(found[envelope.id])).withdrawn:
                return receipt  # it came just in time
            deliveries = None if found else 0
        if not signalled:
            error = self._unreachable(f"it did not take {envelope.what} within {timeout:g} seconds")
        elif await self.is_served(envelope.to.type):
            error = timed_out(envelope, timeout)
        else:
            error = await self._why_unserved(envelope, timeout)
        return Receipt(error=error, delivered=deliveries != 0)

    async def _is_known(self, type: str) -> bool:
        give_up = self._give_up_at.setdefault(type, time.monotonic() + NEW_TYPE_SECONDS)
        while type not in self._known_types:
            if (await self._store.load(_type_record(type)))[0]:
                self._known_types.add(type)
            elif time.monotonic() > give_up:
                return False
            else:
                await asyncio.sleep(0.1)
        return True

    async def _signal(self, envelope: Envelope) -> None:
        """Try until the caller's time-out. An id that arrives twice is harmless, as its envelope then has a receipt."""
        type, key = envelope.to
        while True:
            try:
                await self._client.start_workflow(
                    Mailbox.run,
                    args=[self._delivery_queue(type), []],
                    id=f"folkmoot/{self._store_id}/{type}/{key[:60]}/{fingerprint(key)}",
                    task_queue=_mailbox_queue(type),
                    task_timeout=timedelta(seconds=6),
                    start_signal="post",
                    start_signal_args=[envelope.id],
                    rpc_timeout=_RPC_TIMEOUT,
                )
                return
            except RPCError as error:
                if error.status in _REFUSALS:
                    raise self._unreachable(f"it refused {envelope.what}: {error}") from None
            await asyncio.sleep(0.2)

    async def _why_unserved(self, envelope: Envelope, timeout: float | None) -> ActorError:
        type, stray = envelope.to.type, await self._stray_worker(envelope.to.type)
        elsewhere = f'The last worker of "{type}", {stray}, uses another store than {self._store}. Give both the same.'
        if type in self._known_types:
            advice = elsewhere if stray else f'Start one that registers "{type}".'
            problem = f"No worker handled {envelope.what} within {timeout:g} seconds, so it was cancelled."
            return ActorError(f"{problem} {advice}", "no-worker")
        if stray:
            return ActorError(elsewhere, "other-store")
        advice = "Check its spelling, and start a worker that registers it."
        return ActorError(f'No worker on {self._store} has registered the type "{type}". {advice}', "unknown-type")

    async def _stray_worker(self, type: str) -> str | None:
        """The worker that Temporal last saw for `type`, in the past few minutes, if it was on another store."""
        request = DescribeTaskQueueRequest(
            namespace=self._client.namespace,
            task_queue=TaskQueue(name=_mailbox_queue(type)),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        with suppress(RPCError):
            pollers = (await self._client.workflow_service.describe_task_queue(request, timeout=_RPC_TIMEOUT)).pollers
            if latest := max(pollers, key=lambda poller: poller.last_access_time.ToNanoseconds(), default=None):
                process, _, store_id = latest.identity.partition(" store=")
                return None if store_id == self._store_id else process
        return None

    def _delivery_queue(self, type: str) -> str:
        return f"{_mailbox_queue(type)}/{self._store_id}"


def _mailbox_queue(type: str) -> str:
    return f"folkmoot/{type}"


def _type_record(type: str) -> str:
    return f"actor-type:{type}"
