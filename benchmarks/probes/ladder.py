"""A graph that counts in a loop, in folkmoot and in LangGraph, and one agent that delegates many times at once."""

import operator
import time
from dataclasses import dataclass, field
from typing import Annotated


@dataclass
class Counter:
    until: int
    count: int = 0


@dataclass
class Pile:
    items: Annotated[list[Counter], operator.add] = field(default_factory=list)


async def add_one(state):
    return {"count": state.count + 1}


async def _folkmoot(store, steps, name):
    from folkmoot import END, Graph

    async def is_done(state):
        return state.count == state.until

    graph = Graph(Counter, {"add": add_one}, {"add": {END: is_done, "add": True}}, max_steps=steps)
    return (await graph.run(Counter(steps), store=store, run_id=name)).output.count


async def _langgraph(store, steps, name, durability):
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
    from langgraph.graph import END, START, StateGraph

    async def route(state):
        return END if state.count == state.until else "add"

    builder = StateGraph(Counter).add_node("add", add_one).add_edge(START, "add").add_conditional_edges("add", route)
    config = {"recursion_limit": steps + 1, "configurable": {"thread_id": name}}
    async with AsyncSqliteSaver.from_conn_string(store) as saver:
        return (await builder.compile(saver).ainvoke(Counter(steps), config, durability=durability))["count"]


async def graph_steps(contender, store, steps, **settings):
    count = {"folkmoot": _folkmoot, "langgraph": _langgraph}[contender]
    await count(store, 20, "warm-up", **settings)
    started = time.process_time()
    assert await count(store, steps, "measured", **settings) == steps
    return {"cpu_ms": (time.process_time() - started) * 1000 / steps}


async def gathering(store, steps):
    from folkmoot import END, Graph

    async def gather(steps):
        async def add(state):
            return {"items": [Counter(steps, len(state.items))]}

        async def is_full(state):
            return len(state.items) == steps

        await Graph(Pile, {"add": add}, {"add": {END: is_full, "add": True}}, max_steps=steps).run({}, store=store)

    await gather(20)
    started = time.process_time()
    await gather(steps)
    return {"cpu_ms": (time.process_time() - started) * 1000}


async def delegations(store, count):
    from folkmoot import Agent, Budget
    from folkmoot.testing import ScriptedModel, call

    async def fan_out(count):
        worker = Agent("worker", ScriptedModel(lambda _: "Done."))
        model = ScriptedModel([[call("worker", task=f"Task {number}.") for number in range(count)], "All done."])
        result = await Agent("lead", model, tools=[worker]).run("Go.", store=store, budget=Budget(requests=count + 2))
        assert result.usage.by_agent["worker"].requests == count

    await fan_out(10)
    started = time.process_time()
    await fan_out(count)
    return {"cpu_ms": (time.process_time() - started) * 1000}
