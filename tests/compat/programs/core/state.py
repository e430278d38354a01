"""Saving and loading the agents' state."""

import asyncio
import warnings

from autogen_core import AgentId, SingleThreadedAgentRuntime
from probe import note
from stage import Echo, Text, outcome, running


class Keeper(Echo):
    async def save_state(self):
        return {"count": self.count}

    async def load_state(self, state):
        self.count = state["count"]


async def main():
    async with running() as runtime:
        await Keeper.register(runtime, "keeper", Keeper)
        await Echo.register(runtime, "echo", Echo)
        await outcome("no agent lives yet", runtime.save_state())
        for agent in ("keeper/a", "keeper/a", "keeper/b/c", "echo/a"):
            await runtime.send_message(Text("hi"), AgentId.from_str(agent))
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        state = await runtime.save_state()
    note("live agents", [state, [warning.category.__name__ for warning in warned]])
    fresh = SingleThreadedAgentRuntime()
    await Keeper.register(fresh, "keeper", Keeper)
    await fresh.load_state(state)
    await outcome("unknown types are skipped", fresh.save_state())
    await fresh.agent_load_state(AgentId("keeper", "z"), {"count": 7})
    await outcome("one agent", fresh.agent_save_state(AgentId("keeper", "z")))
    await outcome("one of an unknown type", fresh.agent_save_state(AgentId("nobody", "z")))


asyncio.run(main())
