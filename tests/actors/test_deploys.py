"""Handlers' and senders' runs that are carried on by changed code."""

import asyncio

import pytest

from folkmoot import (
    ActorId,
    Agent,
    ConfigError,
    InputNeeded,
    ReplayMismatch,
    RunFailed,
    Runtime,
    step,
    tool,
)
from folkmoot.actors.agents import ChatTurn
from folkmoot.testing import ScriptedModel, call
from tests.actors.cast import ALICE, Add, Counter, Read, Tally

CLERK = ActorId("clerk")


def clerk(instructions, replies):
    @tool(needs_approval=True)
    def refund() -> str:
        return "refunded"

    return Agent("clerk", ScriptedModel(replies), tools=[refund], instructions=instructions)


async def by_message(runtime, answers=None):
    return await runtime.send("Refund me.", CLERK, message_id="refund", answers=answers)


async def by_submitting(runtime, answers=None):
    if answers:
        await runtime.resume("refund", answers=answers)
    else:
        await runtime.submit("clerk", "Refund me.", run_id="refund")
    return (await runtime.result("refund")).output


@pytest.mark.parametrize("ask", [by_message, by_submitting])
@pytest.mark.parametrize("is_remote", [False, True])
async def test_a_paused_run_goes_on_with_new_instructions_unless_told_to_stop(ask, is_remote, request, tmp_path):
    address = request.getfixturevalue("temporal") if is_remote else None

    async def deployed(agent, answers=None, **settings):
        async with Runtime(address, store=tmp_path / "actors.db", **settings) as runtime:
            await runtime.register("clerk", agent)
            return await ask(runtime, answers)

    with pytest.raises(InputNeeded) as paused:
        await deployed(clerk("Be brief.", [call("refund")]))
    answers = {paused.value.result.pending[0].id: True}

    with pytest.raises(ReplayMismatch, match="instructions"):
        await deployed(clerk("Be kind.", []), answers, on_change="stop")
    assert await deployed(clerk("Be kind.", ["Done."]), answers) == "Done."


def test_on_change_is_checked():
    with pytest.raises(ConfigError, match="continue"):
        Runtime(on_change="contineu")


async def test_each_branch_gets_its_own_reply_again_however_the_replay_is_scheduled(start, tmp_path):
    runtime = await start(counter=Counter)
    order, faults = ["a", "b"], [OSError("power cut")]

    @step
    async def greet(name: str) -> str:
        return name

    @step
    async def flow() -> list[int]:
        first_has_sent = asyncio.Event()

        async def branch(name):
            await greet(name)
            if name != order[0]:
                await first_has_sent.wait()
            total = await runtime.send(Add(amount=1), ALICE)
            first_has_sent.set()
            return total

        totals = await asyncio.gather(branch("a"), branch("b"))
        if faults:
            raise faults.pop()
        return totals

    with pytest.raises(RunFailed):
        await flow.run(store=tmp_path / "sender.db", run_id="flow")
    order.reverse()

    assert (await flow.run(store=tmp_path / "sender.db", run_id="flow")).output == [1, 2]
    assert await runtime.send(Read(), ALICE) == Tally(2, [1, 1])


async def test_runs_submitted_from_branches_keep_their_ids_in_a_replay(start, tmp_path):
    @step
    def double(number: int) -> int:
        return number * 2

    runtime = await start(double=double)
    numbers, ids = [1, 2], []

    @step
    async def flow() -> None:
        submitted = await asyncio.gather(*(runtime.submit("double", number) for number in numbers))
        ids.append(dict(zip(numbers, submitted, strict=True)))
        raise OSError("power cut")

    for _ in range(2):
        with pytest.raises(RunFailed, match="power cut"):
            await flow.run(store=tmp_path / "sender.db", run_id="flow")
        numbers.reverse()

    assert ids[0] == ids[1]


async def test_a_chats_notes_are_no_part_of_a_turn_that_it_sends_to_an_actor(start, tmp_path):
    model = ScriptedModel(["Fine."])
    runtime = await start(critic=Agent("critic", model))

    def flow(note, task):
        @step
        async def take_turn() -> None:
            await runtime.send(ChatTurn("user", task, name="critic", notes=(note,), cue=note), ActorId("critic"))
            raise OSError("power cut")

        return take_turn.run(store=tmp_path / "sender.db", run_id="flow")

    for note in ("Say APPROVED to end.", "To end, say APPROVED."):
        with pytest.raises(RunFailed, match="power cut"):
            await flow(note, "Review it.")
    with pytest.raises(ReplayMismatch):
        await flow("To end, say APPROVED.", "Review another.")

    assert len(model.requests) == 1
