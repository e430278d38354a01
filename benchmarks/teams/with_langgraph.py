from operator import add
from typing import Annotated, TypedDict

from langchain_core.messages import HumanMessage, SystemMessage
from langchain_openai import ChatOpenAI
from langgraph.channels.delta import DeltaChannel
from langgraph.graph import END, START, StateGraph
from openai import DefaultAioHttpClient

from benchmarks.teams import KEY, MODEL, NAMES, TASK, instructions


def extend(messages, writes):
    return messages + [message for write in writes for message in write]


def graph(url, store=None):
    model = ChatOpenAI(model=MODEL, base_url=url, api_key=KEY, http_async_client=DefaultAioHttpClient())

    class State(TypedDict):
        # A delta channel is the compact way to store a history, and plain addition the quick way to hold one.
        messages: Annotated[list, DeltaChannel(extend) if store else add]
        turns: int

    def member(name):
        async def speak(state):
            return {"messages": [await model.ainvoke([SystemMessage(instructions(name)), *state["messages"]])]}

        return speak

    builder = StateGraph(State).add_edge(START, NAMES[0])
    for name, following in zip(NAMES, [*NAMES[1:], NAMES[0]], strict=True):
        builder.add_node(name, member(name))
        builder.add_conditional_edges(name, until_done(following))
    return builder


def team(url, store=None):
    builder = graph(url, store)
    plain = builder.compile()

    async def chat(turns, name):
        config = {"recursion_limit": turns + 1, "configurable": {"thread_id": name}}
        opening = {"messages": [HumanMessage(TASK)], "turns": turns}
        if not store:
            return len((await plain.ainvoke(opening, config))["messages"]) - 1
        from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

        async with AsyncSqliteSaver.from_conn_string(store) as saver:
            resuming = await saver.aget_tuple(config)
            state = await builder.compile(saver).ainvoke(None if resuming else opening, config, durability="sync")
        return len(state["messages"]) - 1

    return chat


def streamed(url, store=None):
    plain = graph(url).compile()

    async def chat(turns):
        opening = {"messages": [HumanMessage(TASK)], "turns": turns}
        async for chunk, _ in plain.astream(opening, {"recursion_limit": turns + 1}, stream_mode="messages"):
            yield chunk.content

    return chat


def until_done(following):
    async def route(state):
        return END if len(state["messages"]) > state["turns"] else following

    return route
