import asyncio
import itertools
import json
import random
import sqlite3
import subprocess
import time
import uuid
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import TypeAdapter

import folkmoot
from folkmoot import (
    Agent,
    Budget,
    BudgetExceeded,
    Chat,
    ConfigError,
    Context,
    Human,
    InputNeeded,
    ModelError,
    ReplayMismatch,
    RunFailed,
    RunLocked,
    step,
    stop,
    tool,
)
from folkmoot.run import lease
from folkmoot.run.manage import read_run
from folkmoot.store import open_store
from folkmoot.testing import ScriptedModel, call
from tests.core.helpers import agent, order, watch

DOWN = "The provider is down."


@dataclass
class Receipt:
    at: datetime
    scan: bytes
    tags: set[str]


@dataclass
class Ticket:
    id: uuid.UUID = field(default_factory=uuid.uuid4)


@pytest.fixture
def run(tmp_path):
    return {"store": tmp_path / "runs.db", "run_id": "r"}


def paused(runnable, *args, **options):
    with pytest.raises(InputNeeded) as pause:
        runnable.run_sync(*args, **options)
    assert pause.value.result.stop.reason == "waiting"
    return pause.value.result.pending


async def entries(store, run_id):
    async with open_store(store) as opened:
        return (await read_run(opened, run_id)).events


class Hang:
    def __init__(self):
        self.begun, self.aborted = asyncio.Event(), False

    async def __call__(self, request=None):
        self.begun.set()
        try:
            await asyncio.Event().wait()
        finally:
            self.aborted = True


async def test_a_finished_run_gives_its_result_again_with_no_call_and_no_write(run):
    first = await Chat([agent("a"), agent("b")], speaker="random").run("Go.", **run)
    stored = await entries(**run)

    silent = [Agent(name, ScriptedModel([])) for name in "ab"]
    again, events = await watch(Chat(silent, speaker="random"), **run)

    assert again == first == folkmoot.load(**run)
    assert await entries(**run) == stored
    assert [event.replayed for event in events if event.kind == "said"] == [True] * 21


def test_a_run_stopped_and_restored_twice_matches_an_unbroken_one(run):
    def chat():
        return Chat([agent("a"), agent("b"), agent("c")], max_turns=6)

    for _ in range(3):
        with pytest.raises(BudgetExceeded):
            chat().run_sync("Go.", budget=Budget(requests=3), **run)
    result = chat().run_sync("Go.", budget=Budget(requests=6), **run)

    assert result == chat().run_sync("Go.", run_id="r")


def test_a_finished_chat_goes_on_under_a_higher_turn_limit(run):
    members = [agent("a"), agent("b")]
    Chat(members, max_turns=2).run_sync("Go.", **run)

    assert Chat(members, max_turns=5).run_sync("Go.", **run).usage.requests == 5
    assert len(folkmoot.load(**run).messages) == 6


def test_after_a_resume_each_member_sees_only_its_own_tool_calls(run):
    def look() -> str:
        return "found"

    Chat([agent("a", call("look"), "Found.", tools=[look]), agent("b")], max_turns=1).run_sync("Go.", **run)
    a, b = agent("a", "Again.", tools=[look]), agent("b")
    Chat([a, b], max_turns=3).run_sync("Go.", **run)

    assert [item.role for item in a.model.requests[0].items] == ["user", "assistant", "tool", "assistant", "user"]
    assert [item.role for item in b.model.requests[0].items] == ["user"]


def test_a_step_s_value_is_decoded_by_its_annotation_on_every_run(run):
    made = []

    @step
    def scan(name: str) -> Receipt:
        made.append(name)
        return Receipt(datetime(2030, 1, 2, tzinfo=UTC), b"\xff\x00", {"a", "b"})

    first, again = scan.run_sync("x", **run), scan.run_sync(name="x", **run)

    assert (
        first.output == again.output == scan("y") == Receipt(datetime(2030, 1, 2, tzinfo=UTC), b"\xff\x00", {"a", "b"})
    )
    assert made == ["x", "y"]
    assert json.loads(json.dumps(first.to_dict())) == first.to_dict()


def test_a_step_whose_value_could_not_come_back_says_so():
    @step
    def unannotated():
        return Receipt(datetime.now(UTC), b"", set())

    @step
    def opaque() -> asyncio.Lock:
        raise AssertionError

    with pytest.raises(TypeError, match="needs a return annotation"):
        unannotated()
    with pytest.raises(ConfigError, match="can't be stored"):
        opaque()


def test_sync_steps_call_steps_and_agents(run):
    @step
    def double(n: int) -> int:
        return 2 * n

    @step
    def flow() -> str:
        return agent("a", "Hi.").run_sync(f"Task {double(2)}").messages[0].text

    result = flow.run_sync(**run)

    assert (result.output, result.usage.requests, order(result)) == ("Task 4", 1, ["a"])


@pytest.mark.parametrize("seed", range(5))
def test_step_ids_do_not_depend_on_timing(run, seed):
    rng, echo = random.Random(seed), Agent("echo", ScriptedModel(lambda request: request.items[0].text + "!"))

    async def branch(name):
        for _ in range(2):
            await asyncio.sleep(rng.random() / 200)
            name = (await echo.run(name)).output
        return name

    @step
    async def flow() -> list[str]:
        return await asyncio.gather(*map(branch, "abcaa"))

    for requests in (3, 7):
        with pytest.raises(BudgetExceeded):
            flow.run_sync(budget=Budget(requests=requests), **run)

    assert flow.run_sync(budget=Budget(requests=10), **run).output == ["a!!", "b!!", "c!!", "a!!", "a!!"]
    assert len(echo.model.requests) == 10


def test_an_error_that_was_caught_replays_and_one_that_was_not_is_tried_again(run):
    tries = []
    flaky, backup = agent("flaky", ModelError(DOWN), "Unused."), agent("backup", ModelError(DOWN), "Saved.")

    @step
    async def look_up() -> str:
        tries.append(1)
        raise KeyError("sku")

    @step
    async def flow() -> list[str]:
        seen = []
        try:
            await look_up()
        except KeyError as error:
            seen.append(repr(error))
        try:
            await flaky.run("Try.")
        except ModelError as error:
            seen.append(f"{error.code} after {error.result.usage.requests}")
        return [*seen, (await backup.run("Try.")).output]

    with pytest.raises(ModelError, match="backup"):
        flow.run_sync(**run)

    assert flow.run_sync(**run).output == ["KeyError('sku')", "server after 1", "Saved."]
    assert (len(tries), len(flaky.model.requests)) == (1, 1)


@pytest.mark.parametrize("pooled", [False, True])
def test_parallel_branches_keep_their_own_results_of_identical_calls(run, pooled):
    numbers, charged = itertools.count(100), []

    async def check(request):
        await asyncio.sleep(0.05 if request.items[0].text == "ann" else 0)
        return "Ok."

    checker = Agent("checker", ScriptedModel(check))

    @step
    async def new_order() -> int:
        return next(numbers)

    @step
    async def charge(who: str, order: int) -> None:
        charged.append(who)

    async def serve(customers):
        for who in customers:
            await checker.run(who)
            await charge(who, await new_order())

    @step
    async def flow() -> None:
        queue = iter(["ann", "bob", "cy", "di"])
        await asyncio.gather(*map(serve, [queue, queue] if pooled else [[who] for who in queue]))
        await Chat([Human("me")]).run("Well?")

    for _ in range(2):
        paused(flow, **run)

    assert (sorted(charged), len(checker.model.requests)) == (["ann", "bob", "cy", "di"], 4)


@pytest.mark.parametrize(
    "fail",
    [
        lambda: open("no such file"),  # noqa: SIM115
        lambda: b"\xff".decode(),
        lambda: TypeAdapter(int).validate_python("x"),
        lambda: subprocess.CompletedProcess(["make", "it"], 2).check_returncode(),
        lambda: json.loads("{"),
    ],
)
def test_common_errors_replay_with_their_class_and_text(run, fail):
    seen = []

    @step
    def attempt() -> None:
        fail()

    @step
    async def flow() -> None:
        try:
            await attempt()
        except Exception as error:
            seen.append((type(error), str(error), getattr(error, "errno", None)))
        await Chat([Human("me")]).run("Well?")

    for _ in range(2):
        paused(flow, **run)

    assert seen[0] == seen[1]


def test_a_caught_inner_budget_replays_with_its_output_and_defaults_keep_their_values(run):
    seen = []

    @step
    async def flow() -> None:
        try:
            await Chat([agent("a")]).run("Go.", budget=Budget(requests=2))
        except BudgetExceeded as error:
            seen.append((error.result.output, (await agent("b", "{}", output=Ticket).run("Go.")).output))
        await Chat([Human("me")]).run("Well?")

    for _ in range(2):
        paused(flow, **run)

    assert seen[0] == seen[1]
    assert seen[0][0] == "a speaks after 3 items."


def test_a_refused_resume_destroys_no_result_and_the_fork_it_offers_keeps_finished_steps(run):
    done = []

    def flow(returns, last):
        def work(n: int):
            done.append(n)
            return n

        work.__annotations__["return"] = returns

        @step
        async def main() -> None:
            for n in (1, 2, last):
                await step(work)(n)
            await Chat([Human("me")]).run("Well?")

        return main

    paused(flow(int, 3), **run)
    with pytest.raises(ReplayMismatch, match='return type of "work"'):
        flow(Receipt, 3).run_sync(**run)
    with pytest.raises(ReplayMismatch, match="before='2'"):
        flow(int, 4).run_sync(**run)

    paused(flow(int, 3), **run)
    paused(flow(int, 4), store=run["store"], run_id=folkmoot.fork(**run, before="2"))
    assert done == [1, 2, 3, 4]


def test_a_finished_run_stays_finished_when_a_nested_prompt_changes(run):
    def chat(instructions):
        inner = [
            Chat([agent("a", instructions=one)], name=f"n{n}", max_turns=1) for n, one in enumerate(["", instructions])
        ]
        return Chat(inner, max_turns=2)

    first = chat("Be kind.").run_sync("Go.", **run)
    with pytest.raises(ReplayMismatch):
        chat("Be harsh.").run_sync("Go.", **run)

    assert folkmoot.load(**run) == first


async def test_a_run_can_resume_straight_after_its_stream_was_abandoned(run):
    chat = Chat([agent("a", "One.", Hang(), "Two.")], max_turns=2)
    async for event in chat.stream("Go.", **run):
        if event.kind == "reply":
            break

    assert (await chat.run("Go.", **run)).output == "Two."


def test_an_error_that_escapes_after_other_work_is_still_tried_again(run):
    flaky, other = agent("flaky", ModelError(DOWN), "Back."), agent("other")

    @step
    async def flow() -> str:
        later = asyncio.ensure_future(flaky.run("Try."))
        await asyncio.wait([later])
        await other.run("Meanwhile.")
        return (await later).output

    with pytest.raises(ModelError):
        flow.run_sync(**run)

    assert flow.run_sync(**run).output == "Back."


async def test_a_failing_branch_lets_its_sibling_s_call_finish_and_a_race_cancels_the_loser(run):
    async def slowly(request):
        await asyncio.sleep(0.02)
        return "Slow."

    slow, failing, hang = agent("slow", slowly), agent("failing", ModelError(DOWN), "Fine."), Hang()

    @step
    async def race() -> str:
        runs = [asyncio.ensure_future(one.run("Race.")) for one in (agent("hare", "First."), agent("tortoise", hang))]
        return (await asyncio.wait(runs, return_when=asyncio.FIRST_COMPLETED))[0].pop().result().output

    @step
    async def flow() -> list[str]:
        return [*(one.output for one in await asyncio.gather(slow.run("Go."), failing.run("Go."))), await race()]

    with pytest.raises(ModelError):
        await flow.run(**run)

    assert (await flow.run(**run)).output == ["Slow.", "Fine.", "First."]
    assert hang.aborted


async def test_a_task_that_outlives_its_run_cannot_spend_outside_the_budget():
    strays, go, helper = [], asyncio.Event(), agent("helper")

    async def stray():
        await go.wait()
        await helper.run("Late.")

    @step
    async def flow() -> None:
        strays.append(asyncio.create_task(stray()))

    await flow.run()
    go.set()

    with pytest.raises(RunFailed, match="outlived"):
        await strays[0]
    assert not helper.model.requests


async def test_a_changed_prompt_names_the_step_and_the_fork_that_it_offers_works(run):
    await Chat([agent("a"), agent("b")], max_turns=4).run("Go.", **run)
    stored, a = await entries(**run), agent("a")
    changed = Chat([a, agent("b", instructions="Be harsh.")], max_turns=4)

    with pytest.raises(ReplayMismatch, match=r'the request of "b" \(step 2.0\).*fork\(\'r\', at=1'):
        await changed.run("Go.", **run)
    assert await entries(**run) == stored

    result = await changed.run("Go.", store=run["store"], run_id=folkmoot.fork(**run, at=1))
    assert (len(order(result)), result.usage.requests, len(a.model.requests)) == (4, 3, 1)


async def test_a_refused_resume_leaves_a_fork_ready_and_marks_a_crashed_run_failed(run):
    await agent("a").run("One.", **run)
    fork = folkmoot.fork(**run, at=0)
    with closing(sqlite3.connect(run["store"], isolation_level=None)) as db:
        db.execute("DELETE FROM entries WHERE kind = 'end'")

    for run_id in ("r", fork):
        with pytest.raises(ReplayMismatch):
            await agent("a").run("Two.", store=run["store"], run_id=run_id)

    async with open_store(run["store"]) as store:
        assert [one.status for one in await store.runs()] == ["ready", "failed"]


def test_another_task_under_the_same_id_is_refused(run):
    agent("a").run_sync("One.", **run)

    with pytest.raises(ReplayMismatch, match="new run id"):
        agent("a").run_sync("Two.", **run)
    assert folkmoot.load(**run).stop.reason == "done"


def test_changed_code_is_a_mismatch_even_if_the_code_catches_everything(run):
    def flow(task):
        @step
        async def main() -> None:
            try:
                await agent("a").run(task)
            except Exception:
                return
            await Chat([Human("me")]).run("Well?")

        return main

    paused(flow("One."), **run)

    with pytest.raises(ReplayMismatch, match='the call to "a"'):
        flow("Two.").run_sync(**run)


def test_settings_that_do_not_change_the_question_do_not_stop_a_resume(run):
    agent("a", "Hi.").run_sync("Go.", **run)
    tuned = ScriptedModel([], api_key="another-key", base_url="http://localhost", timeout=5, max_output_tokens=9)

    assert Agent("a", tuned).run_sync("Go.", budget=Budget(tokens=1), **run).output == "Hi."


def test_a_fork_carries_large_values_and_refuses_a_turn_that_is_not_there(run):
    long = "word " * 20_000 + "end"
    Chat([agent("a", long), agent("b")], max_turns=2).run_sync("Go.", **run)

    copy = folkmoot.fork(**run, at=1, new_run_id="copy")

    assert [message.text for message in folkmoot.load(copy, store=run["store"]).messages] == ["Go.", long]
    for bad in ({"at": 3}, {"at": -1}, {"at": 1, "new_run_id": "copy"}):
        with pytest.raises(ConfigError):
            folkmoot.fork(**run, **bad)


def test_what_a_predicate_once_decided_stays_decided(run):
    members = [agent("a"), agent("b")]
    first = Chat(members, until=stop.when(lambda messages: len(messages) > 3)).run_sync("Go.", **run)

    for today in (True, False):
        assert Chat(members, until=stop.when(lambda _, today=today: today)).run_sync("Go.", **run) == first


def test_a_person_s_turn_pauses_the_run_until_it_is_answered(run):
    chat = Chat([agent("a", "Which city?", "Booked."), Human("me")], max_turns=3)

    (question,) = paused(chat, "Book a trip.", **run)
    assert (question.kind, question.about, question.prompt) == ("message", "me", "a: Which city?")
    assert folkmoot.load(**run).pending == [question]

    with pytest.raises(ConfigError, match=f'waiting for "{question.id}"'):
        chat.run_sync("Book a trip.", answers={"7": "Oslo"}, **run)
    for _ in range(2):
        assert chat.run_sync("Book a trip.", answers={question.id: "Oslo"}, **run).messages[2].text == "Oslo"
    with pytest.raises(ConfigError, match="already has another answer"):
        chat.run_sync("Book a trip.", answers={question.id: "Rome"}, **run)


def test_a_person_chooses_the_speaker_by_name_or_number(run):
    chat = Chat([agent("Ann"), agent("Bob")], speaker="manual", max_turns=2)

    (first,) = paused(chat, "Go.", **run)
    with pytest.raises(ConfigError, match='Did you mean "Bob"'):
        chat.run_sync("Go.", answers={first.id: "Bobb"}, **run)
    (second,) = paused(chat, "Go.", answers={first.id: " bob"}, **run)

    assert order(chat.run_sync("Go.", answers={second.id: "1"}, **run)) == ["Bob", "Ann"]


def test_parallel_approvals_have_their_own_ids_and_take_answers_in_any_order(run):
    paid = []

    @tool(needs_approval=True)
    def pay(who: str) -> str:
        paid.append(who)
        return "paid"

    clerk = agent("clerk", [call("pay", who="ann"), call("pay", who="bob")], "Done.", tools=[pay])

    ann, bob = paused(clerk, "Go.", **run)
    assert paused(clerk, "Go.", answers={bob.id: True}, **run) == [ann]
    with pytest.raises(ConfigError, match="could approve or decline"):
        clerk.run_sync("Go.", answers={ann.id: "yes, but only half"}, **run)
    clerk.run_sync("Go.", answers={ann.id: "no, only half"}, **run)

    assert paid == ["bob"]
    results = [item.text for item in clerk.model.requests[1].items[2:]]
    assert results == ["A person declined this call, saying: no, only half", "paid"]


@pytest.mark.parametrize(
    ("answer", "runs", "told"), [("Retry", 2, "charged"), ("It went through.", 1, "It went through.")]
)
async def test_a_tool_that_was_cut_off_waits_for_a_person_and_keeps_its_key(run, answer, runs, told):
    keys, hang = [], Hang()

    async def charge(context: Context) -> str:
        keys.append(context.idempotency_key)
        return "charged" if len(keys) > 1 else await hang()

    clerk = agent("clerk", call("charge"), "Done.", call("charge"), "Done.", tools=[charge])
    task = asyncio.create_task(clerk.run("Go.", **run))
    await hang.begun.wait()
    task.cancel()
    await asyncio.wait([task])

    (doubt,) = paused(clerk, "Go.", **run)
    await clerk.run("Go.", answers={doubt.id: answer}, **run)

    assert (doubt.kind, len(keys), len(set(keys)), clerk.model.requests[1].items[-1].text) == (
        "in_doubt",
        runs,
        1,
        told,
    )
    await clerk.run("Go.")
    assert len(set(keys)) == 2


async def test_closing_a_stream_aborts_the_call_and_the_chat_resumes(run):
    hang = Hang()
    chat = Chat([agent("a", *["word " * 40] * 5, hang, "Last.")], max_turns=6)
    stream = chat.stream("Go.", **run)
    await anext(stream)
    await hang.begun.wait()

    await stream.aclose()

    assert hang.aborted
    assert asyncio.all_tasks() == {asyncio.current_task()}
    assert (folkmoot.load(**run).stop.reason, len(folkmoot.load(**run).messages)) == ("cancelled", 6)
    result = await chat.run("Go.", **run)
    assert (result.output, result.usage.requests, result.usage.estimated) == ("Last.", 7, True)


async def test_a_live_run_is_refused_to_a_second_writer_and_can_be_cancelled_from_outside(run, monkeypatch):
    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.01)
    hang = Hang()
    task = asyncio.create_task(agent("a", hang).run("Go.", **run))
    await hang.begun.wait()

    with pytest.raises(RunLocked, match="being written by this process"):
        await agent("a").run("Go.", **run)
    assert folkmoot.prune(timedelta(0), store=run["store"], unfinished=True) == []
    assert folkmoot.cancel(**run)

    with pytest.raises(RunFailed, match="was cancelled") as caught:
        await task
    assert caught.value.result.stop.reason == "cancelled"
    assert not folkmoot.cancel(**run)


async def test_a_writer_whose_lease_ran_out_and_was_taken_cannot_write(run, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", -1)
    begun, wake = asyncio.Event(), asyncio.Event()

    async def late(request):
        begun.set()
        await wake.wait()
        return "Stale."

    old = asyncio.create_task(agent("a", late).run("Go.", **run))
    await begun.wait()
    await agent("a", "Fresh.").run("Go.", **run)
    wake.set()

    with pytest.raises(RunLocked, match="taken over"):
        await old
    assert folkmoot.load(**run).output == "Fresh."


def test_pruning_spares_recent_runs_and_those_that_could_resume(run, monkeypatch):
    store = run["store"]
    agent("a").run_sync("Go.", store=store, run_id="old")
    paused(Chat([Human("me")]), "Go.", store=store, run_id="waiting")
    next_week = time.time() + 7 * 86_400
    monkeypatch.setattr(time, "time", lambda: next_week)
    agent("a").run_sync("Go.", store=store, run_id="new")

    assert folkmoot.prune(timedelta(days=1), store=store) == ["old"]
    assert folkmoot.prune(timedelta(days=1), store=store, unfinished=True) == ["waiting"]
    with pytest.raises(ConfigError, match='no run "old"'):
        folkmoot.load("old", store=store)
