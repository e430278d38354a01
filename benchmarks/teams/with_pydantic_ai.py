from contextlib import suppress

from openai import AsyncOpenAI, DefaultAioHttpClient
from pydantic_ai import Agent, RunContext, UsageLimitExceeded, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from benchmarks.teams import KEY, MODEL, NAMES, TASK, instructions


def model_at(url):
    client = AsyncOpenAI(base_url=url, api_key=KEY, http_client=DefaultAioHttpClient())
    return OpenAIChatModel(MODEL, provider=OpenAIProvider(openai_client=client))


def team(url, store=None):
    model = model_at(url)
    agents = [Agent(model, name=name, instructions=instructions(name)) for name in NAMES]

    async def chat(turns, name):
        # It has no group chat: its manual passes the history from agent to agent.
        history = []
        for turn in range(turns):
            result = await agents[turn % len(agents)].run("Go on." if history else TASK, message_history=history)
            history = result.all_messages()
        return sum(message.kind == "response" for message in history)

    return chat


def streamed(url, store=None):
    model = model_at(url)
    agents = [Agent(model, name=name, instructions=instructions(name)) for name in NAMES]

    async def chat(turns):
        history = []
        for turn in range(turns):
            agent = agents[turn % len(agents)]
            async with agent.run_stream("Go on." if history else TASK, message_history=history) as result:
                async for text in result.stream_text(delta=True, debounce_by=None):
                    yield text
            history = result.all_messages()

    return chat


async def delegated(url, requests=None, tokens=None):
    limits = UsageLimits(request_limit=requests, total_tokens_limit=tokens)

    def as_tool(agent):
        async def delegate(context: RunContext, task: str) -> str:
            return (await agent.run(task, usage=context.usage, usage_limits=limits)).output

        return delegate

    agent, model = None, model_at(url)
    for name in NAMES[:3]:
        agent = Agent(model, name=name, instructions=instructions(name), tools=[as_tool(agent)] if agent else [])
    with suppress(UsageLimitExceeded):
        await agent.run(TASK, usage_limits=limits)
