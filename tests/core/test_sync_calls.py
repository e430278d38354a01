"""`run_sync` keeps its event loop, so that what a tool holds on to works in the next call."""

import asyncio
import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from folkmoot import Agent, loops
from folkmoot.testing import ScriptedModel, call


def repeating(tool, **settings):
    """An agent that calls `tool` and says its result."""

    def answer(request):
        return request.items[-1].text if request.items[-1].call else call(tool.__name__)

    return Agent("a", ScriptedModel(answer, **settings), tools=[tool])


async def current_loop():
    return asyncio.get_running_loop()


@pytest.mark.parametrize("where", ["a script", "a notebook", "a thread for each call"])
def test_a_tool_can_share_a_client_between_calls(scripted_server, where):
    server, client = scripted_server(), httpx2.AsyncClient()

    async def fetch() -> int:
        return (await client.post(f"{server.url}/chat/completions", json={"model": "m", "messages": []})).status_code

    async def in_a_cell():
        return repeating(fetch).run_sync("Go.")

    def once():
        if where == "a thread for each call":
            with ThreadPoolExecutor() as pool:
                return pool.submit(repeating(fetch).run_sync, "Go.").result()
        return asyncio.run(in_a_cell()) if where == "a notebook" else repeating(fetch).run_sync("Go.")

    assert [once().output for _ in range(3)] == ["200"] * 3


def test_threads_that_call_at_once_each_keep_their_own_loop():
    together = threading.Barrier(3, timeout=60)

    async def meet():
        together.wait()
        return await current_loop()

    with ThreadPoolExecutor(3) as pool:
        seen = list(pool.map(lambda _: {loops.run_blocking(meet()) for _ in range(5)}, range(3)))

    assert [len(own) for own in seen] == [1, 1, 1] and len(set.union(*seen)) == 3


def test_a_call_sees_its_own_context_and_leaves_no_task_for_the_next():
    variable = contextvars.ContextVar("variable")

    async def leave_a_task():
        return variable.get(), asyncio.create_task(asyncio.sleep(3600))

    for value in "ab":
        variable.set(value)
        seen, task = loops.run_blocking(leave_a_task())

        assert (seen, task.cancelled()) == (value, True)


@pytest.mark.parametrize(
    ("key", "read"),
    [("lm-studio", "lm-studio"), ("sk-no-key-required", "sk-no-key-required"), ("lm-7fq2a91x", "[key]")],
)
def test_a_placeholder_for_a_key_is_no_secret(key, read):
    def where() -> str:
        return f"~/.cache/{key}/models"

    assert repeating(where, api_key=key).run_sync("Go.").output == f"~/.cache/{read}/models"
