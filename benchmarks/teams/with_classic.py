import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

from autogen import Cache, ConversableAgent, GroupChat, GroupChatManager
from openai import DefaultHttpxClient

from benchmarks.teams import KEY, MODEL, NAMES, TASK, instructions


class SharedClient(DefaultHttpxClient):
    """Each agent copies its settings, and would otherwise load the TLS certificates for a client of its own."""

    def __deepcopy__(self, memo):
        return self


def team(url, store=None):
    config = {"config_list": [{"model": MODEL, "base_url": url, "api_key": KEY, "http_client": SharedClient()}]}
    threads = ThreadPoolExecutor(1000)  # its model calls block, in its async methods too

    def hold(turns, name):
        quiet = {"human_input_mode": "NEVER", "silent": True, "max_consecutive_auto_reply": turns}
        agents = [ConversableAgent(one, instructions(one), llm_config=config, **quiet) for one in NAMES]
        group = GroupChat(agents, messages=[], max_round=turns + 1, speaker_selection_method="round_robin")
        with Cache.disk(name, store) if store else nullcontext() as cache:
            agents[-1].initiate_chat(GroupChatManager(group, silent=True), message=TASK, silent=True, cache=cache)
        return len(group.messages) - 1

    async def chat(turns, name):
        return await asyncio.wrap_future(threads.submit(hold, turns, name))

    return chat
