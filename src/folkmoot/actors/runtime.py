"""`Runtime`: registering actor types and reaching actors, the same way in one process and on Temporal."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Mapping
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Self

from folkmoot import loops
from folkmoot.actors import addresses, journaled, submitted, topics
from folkmoot.actors.addresses import ActorId
from folkmoot.actors.agents import ChatTurn, RemoteMember
from folkmoot.actors.codec import Codec, class_beside, codec_for
from folkmoot.actors.dispatcher import Dispatcher, Settings
from folkmoot.actors.envelope import Envelope, handling
from folkmoot.actors.errors import ActorError
from folkmoot.actors.handlers import handler_for
from folkmoot.actors.instances import ActorType, Factory
from folkmoot.actors.local import LocalTransport
from folkmoot.actors.transport import Transport
from folkmoot.budget import Budgets, as_list, check_budget
from folkmoot.errors import ConfigError, require_count
from folkmoot.events import Event
from folkmoot.members.member import Member
from folkmoot.result import Result
from folkmoot.run.options import OnChange, check_on_change, check_run_id, new_run_id
from folkmoot.run.scope import Scope, current
from folkmoot.store import Store, StoreSpec, open_store
from folkmoot.store.sqlite import SQLiteStore
from folkmoot.values import fingerprint

if TYPE_CHECKING:
    from temporalio.service import TLSConfig

MAX_MESSAGE_BYTES = 64_000_000

Timeout = float | EllipsisType | None  # `...` is the runtime's own
Answers = Mapping[str, str | bool] | None


class Runtime:
    """Actors in this process or, given the address of a Temporal server, wherever their workers are.

    Use it with `async with`. Leaving gives the work in hand `drain_seconds` to finish.

    Args:
        address: A Temporal server's host and port. Without one, every actor is in this process.
        store: A file or a `postgresql://` URL, for state and messages.
        timeout: Seconds that a send waits for its reply, or None.
        max_message_bytes: The largest message or reply, as JSON.
        idle_seconds: When an idle instance leaves memory. None is never.
        max_instances: The most idle instances in memory, or None.
        drain_seconds: How long leaving waits for the work in hand.
        namespace: Temporal's namespace.
        tls: True, or the Temporal SDK's `TLSConfig`. By default it is on only with a key.
        api_key: A key for Temporal.
        concurrency: The most handlers and submitted runs in flight in this process, or None.
        on_change: What a handler's or submitted run does when it is carried on with a changed setup.
    """

    store: Store

    def __init__(
        self,
        address: str | None = None,
        *,
        store: StoreSpec = None,
        timeout: float | None = 60,
        max_message_bytes: int = MAX_MESSAGE_BYTES,
        idle_seconds: float | None = 300,
        max_instances: int | None = 10_000,
        drain_seconds: float = 30,
        namespace: str = "default",
        tls: bool | TLSConfig | None = None,
        api_key: str | None = None,
        concurrency: int | None = None,
        on_change: OnChange = "continue",
    ) -> None:
        for name, seconds in (
            ("timeout", timeout),
            ("idle_seconds", idle_seconds),
            ("drain_seconds", drain_seconds or 1),
        ):
            addresses.check_seconds(name, seconds)
        require_count("max_message_bytes", max_message_bytes)
        require_count("max_instances", max_instances or 0, least=0)
        if concurrency is not None:
            require_count("concurrency", concurrency)
        check_on_change(on_change)
        if address is not None:
            addresses.split_address(address)
            if store == ":memory:":
                raise ConfigError("Workers can't share a store in memory. Name a file or a postgresql:// URL.")
            store = store or addresses.default_store(address)
        self.address, self.timeout, self.max_message_bytes = address, timeout, max_message_bytes
        self._spec = None if store == ":memory:" else store
        self._idle_seconds, self._drain_seconds = idle_seconds, drain_seconds
        self._settings = Settings(
            durable=bool(self._spec),
            is_remote=address is not None,
            max_bytes=max_message_bytes,
            max_instances=max_instances,
            concurrency=concurrency,
            on_change=on_change,
        )
        self._connection = {"namespace": namespace, "tls": tls, "api_key": api_key}
        self._loop: asyncio.AbstractEventLoop | None = None

    async def __aenter__(self) -> Self:
        if self._loop:
            raise ConfigError("This runtime is already open.")
        async with AsyncExitStack() as stack:
            scratch = await stack.enter_async_context(open_store(SQLiteStore(None)))
            stack.push_async_callback(scratch.close)
            self.store = await stack.enter_async_context(open_store(self._spec or scratch))
            self._topics = self.store if self.address else scratch
            self._dispatcher = Dispatcher(self, self.store, self._settings)
            if self.address:
                from folkmoot.actors.temporal.transport import TemporalTransport

                self._transport: Transport = TemporalTransport(self._dispatcher, self.address, self._connection)
            else:
                self._transport = LocalTransport(self._dispatcher)
            await self._transport.start()
            if self._idle_seconds:
                self._transport.background(self._dispatcher.instances.keep_evicting(self._idle_seconds))
            self._loop, self._stopped, self._cleanup = asyncio.get_running_loop(), asyncio.Event(), stack.pop_all()
        return self

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        async with self._cleanup:
            try:
                self.stop()
                await self._transport.stop(0 if failure else self._drain_seconds)
            finally:
                self._loop = None

    def _opened(self) -> Transport:
        if self._loop is None:
            raise ConfigError('This runtime is not open. Use it within "async with Runtime(...) as runtime:".')
        if self._loop is not loops.running_loop():
            raise ConfigError("A runtime works only in the event loop that opened it. Use await there, not run_sync.")
        return self._transport

    async def register(self, type: str, factory: Factory, *, max_attempts: int = 10) -> None:
        """Serve `type`. A message whose worker is lost is delivered again, up to `max_attempts` times in all."""
        transport = self._opened()
        addresses.check_type(type)
        require_count("max_attempts", max_attempts)
        if type in self._dispatcher.types:
            raise ConfigError(f'The actor type "{type}" is already registered with this runtime.')
        self._dispatcher.types[type] = ActorType(type, factory, max_attempts)
        await transport.serve(type)

    async def is_served(self, type: str) -> bool:
        """Whether this process, or a worker that was alive a few seconds ago, has registered `type`."""
        addresses.check_type(type)
        return await self._opened().is_served(type)

    async def serve(self) -> None:
        """Keep serving until `stop` is called or this task is cancelled."""
        failure, stopped = self._opened().failure, asyncio.ensure_future(self._stopped.wait())
        try:
            await asyncio.wait([failure, stopped], return_when=asyncio.FIRST_COMPLETED)  # type: ignore[type-var]
        finally:
            stopped.cancel()
        if failure.done():
            failure.result()

    def stop(self) -> None:
        """Make `serve` return."""
        if self._loop:
            self._loop.call_soon_threadsafe(self._stopped.set)

    def instance(self, id: ActorId) -> Any:
        """The object that serves `id` in this process. With several workers, its state may be behind the store's."""
        addresses.check_id(id)
        if self._loop is None:
            self._opened()
        if (actor := self._dispatcher.instances.find(id)) is not None:
            return actor
        is_ours = id.type in self._dispatcher.types
        why = "it has had no message here lately" if is_ours else f'this runtime has not registered "{id.type}"'
        raise ActorError(f'"{id}" is not in this process: {why}. Reach it with runtime.send.', "not-here")

    # These three are not async themselves, so that within a run each takes its id when it is called.

    def send(
        self,
        message: Any,
        to: ActorId,
        *,
        reply: Any = None,
        timeout: Timeout = ...,
        budget: Budgets = None,
        message_id: str | None = None,
        answers: Answers = None,
    ) -> Coroutine[Any, Any, Any]:
        """Return the handler's reply, as the type `reply` if given, or raise what it raised.

        A message that has been handled under this `message_id` gives the same reply again, with no second effect.
        """
        addresses.check_id(to)
        envelope = self._envelope(message, to, budget, message_id)
        if answers is not None:
            addresses.check_answers(answers)
            envelope.answers = dict(answers)
        if (outer := handling.get()) and outer.in_hand:
            envelope.chain = (*outer.chain, outer.to)
            if to in envelope.chain:
                cycle = " > ".join(map(str, (*envelope.chain, to)))
                raise ActorError(f"These actors would wait for each other: {cycle}. Use post for one call.", "cycle")
        if reply is not None:
            codec_for(reply)
        sending = partial(self._send, envelope, type(message), reply, self._timeout(timeout))
        if isinstance(message, ChatTurn):
            envelope.known_as = _fingerprint_of_turn(message, to)
            return journaled.start_turn(self._transport, envelope, sending)
        return journaled.start(envelope, sending)

    def post(
        self, message: Any, to: ActorId, *, budget: Budgets = None, message_id: str | None = None
    ) -> Coroutine[Any, Any, None]:
        """Send without waiting for the handler. This returns once the message has its place in line."""
        addresses.check_id(to)

        async def targets() -> list[ActorId]:
            return [to]

        envelope = self._envelope(message, to, budget, message_id)
        return journaled.start(envelope, partial(self._post_to_all, envelope, targets))

    def publish(
        self, message: Any, topic: str, *, key: str = "default", budget: Budgets = None
    ) -> Coroutine[Any, Any, None]:
        """`post` to each subscriber of `topic`. For a type that subscribes, the instance is that of `key`."""
        addresses.check_key(topic, "A topic")
        addresses.check_key(key)
        envelope = self._envelope(message, ActorId(topic, key), budget, None)
        targets = partial(topics.subscribers, self._topics, topic, key)
        return journaled.start(envelope, partial(self._post_to_all, envelope, targets))

    async def subscribe(self, topic: str, subscriber: str | ActorId) -> None:
        """Have what is published on `topic` reach an actor type, or one actor. On Temporal, it lasts until undone."""
        await self._set_subscribed(topic, subscriber, True)

    async def unsubscribe(self, topic: str, subscriber: str | ActorId) -> None:
        """Undo `subscribe`."""
        await self._set_subscribed(topic, subscriber, False)

    def member(
        self, id: ActorId, *, name: str | None = None, description: str | None = None, timeout: Timeout = ...
    ) -> Member:
        """The actor as a member of a chat. It must be an agent or a chat, or have a handler for `Message`."""
        addresses.check_id(id)
        return RemoteMember(name or id.type, description, lambda turn: self.send(turn, id, timeout=timeout))

    async def submit(self, type: str, task: Any, *, run_id: str | None = None, budget: Budgets = None) -> str:
        """Have a worker run the Agent, Chat, Graph or step that is registered as `type`. Return the run's id."""
        addresses.check_type(type)
        parent = _unlimited_run()
        if parent and not run_id:
            run_id = await journaled.run_id_for(parent, self._envelope(task, ActorId(type), budget, None, is_task=True))
        run_id = new_run_id() if run_id is None else run_id
        envelope = self._envelope(task, ActorId(type, f"run {run_id}"), budget, run_id, is_task=True)
        if parent:
            envelope.budget = [*envelope.budget, *journaled.keys_for(parent, self._transport, None)]
            journaled.mark_as_sent_from(parent, envelope)
        await self._transport.post(replace(envelope, one_way=True), self.timeout)
        return run_id

    async def resume(self, run_id: str, *, answers: Answers = None, budget: Budgets = None) -> None:
        """Have a worker carry on a submitted run that has paused or failed."""
        check_budget(budget)
        addresses.check_answers(answers)
        transport, parent = self._opened(), _unlimited_run()
        journaled.check_keys(transport, budget)
        if parent:
            budget = [*as_list(budget), *journaled.keys_for(parent, transport, None)]
        await submitted.resume(transport, run_id, answers, budget, self.timeout)

    async def result(self, run_id: str) -> Result[Any]:
        """Wait for a submitted run to end. It raises as `run` would, and its values are plain JSON."""
        transport = self._opened()
        with self._dispatcher.capacity.awaiting_reply(handling.get()):
            return await submitted.result(transport, run_id)

    def watch(self, run_id: str) -> AsyncGenerator[Event, None]:
        """A submitted run's stored events from the first, live. It ends as `stream` would, and leaves the run going."""
        return submitted.watch(self._opened(), run_id)

    def _timeout(self, given: Timeout) -> float | None:
        if isinstance(given, EllipsisType):
            return self.timeout
        addresses.check_seconds("timeout", given)
        return given

    def _envelope(self, message: Any, to: ActorId, budget: Budgets, id: str | None, is_task: bool = False) -> Envelope:
        self._opened()
        check_budget(budget)
        if id is not None:
            check_run_id(id)
        envelope = Envelope.of(message, to, self.max_message_bytes, is_task)
        envelope.id, envelope.kept, envelope.budget = id or "", id is not None, as_list(budget)
        if budget and (is_task or not current.get()):  # within a run, it may be counted in that run's store
            journaled.check_keys(self._transport, budget)
        return envelope

    async def _send(self, envelope: Envelope, cls: type, reply: Any, timeout: float | None, step: Scope | None) -> Any:
        transport, capacity = self._transport, self._dispatcher.capacity
        sending = journaled.send(step, transport, envelope, timeout) if step else transport.send(envelope, timeout)
        if capacity.is_limited:
            with capacity.awaiting_reply(handling.get()):
                receipt = await sending
        else:
            receipt = await sending
        if receipt.error:
            await journaled.attach_result(receipt.error, transport, envelope.id)
            raise receipt.error
        codec = self._reply_codec(envelope, cls, receipt.kind) if reply is None else codec_for(reply)
        try:
            return codec.load(receipt.body)
        except ValueError as error:
            raise ConfigError(
                f"{envelope.what} was handled, but its reply is not of the type expected: {error}."
            ) from None

    def _reply_codec(self, envelope: Envelope, cls: type, reply_kind: str) -> Codec:
        kind = self._dispatcher.types.get(envelope.to.type)
        handler = handler_for(kind.handlers, envelope.kinds) if kind else None
        if handler and handler.reply.annotation is not Any:
            return handler.reply
        return codec_for(class_beside(cls, reply_kind))

    async def _post_to_all(
        self, envelope: Envelope, targets: Callable[[], Awaitable[list[ActorId]]], step: Scope | None
    ) -> None:
        envelope.one_way = True
        if step:
            await journaled.post_to_all(step, self._transport, envelope, targets, self.timeout)
        else:
            await loops.gather_all(
                self._transport.post(replace(envelope, to=to), self.timeout) for to in await targets()
            )

    async def _set_subscribed(self, topic: str, subscriber: str | ActorId, subscribed: bool) -> None:
        self._opened()
        addresses.check_key(topic, "A topic")
        addresses.check_id(ActorId(subscriber) if isinstance(subscriber, str) else subscriber)
        await topics.set_subscribed(self._topics, topic, subscriber, subscribed)


def _fingerprint_of_turn(turn: ChatTurn, to: ActorId) -> str:
    """Only what was said counts. The chat's notes and cues are our own wording, which a new release may change."""
    said = [
        (
            one.speaker,
            one.text,
            one.data,
            [image.base64 for image in one.images] + [pdf.base64 for pdf in one.documents],
        )
        for one in (*turn.earlier, turn)
    ]
    return fingerprint(to, said, turn.task, turn.name)


def _unlimited_run() -> Scope | None:
    parent = current.get()
    if parent and journaled.own_accounts(parent):
        raise ConfigError("A submitted run would escape the budget of the run that is going. Use runtime.send.")
    return parent
