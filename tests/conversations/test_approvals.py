import asyncio
import threading

import pytest

import folkmoot
from folkmoot import (
    Agent,
    Approve,
    Budget,
    BudgetExceeded,
    Chat,
    ConfigError,
    Context,
    Human,
    InputNeeded,
    ReplayMismatch,
    RunFailed,
    step,
    tool,
)
from folkmoot.run.manage import on_store, read_run
from folkmoot.testing import ScriptedModel, call
from tests.core.helpers import agent


@pytest.fixture
def store(tmp_path):
    return tmp_path / "runs.db"


@pytest.fixture
def paid():
    return []


@pytest.fixture
def refund(paid):
    @tool(needs_approval=True)
    def refund(order: str, amount: int) -> str:
        paid.append((order, amount))
        return f"Refunded {amount}."

    return refund


def clerk_with(*tools, calls=None, **settings):
    calls = calls or call("refund", order="A17", amount=80)
    return Agent("clerk", ScriptedModel(lambda r: calls if len(r.items) == 1 else "Done."), tools=tools, **settings)


def paused(clerk, store, **options):
    with pytest.raises(InputNeeded) as pause:
        clerk.run_sync("Go.", store=store, run_id="r", **options)
    return pause.value.result.pending


def as_stored(store):
    log = on_store(store, lambda opened: read_run(opened, "r"))
    return log.info.status, log.events


@pytest.mark.parametrize("answer", [Approve(amount=50), {"approve": {"amount": 50}}, '{"approve": {"amount": 50}}'])
def test_a_reviewer_can_change_the_arguments_and_the_model_is_told(store, refund, paid, answer):
    (question,) = paused(clerk := clerk_with(refund), store)
    assert question.arguments == {"order": "A17", "amount": 80}
    assert {question} == set(folkmoot.load("r", store=store).pending)

    for _ in range(2):
        clerk.resume_sync("r", store=store, answers={question.id: answer})

    told = clerk.model.requests[-1].items[-1].text
    assert (paid, '"amount": 50' in told, told.endswith("Refunded 50.")) == ([("A17", 50)], True, True)
    with pytest.raises(ConfigError, match="already has another answer"):
        clerk.resume_sync("r", store=store, answers={question.id: Approve(amount=60)})


@pytest.mark.parametrize("changes", [{"amount": "a lot"}, {"amuont": 5}, {"amount": object()}])
def test_changes_that_do_not_fit_are_refused_and_the_question_stays_open(store, refund, paid, changes):
    (question,) = paused(clerk := clerk_with(refund), store)
    before = as_stored(store)

    with pytest.raises(ConfigError, match=next(iter(changes))):
        clerk.resume_sync("r", store=store, answers={question.id: Approve(**changes)})

    assert (as_stored(store), paid) == (before, [])
    clerk.resume_sync("r", store=store, answers={question.id: Approve()})
    assert (paid, clerk.model.requests[-1].items[-1].text) == ([("A17", 80)], "Refunded 80.")


def test_one_bad_answer_of_two_records_neither(store, refund, paid):
    clerk = clerk_with(refund, calls=[call("refund", order=order, amount=80) for order in "AB"])
    first, second = paused(clerk, store)

    with pytest.raises(ConfigError):
        clerk.resume_sync("r", store=store, answers={first.id: True, second.id: Approve(amount="x")})

    assert (paid, folkmoot.load("r", store=store).pending) == ([], [first, second])


def test_only_a_tool_s_approval_takes_changes(store):
    (question,) = paused(chat := Chat([Human("me")]), store)

    with pytest.raises(ConfigError, match="no tool call"):
        chat.resume_sync("r", store=store, answers={question.id: Approve(amount=1)})


def test_a_function_decides_which_calls_need_approval_from_checked_arguments(store, paid):
    @tool(needs_approval=lambda arguments: arguments["amount"] > 50)
    def refund(amount: int = 60) -> None:
        paid.append(amount)

    questions = paused(clerk_with(refund, calls=[call("refund", amount="20"), call("refund")]), store)

    assert (paid, [question.arguments for question in questions]) == ([20], [{}])


def test_if_that_function_fails_the_tool_does_not_run(paid):
    @tool(needs_approval=lambda arguments: arguments["sum"] > 50)
    def refund(order: str, amount: int) -> None:
        paid.append(amount)

    with pytest.raises(RunFailed, match=r"needs_approval of .refund. .*KeyError"):
        clerk_with(refund).run_sync("Go.")
    assert not paid


@pytest.mark.parametrize("is_async", [False, True])
def test_a_tool_past_its_time_out_gives_the_model_an_error(is_async):
    release = threading.Event()

    async def wait_async() -> None:
        await asyncio.Event().wait()

    slow = tool(wait_async if is_async else lambda: release.wait(), name="slow", timeout=0.02)
    (clerk := clerk_with(slow, calls=call("slow"))).run_sync("Go.")
    release.set()

    result = clerk.model.requests[-1].items[-1]
    assert (result.is_error, "0.02 seconds" in result.text, "may" in result.text) == (True, True, True)
    with pytest.raises(ConfigError, match="timeout"):
        tool(wait_async, timeout=0)


def test_cancelling_a_waiting_run_withdraws_its_questions_until_it_is_resumed(store, refund, paid):
    (question,) = paused(clerk := clerk_with(refund), store)

    assert folkmoot.cancel("r", store=store) is False
    cancelled = folkmoot.load("r", store=store)
    assert (cancelled.stop.reason, cancelled.pending, as_stored(store)[0]) == ("cancelled", [], "cancelled")
    with pytest.raises(ConfigError, match="withdrawn"):
        clerk.resume_sync("r", store=store, answers={question.id: True})

    assert (paused(clerk, store), paid) == ([question], [])
    clerk.resume_sync("r", store=store, answers={question.id: True})
    assert paid == [("A17", 80)]


def test_an_approval_covers_one_entry_of_a_tool_that_a_budget_cut_short(store, paid):
    writer = agent("writer")

    @tool(needs_approval=True)
    async def refund(order: str, amount: int) -> str:
        paid.append(amount)
        return (await writer.run("Write a receipt.")).output

    (question,) = paused(clerk := clerk_with(refund), store, budget=Budget(requests=1))
    with pytest.raises(BudgetExceeded):
        clerk.resume_sync("r", store=store, answers={question.id: True})
    for _ in range(3):
        (doubt,) = paused(clerk, store, budget=Budget(requests=9))

    clerk.resume_sync("r", store=store, answers={doubt.id: "It was paid."})
    assert (doubt.kind, paid) == ("in_doubt", [80])


def test_an_approval_is_not_spent_on_a_run_that_lacks_its_deps(store, paid):
    @tool(needs_approval=True)
    def refund(order: str, amount: int, context: Context[str]) -> None:
        paid.append(context.deps.upper())

    (question,) = paused(clerk := clerk_with(refund), store, deps="ann")
    before = as_stored(store)

    with pytest.raises(ConfigError, match="with deps="):
        clerk.resume_sync("r", store=store, answers={question.id: True})

    assert as_stored(store) == before
    clerk.resume_sync("r", store=store, answers={question.id: True}, deps="ann")
    assert paid == ["ANN"]


def test_a_call_whose_tool_is_gone_or_changed_can_only_be_declined(store, refund):
    (question,) = paused(clerk_with(refund), store)
    before = as_stored(store)

    for tools, cause in [((), "no longer has that tool"), ([tool(lambda cents: 0, name="refund")], "don't fit")]:
        with pytest.raises(ReplayMismatch, match=cause):
            clerk_with(*tools).resume_sync("r", store=store, answers={question.id: True})
        assert as_stored(store) == before

    assert clerk_with().resume_sync("r", store=store, answers={question.id: False}).output == "Done."


def test_a_question_that_was_asked_is_answered_though_the_tool_no_longer_needs_it(store, refund, paid):
    (question,) = paused(clerk_with(refund), store)

    assert paused(clerk_with(tool(refund.__wrapped__)), store, on_change="continue") == [question]
    assert not paid


@pytest.mark.parametrize("as_step", [False, True])
async def test_a_sync_call_that_outlived_a_cancel_is_awaited_and_not_made_again(store, paid, as_step):
    begun, release = threading.Event(), threading.Event()

    def refund(order: str, amount: int) -> str:
        begun.set()
        release.wait()
        paid.append(amount)
        return "Paid."

    def start():
        run = {"store": store, "run_id": "r"}
        return asyncio.create_task(
            step(refund).run("A", 80, **run) if as_step else clerk_with(refund).run("Go.", **run)
        )

    first = start()
    await asyncio.to_thread(begun.wait)
    first.cancel()
    await asyncio.wait([first])
    second = start()
    await asyncio.sleep(0.05)
    release.set()

    assert ((await second).stop.reason, paid) == ("done", [80])


async def test_another_process_is_told_that_such_a_tool_may_still_be_running(store, monkeypatch):
    begun, release = threading.Event(), threading.Event()
    clerk = clerk_with(tool(lambda order, amount: (begun.set(), release.wait()), name="refund"))
    task = asyncio.create_task(clerk.run("Go.", store=store, run_id="r"))
    await asyncio.to_thread(begun.wait)
    task.cancel()
    await asyncio.wait([task])
    monkeypatch.setattr("folkmoot.run.threads._left", {})

    (doubt,) = paused(clerk, store)
    release.set()
    assert "may be still running in process" in doubt.prompt


def test_a_fork_says_which_effects_it_would_repeat(store, refund, caplog):
    (question,) = paused(clerk := clerk_with(refund), store)
    clerk.resume_sync("r", store=store, answers={question.id: True})

    with pytest.raises(ReplayMismatch, match=r"Changed: its instructions.*may run these again: refund\."):
        clerk_with(refund, instructions="New.").run_sync("Go.", store=store, run_id="r")
    folkmoot.fork("r", at=0, store=store)
    assert "has already run: refund." in caplog.text


def test_a_change_is_noticed_once_and_then_stops_nothing(store, refund):
    paused(clerk_with(refund), store)
    for instructions in ("Second.", "Second.", "Third."):
        paused(clerk_with(refund, instructions=instructions), store, on_change="continue")
    paused(clerk_with(refund, instructions="Third."), store)

    events = as_stored(store)[1]
    assert [event.code for event in events if event.kind == "notice"] == ["changed", "changed"]
    assert [event.instructions for event in events if event.kind == "setup"] == ["", "Second.", "Third."]


def test_an_old_token_count_does_not_bound_a_changed_prompt(store, refund):
    (question,) = paused(clerk_with(refund), store)
    longer = clerk_with(refund, instructions="Be careful. " * 2000)

    with pytest.raises(BudgetExceeded):
        longer.resume_sync("r", store=store, answers={question.id: True}, budget=Budget(tokens=3000))
    assert not longer.model.requests


def test_a_step_that_takes_a_newer_option_s_name_gets_it(store):
    @step
    def named(on_change: str) -> str:
        return on_change

    @step
    def loose(**options: str) -> list[str]:
        return sorted(options)

    assert named.run_sync(on_change="mine").output == "mine"
    assert loose.run_sync(on_change="a", conversation_id="b", store=store).output == ["conversation_id", "on_change"]
