"""A host and two workers in one process."""

import asyncio
from dataclasses import dataclass

from autogen_core import (
    AgentId,
    AgentRuntime,
    DefaultTopicId,
    MessageContext,
    RoutedAgent,
    TopicId,
    TypeSubscription,
    default_subscription,
    message_handler,
    try_get_known_serializers_for_type,
)
from autogen_ext.runtimes.grpc import GrpcWorkerAgentRuntime, GrpcWorkerAgentRuntimeHost
from probe import note
from stage import Echo, Number, Text, free_address, heard, outcome, until

seen = []


@dataclass
class Stranger:
    pass


@default_subscription
class Countdown(RoutedAgent):
    @message_handler
    async def on_number(self, message: Number, ctx: MessageContext) -> None:
        seen.append(f"{self.id} {message.value} from {ctx.sender} on {ctx.topic_id} rpc={ctx.is_rpc}")
        if message.value:
            await self.publish_message(Number(message.value - 1), DefaultTopicId())

    @message_handler
    async def on_text(self, message: Text, ctx: MessageContext) -> Text:
        reply = await self.send_message(message, AgentId("echo", "relayed"))
        return Text(f"{reply.text}, from {ctx.sender} rpc={ctx.is_rpc}")


async def main():
    address = free_address()
    host = GrpcWorkerAgentRuntimeHost(address=address)
    await outcome("stopping a host that never started", host.stop())
    host.start()
    await outcome("a second host start", host.start)
    left, right = GrpcWorkerAgentRuntime(host_address=address), GrpcWorkerAgentRuntime(address)
    note("it is a runtime", isinstance(left, AgentRuntime))
    await outcome("registering before the start", Echo.register(GrpcWorkerAgentRuntime(address), "early", Echo))
    await outcome("sending before the start", left.send_message(Text("hi"), AgentId("echo", "a")))
    await outcome("stopping before the start", left.stop())
    await left.start()
    await right.start()
    await outcome("a second start", left.start())
    await outcome("registering", Echo.register(left, "echo", Echo))
    await outcome("the same type here", Echo.register(left, "echo", Echo))
    await outcome("no serializer", right.send_message(Text("hi"), AgentId("echo", "a")))
    await outcome("none to publish with", right.publish_message(Stranger(), DefaultTopicId()))
    right.add_message_serializer(try_get_known_serializers_for_type(Text))
    note("keys", [(await right.send_message(Text("hi"), AgentId("echo", key))).text for key in ("a", "a", "b/c d")])
    await outcome("a remote error", right.send_message(Text("fail"), AgentId("echo", "a")), "as asked")
    note("the local object", (await left.try_get_underlying_agent_instance(AgentId("echo", "a"), Echo)).count)
    await outcome("a remote object", right.try_get_underlying_agent_instance(AgentId("echo", "a"), Echo))
    await outcome("the wrong class", left.try_get_underlying_agent_instance(AgentId("echo", "a"), Countdown))

    await Countdown.register(left, "ping", lambda: Countdown("Counts down."))
    await Countdown.register(right, "pong", lambda: Countdown("Counts down."))
    await outcome("a relay", left.send_message(Text("hi"), AgentId("pong", "a"), sender=AgentId("echo", "x")))
    await left.publish_message(Number(3), DefaultTopicId(), sender=AgentId("pong", "default"))
    await until(lambda: len(seen) == 4)
    note("a rally", seen)

    heard()
    news = TypeSubscription("news", "echo")
    await left.add_subscription(news)
    await right.publish_message(Text("fail"), TopicId("news", "n"))
    await right.publish_message(Text("first"), TopicId("news", "n"))
    await until(lambda: len(Echo.heard) == 2)
    await left.remove_subscription(news.id)
    await right.publish_message(Text("second"), TopicId("news", "n"))
    await right.send_message(Text("third"), AgentId("echo", "n"))
    note("a subscription's life", heard())
    await Echo().register_instance(right, AgentId("object", "one"))
    await outcome("an instance", left.send_message(Text("hi"), AgentId("object", "one")))
    await left.stop()
    await right.stop()
    await host.stop()


asyncio.run(main())
