"""The same team under round robin and under `auto`, which pays for one more call each turn to choose who speaks.

python examples/round_robin_or_auto.py openai:gpt-6-luna
"""

import os
import sys

from folkmoot import Agent, Budget, Chat, stop

model = sys.argv[1] if len(sys.argv) > 1 else os.environ.get("FOLKMOOT_MODEL", "local")

members = [
    Agent("researcher", model, instructions="List up to five facts about the market."),
    Agent("analyst", model, instructions="Name the biggest opportunity and the biggest risk."),
    Agent("writer", model, instructions="Write the brief in under 150 words, and end it with PUBLISH."),
]

for speaker in ("round_robin", "auto"):
    chat = Chat(members, speaker=speaker, until=stop.says("PUBLISH", by="writer"), max_turns=6)
    result = chat.run_sync("Write a market brief on electric cargo bikes.", budget=Budget(tokens=30_000))
    usage = result.usage
    cost = "cost unknown" if usage.usd is None else f"${usage.usd:.4f}"
    turns = len(result.messages) - 1
    print(f"{speaker}: {turns} turns, {usage.requests} calls, {usage.tokens:,} tokens, {cost}, {result.stop.reason}")
