"""Pydantic AI agents with a tool, on the API that the first argument names: sync, streamed, and three at once."""

import asyncio
import sys

from pydantic_ai import Agent

agent = Agent(sys.argv[1], instructions="Plan trips.", model_settings={"thinking": False})


@agent.tool_plain
def weather(town: str) -> str:
    """The weather in a town."""
    return f"Rain in {town}."


async def streamed(town):
    async with agent.run_stream(town) as result:
        return [piece async for piece in result.stream_text(delta=True, debounce_by=None)]


async def whole(town):
    return (await agent.run(town)).output


async def main():
    print(await streamed("Tromsø"))
    print(await asyncio.gather(whole("Oslo"), streamed("Bodø"), whole("Alta")))


first = agent.run_sync("Bergen")
print(first.output, agent.run_sync("And back?", message_history=first.all_messages()).output)
asyncio.get_event_loop().run_until_complete(main())
