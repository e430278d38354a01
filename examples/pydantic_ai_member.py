"""A Pydantic AI agent as a member of a chat, under the chat's ceiling and on its bill.

Needs `pip install "pydantic-ai-slim[openai]"` and OPENAI_API_KEY.
"""

import pydantic_ai

import folkmoot
from folkmoot import Agent, Budget, Chat, Message

folkmoot.meter()

guide = pydantic_ai.Agent("openai:gpt-6-luna", instructions="Suggest a day out that suits the weather.")


@guide.tool_plain
def weather(town: str) -> str:
    """Tomorrow's weather in a town."""
    return f"Rain in {town}, 9 °C."


async def planner(messages: list[Message]) -> str:
    """Plans a day out."""
    talk = "\n".join(f"{message.speaker}: {message.text}" for message in messages)
    return (await guide.run(talk)).output


critic = Agent("critic", "openai:gpt-6-luna", instructions="Name the plan's weakest point.")
result = Chat([planner, critic], max_turns=3).run_sync("A day in Bergen.", budget=Budget(usd=0.05))

print(result.output)
for name, usage in result.usage.by_agent.items():
    print(f"{name}: {usage.requests} requests, ${usage.usd:.6f}")
