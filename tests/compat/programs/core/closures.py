"""A function as an agent."""

import asyncio

from autogen_core import (
    AgentId,
    ClosureAgent,
    ClosureContext,
    DefaultSubscription,
    DefaultTopicId,
    MessageContext,
    TopicId,
    TypeSubscription,
)
from probe import note
from stage import Echo, Number, Text, heard, outcome, running

collected = []


async def collect(agent: ClosureContext, message: Text, ctx: MessageContext) -> Text:
    collected.append(f"{agent.id}: {message.text}")
    await agent.publish_message(Text("noted"), TopicId("log", agent.id.key))
    return await agent.send_message(message, AgentId("echo", "direct"))


async def main():
    async with running() as runtime:
        await Echo.register(runtime, "echo", Echo)
        await runtime.add_subscription(TypeSubscription("log", "echo"))
        register = ClosureAgent.register_closure
        await outcome(
            "registered", register(runtime, "collector", collect, subscriptions=lambda: [DefaultSubscription()])
        )
        await outcome("asked", runtime.send_message(Text("one"), AgentId("collector", "a")))
        await runtime.publish_message(Text("two"), DefaultTopicId(source="b"))
        for policy in ("warn", "error"):
            await register(runtime, policy, collect, unknown_type_policy=policy, description="Collects.")
            await outcome(f"another type, {policy}", runtime.send_message(Number(1), AgentId(policy, "a")))
        await outcome("metadata", runtime.agent_metadata(AgentId("warn", "a")))
        await outcome("state", runtime.agent_save_state(AgentId("warn", "a")))

        async def short(message: Text) -> None: ...
        async def untyped(agent, message, ctx): ...

        await outcome("too few parameters", register(runtime, "short", short))
        await outcome("no annotations", register(runtime, "untyped", untyped))
    note("what happened", [collected, sorted(heard())])


asyncio.run(main())
