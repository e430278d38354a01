"""What calls share: a model's rate limit and outages, a small budget, and a run across threads and processes."""

import asyncio
import contextvars
import importlib
import multiprocessing
import random
import string
import time
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress

import pytest

from folkmoot import Agent, Budget, BudgetExceeded, Chat, ConfigError, ModelError, step
from folkmoot.gates import health
from folkmoot.testing import ScriptedModel, call
from tests.core.helpers import agent, notices, watch
from tests.support.server import Failure


def test_a_reply_that_the_budget_would_cut_short_is_not_started(tmp_path):
    model = ScriptedModel(lambda request: "word" * 600, price=(0, 1))
    chat, result = Chat([Agent("a", model)], max_turns=6), None
    for raised in range(1, 6):
        with suppress(BudgetExceeded):
            result = chat.run_sync("Go.", budget=Budget(usd=0.001 * raised), store=tmp_path / "runs.db", run_id="r")

    assert (result.usage.requests, len(model.requests)) == (6, 6)


@pytest.mark.parametrize("seed", range(4))
def test_a_selector_chat_uses_most_of_a_small_budget_and_never_more(scripted_server, seed):
    rng = random.Random(seed)

    def reply(body):
        if "response_format" in body:
            return f'{{"next": "{rng.choice("abc")}"}}'
        return "\n".join("".join(rng.choices(string.ascii_lowercase + "  ", k=120)).strip() for _ in range(4))

    server, limit = scripted_server(reply), 5000 + 700 * seed
    with pytest.raises(BudgetExceeded, match="has run out"):
        Chat([Agent(name, server.model()) for name in "abc"], speaker="auto").run_sync(
            "Go.", budget=Budget(tokens=limit)
        )

    assert 0.75 * limit <= server.tokens <= limit


async def test_a_rate_limit_holds_back_every_call_to_that_model_and_no_other():
    sent = []

    async def reply(request):
        sent.append(time.monotonic())
        is_first = len(sent) == 1
        await asyncio.sleep(0 if is_first else 0.01)
        return ModelError("Slow down.", "rate-limit", retry=True, retry_after=0.3) if is_first else "Hi."

    limited = Agent("a", ScriptedModel(reply, concurrency=4))
    queued = asyncio.gather(*(limited.run(str(number)) for number in range(40)))
    while not sent:
        await asyncio.sleep(0)
    await agent("other").run("Go.")
    await queued

    assert len(sent) == 41
    assert sum(at < sent[0] + 0.3 for at in sent) <= 4  # those that were already in flight


async def test_a_model_that_is_down_goes_behind_its_fallback_for_a_while(scripted_server, monkeypatch):
    server = scripted_server([Failure(401), Failure(401), "Back."])

    def chat(**settings):
        return Chat([Agent("a", server.model(fallback=ScriptedModel(lambda _: "Spare."), **settings))], max_turns=3)

    await chat().run("Go.")
    result, events = await watch(chat())
    assert (len(server.requests), result.output, notices(events)) == (1, "Spare.", ["fallback"])

    monkeypatch.setattr(health, "OUTAGE_SECONDS", 0)
    server.replies += ["Back."]
    assert (await chat(api_key="another-key").run("Go.")).output == "Back."


def test_a_model_that_was_down_is_still_tried_if_its_fallback_fails():
    model = ScriptedModel([ModelError("Down."), "Back."], fallback=ScriptedModel(["Spare.", ModelError("Down too.")]))

    assert [Agent("a", model).run_sync("Go.").output for _ in range(2)] == ["Spare.", "Back."]


@pytest.mark.parametrize("passes_context", [False, True])
async def test_agents_in_a_thread_pool_join_the_run_or_are_warned_of(passes_context):
    helper = agent("helper")

    def fan_out() -> None:
        with ThreadPoolExecutor(2) as pool:
            context = (contextvars.copy_context().run,) if passes_context else ()
            pool.submit(*context, helper.run_sync, "Go.").result()

    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", RuntimeWarning)
        result, events = await watch(agent("a", call("fan_out"), "Done.", tools=[fan_out]), budget=Budget(requests=3))

    advice = [one for one in warned if "copy_context" in str(one.message)]
    expected = (3, 0, []) if passes_context else (2, 1, ["outside-run"])
    assert (result.usage.requests, len(advice), notices(events)) == expected


def in_a_child(task):
    return agent("helper").run_sync(task).output


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_is_told_that_it_cannot_join_the_run():
    importlib.import_module("folkmoot.compat.program")  # it has a fork hook, which must make no difference

    @step
    def fan_out() -> str:
        with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("fork")) as pool:
            return pool.submit(in_a_child, "Go.").result(timeout=60)

    with pytest.raises(ConfigError, match="child process of a run"):
        fan_out.run_sync()
