"""The runtime for one process. Messages pass the intervention handlers in order, and are then handled all at once."""

from __future__ import annotations

import asyncio
import warnings
from collections.abc import Callable, Sequence
from contextvars import Context, copy_context
from dataclasses import dataclass, field, replace
from typing import Any

from folkmoot.compat import program
from folkmoot.errors import suggest
from folkmoot.run import scope

from ._agent import Agent
from ._cancellation_token import CancellationToken
from ._context import MessageContext, handling
from ._ids import AgentId, TopicId
from ._intervention import DropMessage, InterventionHandler
from ._runtime import BaseRuntime, new_context
from ._subscription import Subscription, Subscriptions
from .exceptions import MessageDroppedException

DRAIN_SECONDS = 10  # after a halt, for the tools in flight to end and be recorded


@dataclass(slots=True)
class _Letter:
    """A message on its way. A publish has no `reply`."""

    message: Any
    to: AgentId | TopicId
    ctx: MessageContext
    reply: asyncio.Future[Any] | None = None
    context: Context = field(default_factory=copy_context)  # the sender's, with its span and its place in the run

    def fail(self, error: BaseException) -> bool:
        """Return whether a sender was still there to be told."""
        if not self.reply or self.reply.done():
            return False
        self.reply.cancel() if isinstance(error, asyncio.CancelledError) else self.reply.set_exception(error)
        return True


class SingleThreadedAgentRuntime(BaseRuntime):
    def __init__(
        self,
        *,
        intervention_handlers: Sequence[InterventionHandler] | None = None,
        tracer_provider: Any = None,
        ignore_unhandled_exceptions: bool = True,
    ) -> None:
        super().__init__(tracer_provider)
        self._interventions = intervention_handlers or ()
        self._halts_on_error = not ignore_unhandled_exceptions
        self._subscriptions = Subscriptions()
        self._queue: asyncio.Queue[_Letter] = asyncio.Queue()
        self._pump: asyncio.Task[None] | None = None
        self._deliveries: set[asyncio.Task[None]] = set()
        self._unfinished = 0
        self._changed = asyncio.Event()

    async def add_subscription(self, subscription: Subscription) -> None:
        self._subscriptions.add(subscription)

    async def remove_subscription(self, id: str) -> None:
        self._subscriptions.remove(id)

    async def send_message(
        self,
        message: Any,
        recipient: AgentId,
        *,
        sender: AgentId | None = None,
        cancellation_token: CancellationToken | None = None,
        message_id: str | None = None,
    ) -> Any:
        if recipient.type not in self._factories:
            advice = suggest(recipient.type, self._factories) if self._factories else "Register it first."
            raise Exception(f'Recipient not found: no agent type is called "{recipient.type}". {advice}')
        ctx = new_context(sender, None, cancellation_token, message_id)
        reply = ctx.cancellation_token.link_future(asyncio.get_running_loop().create_future())
        with self._span("create", recipient):
            self._post(_Letter(message, recipient, ctx, reply))
            try:
                return await reply
            except BaseException as error:
                if error is self._failure and not handling.get():
                    self._noticed()
                raise

    async def publish_message(
        self,
        message: Any,
        topic_id: TopicId,
        *,
        sender: AgentId | None = None,
        cancellation_token: CancellationToken | None = None,
        message_id: str | None = None,
    ) -> None:
        with self._span("create", topic_id):
            self._post(_Letter(message, topic_id, new_context(sender, topic_id, cancellation_token, message_id)))

    @property
    def unprocessed_messages_count(self) -> int:
        return self._queue.qsize()

    def start(self) -> None:
        if self._pump:
            raise RuntimeError("Runtime is already started.")
        self._changed = asyncio.Event()
        self._pump = asyncio.create_task(self._take_letters())

    async def stop(self) -> None:
        """Drop the messages that are waiting. Handlers that have begun go on."""
        pump, self._pump = self._started(), None
        pump.cancel()
        failure, self._failure = self._noticed(), None
        self._discard(RuntimeError("The runtime stopped before it delivered this message. Use stop_when_idle."))
        self._queue = asyncio.Queue()  # the next start may be on another loop
        if failure:
            if others := self._deliveries - {asyncio.current_task()}:
                await asyncio.wait(others, timeout=DRAIN_SECONDS)
            raise failure

    async def stop_when_idle(self) -> None:
        self._started()
        while self._unfinished and not self._failure:
            self._changed.clear()
            await self._changed.wait()
        await self.stop()

    async def stop_when(self, condition: Callable[[], bool]) -> None:
        self._started()
        while not (self._failure or condition()):  # noqa: ASYNC110 - nothing announces that it has come true
            await asyncio.sleep(0.05)
        await self.stop()

    async def close(self) -> None:
        try:
            if self._pump:
                await self.stop()
        finally:
            for agent in list(self._agents.values()):
                await agent.close()

    def _started(self) -> asyncio.Task[None]:
        if not self._pump:
            raise RuntimeError("Runtime is not started. Call start() first.")
        return self._pump

    def _post(self, letter: _Letter) -> None:
        if self._failure:
            letter.fail(self._failure)
        else:
            self._unfinished += 1
            self._queue.put_nowait(letter)

    def _finish(self, *_: object) -> None:
        self._unfinished -= 1
        self._changed.set()

    def _discard(self, error: BaseException) -> None:
        while not self._queue.empty():
            self._queue.get_nowait().fail(error)
            self._finish()

    def _halt(self, error: BaseException) -> None:
        self._discard(error)
        self._changed.set()

    async def _take_letters(self) -> None:
        while True:
            await self._process_next()

    async def process_next(self) -> None:
        """Deliver one message, in place of `start`."""
        if failure := self._noticed():
            self._failure = None
            raise failure
        await self._process_next()

    async def _process_next(self) -> None:
        letter = await self._queue.get()
        hook, options = ("on_send", {"recipient": letter.to}) if letter.reply else ("on_publish", {})
        try:
            letter.message = await self._intervene(hook, letter.message, message_context=letter.ctx, **options)
        except asyncio.CancelledError as error:
            letter.fail(error)
            self._finish()
            if (pump := asyncio.current_task()) and pump.cancelling():
                raise
        except Exception as error:
            letter.fail(error)
            self._finish()
            if not (letter.reply or isinstance(error, MessageDroppedException)):
                self._unawaited(error, "publish message in an intervention handler")
        else:
            if not letter.reply:  # a publish may outlast the tool or step that made it
                letter.context.run(scope.current.set, scope.current.get())
            task = asyncio.create_task(self._deliver(letter), context=letter.context)
            self._deliveries.add(task)
            task.add_done_callback(self._deliveries.discard)
            task.add_done_callback(self._finish)
            await asyncio.sleep(0)  # a publish takes a turn of the loop to fan out, and must not be overtaken

    async def _intervene(self, hook: str, message: Any, **options: Any) -> Any:
        """As in AutoGen, each handler sees the original message, and the last one's answer is delivered."""
        changed = message
        for handler in self._interventions:
            changed = await getattr(handler, hook)(message, **options)
            name = f"{type(handler).__name__}.{hook}"
            if changed is DropMessage or isinstance(changed, DropMessage):
                raise MessageDroppedException(f"{name} dropped the message.")
            if changed is None and message is not None:
                warnings.warn(f"{name} returned None. Return the message, or DropMessage.", RuntimeWarning, 1)
        return changed

    async def _deliver(self, letter: _Letter) -> None:
        if isinstance(letter.to, TopicId):
            with self._span("publish", letter.to):
                return await self._fan_out(letter.message, letter.to, letter.ctx)
        try:
            with self._span("send", letter.to):
                reply = await self._handle(await self._agent(letter.to), letter.message, letter.ctx)
            reply = await self._intervene("on_response", reply, sender=letter.to, recipient=letter.ctx.sender)
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:
            if not letter.fail(error) and isinstance(error, program.STOPS):
                self._unawaited(error, "a message whose sender has stopped waiting")
            return None
        with self._span("ack", letter.ctx.sender):
            if letter.reply and not letter.reply.done():
                letter.reply.set_result(reply)
        return None

    async def _fan_out(self, message: Any, topic_id: TopicId, ctx: MessageContext) -> None:
        async def tell(agent: Agent) -> None:
            try:
                await self._handle(agent, message, replace(ctx))
            except Exception as error:
                self._unawaited(error, f"publish message for {agent.id}", self._halts_on_error)

        try:
            agents = [await self._agent(id) for id in self._subscriptions.recipients(topic_id, ctx.sender)]
        except Exception as error:
            self._unawaited(error, f"publish message on {topic_id}", self._halts_on_error)
        else:
            await asyncio.gather(*map(tell, agents), return_exceptions=True)
