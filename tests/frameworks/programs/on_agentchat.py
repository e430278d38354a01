"""Two AgentChat teams of the kind that the first argument names, side by side. One of them streams."""

import asyncio
import sys

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import MagenticOneGroupChat, RoundRobinGroupChat, SelectorGroupChat, Swarm
from autogen_ext.models.openai import OpenAIChatCompletionClient

INFO = {"vision": False, "function_calling": True, "json_output": True, "structured_output": True, "family": "unknown"}


def weather(town: str) -> str:
    """The weather in a town."""
    with open("marks", "a") as marks:
        print(town, file=marks)
    return f"Rain in {town}."


def team(kind, streams):
    client = OpenAIChatCompletionClient(model="gpt-6-luna", model_info=INFO)

    def member(name, other, **settings):
        handoffs = [other] if kind == "swarm" else None
        return AssistantAgent(name, client, handoffs=handoffs, model_client_stream=streams, **settings)

    members = [member("scout", "writer", tools=[weather], reflect_on_tool_use=True), member("writer", "scout")]
    return {
        "round_robin": lambda: RoundRobinGroupChat(members, max_turns=4),
        "selector": lambda: SelectorGroupChat(members, client, allow_repeated_speaker=True, max_turns=4),
        "swarm": lambda: Swarm(members, max_turns=5),
        "magentic_one": lambda: MagenticOneGroupChat(members, client, max_turns=3),
    }[kind]()


async def plan(trip, streams):
    events = team(sys.argv[1], streams).run_stream(task=f"Plan a trip to {trip}.")
    return [f"{event.source}: {event.to_text()}" async for event in events if hasattr(event, "source")]


async def main():
    for lines in await asyncio.gather(plan("Bergen", False), plan("Tromsø", True)):
        print(*lines, sep="\n")


asyncio.run(main())
