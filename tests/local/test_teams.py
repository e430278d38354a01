"""Whole runs on a real model: in this process, and over HTTP on llama-server."""

import asyncio
import random
from contextlib import suppress
from typing import Literal

import pytest
from pydantic import BaseModel

from folkmoot import Agent, Budget, BudgetExceeded, Chat, Model, events, step, stop

# From four bytes a token to one: rare characters are where a guess from the length of a text falls short.
WORDS = ["heat", "pump", "東京", "熱泵", "龘靐齉", "날씨", "𠜎𠜱", "🌧️", "👩‍👩‍👧‍👦", "🫠🪿", "<|im_end|>", '"\\']


@pytest.fixture(params=["in process", "over HTTP"])
def make_model(request, local_gguf):
    if request.param == "in process":
        return lambda **settings: Model(f"local:{local_gguf}", temperature=0, **settings)
    url = request.getfixturevalue("llama_server")
    return lambda **settings: Model("openai:smollm2", base_url=url, temperature=0, **settings)


def keep_bill(model, monkeypatch):
    """The tokens of each call as llama.cpp counted them, taken below the journal and the budget."""
    bill, complete = [], model.adapter.complete

    async def billed(request, on_text):
        bill.append(None)  # stays so if the call is abandoned, and then the bill can't be summed
        index = len(bill) - 1
        reply = await complete(request, on_text)
        bill[index] = reply.tokens.input + reply.tokens.output
        return reply

    monkeypatch.setattr(model.adapter, "complete", billed)
    return bill


async def test_a_chat_with_a_selector_streams_ends_and_is_not_paid_for_twice(make_model, monkeypatch, tmp_path):
    model = make_model(max_output_tokens=24)
    bill = keep_bill(model, monkeypatch)
    members = [Agent(name, model, instructions=f"You are the {name}.") for name in ("poet", "critic", "editor")]
    chat = Chat(members, speaker="auto", max_turns=3)
    options = {"store": tmp_path / "runs.db", "run_id": "rain"}

    heard = [event async for event in chat.stream("Write a line about rain.", **options)]

    result = heard[-1].result
    assert (result.stop.reason, len(result.messages)) == ("max_turns", 4)
    streamed = "".join(event.text for event in heard if isinstance(event, events.Token))
    assert all(message.text and message.text in streamed for message in result.messages[1:])
    # Each pick took one call: the grammar leaves the selector no wrong answer.
    assert (result.usage.requests, result.usage.tokens) == (6, sum(bill))

    assert (await chat.run("Write a line about rain.", **options)).messages == result.messages
    assert len(bill) == 6


async def test_typed_output_is_valid_at_the_first_try(make_model):
    class Verdict(BaseModel, extra="forbid"):
        mood: Literal["glad", "glum"]
        sure: bool

    result = await Agent("judge", make_model(max_output_tokens=60), output=Verdict).run("I won the lottery!")

    assert isinstance(result.output, Verdict)
    assert result.usage.requests == 1


async def test_an_agent_calls_its_tool(make_model):
    asked = []

    def get_weather(city: str) -> str:
        """The weather in a city."""
        asked.append(city)
        return "Sunny, 21 C"

    agent = Agent("forecaster", make_model(max_output_tokens=60), tools=[get_weather])
    with suppress(BudgetExceeded):  # so small a model may go on asking
        await agent.run("What is the weather in Paris?", budget=Budget(requests=2))

    assert asked[0] == "Paris"


async def test_a_chat_longer_than_the_window_is_trimmed(local_gguf):
    model = Model(f"local:{local_gguf}", context_window=512, max_output_tokens=8)

    def rambler(messages):
        return f"Point {len(messages)}: " + "it rains and rains, " * 40

    result = await Chat([rambler, Agent("listener", model)], max_turns=8).run("Discuss the weather.")

    assert (result.stop.reason, result.usage.requests) == ("max_turns", 4)


@pytest.mark.parametrize("seed", range(4))
async def test_nested_and_parallel_calls_in_any_script_never_pass_a_token_budget(make_model, monkeypatch, seed):
    chance = random.Random(seed)
    model = make_model(max_output_tokens=chance.randint(2, 12))
    bill = keep_bill(model, monkeypatch)

    def text():
        return "".join(chance.choices(WORDS, k=chance.randint(1, 12)))

    def plan(depth):
        if not depth:
            return {"task": text(), "instructions": text(), "turns": chance.randint(1, 3)}
        return {"parts": [plan(depth - 1) for _ in range(3)], "tokens": chance.choice([None, 700, 1500])}

    @step
    async def carry_out(node: dict) -> None:
        if "parts" in node:
            runs = [carry_out.run(part, budget=Budget(tokens=node["tokens"])) for part in node["parts"]]
            for outcome in await asyncio.gather(*runs, return_exceptions=True):
                if isinstance(outcome, Exception):
                    raise outcome
        else:
            members = [Agent(name, model, instructions=node["instructions"]) for name in ("甲", "🦊")]
            await Chat(members, max_turns=node["turns"]).run(node["task"])

    limit = chance.randint(500, 1000)
    with pytest.raises(BudgetExceeded) as stopped:
        await carry_out.run(plan(2), budget=Budget(tokens=limit))

    assert limit / 4 < sum(bill) <= limit
    assert stopped.value.result.usage.tokens == sum(bill)


@pytest.mark.parametrize(
    "settings",
    [
        {"opening": "parallel", "until": stop.consensus("text")},
        {"until": stop.consensus() | stop.stalled(), "memory": "Be brief."},
        {"speaker": "nominate"},
        {"speaker": "supervisor"},
    ],
    ids=["drafts", "votes", "nominate", "supervisor"],
)
async def test_each_way_to_converge_ends_within_its_limits(local_gguf, settings):
    model = Model(f"local:{local_gguf}", max_output_tokens=40, temperature=0)

    result = await Chat([Agent(name, model) for name in ("ann", "bob")], max_turns=2, **settings).run(
        "What is 2 + 3?", budget=Budget(tokens=12_000)
    )

    assert result.stop.reason in ("consensus", "done", "max_turns")
    assert result.output and 0 < result.usage.tokens <= 12_000
