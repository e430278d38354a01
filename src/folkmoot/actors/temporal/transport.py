"""Carrying envelopes between processes. They and their receipts go through the store, in batches."""

from __future__ import annotations

import asyncio
import os
import secrets
import socket
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any

from folkmoot.actors.batching import Batcher
from folkmoot.actors.dispatcher import Dispatcher
from folkmoot.actors.envelope import Envelope, Receipt
from folkmoot.actors.errors import ActorError
from folkmoot.actors.temporal.names import Names
from folkmoot.actors.transport import Transport, timed_out
from folkmoot.errors import ConfigError, StoreError, needs_extra
from folkmoot.journal import tracing
from folkmoot.store.letters import RECEIPT_CHANNEL, NewEnvelope, Sent
from folkmoot.store.shards import Shards

with needs_extra("cluster"):
    from temporalio.api.enums.v1 import TaskQueueType
    from temporalio.api.taskqueue.v1 import TaskQueue
    from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
    from temporalio.client import Client
    from temporalio.service import RPCError, RPCStatusCode

    from folkmoot.actors.temporal.client import connect
    from folkmoot.actors.temporal.worker import Worker

CONNECT_SECONDS = 30
NEW_TYPE_SECONDS = 10  # how long a sender waits for the first worker of a type, which may be starting
_RPC_TIMEOUT = timedelta(seconds=5)
_REFUSALS = (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED, RPCStatusCode.INVALID_ARGUMENT)


class TemporalTransport(Transport):
    """Any process can send. One that registers a type is a worker too."""

    is_remote = True

    def __init__(self, dispatcher: Dispatcher, address: str, connection: Mapping[str, Any]) -> None:
        super().__init__(dispatcher)
        self._store, self._address, self._connection = dispatcher.store, address, connection
        self._shards = Shards(self._store)
        self._worker: Worker | None = None
        self._outbox = Batcher(self._store_all)
        self._known_types: set[str] = set()
        self._give_up_at: dict[str, float] = {}
        self._type_checks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)  # senders leave it in order
        self._is_listening = False

    async def start(self) -> None:
        await self._store.save({"store-id": (0, secrets.token_hex(6))})
        self._names = Names(str((await self._store.load("store-id"))[1]))
        self._client = await self._connect()
        await super().start()

    async def _connect(self) -> Client:
        identity = f"{os.getpid()}@{socket.gethostname()} store={self._names.store_id}"
        namespace, problem = self._connection["namespace"], "it did not answer"
        with suppress(TimeoutError):
            async with asyncio.timeout(CONNECT_SECONDS):
                while True:
                    try:
                        return await connect(self._address, identity=identity, **self._connection)
                    except ValueError as error:
                        raise ConfigError(f'Can\'t use the address "{self._address}": {error}.') from None
                    except (RuntimeError, RPCError) as error:
                        problem, status = str(error), getattr(error, "status", None)
                        if status in _REFUSALS:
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
        if not self._worker:
            self._worker = Worker(self._client, self._names, self.dispatcher, self.receipts, self._worker_failed)
        await self._worker.serve(type)

    def _worker_failed(self, error: BaseException) -> None:
        if not self.failure.done():
            self.failure.set_exception(self._unreachable(f"its worker stopped with {error!r}"))

    async def stop(self, drain_seconds: float) -> None:
        try:
            if self._worker:
                await self._worker.stop(drain_seconds)
        finally:
            await self._outbox.close()
            await super().stop(0)

    async def is_served(self, type: str) -> bool:
        return bool((await self._shards.workers([type]))[type])

    async def send(self, envelope: Envelope, timeout: float | None) -> Receipt:
        self._listen_for_receipts()
        return await self._carry(envelope, timeout) or Receipt()

    async def post(self, envelope: Envelope, timeout: float | None) -> None:
        receipt = await self._carry(envelope, timeout)
        if receipt and receipt.error:
            raise receipt.error

    def _listen_for_receipts(self) -> None:
        """Not before the first send, since it takes a connection, and hears of every receipt in the store."""
        if not self._is_listening:
            self._is_listening = True
            self.background(self._store.listen(RECEIPT_CHANNEL, self.receipts.notified))

    async def _store_one(self, new: NewEnvelope, replaces: str) -> Sent | None:
        if replaces:
            sent = await super()._store_one(new, replaces)
        else:
            sent = await self._outbox.do(new, new.id, len(new.body))
        if self._worker:
            self._worker.deliveries.sent(new.actor)
        return sent

    async def _carry(self, envelope: Envelope, timeout: float | None) -> Receipt | None:
        envelope.id, envelope.kept = envelope.id or secrets.token_hex(12), True
        envelope.trace = tracing.probes.outgoing()
        try:
            async with asyncio.timeout(timeout):
                while await self._is_known(envelope.to.type):
                    with self.receipts.expecting(envelope.id) as waiter:
                        waits = await self.keep(envelope)
                        if envelope.one_way:
                            return None
                        receipt = await (self.receipts.wait(waiter) if waits else self.receipts.of(envelope.id))
                    # If it was withdrawn, then by an earlier attempt of our own sender, and we still want it.
                    if not receipt.withdrawn:
                        return receipt
        except TimeoutError:
            pass
        except asyncio.CancelledError:
            with suppress(StoreError):
                await self.withdraw(envelope)
            raise
        return await self._give_up(envelope, timeout)

    async def _give_up(self, envelope: Envelope, timeout: float | None) -> Receipt:
        if envelope.to.type not in self._known_types:
            return Receipt(error=await self._why_unserved(envelope, timeout), delivered=False)
        deliveries = await self.withdraw(envelope)
        if deliveries is None:
            text = (await self.mail.receipts([envelope.id])).get(envelope.id)
            if text and not (receipt := Receipt.read(text)).withdrawn:
                return receipt  # it came just in time
            deliveries = None if text else 0
        if await self.is_served(envelope.to.type):
            error = timed_out(envelope, timeout)
        else:
            error = await self._why_unserved(envelope, timeout)
        return Receipt(error=error, delivered=deliveries != 0)

    async def _is_known(self, type: str) -> bool:
        async with self._type_checks[type]:
            while type not in self._known_types:
                give_up_at = self._give_up_at.setdefault(type, time.monotonic() + NEW_TYPE_SECONDS)
                if await self._shards.version(type):
                    self._known_types.add(type)
                elif time.monotonic() > give_up_at:
                    return False
                else:
                    await asyncio.sleep(0.1)
        return True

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
            task_queue=TaskQueue(name=self._names.type_queue(type)),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        with suppress(RPCError):
            pollers = (await self._client.workflow_service.describe_task_queue(request, timeout=_RPC_TIMEOUT)).pollers
            if latest := max(pollers, key=lambda poller: poller.last_access_time.ToNanoseconds(), default=None):
                process, _, store_id = latest.identity.partition(" store=")
                return None if store_id == self._names.store_id else process
        return None
