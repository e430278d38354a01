"""Registering objects, and getting at the object behind an id."""

import asyncio

from autogen_core import AgentId, DefaultTopicId, RoutedAgent, TopicId, default_subscription
from probe import note
from stage import Echo, Text, heard, outcome, running


@default_subscription
class Listener(Echo):
    pass


async def main():
    async with running() as runtime:
        first, get = Echo(), runtime.try_get_underlying_agent_instance
        await outcome("one instance", first.register_instance(runtime, AgentId("echo", "a")))
        await outcome("another key", Echo().register_instance(runtime, AgentId("echo", "b")))
        await outcome("the same key", Echo().register_instance(runtime, AgentId("echo", "a")))
        await outcome("another class", RoutedAgent("x").register_instance(runtime, AgentId("echo", "c")))
        await outcome("one object under two ids", first.register_instance(runtime, AgentId("echo", "d")))
        await outcome("a factory on that type", Echo.register(runtime, "echo", Echo))
        await Echo.register(runtime, "made", Echo)
        await outcome("an instance on a factory's type", Echo().register_instance(runtime, AgentId("made", "a")))
        await outcome("it answers", runtime.send_message(Text("hi"), AgentId("echo", "a")))
        await outcome("a missing key", runtime.send_message(Text("hi"), AgentId("echo", "z")))
        note("the very object", [await get(AgentId("echo", "a"), Echo) is first, first.type, first.runtime is runtime])
        fresh = await get(AgentId("made", "new"), type=Echo)
        note("asking creates it", [fresh.count, fresh.metadata, await get(fresh.id) is fresh])
        await outcome("an unknown type", get(AgentId("nobody", "a"), Echo))
        await outcome("the wrong class", get(AgentId("made", "a"), Listener))
        await Listener().register_instance(runtime, AgentId("deaf", "k"))
        await Listener().register_instance(runtime, AgentId("keen", "k"), skip_class_subscriptions=False)
        heard()
        await runtime.publish_message(Text("all"), DefaultTopicId(source="k"))
        await runtime.publish_message(Text("its key as a topic"), TopicId("b", "b"))
        await runtime.publish_message(Text("direct"), TopicId("made:anything", "k"))
        await runtime.publish_message(Text("direct"), TopicId("echo:", "b"))
    note("who heard", sorted(heard()))


asyncio.run(main())
