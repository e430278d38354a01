import asyncio
import copy
import itertools
import pickle
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from datetime import timedelta
from pathlib import Path

import pytest

import folkmoot
from folkmoot import (
    Agent,
    Budget,
    BudgetExceeded,
    Chat,
    ConfigError,
    Context,
    DeepAgent,
    Human,
    Image,
    InputNeeded,
    Message,
    ModelError,
    ReplayMismatch,
    step,
    stop,
    tool,
)
from folkmoot.testing import ScriptedModel, call
from tests.core.helpers import agent


@pytest.fixture
def talk(place):
    return {"store": place, "conversation_id": "c7"}


@pytest.fixture
def on_file(tmp_path):
    return {"store": tmp_path / "runs.db", "conversation_id": "c7"}


def look_up() -> str:
    return "Order A17: a kettle."


def seen(member):
    return [(item.role, item.text) for item in member.model.requests[-1].items]


def texts(messages):
    return [message.text for message in messages]


def stored(talk):
    return folkmoot.conversation(talk["conversation_id"], store=talk["store"])


def desk(*members, **options):
    return Chat(members, speaker="handoff", until=stop.replies(), **options)


def test_the_next_message_finds_the_floor_and_each_member_s_own_tool_results(talk):
    triage = agent("triage", call("hand_off_to_refunds"))
    refunds = agent("refunds", call("look_up"), "Which day?", tools=[look_up])
    desk(triage, refunds).run_sync("My kettle leaks.", **talk)

    triage, refunds = agent("triage", "Hello again."), agent("refunds", call("hand_off_to_triage"), tools=[look_up])
    result = desk(triage, refunds).run_sync("Friday.", **talk)

    assert [one.speaker for one in result.messages] == ["user", "triage", "refunds", "user", "refunds", "triage"]
    assert ("tool", "Order A17: a kettle.") in seen(refunds)
    assert "A17" not in str(seen(triage))
    assert result.usage.requests == 2
    assert stored(talk) == result.messages == folkmoot.load(result.run_id, store=talk["store"]).messages


def test_a_prompt_goes_on_from_the_last_so_that_the_provider_s_cache_hits(on_file):
    clerk = agent("clerk", call("look_up"), "Found.", "Yes.", "Bye.", tools=[look_up])
    for message in ("Find it.", "Sure?", "Thanks."):
        clerk.run_sync(message, **on_file)

    prompts = [request.items for request in clerk.model.requests]
    assert all(later[: len(earlier)] == earlier for earlier, later in itertools.pairwise(prompts))


def test_a_conversation_outlives_the_member_that_held_the_floor(on_file):
    desk(agent("triage", call("hand_off_to_refunds")), agent("refunds", "Which day?")).run_sync("Hi.", **on_file)
    triage = agent("triage", "I can help.", instructions="New.")

    assert desk(triage, agent("repairs")).run_sync("Friday.", **on_file).output == "I can help."
    assert "Which day?" in str(seen(triage))


def test_a_refused_attempt_leaves_the_floor_where_it_was(on_file):
    team = desk(agent("triage", call("hand_off_to_refunds")), agent("refunds", "Which day?", "Booked."))
    team.run_sync("Hi.", run_id="first", **on_file)
    with pytest.raises(ReplayMismatch):
        team.run_sync("Another task.", run_id="first", **on_file)

    result = team.run_sync("Friday.", **on_file)

    assert [one.speaker for one in result.messages] == ["user", "triage", "refunds", "user", "refunds"]


def test_it_works_with_no_store_and_for_a_deep_agent(tmp_path):
    deep = DeepAgent("deep", ScriptedModel(["One.", "Two."]), folder=tmp_path)
    deep.run_sync("A.", conversation_id=str(tmp_path))

    assert texts(deep.run_sync("B.", conversation_id=str(tmp_path)).messages) == ["A.", "One.", "B.", "Two."]
    assert folkmoot.conversation("unheard of") == []


def test_images_stay_in_the_conversation(on_file):
    picture, clerk = Image.from_bytes(b"\x89PNG" * 9, "image/png"), agent("clerk")
    clerk.run_sync(["Look.", picture], **on_file)
    clerk.run_sync("Well?", **on_file)

    assert clerk.model.requests[1].items[0].images == stored(on_file)[0].images == (picture,)


@pytest.mark.parametrize("id", ["Ünï 客户 ' OR 1=1 --\n%", " ", "actor:clerk/default", "x" * 500])
def test_an_id_is_any_text(talk, id):
    talk["conversation_id"] = id
    agent("a", "One.").run_sync("A.", **talk)

    assert texts(stored(talk)) == ["A.", "One."]


@pytest.mark.parametrize("id", ["", 7, "x" * 501, "a\0b", "\ud800"])
def test_an_id_that_cannot_be_stored_is_refused_before_any_call(id):
    with pytest.raises(ConfigError, match="conversation id"):
        Agent("a", ScriptedModel([])).run_sync("A.", conversation_id=id)


def test_what_holds_no_conversation_refuses_one(on_file):
    @step
    async def flow() -> None:
        await agent("a").run("A.", conversation_id="c")

    with pytest.raises(ConfigError, match="inside another run"):
        flow.run_sync()
    with pytest.raises(ConfigError, match="Only an agent or a chat"):
        flow.run_sync(**on_file)


def test_history_can_begin_a_conversation_but_not_join_one(on_file):
    history = [Message("user", "A."), Message("a", "One.")]
    agent("a", "Two.").run_sync("B.", history=history, **on_file)

    with pytest.raises(ConfigError, match="already has messages"):
        agent("a").run_sync("C.", history=history, **on_file)
    assert texts(agent("a", "Three.").run_sync("C.", **on_file).messages) == [
        "A.",
        "One.",
        "B.",
        "Two.",
        "C.",
        "Three.",
    ]


async def test_messages_sent_at_once_are_each_answered_once_and_in_order(talk):
    async def echo(request):
        await asyncio.sleep(0.005)
        return f"Re {request.items[-1].text}"

    clerk = Agent("clerk", ScriptedModel(echo))
    await asyncio.gather(*(clerk.run(str(number), **talk) for number in range(6)))

    assert texts(stored(talk)) == [text for number in range(6) for text in (str(number), f"Re {number}")]


SENDER = """
import sys, time
from folkmoot import Agent
from folkmoot.testing import ScriptedModel

def count(request):
    time.sleep(0.01)
    return f"{len(request.items)} {request.items[-1].text}"

sys.stdin.read()
for number in range(8):
    Agent("clerk", ScriptedModel(count)).run_sync(f"{sys.argv[2]}{number}", store=sys.argv[1], conversation_id="c7")
"""


def test_two_processes_take_turns(talk):
    command = [sys.executable, "-c", SENDER, str(talk["store"])]
    senders = [subprocess.Popen([*command, name], stdin=subprocess.PIPE) for name in "ab"]
    for sender in senders:
        sender.stdin.close()

    assert [sender.wait() for sender in senders] == [0, 0]
    asked, replies = texts(stored(talk)[::2]), texts(stored(talk)[1::2])
    assert replies == [f"{2 * place + 1} {text}" for place, text in enumerate(asked)]
    assert [sorted(one for one in asked if one[0] == name) for name in "ab"] == [
        [one for one in asked if one[0] == name] for name in "ab"
    ]
    assert len(set(asked)) == 16


def test_a_run_that_waits_holds_the_conversation_until_it_is_answered_or_cancelled(talk):
    chat, store = Chat([agent("a"), Human("me")], max_turns=2), talk["store"]
    with pytest.raises(InputNeeded) as first:
        chat.run_sync("One.", **talk)
    waiting = first.value.result
    with pytest.raises(InputNeeded, match="takes no message") as second:
        chat.run_sync("Two.", **talk)
    assert second.value.result.pending == waiting.pending
    assert (second.value.result.run_id, len(folkmoot.list_runs(store=store))) == (waiting.run_id, 1)

    chat.resume_sync(waiting.run_id, store=store, answers={waiting.pending[0].id: "Yes."})
    with pytest.raises(InputNeeded) as third:
        chat.run_sync("Two.", **talk)
    assert not folkmoot.cancel(third.value.result.run_id, store=store)

    assert texts(agent("a", "Fine.").run_sync("Three.", **talk).messages)[2:4] == ["Yes.", "Two."]


CRASHER = """
import os, signal, sys
from folkmoot import Agent
from folkmoot.testing import ScriptedModel, call

def look_up() -> str:
    return "Order A17: a kettle."

model = ScriptedModel([call("look_up"), lambda _: os.kill(os.getpid(), signal.SIGKILL)])
Agent("clerk", model, tools=[look_up]).run_sync("One.", store=sys.argv[1], conversation_id="c7")
"""


def test_a_run_that_crashed_is_carried_on_before_the_next_message(talk):
    assert subprocess.run([sys.executable, "-c", CRASHER, str(talk["store"])]).returncode == -9
    assert texts(stored(talk)) == ["One."]

    result = agent("clerk", "Found.", "Welcome.", instructions="New.").run_sync("Two.", **talk)

    assert (texts(result.messages), result.usage.requests) == (["One.", "Found.", "Two.", "Welcome."], 1)


async def test_a_run_that_was_cut_short_leaves_its_tool_calls_and_can_then_only_be_forked(talk):
    paying = asyncio.Event()

    async def refund() -> str:
        paying.set()
        await asyncio.Event().wait()

    @tool(needs_approval=True)
    def close_account() -> str: ...

    calls = [call("look_up"), [call("refund"), call("close_account")]]
    clerk, store = agent("clerk", *calls, "Let me check.", tools=[look_up, refund, close_account]), talk["store"]
    task = asyncio.create_task(clerk.run("Refund me.", run_id="first", **talk))
    await paying.wait()
    task.cancel()
    await asyncio.wait([task])

    assert texts((await clerk.run("Hello?", **talk)).messages) == ["Refund me.", "Hello?", "Let me check."]
    found, refunded, closed = [text for role, text in seen(clerk) if role == "tool"]
    assert (found, "in doubt" in refunded, "not run" in closed) == ("Order A17: a kettle.", True, True)
    with pytest.raises(ConfigError, match="fork that run"):
        await clerk.resume("first", store=store)
    assert folkmoot.load("first", store=store).stop.reason == "cancelled"


def test_a_failure_or_a_spent_budget_blocks_nothing_and_the_latest_run_can_resume(on_file):
    clerk = agent("clerk", ModelError("Down."), "Here.")
    with pytest.raises(ModelError):
        clerk.run_sync("One.", **on_file)
    with pytest.raises(BudgetExceeded) as stopped:
        clerk.run_sync("Two.", budget=Budget(requests=0), **on_file)

    result = clerk.resume_sync(stopped.value.result.run_id, store=on_file["store"], budget=Budget(requests=1))

    assert texts(result.messages) == texts(stored(on_file)) == ["One.", "Two.", "Here."]


def test_sending_a_message_again_under_its_run_id_adds_nothing(on_file):
    clerk = agent("clerk", "One.", "Two.")
    first = clerk.run_sync("A.", run_id="a", **on_file)
    clerk.run_sync("B.", **on_file)

    assert clerk.run_sync("A.", run_id="a", **on_file) == first
    assert texts(stored(on_file)) == ["A.", "One.", "B.", "Two."]
    with pytest.raises(ConfigError, match='not part of the conversation "other"'):
        clerk.run_sync("A.", run_id="a", **on_file | {"conversation_id": "other"})
    with pytest.raises(ReplayMismatch):
        clerk.run_sync("Z.", run_id="a", **on_file)


def test_a_fork_has_the_conversation_so_far_and_leaves_it_alone(on_file):
    store, clerk = on_file["store"], agent("clerk", call("look_up"), "One.", "Two.", "Three.", tools=[look_up])
    for name in "ABC":
        clerk.run_sync(name, run_id=name, labels={"customer": "7"} if name == "A" else None, **on_file)

    other = agent("clerk", "Otherwise.", tools=[look_up])
    result = other.resume_sync(folkmoot.fork("B", at=0, store=store), store=store)

    assert texts(result.messages) == ["A", "One.", "B", "Otherwise."]
    assert folkmoot.load(result.run_id, store=store).messages == result.messages
    assert ("tool", "Order A17: a kettle.") in seen(other)
    assert texts(stored(on_file)) == ["A", "One.", "B", "Two.", "C", "Three."]
    assert [run.labels for run in folkmoot.list_runs(store=store)] == [{"customer": "7"}] * 4


def test_pruning_takes_an_idle_conversation_whole_or_not_at_all(talk, monkeypatch):
    store, start = talk["store"], time.time()
    agent("a").run_sync("One.", run_id="one", **talk)
    monkeypatch.setattr(time, "time", lambda: start + 7 * 86_400)
    agent("a").run_sync("Two.", run_id="two", **talk)

    assert (folkmoot.prune(timedelta(days=1), store=store), len(stored(talk))) == ([], 4)
    assert (sorted(folkmoot.prune(timedelta(0), store=store)), stored(talk)) == (["one", "two"], [])


def bytes_in(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]


@pytest.mark.parametrize("overflow", ["trim", "summarize"])
async def test_a_long_conversation_is_cut_now_and_then_and_the_store_grows_in_step(on_file, overflow):
    model = ScriptedModel(lambda request: f"Reply {len(model.requests)}. " * 10, context_window=4000)
    clerk, sizes, cuts = Agent("clerk", model, overflow=overflow), [], 0
    for number in range(120):
        async for event in clerk.stream(f"Message {number}. " * 12, **on_file):
            cuts += event.kind == "trimmed"
        if number % 40 == 39:
            sizes.append(bytes_in(on_file["store"]))

    assert 2 <= cuts <= 12
    assert len(model.requests) <= 120 * 1.25
    assert sizes[2] - sizes[1] <= 1.25 * (sizes[1] - sizes[0])
    assert len(stored(on_file)) == 240
    latest = [item.text for item in model.requests[-1].items]
    assert len(set(latest)) == len(latest)


def test_the_provider_s_count_of_a_long_conversation_keeps_a_small_budget_usable(on_file):
    clerk = Agent("clerk", ScriptedModel(["Noted.", "Yes."], max_output_tokens=50))
    clerk.run_sync("word " * 4000, **on_file)

    assert clerk.run_sync("Sure?", budget=Budget(tokens=6000), **on_file).output == "Yes."


def test_history_carries_tool_calls_to_the_member_that_made_them_and_no_further(on_file):
    first = Chat([agent("a", call("look_up"), "Found.", tools=[look_up]), agent("b")], max_turns=2).run_sync(
        "Go.", store=on_file["store"], run_id="r"
    )
    said = first.messages[1]
    assert (said, repr(said)) == (Message("a", "Found."), repr(Message("a", "Found.")))
    assert "A17" not in str(first.to_dict())

    loaded = folkmoot.load("r", store=on_file["store"]).messages
    for history in (first.messages, loaded, copy.deepcopy(loaded), pickle.loads(pickle.dumps(loaded))):
        a, b = agent("a", tools=[look_up]), agent("b")
        Chat([a, b], max_turns=2).run_sync("Again.", history=history)
        assert [role for role, _ in seen(a)] == ["user", "assistant", "tool", "assistant", "user"]
        assert "A17" not in str(seen(b))


def test_a_resumed_run_still_has_the_tool_calls_of_its_history(tmp_path):
    run = {"store": tmp_path / "runs.db"}
    clerk = agent("a", call("look_up"), "Found.", "Again.", tools=[look_up])
    with suppress(BudgetExceeded):
        clerk.run_sync("More.", history=clerk.run_sync("Go.").messages, budget=Budget(requests=0), run_id="r", **run)
    clerk.resume_sync("r", budget=Budget(requests=1), **run)

    assert ("tool", "Order A17: a kettle.") in seen(clerk)


@pytest.mark.parametrize("is_async", [False, True])
def test_instructions_can_know_the_customer_and_are_journaled_for_each_turn(tmp_path, is_async):
    run, asked = {"store": tmp_path / "runs.db", "run_id": "r"}, []

    def instructions(context: Context[str]) -> str:
        asked.append(context.deps)
        return f"Serve {context.deps}, visit {len(asked)}."

    async def awaited(context):
        return instructions(context)

    clerk = agent("clerk", instructions=awaited if is_async else instructions)
    with suppress(BudgetExceeded):
        Chat([clerk], max_turns=2).run_sync("Go.", deps="Ann", budget=Budget(requests=1), **run)
    Chat([clerk], max_turns=3).run_sync("Go.", deps="Ann", budget=Budget(requests=3), **run)

    told = [request.instructions.partition("\n")[0] for request in clerk.model.requests]
    assert told == [f"Serve Ann, visit {visit}." for visit in (1, 2, 3)]


def test_instructions_that_are_no_text_are_refused():
    with pytest.raises(ConfigError, match="one argument"):
        agent("a", instructions=lambda: "Hi.")
    with pytest.raises(folkmoot.RunFailed, match="must return text"):
        Agent("a", ScriptedModel([]), instructions=lambda context: None).run_sync("Go.")


async def test_deleting_a_run_takes_what_it_said_out_of_an_agent_actor_s_conversation(talk):
    clerk, store = Agent("clerk", ScriptedModel(lambda request: "Noted.")), talk["store"]
    async with folkmoot.Runtime(store=store) as runtime:
        await runtime.register("clerk", clerk)

        @step
        async def tell(text: str) -> None:
            await runtime.send(text, folkmoot.ActorId("clerk"))

        for customer, text in [("7", "SECRET one"), ("8", "Public"), ("7", "SECRET two")]:
            await tell.run(text, store=store, labels={"customer": customer})
        assert await asyncio.to_thread(folkmoot.delete, store=store, labels={"customer": "7"}) == 2
        await tell.run("Next", store=store)

    assert [text for _, text in seen(clerk)] == ["Public", "Noted.", "Next"]
    if isinstance(store, Path):
        assert b"SECRET" not in b"".join(path.read_bytes() for path in store.parent.glob("runs.db*"))
