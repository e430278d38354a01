"""When factories run, and what may be registered twice."""

import asyncio

from autogen_core import AgentId, AgentInstantiationContext, AgentProxy, AgentType, RoutedAgent
from probe import note
from stage import Echo, Text, outcome, running

made = []


def plain():
    made.append(str(AgentInstantiationContext.current_agent_id()))
    return Echo()


async def slow():
    await asyncio.sleep(0)
    return plain()


class Other(RoutedAgent):
    pass


async def main():
    async with running() as runtime:
        await outcome("registering", Echo.register(runtime, "plain", plain))
        await outcome("a bare factory", runtime.register_factory(AgentType("slow"), slow, expected_class=Echo))
        note("nothing is made yet", made)
        for kind, key in [("plain", "a"), ("plain", "a"), ("plain", "b"), ("slow", "a"), ("slow", "a")]:
            made.append((await runtime.send_message(Text("hi"), AgentId(kind, key))).text)
        note("one instance for each key", made)
        await outcome("a type again", Echo.register(runtime, "plain", plain))
        await runtime.register_factory("wrong", lambda: Other("x"), expected_class=Echo)
        await outcome("a factory of another class", runtime.send_message(Text("hi"), AgentId("wrong", "a")))
        await Echo.register(runtime, "child", type("Child", (Echo,), {}))
        await outcome("a factory of a subclass", runtime.send_message(Text("hi"), AgentId("child", "a")))
        await runtime.register_factory("broken", lambda: 1 / 0)
        await outcome("a factory that fails", runtime.send_message(Text("hi"), AgentId("broken", "a")))
        await outcome("the id outside a factory", AgentInstantiationContext.current_agent_id)
        await outcome("an agent outside a factory", lambda: Echo().id)
        await outcome("a description that is no text", lambda: Other(3))
        made.clear()
        note(
            "get", [str(await runtime.get("plain", "c")), list(made), str(await runtime.get("plain", "d", lazy=False))]
        )
        note("get, at once", made)
        proxy = AgentProxy(AgentId("plain", "e"), runtime)
        await outcome("a proxy's metadata", proxy.metadata)
        await outcome("a proxy's message", proxy.send_message(Text("hi"), sender=AgentId("plain", "a")))


asyncio.run(main())
