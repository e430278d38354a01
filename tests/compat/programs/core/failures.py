"""Where a handler's or a factory's error goes."""

import asyncio

from autogen_core import AgentId, DefaultTopicId, SingleThreadedAgentRuntime, TypeSubscription
from probe import note
from stage import Echo, Logged, Text, heard, outcome


async def subscribed(factory, **options):
    runtime = SingleThreadedAgentRuntime(**options)
    await Echo.register(runtime, "echo", factory)
    await runtime.add_subscription(TypeSubscription("default", "echo"))
    runtime.start()
    return runtime


async def main():
    log = Logged()
    runtime = await subscribed(Echo)
    await outcome("a handler's error", runtime.send_message(Text("fail"), AgentId("echo", "a")), "as asked")
    await outcome("an unknown recipient", runtime.send_message(Text("hi"), AgentId("nobody", "a")))
    note("nothing is logged for a send", log.errors())
    heard()
    await runtime.publish_message(Text("fail"), DefaultTopicId())
    await runtime.publish_message(Text("next"), DefaultTopicId())
    await outcome("a publish's error is ignored", runtime.stop_when_idle())
    note("and logged", [log.errors(), heard()])

    runtime = await subscribed(lambda: 1 / 0)
    await runtime.publish_message(Text("hi"), DefaultTopicId())
    await outcome("a factory's error is ignored", runtime.stop_when_idle())
    note("and logged too", [log.levels("Error constructing agent"), log.errors()])

    runtime = await subscribed(Echo, ignore_unhandled_exceptions=False)
    await outcome("a send's error stays the sender's", runtime.send_message(Text("fail"), AgentId("echo", "a")))
    await outcome("so the runtime goes on", runtime.send_message(Text("hi"), AgentId("echo", "a")))
    await runtime.publish_message(Text("fail"), DefaultTopicId())
    await outcome("not ignored", runtime.stop_when_idle(), "as asked")
    runtime.start()
    await outcome("after a restart", runtime.send_message(Text("hi"), AgentId("echo", "a")))
    await runtime.stop()

    runtime = await subscribed(lambda: 1 / 0, ignore_unhandled_exceptions=False)
    await runtime.publish_message(Text("hi"), DefaultTopicId())
    await outcome("a factory's error, not ignored", runtime.stop_when_idle())


asyncio.run(main())
