"""An OpenAI Agents agent with a tool, on the API that the first argument names: whole, streamed, and three at once."""

import asyncio
import sys

from agents import Agent, Runner, function_tool, set_default_openai_api, set_tracing_disabled

set_tracing_disabled(True)
set_default_openai_api(sys.argv[1])


@function_tool
def weather(town: str) -> str:
    """The weather in a town."""
    return f"Rain in {town}."


agent = Agent(name="scout", instructions="Plan trips.", model="gpt-6-luna", tools=[weather])


async def whole(town):
    return (await Runner.run(agent, town)).final_output


async def streamed(town):
    events = Runner.run_streamed(agent, town).stream_events()
    raw = [event.data async for event in events if event.type == "raw_response_event"]
    return [event.delta for event in raw if event.type == "response.output_text.delta"]


async def main():
    print(await whole("Bergen"))
    print(await streamed("Tromsø"))
    print(await asyncio.gather(whole("Oslo"), streamed("Bodø"), whole("Alta")))


asyncio.run(main())
