"""A LangGraph agent with a tool: invoked, streamed, and as the parallel nodes of a graph, in threads and in tasks."""

import asyncio
import operator
import sys
from typing import Annotated, TypedDict

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.graph import START, StateGraph


def weather(town: str) -> str:
    """The weather in a town."""
    return f"Rain in {town}."


agent = create_agent(ChatOpenAI(model="gpt-6-luna", use_responses_api=sys.argv[1] == "responses"), [weather])


class Trip(TypedDict):
    plans: Annotated[list, operator.add]


def task(town):
    return {"messages": [("user", town)]}


def fan_out(node):
    graph = StateGraph(Trip)
    for town in ("Oslo", "Alta"):
        graph.add_node(town, node(town)).add_edge(START, town)
    return graph.compile()


def in_thread(town):
    return lambda state: {"plans": [agent.invoke(task(town))["messages"][-1].text]}


def in_task(town):
    async def node(state):
        return {"plans": [(await agent.ainvoke(task(f"Back from {town}")))["messages"][-1].text]}

    return node


print(agent.invoke(task("Bergen"))["messages"][-1].text)
print([chunk.text for chunk, _ in agent.stream(task("Tromsø"), stream_mode="messages")])
print(fan_out(in_thread).invoke({"plans": []}))
print(asyncio.run(fan_out(in_task).ainvoke({"plans": []})))
