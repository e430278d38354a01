"""A worker. Its agents live on the program's own event loop, and in its run; their messages go by a `Line`."""

from __future__ import annotations

import asyncio
import signal
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from contextvars import Context
from typing import Any, TypeVar

from folkmoot import loops
from folkmoot.compat import program
from folkmoot.compat.aliases import unsupported
from folkmoot.compat.autogen_core import (
    JSON_DATA_CONTENT_TYPE,
    AgentId,
    CancellationToken,
    MessageSerializer,
    Subscription,
    TopicId,
    try_get_known_serializers_for_type,
)
from folkmoot.compat.autogen_core._cancellation_token import linked
from folkmoot.compat.autogen_core._runtime import BaseRuntime, new_context
from folkmoot.messages import encodable
from folkmoot.run import scope

from ._limits import GrpcConfig, HostConnection, Limits
from ._line import Answer, Envelope, Line, Payload
from ._signals import STOP_SIGNALS, until_signalled

T = TypeVar("T")

DRAIN_SECONDS = 30


class GrpcWorkerAgentRuntime(BaseRuntime):
    def __init__(
        self,
        host_address: str,
        tracer_provider: Any = None,
        extra_grpc_config: GrpcConfig | None = None,
        payload_serialization_format: str = JSON_DATA_CONTENT_TYPE,
    ) -> None:
        super().__init__(tracer_provider)
        if payload_serialization_format != JSON_DATA_CONTENT_TYPE:
            instead = "JSON, with dataclasses or Pydantic models as messages"
            raise ValueError(unsupported(f"autogen_ext's payload format {payload_serialization_format}", instead))
        self._address, self._config = host_address, extra_grpc_config
        Limits.read(extra_grpc_config)  # a bad option is found now
        self._keeper: asyncio.Task[None] | None = None
        self._open: tuple[Line, asyncio.AbstractEventLoop] | None = None
        self._in_hand: set[asyncio.Task[Any] | None] = set()

    async def start(self) -> None:
        if self._keeper:
            raise ValueError("Runtime is already running.")
        self._loop, self._scope = asyncio.get_running_loop(), scope.current.get()
        self._broken: asyncio.Future[None] = self._loop.create_future()
        opened = self._loop.create_future()
        self._keeper = keeper = asyncio.create_task(self._keep(opened))
        try:
            await asyncio.wait([opened, keeper], return_when=asyncio.FIRST_COMPLETED)
            self._open = opened.result() if opened.done() else keeper.result()
        except BaseException:
            self._keeper = None
            keeper.cancel()
            raise

    async def stop(self) -> None:
        """Take no more messages, and give the handlers that have begun a while to finish."""
        if not (keeper := self._keeper):
            raise RuntimeError("Runtime is not running. Await start() first.")
        self._keeper = None
        self._noticed()
        try:
            await self._over(Line.leave)
            if others := {task for task in self._in_hand if task and task is not asyncio.current_task()}:
                await asyncio.wait(others, timeout=DRAIN_SECONDS)
        finally:
            keeper.cancel()
            await asyncio.wait([keeper])
            failure, self._failure, self._open = self._noticed(), None, None
        if failure:
            raise failure

    async def stop_when_signal(self, signals: Sequence[signal.Signals] = STOP_SIGNALS) -> None:
        """It also ends, with the error, when the budget is spent or the host has gone."""
        if not self._keeper:
            raise RuntimeError("Runtime is not running. Await start() first.")
        watch = asyncio.create_task(self._over(Line.until_broken))
        watch.add_done_callback(lambda _, broken=self._broken: broken.cancel())  # type: ignore[misc]
        try:
            await until_signalled(signals, self._broken)
        finally:
            watch.cancel()
        fault = watch.exception() if watch.done() and not watch.cancelled() else None
        if self._keeper:
            await self.stop()
        if fault:
            raise fault

    async def add_subscription(self, subscription: Subscription) -> None:
        await self._over(lambda line: line.directory.change(lambda known: known.subscribe(line.name, subscription)))

    async def remove_subscription(self, id: str) -> None:
        await self._over(lambda line: line.directory.change(lambda known: known.unsubscribe(id)))

    async def send_message(
        self,
        message: Any,
        recipient: AgentId,
        *,
        sender: AgentId | None = None,
        cancellation_token: CancellationToken | None = None,
        message_id: str | None = None,
    ) -> Any:
        envelope = self._envelope(message, sender, None, message_id)
        with self._span("create", recipient):
            sending = asyncio.shield(self._over(lambda line: line.send(envelope, recipient)))  # the handler goes on
            answer = await linked(sending, cancellation_token)
        if answer.error is not None:
            raise Exception(answer.error)
        return answer.payload and self._serializer(answer.payload.type_name).deserialize(answer.payload.data)

    async def publish_message(
        self,
        message: Any,
        topic_id: TopicId,
        *,
        sender: AgentId | None = None,
        cancellation_token: CancellationToken | None = None,
        message_id: str | None = None,
    ) -> None:
        envelope = self._envelope(message, sender, topic_id, message_id)
        with self._span("create", topic_id):
            await linked(self._over(lambda line: line.publish(envelope, topic_id, sender)), cancellation_token)

    def _envelope(self, message: Any, sender: AgentId | None, topic: TopicId | None, id: str | None) -> Envelope:
        if not self._open:
            raise ValueError("Runtime must be running to send a message. Await start() first.")
        name, id = type(message).__name__, new_context(sender, topic, None, id).message_id
        payload = Payload(name, self._serializer(name).serialize(message))
        return Envelope(payload, id, str(sender) if sender else None, str(topic) if topic else None)

    def _serializer(self, name: str) -> MessageSerializer[Any]:
        if name not in self._serializers:
            raise ValueError(
                f"Unknown type {name}: this worker has no serializer for it. "
                f"Call add_message_serializer(try_get_known_serializers_for_type({name}))."
            )
        return self._serializers[name]

    async def _serve(self, agent_type: str) -> None:
        await self._over(lambda line: line.serve(agent_type))

    def _halt(self, error: BaseException) -> None:
        self._broken.cancel()

    async def _keep(self, opened: asyncio.Future[tuple[Line, asyncio.AbstractEventLoop]]) -> None:
        """Hold the line open. A task, so that a program which ends without `stop` cancels it, and closes the line."""
        limits, closing = Limits.read(HostConnection.DEFAULT_GRPC_CONFIG, self._config), Future[None]()

        async def hold() -> None:
            task = asyncio.current_task()
            assert task
            (closed := asyncio.wrap_future(closing)).add_done_callback(cut_short := lambda _: task.cancel())
            async with Line.open(self._address, limits, self._receive) as line:
                closed.remove_done_callback(cut_short)
                self._loop.call_soon_threadsafe(opened.set_result, (line, asyncio.get_running_loop()))
                await closed

        thread = asyncio.wrap_future(Context().run(loops.start_thread, lambda: asyncio.run(hold())))
        try:
            await asyncio.shield(thread)
        finally:
            if not thread.done():
                closing.set_result(None)
                await asyncio.gather(thread, return_exceptions=True)

    async def _over(self, use: Callable[[Line], Awaitable[T]]) -> T:
        """Use the line, on its thread. Outside the run: a message is not a step, and takes none of the budget along."""
        if not self._open:
            raise RuntimeError("Runtime is not running. Await start() first.")
        line, loop = self._open
        return await _hop(lambda: use(line), loop, None)

    async def _receive(self, envelope: Envelope) -> Answer:
        return await _hop(lambda: self._answer(envelope), self._loop, self._scope)

    async def _answer(self, envelope: Envelope) -> Answer:
        sender = AgentId.from_str(envelope.sender) if envelope.sender else None
        topic = TopicId.from_str(envelope.topic) if envelope.topic else None
        self._in_hand.add(asyncio.current_task())
        try:
            message = self._serializer(envelope.payload.type_name).deserialize(envelope.payload.data)
            agent = await self._agent(AgentId.from_str(envelope.recipient))
            reply = await self._handle(agent, message, new_context(sender, topic, None, envelope.message_id))
            if topic or reply is None:
                return Answer()
            if (name := type(reply).__name__) not in self._serializers:
                self.add_message_serializer(try_get_known_serializers_for_type(type(reply)))
            return Answer(Payload(name, self._serializer(name).serialize(reply)))
        except (Exception, asyncio.CancelledError) as error:
            if topic or isinstance(error, program.STOPS):
                self._unawaited(error, f"publish message for {envelope.recipient}")
            return Answer(error=encodable(str(error) or type(error).__name__))
        finally:
            self._in_hand.discard(asyncio.current_task())


async def _hop(work: Callable[[], Awaitable[T]], loop: asyncio.AbstractEventLoop, place: scope.Scope | None) -> T:
    """Do `work` on another thread's loop, at `place` in a run. The other context variables go along as they are."""

    async def there() -> T:
        scope.current.set(place)
        return await work()

    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(there(), loop))
