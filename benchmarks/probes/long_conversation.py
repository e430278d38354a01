"""One long conversation, a message at a time."""

import time

from benchmarks.teams import MODEL

INSTRUCTIONS = "You answer the help desk."
TIMED = 5


async def talk(send, messages):
    """The CPU for each of the last few messages."""
    for number in range(messages):
        if number == messages - TIMED:
            started = time.process_time()
        await send(f"Here is my question number {number}. What do you advise?")
    return {"ms": (time.process_time() - started) * 1000 / TIMED}


async def with_folkmoot(url, store, messages, idle_hooks=False):
    from folkmoot import Agent, Hooks, Model

    model = Model(f"openai:{MODEL}", base_url=url, api_key="unused")
    agent = Agent("clerk", model, instructions=INSTRUCTIONS, hooks=[Hooks()] if idle_hooks else [])
    return await talk(lambda text: agent.run(text, conversation_id="c7", store=store), messages)


async def with_openai_agents(url, store, messages):
    from agents import Agent, OpenAIChatCompletionsModel, Runner, SQLiteSession, set_tracing_disabled
    from openai import AsyncOpenAI, DefaultAioHttpClient

    set_tracing_disabled(True)
    async with AsyncOpenAI(base_url=url, api_key="unused", http_client=DefaultAioHttpClient()) as client:
        agent = Agent(name="clerk", instructions=INSTRUCTIONS, model=OpenAIChatCompletionsModel(MODEL, client))
        session = SQLiteSession("c7", store)
        figures = await talk(lambda text: Runner.run(agent, text, session=session), messages)
        session.close()
        return figures
