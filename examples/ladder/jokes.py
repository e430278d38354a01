"""Delegation: a picker has a cheaper model write ten jokes, and chooses the best.

FOLKMOOT_MODEL=openai:gpt-6.2-sol CHEAP_MODEL=openai:gpt-6-luna python examples/ladder/jokes.py
"""

import os

from folkmoot import Agent, Budget

MODEL = os.environ.get("FOLKMOOT_MODEL", "local")

joker = Agent(
    "joker",
    os.environ.get("CHEAP_MODEL", MODEL),
    instructions="Write ten one-line jokes on the subject that you are given.",
    description="Writes ten jokes on a subject.",
    output=list[str],
)
picker = Agent(
    "picker",
    MODEL,
    instructions="Call joker once to get jokes. Then reply with the best of them, and nothing else.",
    tools=[joker],
)

if __name__ == "__main__":
    result = picker.run_sync("Find me a good joke about bees.", budget=Budget(requests=8, tokens=20_000))
    print(result.output)
    for name, usage in result.usage.by_agent.items():
        print(f"{name}: {usage.requests} requests, {usage.tokens} tokens")
