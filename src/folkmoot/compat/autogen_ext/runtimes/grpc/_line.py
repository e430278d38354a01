"""A worker's line to the others: each AutoGen agent is an actor that takes envelopes, at most once each.

It all runs on a thread of its own. AutoGen's handlers often block their loop, as `input()` does, and a worker whose
heartbeats stopped would be taken for lost.
"""

from __future__ import annotations

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from folkmoot.actors import Actor, ActorError, ActorId, Runtime, handler
from folkmoot.actors.addresses import MAX_KEY_LENGTH
from folkmoot.actors.envelope import handling
from folkmoot.compat.autogen_core import AgentId, TopicId
from folkmoot.compat.autogen_core._runtime import logger
from folkmoot.compat.autogen_core.exceptions import UndeliverableException
from folkmoot.errors import StoreError, suggest
from folkmoot.values import fingerprint

from ._directory import Claim, Directory, SharedDirectory
from ._limits import MOST_BYTES, RECEIVE, SEND, Limits
from ._session import CONNECT_SECONDS, Session

T = TypeVar("T")

_LOOK_SECONDS = 1
_SILENT_SECONDS = 7  # a live worker is heard from well within this
_DEADLOCK = (
    "This send would never be answered, since its recipient is waiting for the sender. "
    "Between workers, one key handles one message at a time. Publish one of the two messages instead."
)
_REASONS = {
    "cycle": _DEADLOCK,
    "lost": "The worker was lost while it handled this message, which may have taken effect. It is not sent again.",
}


@dataclass
class Payload:
    type_name: str
    data: bytes


@dataclass
class Envelope:
    payload: Payload
    message_id: str
    sender: str | None
    topic: str | None
    recipient: str = ""


@dataclass
class Answer:
    """It has neither field when the handler returned None."""

    payload: Payload | None = None
    error: str | None = None


Receive = Callable[[Envelope], Awaitable[Answer]]


class _StandIn(Actor[None]):
    def __init__(self, receive: Receive) -> None:
        self._receive = receive

    @handler
    async def take(self, envelope: Envelope) -> Answer:
        return await self._receive(envelope)


def _actor(agent: AgentId) -> ActorId:
    is_fit = 0 < len(agent.key) <= MAX_KEY_LENGTH and agent.key.isprintable()
    return ActorId(_actor_type(agent.type), agent.key if is_fit else fingerprint(agent.key))


def _actor_type(agent_type: str) -> str:
    return f"autogen.{agent_type}"


class Line:
    def __init__(self, session: Session, runtime: Runtime, limits: Limits, host: Limits, receive: Receive) -> None:
        self.name = secrets.token_hex(6)
        self.directory = SharedDirectory(runtime.store, session.id)
        self._session, self._runtime, self._receive = session, runtime, receive
        self._limits, self._host_limits = limits, host
        self._end = asyncio.create_task(session.until_gone())
        self._callers: set[asyncio.Task[Any] | None] = set()

    @classmethod
    @asynccontextmanager
    async def open(cls, address: str, limits: Limits, receive: Receive) -> AsyncIterator[Line]:
        session = await Session.find(address)
        async with Runtime(
            session.address, store=session.store, timeout=None, max_message_bytes=2 * MOST_BYTES, drain_seconds=1
        ) as runtime:
            try:
                async with asyncio.timeout(CONNECT_SECONDS):
                    host = await SharedDirectory(runtime.store, session.id).host_limits()
            except TimeoutError:
                raise ConnectionError(
                    f"A server answers at {address}, but no host joined {runtime.store} within {CONNECT_SECONDS} "
                    "seconds. Run a GrpcWorkerAgentRuntimeHost there, with the same FOLKMOOT_STORE as its workers."
                ) from None
            line = cls(session, runtime, limits, host, receive)
            try:
                yield line
            finally:
                line._end.cancel()
                await asyncio.gather(*filter(None, line._callers), return_exceptions=True)
                await line.leave()

    async def leave(self) -> None:
        with suppress(StoreError):  # the others will find that we have fallen silent
            await self.directory.change(lambda directory: directory.forget(self.name))

    async def serve(self, agent_type: str) -> None:
        """Claim the type. One that a lost worker had is free once that worker has been silent for long enough."""
        give_up = time.monotonic() + _SILENT_SECONDS + _LOOK_SECONDS

        def claim(directory: Directory) -> Claim:
            return directory.types.setdefault(agent_type, Claim(worker=self.name, limits=self._limits))

        while (held := await self.directory.change(claim)).worker != self.name:
            if not await self._is_alive(agent_type, held):
                await self.directory.change(lambda directory: directory.forget(held.worker))
            elif time.monotonic() > give_up:
                raise Exception(f"Agent type {agent_type} already registered by another worker. Choose another type.")
            else:
                await asyncio.sleep(_LOOK_SECONDS / 4)
        await self._runtime.register(_actor_type(agent_type), lambda: _StandIn(self._receive), max_attempts=1)

    async def send(self, envelope: Envelope, recipient: AgentId) -> Answer:
        directory, envelope.recipient = await self.directory.read(), str(recipient)
        if not (claim := directory.types.get(recipient.type)):
            advice = suggest(recipient.type, directory.types) if directory.types else "Start one first."
            raise UndeliverableException(
                f'Recipient not found: no worker on {self._runtime.store} has registered "{recipient.type}". {advice}'
            )
        there, size = f'the worker of "{recipient.type}"', len(envelope.payload.data)
        self._check_outward(what := f"The {envelope.payload.type_name} for {recipient}", size)
        claim.limits.check(what, size, there, RECEIVE)
        answer: Answer = await self._unless_lost(
            lambda: self._runtime.send(envelope, _actor(recipient), reply=Answer), self._watch(recipient, claim)
        )
        what, size = f"The reply from {recipient}", len(answer.payload.data) if answer.payload else 0
        claim.limits.check(what, size, there, SEND)
        self._host_limits.check(what, size, "the host", RECEIVE, SEND)
        self._limits.check(what, size, "this worker", RECEIVE)
        return answer

    async def publish(self, envelope: Envelope, topic: TopicId, sender: AgentId | None) -> None:
        """One subscriber that can't be reached does not keep it from the rest. If none can be, that is an error."""
        directory, size = await self.directory.read(), len(envelope.payload.data)
        self._check_outward(what := f"The {envelope.payload.type_name} on {topic}", size)
        recipients, faults = directory.subscriptions.recipients(topic, sender), []
        for recipient in recipients:
            try:
                claim = directory.types.get(recipient.type)
                if not (claim and await self._is_alive(recipient.type, claim)):
                    raise UndeliverableException(f'{what} is for "{recipient.type}", which no worker serves.')
                claim.limits.check(what, size, f'the worker of "{recipient.type}"', RECEIVE)
            except UndeliverableException as fault:
                faults.append(fault)
            else:
                envelope.recipient = str(recipient)
                await self._unless_lost(partial(self._runtime.post, envelope, _actor(recipient)))
        if faults and len(faults) == len(recipients):
            raise faults[0]
        for one in faults:
            logger.error("%s", one)

    async def until_broken(self) -> None:
        await self._unless_lost(self._runtime.serve)

    def _check_outward(self, what: str, size: int) -> None:
        self._limits.check(what, size, "this worker", SEND)
        self._host_limits.check(what, size, "the host", RECEIVE, SEND)

    async def _is_alive(self, agent_type: str, claim: Claim) -> bool:
        is_starting = time.time() < claim.since + _SILENT_SECONDS
        return is_starting or await self._runtime.is_served(_actor_type(agent_type))

    async def _unless_lost(self, work: Callable[[], Awaitable[T]], watch: Awaitable[str] | None = None) -> T:
        """Do `work`, unless the line ends first or `watch` returns a reason to give up."""

        async def doing() -> T:
            return await work()

        task, watches = asyncio.create_task(doing()), [asyncio.ensure_future(watch)] if watch else []
        self._callers.add(asyncio.current_task())
        try:
            await asyncio.wait([task, self._end, *watches], return_when=asyncio.FIRST_COMPLETED)
            if task.done():
                return task.result()
            if self._end.cancelled():
                raise UndeliverableException("This worker was stopped before the answer came.")
            gone = f"The host at {self._session.address} has gone. Start it again, and then its workers."
            raise UndeliverableException(gone if self._end.done() else watches[0].result())
        except ActorError as error:
            raise UndeliverableException(_REASONS.get(error.code, str(error))) from None
        finally:
            for one in (task, *watches):
                one.cancel()
            await asyncio.wait([task, *watches])
            self._callers.discard(asyncio.current_task())

    async def _watch(self, recipient: AgentId, claim: Claim) -> str:
        """Two handlers that each send to the other's agent are in no one chain of calls, so look for that here."""
        id, letter, is_noted = secrets.token_hex(6), handling.get(), False
        try:
            while True:
                await asyncio.sleep(_LOOK_SECONDS)
                if not await self._is_alive(recipient.type, claim):
                    return f'The worker of "{recipient.type}" was lost before {recipient} answered. Start it again.'
                if letter and letter.in_hand and not is_noted:
                    is_noted, wait = True, (id, self.name, str(letter.to), str(_actor(recipient)))
                    if not await self.directory.change(lambda directory: directory.wait(*wait)):  # noqa: B023
                        return _DEADLOCK
        finally:
            if is_noted:
                await self.directory.change(lambda directory: directory.waits.pop(id, None))
