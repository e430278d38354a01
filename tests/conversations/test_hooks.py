import asyncio
import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass

import pytest

import folkmoot
from folkmoot import (
    Agent,
    Approve,
    Blocked,
    Budget,
    BudgetExceeded,
    Chat,
    CodeRunner,
    ConfigError,
    Hooks,
    Human,
    InputNeeded,
    Message,
    ModelError,
    ReplayMismatch,
    Retry,
    RunFailed,
    speakers,
    step,
    tool,
)
from folkmoot.actors import ActorId, Runtime
from folkmoot.models import Reply, Tokens
from folkmoot.run.manage import on_store, read_run
from folkmoot.testing import ScriptedModel, call
from tests.core.helpers import agent

CARD = "4111111111111111"


@pytest.fixture
def run(tmp_path):
    return {"store": tmp_path / "runs.db", "run_id": "r"}


class NoCards(Hooks):
    def __init__(self):
        self.seen = []

    def on_input(self, text, context):
        self.seen.append("input")
        return text.replace(CARD, "[card]")

    async def on_reply(self, text, context):
        self.seen.append("reply")
        return text.replace(CARD, "[card]")

    async def around_tool(self, call, proceed, context):
        self.seen.append(call.name)
        return (await proceed(call)).replace(CARD, "[card]")


def hooks(**methods):
    return [type("Guard", (Hooks,), methods)()]


def raising(error):
    def method(self, *arguments):
        raise error

    return method


async def block_tool(self, call, proceed, context):
    raise Blocked("No tools.")


def look_up() -> str:
    return f"Paid with {CARD}."


def store_bytes(run):
    return b"".join(path.read_bytes() for path in run["store"].parent.glob("runs.db*"))


def entries(run):
    return on_store(run["store"], lambda store: read_run(store, run["run_id"])).events


async def heard(runnable, task, **options):
    events = []
    with suppress(folkmoot.FolkmootError):
        async for event in runnable.stream(task, **options):
            events.append(event)
    return events


async def test_what_hooks_take_out_reaches_no_store_stream_or_model_however_deep(run):
    def failing() -> str:
        raise ValueError(f"declined: {CARD}")

    signed = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": f"Checking {CARD}."}]
    interim = Reply(f"Checking {CARD}.", (call("look_up"), call("failing")), Tokens(5, 5), native=signed)
    helper = agent("helper", interim, f"It is {CARD}.", tools=[look_up, failing])
    coder = agent("coder", "```python\nprint('4111' + '1' * 12)\n```")
    inner = Chat([coder, CodeRunner()], name="inner", max_turns=2)
    boss = agent("boss", call("helper", task="Find it."), f"Your card is {CARD}.", tools=[helper])
    chat = Chat([boss, inner], max_turns=2, hooks=[NoCards()])

    events = await heard(chat, f"My card is {CARD}.", conversation_id="c", **run)

    said = [message.text for message in events[-1].result.messages]
    assert said[:2] == ["My card is [card].", "Your card is [card]."]
    assert "[card]" in said[2]
    assert CARD.encode() not in store_bytes(run)
    assert CARD not in repr(events) + "".join(event.text for event in events if event.kind == "token")
    assert CARD not in repr([member.model.requests for member in (helper, coder, boss)])
    assert helper.model.requests[1].items[1].native == signed[:1]
    assert "NoCards.on_input changed the text." in [event.text for event in events if event.kind == "notice"]
    assert folkmoot.list_runs(store=run["store"])[0].task == "My card is [card]."


def test_not_even_a_digest_of_it_is_stored(tmp_path):
    class Judge(Hooks):
        async def on_input(self, text, context):
            async def branch():
                await agent("judge", "Fine.", instructions=f"Judge {text}").run(text)

            await asyncio.gather(branch())
            return text[:5]

    def journal(secret):
        run = {"store": tmp_path / hashlib.md5(secret.encode()).hexdigest(), "run_id": "r"}
        agent("a", "Hi.", hooks=[Judge()]).run_sync(f"Card {secret}", **run)
        return entries(run)

    assert journal(CARD) == journal("5500000000000004")


def test_hooks_run_on_live_work_only_and_the_task_can_be_given_again_as_it_was(run):
    guard = NoCards()
    chat = Chat(
        [agent("a", call("look_up"), "Found.", "Bye.", tools=[look_up]), Human("me")], max_turns=3, hooks=[guard]
    )
    task = f"My card is {CARD}, thanks."
    for _ in range(2):
        with pytest.raises(InputNeeded) as pause:
            chat.run_sync(task, **run)
    for other in (f"My fish is {CARD}, thanks.", f"My card is {CARD}, cheers.", "My card is 1, thanks."):
        with pytest.raises(ReplayMismatch):
            chat.run_sync(other, **run)

    result = chat.resume_sync("r", store=run["store"], answers={pause.value.result.pending[0].id: f"Yes, {CARD}."})

    assert [message.text for message in result.messages] == [
        "My card is [card], thanks.",
        "Found.",
        "Yes, [card].",
        "Bye.",
    ]
    assert guard.seen == ["input", "look_up", "reply", "input", "reply"]
    assert CARD.encode() not in store_bytes(run)


@pytest.mark.parametrize("at_first", [False, True])
def test_a_deploy_may_add_or_remove_hooks_while_parallel_branches_wait(run, at_first):
    model = ScriptedModel(lambda request: request.items[0].text)

    def flow(guarded, names):
        echo = Agent("echo", model, hooks=[NoCards()] if guarded else [])

        async def branch(name):
            return (await echo.run(name)).output

        @step
        async def main() -> None:
            assert await asyncio.gather(*map(branch, names)) == names
            await Chat([Human("me")]).run("Well?")

        return main

    for guarded, names in [(at_first, ["ann", "bob"]), (not at_first, ["bob", "ann"]), (at_first, ["bob", "ann"])]:
        with pytest.raises(InputNeeded):
            flow(guarded, names).run_sync(**run)
    assert len(model.requests) == 2


def test_a_person_s_words_in_a_history_are_checked_unless_they_have_been(run):
    class Guard(NoCards):
        def on_input(self, text, context):
            if "rude" in text:
                raise Blocked("No.")
            return super().on_input(text, context)

    clerk = agent("a", hooks=[guard := Guard()])
    history = [Message("user", CARD), Message("a", "Noted."), Message("user", "Something rude.")]
    result = clerk.run_sync("Go.", history=history, **run)
    assert [message.text for message in result.messages[:3]] == ["[card]", "Noted.", "Go."]
    assert CARD.encode() not in store_bytes(run)

    guard.seen.clear()
    clerk.run_sync("More.", history=result.messages)
    assert guard.seen == ["input", "reply"]


def test_an_agent_in_a_hook_joins_the_budget_and_the_bill_but_not_the_record(run):
    judge = agent("judge")

    def on_input(self, text, context):
        judge.run_sync(text)
        return "Checked."

    clerk = agent("clerk", hooks=hooks(on_input=on_input))
    with pytest.raises(BudgetExceeded):
        clerk.run_sync(CARD, budget=Budget(requests=1), **run)
    result = clerk.resume_sync("r", store=run["store"], budget=Budget(requests=2))

    assert {name: usage.requests for name, usage in result.usage.by_agent.items()} == {"judge": 1, "clerk": 1}
    assert (len(result.messages), CARD.encode() in store_bytes(run)) == (2, False)


async def test_a_reply_s_usage_is_stored_at_once_and_a_stop_before_it_passes_asks_again(run):
    checking = asyncio.Event()

    async def on_reply(self, text, context):
        if not checking.is_set():
            checking.set()
            await asyncio.Event().wait()
        return text

    clerk = agent("clerk", CARD, "Fine.", hooks=hooks(on_reply=on_reply))
    task = asyncio.create_task(clerk.run("Go.", **run))
    await checking.wait()
    usage = folkmoot.load(**run).usage
    assert (usage.requests, usage.estimated, CARD.encode() in store_bytes(run)) == (1, False, False)
    task.cancel()
    await asyncio.wait([task])

    result = await clerk.run("Go.", **run)
    assert (result.output, result.usage.requests) == ("Fine.", 2)


def polite(self, text, context):
    if "please" not in text:
        raise Retry("Say please.")
    return text


async def test_retry_has_the_model_try_again_within_its_retries(run):
    clerk = agent("clerk", "Pay up.", "Pay now.", "Pay!", "Pay, please.", hooks=hooks(on_reply=polite))
    with pytest.raises(ModelError, match="Say please"):
        await clerk.run("Go.", **run)
    events = await heard(clerk, "Go.", **run)

    assert (events[-1].result.output, events[-1].result.usage.requests) == ("Pay, please.", 4)
    assert "Say please." in clerk.model.requests[-1].items[-1].text
    assert [event.text for event in events if event.kind == "token"] == ["Pay, please."]
    assert b"Pay up" not in store_bytes(run)


def test_a_supervisor_s_answer_and_a_typed_output_pass_the_hooks_too(run):
    orders = {"plan": [], "progress": True, "assignments": [{"member": "a", "instruction": "Go."}], "answer": ""}
    boss = ScriptedModel([orders, orders | {"assignments": [], "answer": f"Use {CARD}."}])
    typed = agent("a", json.dumps([CARD]), output=list[str])

    result = Chat([typed], speaker=speakers.supervisor(boss), hooks=[NoCards()]).run_sync("Go.", **run)

    assert (result.output, result.messages[2].data) == ("Use [card].", ["[card]"])
    assert CARD.encode() not in store_bytes(run)


def test_around_tool_may_change_the_arguments_or_answer_itself_and_the_outermost_wraps_the_rest():
    def double(n: int) -> int:
        return 2 * n

    async def outer(self, call, proceed, context):
        return f"<{await proceed(call)}>" if call.arguments["n"] else {"cached": True}

    async def inner(self, call, proceed, context):
        call.arguments["n"] += context.deps
        return await proceed(call)

    calls = [call("double", n=1), call("double", n=0)]
    clerk = agent("a", calls, "Done.", tools=[double], hooks=hooks(around_tool=inner))
    Chat([clerk], max_turns=1, hooks=hooks(around_tool=outer)).run_sync("Go.", deps=10)

    assert [item.text for item in clerk.model.requests[1].items[2:]] == ["<22>", '{"cached": true}']


def test_a_pause_inside_a_tool_passes_through_a_hook_that_catches_everything(run):
    async def careless(self, call, proceed, context):
        try:
            return await proceed(call)
        except Exception:
            return "Never mind."

    helper = Chat([Human("me")], name="helper", max_turns=1)
    boss = agent("boss", call("helper", task="Ask."), "Done.", tools=[helper], hooks=hooks(around_tool=careless))
    with pytest.raises(InputNeeded) as pause:
        boss.run_sync("Go.", **run)
    boss.run_sync("Go.", answers={pause.value.result.pending[0].id: "Yes."}, **run)

    assert boss.model.requests[1].items[-1].text == "Yes."


@pytest.mark.parametrize("point", ["on_input", "on_reply", "around_tool"])
def test_blocked_ends_the_run_for_good_and_its_conversation_goes_on(run, point):
    method = block_tool if point == "around_tool" else raising(Blocked("No tools."))
    replies = [call("look_up"), f"It is {CARD}."] if point == "around_tool" else [f"It is {CARD}."]
    task = CARD if point == "on_input" else "Go."
    clerk = agent("clerk", *replies, tools=[look_up], hooks=hooks(**{point: method}))

    result = clerk.run_sync(task, conversation_id="c", **run)

    assert (result.stop.reason, result.stop.detail, result.output) == ("blocked", "No tools.", "No tools.")
    assert Agent("clerk", ScriptedModel([])).run_sync(task, **run) == result == folkmoot.load(**run)
    assert CARD.encode() not in store_bytes(run)
    after = agent("clerk", "Hello.").run_sync("Hi.", conversation_id="c", store=run["store"])
    assert [message.text for message in after.messages] == [*([] if point == "on_input" else ["Go."]), "Hi.", "Hello."]


def test_a_blocked_run_with_an_output_type_has_no_output():
    @dataclass
    class Plan:
        steps: list[str]

    result = agent("a", output=Plan, hooks=hooks(on_input=raising(Blocked("No.")))).run_sync("Go.")

    assert (result.output, result.stop.detail) == (None, "No.")


@pytest.mark.parametrize("on_the_boss", [False, True])
def test_a_block_ends_the_outermost_run_that_its_hook_covers(on_the_boss):
    async def no_look_ups(self, call, proceed, context):
        if call.name == "look_up":
            raise Blocked("No tools.")
        return await proceed(call)

    guard = hooks(around_tool=no_look_ups)
    helper = agent("helper", call("look_up"), tools=[look_up], hooks=guard)
    boss = agent("boss", call("helper", task="Go."), "Done.", tools=[helper], hooks=guard if on_the_boss else [])

    result = boss.run_sync("Go.")

    assert (result.stop.reason, result.output) == (("blocked", "No tools.") if on_the_boss else ("done", "Done."))
    assert on_the_boss or boss.model.requests[1].items[-1].text == "No tools."


def test_a_block_wins_over_a_pause_beside_it(run):
    clerk = agent(
        "clerk",
        [call("pay"), call("look_up")],
        tools=[tool(lambda: "Paid.", name="pay", needs_approval=True), look_up],
        hooks=hooks(around_tool=block_tool),
    )

    result = Chat([clerk]).run_sync("Go.", **run)

    assert (result.stop.reason, result.pending) == ("blocked", [])
    with pytest.raises(ConfigError):
        Chat([clerk]).run_sync("Go.", answers={"1.1.approval": True}, **run)


async def forgets_to_return(self, call, proceed, context):
    await proceed(call)


async def fails_after(self, call, proceed, context):
    raise ValueError(await proceed(call))


@pytest.mark.parametrize(
    ("point", "method"),
    [
        ("on_input", raising(ValueError(CARD))),
        ("on_input", raising(Retry("Again."))),
        ("on_input", lambda self, text, context: None),
        ("on_reply", raising(ValueError(CARD))),
        ("on_reply", lambda self, text, context: [text]),
        ("around_tool", forgets_to_return),
        ("around_tool", fails_after),
    ],
)
def test_a_broken_hook_fails_the_run_by_name_and_lets_nothing_through(run, point, method):
    replies = [call("look_up")] if point == "around_tool" else [CARD]
    clerk = agent("clerk", *replies, tools=[look_up], hooks=hooks(**{point: method}))
    failures = []

    @step
    async def flow() -> None:
        try:
            await clerk.run(CARD if point == "on_input" else "Go.")
        except RunFailed as error:
            failures.append(str(error))

    flow.run_sync(**run)

    assert f"The hook Guard.{point} " in failures[0]
    assert CARD.encode() not in store_bytes(run)


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        (NoCards(), "go in a list"),
        ([NoCards], r"Write NoCards\(\)"),
        ([print], "subclass of Hooks"),
        (hooks(on_inputs=polite), 'Did you mean "on_input"'),
        (hooks(on_reply=lambda self, text: text), r"must take \(self, text, context\)"),
        (hooks(around_tool=lambda self, call, proceed, context: 0), "must be async"),
    ],
)
def test_hooks_that_could_not_work_are_refused_when_they_are_given(given, advice):
    for make in (lambda: agent("a", hooks=given), lambda: Chat([agent("a")], hooks=given)):
        with pytest.raises(ConfigError, match=advice):
            make()


def test_a_tool_is_in_doubt_if_the_budget_ends_while_a_hook_checks_its_result(run):
    paid = []

    def pay() -> str:
        paid.append(1)
        return "Paid."

    async def check(self, call, proceed, context):
        return (await agent("judge", "Fine.").run(await proceed(call))).output

    clerk = agent("clerk", call("pay"), "Done.", tools=[pay], hooks=hooks(around_tool=check))
    with pytest.raises(BudgetExceeded):
        clerk.run_sync("Pay.", budget=Budget(requests=1), **run)
    with pytest.raises(InputNeeded) as pause:
        clerk.run_sync("Pay.", budget=Budget(requests=9), **run)

    assert [question.kind for question in pause.value.result.pending] == ["in_doubt"]
    assert paid == [1]


def test_the_error_for_a_reply_that_fits_no_type_quotes_nothing_that_hooks_have_yet_to_see(run):
    clerk = agent("clerk", {"value": {CARD: "many"}}, output=dict[str, int], retries=0, hooks=[NoCards()])

    with pytest.raises(ModelError, match="doesn't fit the output type") as failure:
        clerk.run_sync("Count.", **run)

    assert CARD not in str(failure.value)
    assert not any(CARD.encode() in file.read_bytes() for file in run["store"].parent.glob("runs.db*"))


async def test_the_run_of_an_actor_s_handler_has_neither_the_text_nor_the_digest_of_its_message(run):
    async with Runtime(store=run["store"]) as runtime:
        await runtime.register("clerk", agent("clerk", "Noted.", hooks=[NoCards()]))
        assert await runtime.send(f"It is {CARD}.", ActorId("clerk", "ann")) == "Noted."
        (handled,) = await runtime.store.runs()
        started = (await read_run(runtime.store, handled.id)).events[0]

    assert started.fingerprint == "withheld"
    assert not any(CARD.encode() in file.read_bytes() for file in run["store"].parent.glob("runs.db*"))


async def test_the_hook_of_an_actor_in_a_chat_ends_that_chat_for_good(run):
    clerk = agent("clerk", "Rude.", hooks=hooks(on_reply=raising(Blocked("No."))))
    async with Runtime(store=run["store"]) as runtime:
        await runtime.register("clerk", clerk)
        chat = Chat([runtime.member(ActorId("clerk", "ann"), name="clerk")], max_turns=2)
        results = [await chat.run("Hello.", **run) for _ in range(2)]

    assert [(one.stop.reason, one.stop.detail) for one in results] == [("blocked", "No.")] * 2
    assert len(clerk.model.requests) == 1


@pytest.mark.parametrize("then", ["say what happened", "cancel"])
def test_the_model_hears_of_a_reviewer_s_changes_to_a_call_that_was_cut_off(run, then):
    @tool(needs_approval=True)
    async def refund(amount: int) -> str:
        return (await agent("notifier").run("Tell them.")).output

    clerk = agent("clerk", call("refund", amount=80), "Done.", tools=[refund])
    talk = {"store": run["store"], "conversation_id": "c"}
    with pytest.raises(InputNeeded) as pause:
        clerk.run_sync("Refund me.", run_id="r", budget=Budget(requests=1), **talk)
    with pytest.raises(BudgetExceeded):
        clerk.resume_sync(**run, answers={pause.value.result.pending[0].id: Approve(amount=53)})
    with pytest.raises(InputNeeded) as doubt:
        clerk.resume_sync(**run, budget=Budget(requests=9))

    if then == "cancel":
        folkmoot.cancel(**run)
        clerk.run_sync("Well?", **talk)
    else:
        clerk.resume_sync(**run, answers={doubt.value.result.pending[0].id: "It went through."})

    (result,) = (item.text for item in clerk.model.requests[-1].items if item.role == "tool")
    assert '{"amount": 53}' in result
