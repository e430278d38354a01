from contextlib import suppress

from benchmarks.teams import KEY, MODEL, NAMES, TASK, instructions
from folkmoot import Agent, Budget, BudgetExceeded, Chat, Model
from folkmoot.events import Token


def model_at(url):
    # The peers never shorten a history, so neither may we.
    return Model(f"openai:{MODEL}", base_url=url, api_key=KEY, context_window=10**7)


def members(url):
    model = model_at(url)
    return [Agent(name, model, instructions=instructions(name)) for name in NAMES]


def team(url, store=None):
    agents = members(url)

    async def chat(turns, name):
        result = await Chat(agents, max_turns=turns).run(TASK, store=store, run_id=name)
        return len(result.messages) - 1

    return chat


def streamed(url, store=None):
    agents = members(url)

    async def chat(turns):
        async for event in Chat(agents, max_turns=turns).stream(TASK, store=store):
            if isinstance(event, Token):
                yield event.text

    return chat


async def selected(url, tokens):
    with suppress(BudgetExceeded):
        await Chat(members(url), speaker="auto", max_turns=100).run(TASK, budget=Budget(tokens=tokens))


async def delegated(url, **limit):
    agent, model = None, model_at(url)
    for name in NAMES[:3]:
        agent = Agent(name, model, instructions=instructions(name), tools=[agent] if agent else [])
    with suppress(BudgetExceeded):
        await agent.run(TASK, budget=Budget(**limit))
