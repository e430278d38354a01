import asyncio
import re
import subprocess
import sys
from dataclasses import dataclass

import pytest

from folkmoot import Agent, Budget, BudgetExceeded, Chat, Context, RunFailed, events, step
from folkmoot.testing import ScriptedModel, call


def test_a_delegate_runs_on_its_own_model_and_the_bill_is_one():
    cheap = ScriptedModel(["A joke.", "Another."], name="cheap", price=(1, 1))
    joker = Agent("joker", cheap)

    async def one_more() -> str:
        return (await joker.run("One more.")).output

    dear = ScriptedModel([call("joker", task="Joke."), call("one_more"), "The first."], name="dear", price=(9, 9))
    usage = Agent("picker", dear, tools=[joker, one_more]).run_sync("Pick.").usage

    assert {name: own.requests for name, own in usage.by_agent.items()} == {"picker": 3, "joker": 2}
    assert {name: own.requests for name, own in usage.by_model.items()} == {"dear": 3, "cheap": 2}
    assert usage.usd == pytest.approx((9 * usage.by_model["dear"].tokens + usage.by_model["cheap"].tokens) / 1e6)
    assert [item.text for item in cheap.requests[0].items] == ["Joke."]


async def test_two_sub_chats_at_once_stream_live_each_tagged_with_its_origin():
    heard, both_heard = {}, asyncio.Event()

    async def once_both_were_heard(request):
        await asyncio.wait_for(both_heard.wait(), 60)
        return "Second."

    def panel(name):
        members = [Agent("a", ScriptedModel([f"From {name}."])), Agent("b", ScriptedModel([once_both_were_heard]))]
        return Chat(members, name=name, max_turns=2)

    model = ScriptedModel([[call("left", task="Go."), call("right", task="Go.")], "Done."])
    async for event in Agent("lead", model, tools=[panel("left"), panel("right")]).stream("Go."):
        if isinstance(event, events.Said) and event.speaker == "a":
            heard[event.origin] = event.text
            if len(heard) == 2:
                both_heard.set()

    assert heard == {("left",): "From left.", ("right",): "From right."}
    assert event.result.output == "Done."


def test_endless_delegation_is_an_error_that_shows_the_chain():
    async def again() -> str:
        return (await agent.run("Again.")).output

    model = ScriptedModel(lambda request: call("again"))
    agent = Agent("echo", model, tools=[again], max_depth=3)
    with pytest.raises(RunFailed, match=r"too deep: echo > echo > echo > echo\. .*max_depth"):
        agent.run_sync("Go.")
    assert len(model.requests) == 4


def test_deps_reach_a_delegates_tool_and_neither_the_model_nor_the_store(tmp_path):
    @dataclass
    class Account:
        password: str

    def strength(context: Context[Account]) -> int:
        return len(context.deps.password)

    inner, outer = ScriptedModel([call("strength"), "Weak."]), ScriptedModel([call("auditor", task="Check."), "Weak."])
    lead = Agent("lead", outer, tools=[Agent("auditor", inner, tools=[strength])])
    lead.run_sync("Go.", deps=Account("hunter2"), store=tmp_path / "runs.db")

    assert inner.requests[1].items[-1].text == "7"
    assert inner.requests[0].tools[0].parameters["properties"] == {}
    assert "hunter2" not in repr([*inner.requests, *outer.requests])
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"Weak." in stored and b"hunter2" not in stored


@dataclass
class Flight:
    number: str


@dataclass
class NoFlight:
    reason: str


@pytest.mark.parametrize(("found", "booked"), [(Flight("AK1"), "12A"), (NoFlight("Full."), None)])
def test_code_branches_on_a_union_and_continues_from_earlier_messages(found, booked):
    seats = ScriptedModel(["12A"])
    finder, seater = Agent("finder", ScriptedModel([found]), output=Flight | NoFlight), Agent("seater", seats)

    @step
    async def book(request: str) -> str | None:
        search = await finder.run(request)
        if isinstance(search.output, Flight):
            return (await seater.run("Pick a seat.", history=search.messages)).output
        return None

    assert book.run_sync("To Oslo.").output == booked
    assert ["AK1" in request.items[0].text for request in seats.requests] == ([True] if booked else [])


def test_a_flow_of_parallel_stages_stops_on_budget_and_finishes_under_a_larger_one(tmp_path):
    model = ScriptedModel(lambda request: request.items[0].text + "!")
    agent = Agent("worker", model)

    @step
    async def flow(words: list[str]) -> list[str]:
        for _ in range(2):
            words = [result.output for result in await asyncio.gather(*map(agent.run, words))]
        return words

    stored = {"store": tmp_path / "runs.db", "run_id": "run"}
    for limit in (2, 4):
        with pytest.raises(BudgetExceeded):
            flow.run_sync(list("abc"), budget=Budget(requests=limit), **stored)
        assert len(model.requests) == limit

    assert flow.run_sync(list("abc"), budget=Budget(requests=6), **stored).output == ["a!!", "b!!", "c!!"]
    assert sorted(request.items[0].text for request in model.requests) == ["a", "a!", "b", "b!", "c", "c!"]


def test_of_a_lookup_and_two_hand_offs_the_lookup_runs_the_first_wins_and_all_get_results():
    lookups = []

    def lookup() -> str:
        lookups.append(1)
        return "Found."

    model = ScriptedModel([[call("lookup"), call("hand_off_to_c"), call("hand_off_to_b")], "Done."])
    others = [Agent("b", ScriptedModel([])), Agent("c", ScriptedModel([call("hand_off_to_a")]))]
    chat = Chat([Agent("a", model, tools=[lookup]), *others], speaker="handoff", first="a", max_turns=3)

    result = chat.run_sync("Go.")

    assert [message.speaker for message in result.messages] == ["user", "a", "c", "a"] and lookups == [1]
    items = model.requests[1].items
    assert [item.call.id for item in items if item.role == "tool"] == [one.id for one in items[1].tool_calls]
    assert [item.is_error for item in items if item.role == "tool"] == [False, False, True]


@pytest.mark.parametrize("target", ["翻译", "校对"])
def test_hand_off_targets_in_any_script_get_distinct_legal_tools_that_are_the_same_in_every_process(target):
    model = ScriptedModel([call(f"hand_off_to_{target}")])
    members = [Agent("desk", model), *(Agent(name, ScriptedModel(["好"])) for name in ("翻译", "校对"))]
    assert Chat(members, speaker="handoff", first="desk", max_turns=2).run_sync("Go.").messages[-1].speaker == target

    names = [spec.name for spec in model.requests[0].tools]
    assert len(set(names)) == 2 and all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in names)
    elsewhere = f"from folkmoot.testing import call; print(call({f'hand_off_to_{target}'!a}).name)"
    assert subprocess.check_output([sys.executable, "-c", elsewhere], text=True).strip() in names


def test_hand_offs_keep_to_the_transitions_and_two_members_cannot_pass_for_ever():
    a, b = (ScriptedModel(lambda request, to=to: call(f"hand_off_to_{to}")) for to in "ba")
    members = [Agent("a", a), Agent("b", b), Agent("c", ScriptedModel([]))]
    result = Chat(members, speaker="handoff", first="a", transitions={"a": ["b"], "b": ["a", "c"]}).run_sync("Go.")
    assert [spec.name for spec in a.requests[0].tools] == ["hand_off_to_b"]
    assert (result.stop.reason, len(result.messages)) == ("max_turns", 21)
