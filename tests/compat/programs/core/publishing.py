"""Who hears a publish, and what a handler is told about its message."""

import asyncio

from autogen_core import (
    AgentId,
    DefaultTopicId,
    MessageContext,
    MessageHandlerContext,
    RoutedAgent,
    TopicId,
    TypeSubscription,
    default_subscription,
    message_handler,
)
from probe import note
from stage import Number, outcome, running

seen = []


@default_subscription
class Countdown(RoutedAgent):
    @message_handler
    async def on_number(self, message: Number, ctx: MessageContext) -> None:
        seen.append(f"{self.id} {message.value} from {ctx.sender} on {ctx.topic_id} rpc={ctx.is_rpc}")
        assert MessageHandlerContext.agent_id() == self.id
        if ctx.message_id.startswith("mine"):
            seen.append(ctx.message_id)
        if message.value == -1:
            await self.send_message(Number(0), AgentId("pong", "aside"))
        elif message.value:
            await self.publish_message(Number(message.value - 1), DefaultTopicId())


async def main():
    async with running() as runtime:
        for name in ("ping", "pong"):
            await Countdown.register(runtime, name, lambda: Countdown("Counts down."))
        await runtime.send_message(Number(4), AgentId("ping", "court"), message_id="mine-1")
    note("never the sender, and on the agent's own key", seen)

    async def after(label, *work):
        seen.clear()
        runtime.start()
        for one in work:
            await one
        await runtime.stop_when_idle()
        note(label, seen)

    await after("from outside", runtime.publish_message(Number(0), DefaultTopicId(), message_id="mine-2"))
    await after(
        "with a sender", runtime.publish_message(Number(0), DefaultTopicId(), sender=AgentId("ping", "default"))
    )
    await after("nobody listens", runtime.publish_message(Number(0), TopicId("void", "x")))
    await after("agent to agent", runtime.send_message(Number(-1), AgentId("ping", "x")))
    await runtime.add_subscription(TypeSubscription("news", "pong"))
    await after("in order", *(runtime.publish_message(Number(0), TopicId("news", key)) for key in "cab"))
    await outcome("the handler's id outside one", MessageHandlerContext.agent_id)


asyncio.run(main())
