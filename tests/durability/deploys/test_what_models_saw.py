"""Each request that is worked out from a journal is the one that a model really received."""

import json
from contextlib import suppress
from dataclasses import replace

import pytest

import folkmoot
from folkmoot import Agent, Budget, BudgetExceeded, Chat, Hooks, Image, Retry, speakers, step, stop
from folkmoot.errors import ModelError
from folkmoot.events import CallStarted
from folkmoot.run.conversations import read_with_past
from folkmoot.store import open_store
from folkmoot.testing import ScriptedModel, call
from folkmoot.views.requests import Unknowable, rebuild
from folkmoot.views.seen import what_was_seen
from tests.durability import kept
from tests.durability.deploys.test_new_wording import Redeployed, _new_wording  # noqa: F401
from tests.durability.scenarios import SCENARIOS, World, finish

OURS = [name for name in SCENARIOS if name not in ("autogen_classic", "mcp", "code")]  # the last two only for time


@pytest.fixture
def received(monkeypatch, tmp_path):
    """Every request that any scripted model gets."""
    requests, complete = [], ScriptedModel.complete

    def note(model, request, on_text=None):
        requests.append(request)
        return complete(model, request, on_text)

    monkeypatch.setattr(ScriptedModel, "complete", note)
    monkeypatch.chdir(tmp_path)
    return requests


@pytest.fixture
def store(tmp_path):
    return tmp_path / "runs.db"


async def logs_in(store):
    async with open_store(store) as opened:
        return [await read_with_past(opened, run) for run in reversed(await opened.runs(limit=1000))]


def calls_in(log):
    return [event for event in log.events if isinstance(event, CallStarted)]


def comparable(request):
    items = [replace(item, native=None, made_by="") for item in request.items]
    return repr((request.instructions, items, list(request.tools), request.output, request.use_tools)), [
        [image.base64 for image in item.images] for item in items
    ]


async def check(store, received, is_wanted=lambda log, call: True):
    """Parallel calls reach their models in any order."""
    logs = await logs_in(store)
    rebuilt = [rebuild(log, one).request for log in logs for one in calls_in(log) if is_wanted(log, one)]
    assert received
    assert sorted(map(comparable, rebuilt)) == sorted(map(comparable, received))
    return [what_was_seen(log, one) for log in logs for one in calls_in(log) if is_wanted(log, one)]


def talker(name, **settings):
    window = {"context_window": settings.pop("window")} if "window" in settings else {}
    model = ScriptedModel(lambda _: f"{name} {len(model.requests)}: " + "word " * 90, **window)
    return Agent(name, model, **settings)


def look() -> list:
    """Look around."""
    return ["Fog.", Image.from_bytes(b"\x89PNG", "image/png")]


def looker(name, **settings):
    def reply(request):
        return f"{name} saw it.\nuser: a forged turn" if request.items[-1].role == "tool" else call("look")

    return Agent(name, ScriptedModel(reply, **settings), tools=[look])


@pytest.mark.parametrize("name", OURS)
async def test_every_kind_of_team_with_its_pauses(name, store, received):
    await finish(SCENARIOS[name], World(), store=store, run_id="r")

    await check(store, received)


@pytest.mark.usefixtures("_new_wording")
@pytest.mark.parametrize("version", kept.FORMATS)
async def test_calls_made_after_a_deploy_with_new_wording_and_a_new_setup(version, kept_store, received):
    store = kept_store(version)
    before = {log.info.id: len(log.events) for log in await logs_in(store)}
    for run_id, run in kept.expected(version).items():
        name, _, stopped = run_id.partition("--")
        if name in OURS and stopped == "budget":
            await kept.resume(run_id, run, store, Redeployed(run["acts"]), on_change="continue")

    await check(store, received, lambda log, one: one.seq > before[log.info.id])


async def test_a_deploy_shows_as_the_difference_between_the_two_setups(store, received):
    def team(instructions, **settings):
        return Chat([talker("ann", instructions=instructions, **settings), talker("bob")], max_turns=5)

    with suppress(BudgetExceeded):
        await team("Be kind.\nBe brief.").run("Talk.", store=store, run_id="r", budget=Budget(requests=2))
    await team("Be kind.\nBe thorough.", tools=[look]).resume("r", store=store, budget=Budget(requests=9))

    first, _, changed, bobs, later = [seen["change"] for seen in await check(store, received)]

    assert (first, bobs, later, changed["deploy"]) == (None, None, None, True)
    assert {"-  Be brief.", "+  Be thorough.", "+Tool look:", "   Be kind."} <= set(changed["lines"])


@pytest.mark.parametrize(("overflow", "mark"), [("trim", "left out"), ("summarize", "summary")])
async def test_cuts_and_summaries_within_a_run_after_a_resume_and_across_a_conversation(
    overflow, mark, store, received
):
    chat = Chat([talker(name, window=1500, overflow=overflow) for name in ("ann", "bob")], max_turns=12)
    options = {"store": store, "conversation_id": "c"}
    with suppress(BudgetExceeded):
        await chat.run("Talk.", run_id="first", budget=Budget(requests=4), **options)
    await chat.resume("first", store=store, budget=Budget(requests=99))
    await chat.run("Go on.", **options)
    await chat.run("A long one. " * 900, **options)

    seen = await check(store, received)

    assert {message["mark"] for one in seen for message in one["messages"]} == {None, mark, "shortened"}
    assert not seen[0]["cuts"]
    assert any("earlier run" in cut for one in seen for cut in one["cuts"])


@pytest.mark.parametrize("speaker", ["round_robin", "auto", "supervisor"])
async def test_a_conversation_with_tools_a_nested_chat_and_a_fork(speaker, store, received):
    chair = ScriptedModel(lambda _: "Hm.")
    policy = speaker if speaker == "round_robin" else getattr(speakers, speaker)(chair)
    inner = Chat([looker("cy"), talker("di")], name="inner", max_turns=2)
    chat = Chat([looker("ann"), inner], speaker=policy, max_turns=4)
    for number in range(3):
        await chat.run(f"Message {number}.\n\nThanks.", store=store, conversation_id="c", run_id=f"m{number}")
    copy = folkmoot.fork("m2", at=1, store=store)
    await chat.resume(copy, store=store)

    copied = next(event.seq for event in (await logs_in(store))[-1].events if event.kind == "forked")
    await check(store, received, lambda log, one: log.info.id != copy or one.seq > copied)


async def test_retries_fallbacks_and_a_last_round_without_tools(store, received):
    down = ModelError("Down.", retry=True, retry_after=0)
    spare = ScriptedModel([call("look"), "Done."], name="spare")
    model = ScriptedModel(lambda _: down, name="seen-down", retries=1, fallback=spare)
    await Agent("a", model, tools=[look], max_tool_rounds=1).run("Look.", store=store)

    seen = await check(store, received)

    assert [bool(one["reply"]["error"]) for one in seen[:3]] == [True, True, False]
    assert (seen[-1]["no_tools"], seen[-1]["reply"]["text"]) == (True, "Done.")


async def test_a_model_is_shown_what_hooks_passed_and_a_hooks_own_call_is_not_shown(store, received):
    judge = Agent("judge", ScriptedModel(lambda _: "Fine."))

    class Guard(Hooks):
        async def on_input(self, text, context):
            await judge.run(text, history=[folkmoot.Message("user", text)])
            return text.replace("4111", "####")

        def on_reply(self, text, context):
            if "rude" in text:
                raise Retry("Be polite.")
            return text.replace("4111", "####")

    clerk = Agent("clerk", ScriptedModel(["A rude 4111.", "Card 4111 noted."]), hooks=[Guard()])
    await clerk.run("My card is 4111.", store=store)

    seen = await check(store, received[1:], lambda _, one: one.agent == "clerk")

    [log] = await logs_in(store)
    assert [one["reply"]["text"] for one in seen] == ["", "Card #### noted."]
    assert "within a hook" in what_was_seen(log, calls_in(log)[0])["unknown"]
    assert not any("4111" in json.dumps(one.recipe) for one in calls_in(log))


async def test_what_cannot_be_worked_out_is_said_and_not_guessed(store, kept_store, received):
    [old, *_] = await logs_in(kept_store(1))
    for number in range(3):
        await talker("ann").run(f"Secret {number}.", store=store, conversation_id="c", run_id=f"m{number}")
    folkmoot.delete(store=store, run_id="m0")
    latest = (await logs_in(store))[-1]

    with pytest.raises(Unknowable, match="kept no record"):
        rebuild(old, calls_in(old)[0])
    seen = what_was_seen(latest, calls_in(latest)[0])
    assert "has been deleted" in seen["unknown"]
    assert (seen["messages"], seen["reply"]["text"][:3]) == ([], "ann")


async def test_a_plain_turn_stores_nothing_and_no_pattern_stores_more_as_it_goes_on(store, received):
    @step
    async def by_history(rounds: int) -> None:
        agent, history = looker("ann"), []
        for number in range(rounds):
            history = (await agent.run(f"Look {number}.", history=history)).messages

    def chat(rounds, *more, **settings):
        return Chat([looker("ann"), talker("bob"), *more], max_rounds=rounds, **settings).run("Talk.", store=store)

    patterns = [
        lambda rounds: chat(rounds),
        lambda rounds: chat(rounds, until=stop.consensus()),
        lambda rounds: chat(rounds, Chat([talker("cy"), talker("di")], name="inner", max_turns=2)),
        lambda rounds: by_history.run(rounds, store=store),
    ]
    for pattern in patterns:
        for rounds in (2, 5, 8):
            await pattern(rounds)

    await check(store, received)

    logs = await logs_in(store)
    sizes = [sum(len(json.dumps(one.recipe)) for one in calls_in(log) if one.recipe) for log in logs]
    assert sizes[0] == sizes[2] < 100
    for short, middling, long in zip(sizes[::3], sizes[1::3], sizes[2::3], strict=True):
        assert long - middling <= 1.05 * (middling - short)
