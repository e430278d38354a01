"""Typical use, which mypy and pyright must both pass in strict mode. It is checked, not run.

A line that must be an error has an ignore comment, and one that isn't needed is an error too.
"""

# pyright: strict, reportUnnecessaryTypeIgnoreComment=true

from dataclasses import dataclass
from typing import assert_type

from folkmoot import (
    Agent,
    Approve,
    Budget,
    Chat,
    Context,
    DeepAgent,
    Graph,
    Hooks,
    InputNeeded,
    events,
    step,
    stop,
    tool,
)


@dataclass
class Verdict:
    good: bool


@dataclass
class Draft:
    topic: str
    text: str = ""


class Guard(Hooks):
    def on_input(self, text: str, context: Context[str]) -> str:
        return text.strip()

    async def on_reply(self, text: str, context: Context[str]) -> str:
        return text.strip()


@tool(needs_approval=lambda arguments: arguments["amount"] > 50, timeout=5)
def refund(amount: int) -> str:
    return f"Refunded {amount}."


def greeting(context: Context[str]) -> str:
    return f"Serve {context.deps}."


poet = Agent("poet", "local")
judge = Agent("judge", "local", output=Verdict, instructions=greeting, tools=[refund, poet], hooks=[Guard()])
lister = Agent("lister", "local", output=list[int])
chat = Chat([poet, judge], until=stop.says("DONE") | stop.stalled())
deep = DeepAgent("deep", "local", folder="work")
graph = Graph(Draft, {"write": Graph.ask(poet, "Write on {topic}.", into="text")}, {})


@step
async def count(words: list[str], *, unique: bool = False) -> int:
    return len(set(words) if unique else words)


class Shop:
    @step
    async def price(self, item: str) -> float:
        return len(item) / 2


async def main() -> None:
    assert_type((await poet.run("A haiku.", budget=Budget(usd=0.05), conversation_id="c7")).output, str)
    assert_type(judge.run_sync("Is it good?").output, Verdict)
    assert_type((await lister.resume("r", store="runs.db", on_change="stop")).output, list[int])
    assert_type(deep.run_sync("Research.").output, str)
    assert_type(graph.run_sync(Draft("bees")).output, Draft)
    assert_type(refund(5), str)
    assert_type(await count(["a"], unique=True), int)
    assert_type(count.run_sync(["a"], store="runs.db").output, int)
    assert_type(await Shop().price("tea"), float)

    async for event in chat.stream("Talk."):
        if isinstance(event, events.Token):
            assert_type(event.text, str)
    try:
        await judge.run("Refund me.")
    except InputNeeded as pause:
        await judge.resume(pause.result.run_id, answers={one.id: Approve(amount=50) for one in pause.result.pending})

    await count("a")  # type: ignore[arg-type]
    await Shop().price(3)  # type: ignore[arg-type]
    await poet.run("A haiku.", budgett=None)  # type: ignore[call-arg]
    await poet.run("A haiku.", on_change="go")  # type: ignore[arg-type]
    await poet.resume("r", history=[])  # type: ignore[call-arg]
