"""What a transcript and its panels tell a reader, in the viewer and the exports alike."""

import asyncio
import re

import pytest

from folkmoot import Agent, Blocked, Chat, CodeRunner, Hooks, Retry, speakers, stop, tool
from folkmoot.models import Reply, ToolCall
from folkmoot.testing import ScriptedModel, call
from folkmoot.views import formatting, panels
from folkmoot.views.discussions import _by_votes
from folkmoot.views.outline import Outline
from folkmoot.views.path import path_of
from tests.server.reading import agent, assert_in_order
from tests.server.serving import Paced, pair

SUM = r"2*3*4 in __main__ of C:\Users\me\_temp"


async def test_a_discussion_that_did_not_agree_says_so_with_its_proposal_and_objector(log_of, read):
    members = [agent("ann", "Paint it red."), agent("bob", "VOTE: agree"), agent("cy", "Too loud.\nVOTE: object")]

    told = read(await log_of(Chat(members, until=stop.consensus(), max_turns=3)))

    assert_in_order(told, "bob", "agrees", "cy", "objects", "Too loud.", "Not reached", "eading proposal")
    assert_in_order(told.partition("Not reached")[2], "Paint it red.", "In favour", "ann", "bob", "objection", "cy")
    assert "Agreed" not in told


@pytest.mark.parametrize("votes", ["agree object", "object propose agree", "object none object", "agree propose none"])
async def test_the_live_count_of_votes_is_the_one_that_the_chat_keeps(log_of, votes):
    replies = iter(["First.", *(f"Turn {number}.\nVOTE: {vote}" for number, vote in enumerate(votes.split()))])
    model = ScriptedModel(lambda _: next(replies))
    members = [Agent(name, model) for name in ("ann", "bob", "cy")]

    log = await log_of(Chat(members, until=stop.consensus(), max_turns=1 + len(votes.split())))

    counted, kept = _by_votes([said for said in log.said() if said.turn]), log.result().agreement
    assert (counted.answer, set(counted.agreed), counted.objections) == (kept.answer, set(kept.agreed), kept.objections)


async def test_a_task_and_what_code_printed_are_shown_as_written(log_of, read):
    coder = agent("coder", f"Try it:\n```python\nprint({SUM!r}.upper())\n```")

    told = read(await log_of(Chat([coder, CodeRunner()], max_turns=2), f"Explain {SUM}"))

    assert told.count(f"Explain {SUM}") >= 2  # the heading, and the message
    assert SUM.upper() in told


async def test_a_parallel_opening_draws_no_hand_overs(log_of):
    members = [agent(name, "42") for name in ("ann", "bob", "cy")]

    path = path_of(await log_of(Chat(members, opening="parallel", until=stop.consensus(key="text"))))

    assert (path.rounds, path.taken) == ([["ann", "bob", "cy"]], {})


async def test_work_goes_out_from_a_supervisor_and_back_and_not_between_those_it_assigned(log_of):
    def orders(*names, answer=""):
        assignments = [{"member": name, "instruction": "Do it."} for name in names]
        return {"plan": ["Draft"], "progress": True, "assignments": assignments, "answer": answer}

    boss = speakers.supervisor(ScriptedModel([orders("ann", "bob"), orders("cy"), orders(answer="Done.")]))

    path = path_of(await log_of(Chat([agent(name, "Did it.") for name in ("ann", "bob", "cy")], speaker=boss)))

    assert path.rounds == [["supervisor"], ["ann", "bob"], ["supervisor"], ["cy"], ["supervisor"]]
    assert all("supervisor" in edge for edge in path.taken)
    assert path.taken.total() == 6


class Guard(Hooks):
    def on_input(self, text, context):
        if "password" in text:
            raise Blocked("Please don't send passwords.")
        return re.sub(r"\d{16}", "[card]", text)

    def on_reply(self, text, context):
        if "Darn" in text:
            raise Retry("Be polite.")
        return text

    async def around_tool(self, call, proceed, context):
        if call.arguments["what"] == "salaries":
            raise Blocked("That is private.")
        return (await proceed(call)).upper()


@tool
def look(what: str) -> str:
    return "found"


async def test_each_thing_that_a_hook_did_is_told_where_it_happened(log_of, read):
    ann = agent("ann", call("look", what="order"), "Darn.", "It is sent.", tools=[look], hooks=[Guard()])

    told = read(await log_of(ann, "My card is 4111111111111111."))

    assert_in_order(
        told,
        "Guard.on_input changed the text.",
        "Guard.around_tool changed the result.",
        "FOUND",
        "Guard.on_reply asked for another reply.",
        "It is sent.",
        "The run is done.",
    )
    assert "4111" not in told
    assert "Darn" not in told


@pytest.mark.parametrize(
    ("task", "hook", "why"),
    [("My password is x.", "on_input", "Please don't send passwords."), ("Look.", "around_tool", "That is private.")],
)
async def test_a_blocked_run_names_its_hook_gives_the_reason_and_is_no_failure(log_of, read, task, hook, why):
    told = read(await log_of(agent("ann", call("look", what="salaries"), tools=[look], hooks=[Guard()]), task))

    assert_in_order(told, f"The hook Guard.{hook} blocked the run.", why)
    assert "failed" not in told.lower()
    assert "not finished" not in told


async def test_a_call_that_was_cancelled_leaves_no_error_once_the_run_is_resumed(log_of, read):
    model = Paced(allowed=0)
    running = asyncio.ensure_future(log_of(pair(model, turns=1)))
    while not model.requests:
        await asyncio.sleep(0.01)
    running.cancel()
    await asyncio.wait([running])
    model.allowed = 9

    told = read(await log_of(pair(model, turns=1)))

    assert "Reply 2." in told
    assert not re.search("CancelledError|failed|No reply", told)


@pytest.mark.parametrize(("output", "is_shown"), [("15", True), ("150", False)])
async def test_an_output_is_left_out_only_if_it_repeats_the_last_message(log_of, output, is_shown):
    chat = Chat([agent("ann", output), agent("bob", "150")], answer_by="ann", max_turns=2)

    assert ("Output" in panels.ending(Outline(await log_of(chat)))) == is_shown


async def test_arguments_in_other_scripts_are_shown_as_letters(log_of, read):
    escaped = Reply("", tool_calls=(ToolCall("1", "look", r'{"what": "\u0442\u043e\u043c"}'),))

    told = read(await log_of(agent("ann", escaped, "Done.", tools=[look])))

    assert "том" in told
    assert r"\u04" not in told


@pytest.mark.parametrize(
    ("usd", "shown"), [(0.0000123, "$0.000012"), (0.00031, "$0.00031"), (0.0123, "$0.0123"), (1234.5, "$1,234.50")]
)
def test_a_cost_has_figures_however_small_it_is(usd, shown):
    assert formatting.money(usd) == shown
