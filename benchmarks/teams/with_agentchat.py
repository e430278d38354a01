from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.conditions import TokenUsageTermination
from autogen_agentchat.messages import ModelClientStreamingChunkEvent
from autogen_agentchat.teams import RoundRobinGroupChat, SelectorGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient
from openai import DefaultAioHttpClient

from benchmarks.teams import KEY, MODEL, NAMES, TASK, instructions


def client_at(url):
    return OpenAIChatCompletionClient(model=MODEL, base_url=url, api_key=KEY, http_client=DefaultAioHttpClient())


def members(client, **settings):
    return [AssistantAgent(name, client, system_message=instructions(name), **settings) for name in NAMES]


def team(url, store=None):
    client = client_at(url)

    async def chat(turns, name):
        # Its agents hold the history, so each chat needs its own.
        result = await RoundRobinGroupChat(members(client), max_turns=turns).run(task=TASK)
        return len(result.messages) - 1

    return chat


def streamed(url, store=None):
    client = client_at(url)

    async def chat(turns):
        group = RoundRobinGroupChat(members(client, model_client_stream=True), max_turns=turns)
        async for event in group.run_stream(task=TASK):
            if isinstance(event, ModelClientStreamingChunkEvent):
                yield event.content

    return chat


async def selected(url, tokens):
    client = client_at(url)
    limit = TokenUsageTermination(max_total_token=tokens)
    await SelectorGroupChat(members(client), client, termination_condition=limit, max_turns=100).run(task=TASK)
