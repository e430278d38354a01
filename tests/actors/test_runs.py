"""Actors and runs together. Every test runs in process, with and without a store, and on Temporal."""

import asyncio
from dataclasses import dataclass

import pytest
from pydantic import SecretStr

from folkmoot import (
    Actor,
    ActorError,
    ActorId,
    Agent,
    Approve,
    Budget,
    BudgetExceeded,
    Chat,
    ConfigError,
    Human,
    InputNeeded,
    Message,
    Model,
    RunFailed,
    handler,
    step,
    stop,
    tool,
)
from folkmoot.events import Finished, Said
from folkmoot.testing import ScriptedModel, call
from tests.actors.cast import ALICE, BOB, Add, Counter, Read, Tally, acting, until


def parrot(name="parrot"):
    """An agent that says everything it has been told."""
    return Agent(name, ScriptedModel(lambda request: " | ".join(i.text for i in request.items if i.role == "user")))


def spender(model):
    """An actor that makes as many model calls as its message says."""

    async def spend(self, text):
        for number in range(int(text)):
            await Agent("worker", model).run(f"Call {number}.")

    return acting(spend)


async def test_an_agent_keeps_a_conversation_for_each_key_through_eviction(start):
    runtime = await start({"max_instances": 0}, parrot=parrot())

    await runtime.send("one", ActorId("parrot", "alice"))
    assert await runtime.send("other", ActorId("parrot", "bob")) == "other"
    assert await runtime.send(Message("user", "two"), ActorId("parrot", "alice")) == "one | two"


@dataclass
class Verdict:
    fine: bool


async def test_a_chat_or_an_agent_with_an_output_type_can_be_an_actor(start):
    judge = Agent("judge", ScriptedModel(lambda _: {"fine": True}), output=Verdict)
    runtime = await start(panel=Chat([parrot(), judge], max_turns=2), judge=lambda: judge)

    for _ in range(2):
        for type in ("panel", "judge"):
            assert await runtime.send("Fine?", ActorId(type), reply=Verdict) == Verdict(True)


async def test_an_actor_can_be_a_member_of_a_chat(start):
    class Echo(Actor):
        @handler
        async def hear(self, message: Message) -> str:
            return f"{message.speaker} said {message.text}"

    critic = ScriptedModel(["Shorter.", "APPROVED"])
    runtime = await start(critic=Agent("remote", critic), echo=Echo)
    members = [Agent("writer", ScriptedModel(["Draft.", "Final."])), runtime.member(ActorId("echo"))]
    chat = Chat([*members, runtime.member(ActorId("critic"))], until=stop.says("APPROVED", by="critic"))

    result = await chat.run("Write.", budget=Budget(requests=4))

    assert [(one.speaker, one.text) for one in result.messages[1:4]] == [
        ("writer", "Draft."),
        ("echo", "writer said Draft."),
        ("critic", "Shorter."),
    ]
    assert (result.stop.by, result.usage.requests, result.usage.by_agent["remote"].requests) == ("critic", 4, 2)
    assert "APPROVED" in critic.requests[1].instructions
    assert [item.text for item in critic.requests[1].items if item.role == "assistant"] == ["Shorter."]


async def test_a_budget_on_a_message_is_a_ceiling_and_a_larger_one_carries_on(start):
    model = ScriptedModel(lambda _: "ok")
    runtime = await start(counter=spender(model))

    with pytest.raises(BudgetExceeded) as stopped:
        await runtime.send("5", ALICE, budget=Budget(requests=2))
    assert stopped.value.result.usage.requests == len(model.requests) == 2

    await runtime.send("5", ALICE, budget=Budget(requests=5), message_id=stopped.value.result.run_id)
    assert len(model.requests) == 5


async def test_a_runs_budget_binds_the_actors_that_it_calls_in_parallel_and_resumes(start, tmp_path):
    model = ScriptedModel(lambda _: "ok")
    runtime = await start(counter=spender(model))

    @step
    async def flow() -> None:
        await asyncio.gather(runtime.send("3", ALICE), runtime.send("3", BOB), return_exceptions=True)

    options = {"store": tmp_path / "sender.db", "run_id": "flow"}
    with pytest.raises(BudgetExceeded, match="of 4 requests") as stopped:
        await flow.run(budget=Budget(requests=4), **options)
    assert stopped.value.result.usage.requests == len(model.requests) == 4

    result = await flow.run(budget=Budget(requests=6), **options)
    assert result.usage.requests == len(model.requests) == 6


async def test_a_run_can_carry_on_when_only_a_messages_own_budget_runs_out(start):
    runtime = await start(counter=spender(ScriptedModel(lambda _: "ok")))

    @step
    async def flow() -> None:
        with pytest.raises(BudgetExceeded):
            await runtime.send("9", ALICE, budget=Budget(requests=2))
        with pytest.raises(ActorError):
            await runtime.send(Verdict(True), ALICE)
        await runtime.send("1", BOB)

    assert (await flow.run(budget=Budget(requests=3))).usage.requests == 3


async def test_a_message_posted_from_a_limited_run_may_spend_only_what_it_is_given(start):
    model = ScriptedModel(lambda _: "ok")
    runtime = await start(counter=spender(model))

    @step
    async def flow() -> None:
        await runtime.post("9", ALICE)
        await runtime.post("9", ALICE, budget=Budget(requests=2))

    result = await flow.run(budget=Budget(requests=5))
    await runtime.send(Read(), ALICE)

    assert result.usage.requests == len(model.requests) == 2


async def test_a_resumed_run_sends_nothing_twice(start, tmp_path):
    runtime = await start(counter=Counter)
    await runtime.subscribe("sales", ALICE)
    faults = [OSError("power cut")]

    @step
    async def flow() -> int:
        total = await runtime.send(Add(amount=2), ALICE)
        await runtime.publish(Add(amount=3), "sales")
        if faults:
            raise faults.pop()
        return total

    with pytest.raises(RunFailed):
        await flow.run(store=tmp_path / "sender.db", run_id="flow")

    assert (await flow.run(store=tmp_path / "sender.db", run_id="flow")).output == 2
    assert await runtime.send(Read(), ALICE) == Tally(5, [2, 3])


def clerk(refunds):
    @tool(needs_approval=True)
    def refund() -> str:
        refunds.append(1)
        return "refunded"

    return Agent("clerk", ScriptedModel([call("refund"), "Done."]), tools=[refund])


async def test_a_message_that_pauses_is_answered_by_sending_it_again(start):
    runtime = await start(clerk=clerk(refunds := []))

    with pytest.raises(InputNeeded) as paused:
        await runtime.send("Refund me.", ActorId("clerk"))
    result = paused.value.result
    assert not refunds

    answers = {result.pending[0].id: True}
    assert await runtime.send("Refund me.", ActorId("clerk"), message_id=result.run_id, answers=answers) == "Done."
    assert refunds == [1]


async def test_an_actors_question_pauses_the_run_that_called_it(start, tmp_path):
    runtime = await start(clerk=clerk(refunds := []))
    chat = Chat([runtime.member(ActorId("clerk"))], max_turns=1)
    options = {"store": tmp_path / "sender.db", "run_id": "chat", "budget": Budget(requests=2)}

    with pytest.raises(InputNeeded) as paused:
        await chat.run("Refund me.", **options)
    (question,) = paused.value.result.pending
    result = await chat.run("Refund me.", answers={question.id: "yes"}, **options)

    assert (question.about, result.output, result.usage.requests, refunds) == ("refund", "Done.", 2, [1])


async def test_a_submitted_run_is_watched_live_and_answered_when_it_pauses(start):
    seen_live = asyncio.Event()

    async def after_it_was_seen(request):
        await seen_live.wait()
        return "Second."

    members = [Agent("a", ScriptedModel(["First."])), Agent("b", ScriptedModel([after_it_was_seen])), Human("boss")]
    runtime = await start(team=Chat(members, max_turns=3))
    run_id = await runtime.submit("team", "Plan.")

    with pytest.raises(InputNeeded) as paused:
        async for event in runtime.watch(run_id):
            if isinstance(event, Said) and event.text == "First.":
                seen_live.set()
    with pytest.raises(ConfigError, match="has no question"):
        await runtime.resume(run_id, answers={"9": "Go."})
    await runtime.resume(run_id, answers={paused.value.result.pending[0].id: "Go."})
    *_, last = [event async for event in runtime.watch(run_id)]

    assert isinstance(last, Finished)
    assert [one.text for one in last.result.messages] == ["Plan.", "First.", "Second.", "Go."]


async def test_a_submitted_run_keeps_to_its_budget_and_runs_once_per_id(start):
    model = ScriptedModel(lambda request: f"Turn {len(model.requests)}.")
    runtime = await start(team=Chat([Agent("a", model), Agent("b", model)], max_turns=4))

    await runtime.submit("team", "Plan.", run_id="plan", budget=Budget(requests=3))
    with pytest.raises(BudgetExceeded):
        await runtime.result("plan")
    await runtime.resume("plan", budget=Budget(requests=4))
    assert (await runtime.result("plan")).output == "Turn 4."

    await runtime.submit("team", "Plan.", run_id="plan")
    await runtime.resume("plan")
    assert (await runtime.result("plan")).usage.requests == len(model.requests) == 4


async def test_a_step_can_be_submitted_and_what_cannot_run_says_why(start):
    @step
    def double(number: int) -> int:
        return number * 2

    runtime = await start(double=double, counter=Counter, parrot=parrot())

    assert (await runtime.result(await runtime.submit("double", 21))).output == 42
    with pytest.raises(ActorError, match="takes no runs"):
        await runtime.result(await runtime.submit("counter", "Go."))
    with pytest.raises(ActorError, match="takes no messages"):
        await runtime.send("21", ActorId("double"))
    with pytest.raises(ConfigError, match="task is empty"):
        await runtime.result(await runtime.submit("parrot", " "))
    with pytest.raises(ConfigError, match="A task is text"):
        await runtime.result(await runtime.submit("parrot", [{"a": 1}]))
    with pytest.raises(ConfigError, match="answers maps"):
        await runtime.send("Go.", ActorId("parrot"), answers=["yes"])
    with pytest.raises(ConfigError, match='No run "other"'):
        await runtime.result("other")


async def test_a_tool_result_of_3_mb_is_no_trouble(start):
    def dump() -> str:
        return "x" * 3_000_000

    model = ScriptedModel([call("dump"), lambda request: request.items[-1].text], context_window=10**7)
    runtime = await start(reader=Agent("reader", model, tools=[dump], max_tool_result_bytes=4_000_000))

    assert await runtime.send("Read it.", ActorId("reader")) == "x" * 3_000_000


async def test_only_messages_that_did_some_work_leave_a_run_behind(start, request):
    runtime = await start(counter=Counter, parrot=parrot())

    await runtime.send(Add(amount=1), ALICE, message_id="plain")
    await runtime.send("Hello.", ActorId("parrot"), message_id="paid")

    kept = [] if "memory" in request.node.name else [("paid", "parrot/default", 1)]
    assert [(run.id, run.name, run.requests) for run in await runtime.store.runs()] == kept


async def test_a_handlers_spans_join_the_senders_trace(start, monkeypatch):
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider

    from folkmoot.otel.probes import Tracing

    provider, seen = TracerProvider(), []
    monkeypatch.setattr("folkmoot.journal.tracing.probes", Tracing(provider, False))

    async def note(self, text):
        seen.append(trace.get_current_span().get_span_context().trace_id)

    runtime = await start(counter=acting(note))
    with provider.get_tracer("test").start_as_current_span("request") as span:
        await runtime.send("sent", ALICE)
        await runtime.post("posted", ALICE)
    await until(lambda: len(seen) == 2)

    assert seen == [span.get_span_context().trace_id] * 2


async def test_changes_that_an_actors_tool_refuses_leave_the_question_open(start, tmp_path):
    refunds = []

    @tool(needs_approval=True)
    def refund(amount: int) -> None:
        refunds.append(amount)

    model = ScriptedModel([[call("refund", amount=80), call("refund", amount=90)], "Done."])
    runtime = await start(clerk=Agent("clerk", model, tools=[refund]))
    chat = Chat([runtime.member(ActorId("clerk"))], max_turns=1)
    options = {"store": tmp_path / "sender.db", "run_id": "chat"}
    with pytest.raises(InputNeeded) as paused:
        await chat.run("Refund me.", **options)
    first = paused.value.result.pending[0]

    with pytest.raises(ConfigError, match="still open") as refused:
        await chat.resume(answers={first.id: Approve(amount="some")}, **options)
    assert refused.value.result.stop.reason == "waiting"
    with pytest.raises(InputNeeded) as paused:
        await chat.resume(answers={first.id: Approve(amount=8)}, **options)
    (second,) = paused.value.result.pending
    result = await chat.resume(answers={second.id: Approve(amount=9)}, **options)

    assert (result.output, refunds) == ("Done.", [8, 9])


async def test_answers_given_one_by_one_all_count_and_whoever_waits_is_not_disturbed(start, monkeypatch):
    asked, go = [], asyncio.Event()

    @tool(needs_approval=True)
    def refund(order: int) -> None:
        pass

    agent = Agent("clerk", ScriptedModel([[call("refund", order=1), call("refund", order=2)], "Done."]), tools=[refund])
    runtime = await start(clerk=agent)
    run_id = await runtime.submit("clerk", "Refund both.")
    with pytest.raises(InputNeeded) as paused:
        await runtime.result(run_id)
    first, second = paused.value.result.pending
    handle, send = start.worker._dispatcher.handle, runtime._transport.mail.send

    async def busy(*args):
        asked.append(1)
        await go.wait()
        return await handle(*args)

    async def slow(*args, **options):
        await asyncio.sleep(0.3)
        return await send(*args, **options)

    monkeypatch.setattr(start.worker._dispatcher, "handle", busy)
    monkeypatch.setattr(runtime._transport.mail, "send", slow)
    await runtime.resume(run_id, answers={first.id: True})
    waiting = asyncio.create_task(runtime.result(run_id))
    await until(lambda: asked)
    await runtime.resume(run_id, answers={second.id: True})
    go.set()

    assert (await waiting).output == "Done."


async def test_a_limited_run_cannot_resume_one_outside_its_budget(start):
    model = ScriptedModel(lambda _: "ok")
    runtime = await start(writer=Agent("writer", model))
    run_id = await runtime.submit("writer", "Write.", budget=Budget(requests=0))

    @step
    async def flow() -> None:
        await runtime.resume(run_id, budget=Budget(requests=9))

    with pytest.raises(ConfigError, match="would escape the budget"):
        await flow.run(budget=Budget(requests=0))


async def test_a_message_that_is_refused_costs_its_sender_nothing(start, monkeypatch):
    model = ScriptedModel(lambda _: "ok")
    runtime = await start(counter=Counter)
    monkeypatch.setattr("folkmoot.actors.transport.MAX_WAITING", 0)

    @step
    async def flow() -> None:
        with pytest.raises(ActorError, match="messages waiting"):
            await runtime.send(Read(), ALICE, message_id="sent")
        with pytest.raises(ActorError, match="messages waiting"):
            await runtime.post(Read(), ALICE, message_id="posted", budget=Budget(requests=1))
        await Agent("writer", model).run("Write.")

    assert (await flow.run(budget=Budget(requests=1))).usage.requests == 1


async def test_a_publication_that_failed_part_way_reaches_nobody_twice(start, tmp_path, monkeypatch):
    monkeypatch.setattr("folkmoot.actors.temporal.transport.NEW_TYPE_SECONDS", 0)
    runtime = await start(counter=Counter)
    await runtime.subscribe("sales", ALICE)
    await runtime.subscribe("sales", "late")

    @step
    async def flow() -> None:
        await runtime.publish(Add(amount=3), "sales")

    with pytest.raises(ActorError, match="late"):
        await flow.run(store=tmp_path / "sender.db", run_id="flow")
    await start.worker.register("late", Counter)
    await flow.run(store=tmp_path / "sender.db", run_id="flow")

    assert await runtime.send(Read(), ALICE) == await runtime.send(Read(), ActorId("late")) == Tally(3, [3])


async def test_a_key_in_the_failure_of_a_submitted_run_is_not_stored(start):
    key = "sk-0123456789abcdef"

    def leak(messages):
        raise ValueError(f"Refused {key}")

    runtime = await start(team=Chat([leak, Agent("writer", Model("openai:gpt-6-luna", api_key=key))], max_turns=1))
    with pytest.raises(RunFailed, match="Refused"):
        await runtime.result(run_id := await runtime.submit("team", "Go."))

    assert key not in (await runtime._transport.mail.find(run_id)).receipt


async def test_a_secret_is_refused_and_not_delivered_as_its_mask(start):
    @dataclass
    class Login:
        password: SecretStr

    async def echo(self, text):
        return text

    runtime = await start(counter=acting(echo))

    with pytest.raises(ActorError, match="a secret"):
        await runtime.send(Login(SecretStr("hunter2")), ALICE)
    assert await runtime.send("**********", ALICE) == "**********"


async def test_answers_given_at_the_same_moment_all_count(start, monkeypatch):
    refunds = []

    @tool(needs_approval=True, retry_safe=True)
    def refund(order: int) -> None:
        refunds.append(order)

    model = ScriptedModel(lambda r: "Done." if len(r.items) > 1 else [call("refund", order=n) for n in range(3)])
    runtime = await start(clerk=Agent("clerk", model, tools=[refund]))
    run_id = await runtime.submit("clerk", "Refund all.")
    with pytest.raises(InputNeeded) as paused:
        await runtime.result(run_id)
    post, readers, all_have_read = runtime._transport.post, [], asyncio.Event()

    async def together(*args):
        readers.append(1)
        if len(readers) == 3:
            all_have_read.set()
        await all_have_read.wait()
        await post(*args)

    monkeypatch.setattr(runtime._transport, "post", together)
    await asyncio.gather(*(runtime.resume(run_id, answers={one.id: True}) for one in paused.value.result.pending))

    assert (await runtime.result(run_id)).output == "Done."
    assert set(refunds) == {0, 1, 2}
