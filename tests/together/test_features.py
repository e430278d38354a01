"""Features that are tested apart elsewhere, in pairs: each pair works, or is refused clearly."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

import pytest
from pydantic import BaseModel

import folkmoot
from folkmoot import (
    Agent,
    Approve,
    Blocked,
    Budget,
    BudgetExceeded,
    Chat,
    ConfigError,
    Context,
    DeepAgent,
    Hooks,
    Human,
    InputNeeded,
    Message,
    RunFailed,
    RunLocked,
    step,
    tool,
)
from folkmoot.testing import ScriptedModel, call
from tests.conversations.test_hooks import CARD, NoCards, hooks
from tests.core.helpers import agent, watch

T = TypeVar("T")


@pytest.fixture
def store(tmp_path):
    return tmp_path / "runs.db"


def stored(store):
    return b"".join(path.read_bytes() for path in store.parent.glob("runs.db*"))


def texts(messages):
    return [message.text for message in messages]


def daily(requests):
    return Budget(requests=requests, key="customer-7", per="day")


@tool(needs_approval=True)
def refund(amount: int) -> str:
    return f"Refunded {amount} to {CARD}."


def refunding(**options):
    def reply(request):
        return request.items[-1].text if request.items[-1].role == "tool" else call("refund", amount=80)

    return Agent("clerk", ScriptedModel(reply), tools=[refund], **options)


# Hooks


def test_a_task_that_hooks_leave_empty_is_refused_unpaid_and_its_conversation_goes_on(store):
    clerk = agent("clerk", hooks=hooks(on_input=lambda self, text, context: text.replace(CARD, "")))
    with pytest.raises(RunFailed, match="left nothing of the task"):
        clerk.run_sync(f" {CARD}", store=store, conversation_id="c")
    assert not clerk.model.requests and CARD.encode() not in stored(store)

    assert texts(clerk.run_sync("Hello.", store=store, conversation_id="c").messages)[:-1] == ["Hello."]
    assert texts(clerk.run_sync("Hello.", history=[Message("user", CARD)]).messages)[:-1] == ["Hello."]


def test_a_person_s_answer_passes_the_hooks_and_may_be_sent_twice(store):
    chat = Chat([Human("ann"), agent("clerk")], max_turns=2, hooks=[NoCards()])
    with pytest.raises(InputNeeded) as pause:
        asyncio.run(chat.run("Which card?", store=store, run_id="r"))
    answers = {pause.value.result.pending[0].id: f"It is {CARD}."}

    for _ in range(2):
        assert chat.resume_sync("r", store=store, answers=answers).messages[1].text == "It is [card]."
    with pytest.raises(ConfigError, match="already has another answer"):
        chat.resume_sync("r", store=store, answers=dict.fromkeys(answers, f"It was {CARD}"))
    assert CARD.encode() not in stored(store)


def test_a_deep_agent_files_a_long_result_only_as_hooks_passed_it(tmp_path):
    def statement() -> str:
        return "Coffee. " * 100 + CARD

    model = ScriptedModel([call("statement"), "Done."])
    DeepAgent("lead", model, folder=tmp_path, tools=[statement], page_size=200, hooks=[NoCards()]).run_sync("Go.")

    (file,) = (tmp_path / "results").iterdir()
    assert file.read_text() == "Coffee. " * 100 + "[card]"
    assert file.name in model.requests[1].items[-1].text


def test_a_hook_sees_a_long_result_before_it_is_cut():
    def cards() -> str:
        return f"{CARD} " * 100

    clerk = agent("clerk", call("cards"), "Done.", tools=[cards], max_tool_result_bytes=200, hooks=[NoCards()])
    clerk.run_sync("Go.")

    result = clerk.model.requests[1].items[-1].text
    assert len(result) <= 200 and "[card]" in result and "111" not in result


def test_a_fork_of_a_guarded_message_has_its_task_as_it_passed_and_stays_under_its_key(store):
    clerk = agent("clerk", hooks=[NoCards()])
    clerk.run_sync("Hello.", store=store, conversation_id="c", budget=daily(3))
    clerk.run_sync(f"Use {CARD}.", store=store, conversation_id="c", budget=daily(3), run_id="r")

    forked = clerk.resume_sync(folkmoot.fork("r", at=0, store=store), store=store)
    with pytest.raises(BudgetExceeded, match="customer-7"):
        clerk.resume_sync(folkmoot.fork("r", at=0, store=store), store=store)

    assert texts(forked.messages)[::2] == ["Hello.", "Use [card]."]
    assert len(folkmoot.conversation("c", store=store)) == 4
    assert folkmoot.delete(store=store, conversation_id="c") == 4


def test_an_agent_in_a_hook_is_charged_to_the_key(store):
    judge = agent("judge")

    class Judged(Hooks):
        async def on_input(self, text, context):
            await judge.run(text)
            return text

    clerk = agent("clerk", hooks=[Judged()])
    clerk.run_sync("One.", store=store, conversation_id="c", budget=daily(2))
    with pytest.raises(BudgetExceeded, match="customer-7"):
        clerk.run_sync("Two.", store=store, conversation_id="c", budget=daily(2), run_id="r")
    assert (len(judge.model.requests), len(clerk.model.requests)) == (1, 1)

    # No hook has passed that task, so it was not stored.
    with pytest.raises(ConfigError, match="no stored task"):
        clerk.resume_sync("r", store=store, budget=daily(4))
    again = clerk.run_sync("Two.", store=store, conversation_id="c", budget=daily(4), run_id="r")
    assert texts(again.messages)[::2] == ["One.", "Two."]


# Batches


async def test_a_batch_blocks_pauses_and_is_deleted_item_by_item_under_a_customer_s_key(store):
    class Guard(NoCards):
        def on_input(self, text, context):
            if "password" in text:
                raise Blocked("No passwords.")
            return super().on_input(text, context)

    clerk, tasks = refunding(hooks=[Guard()]), {"a": f"Refund {CARD}.", "b": "My password is swordfish."}

    async def batch():
        items = clerk.map(tasks, batch_id="b", store=store, budget=daily(2), labels={"customer": "7"})
        return {key: result async for key, result in items}

    first = await batch()
    assert {key: result.stop.reason for key, result in first.items()} == {"a": "waiting", "b": "blocked"}
    await clerk.resume(first["a"].run_id, store=store, answers={first["a"].pending[0].id: Approve(amount=50)})
    second = await batch()
    assert "Refunded 50 to [card]." in second["a"].output and second["b"].output == "No passwords."
    assert CARD.encode() not in stored(store) and b"swordfish" not in stored(store)

    assert folkmoot.delete(store=store, labels={"customer": "7"}) == 2
    with pytest.raises(BudgetExceeded, match="customer-7"):  # deleting gives no money back
        await batch()


async def test_a_batch_takes_no_conversation(store):
    with pytest.raises(TypeError, match='"conversation_id" is not an option'):
        agent("clerk").map({"a": "Go."}, batch_id="b", store=store, conversation_id="c")


# Deleting


async def test_a_conversation_is_not_deleted_while_it_answers_and_starts_afresh_once_it_is(store):
    entered, go = asyncio.Event(), asyncio.Event()

    async def look_up() -> str:
        entered.set()
        await go.wait()
        return "Found."

    clerk = agent("clerk", "Hi.", call("look_up"), "Here.", "Who?", tools=[look_up])
    await clerk.run("I am Zebedee.", store=store, conversation_id="c")
    answering = asyncio.create_task(clerk.run("My order?", store=store, conversation_id="c"))
    await entered.wait()

    with pytest.raises(RunLocked, match="nothing was deleted"):
        await asyncio.to_thread(folkmoot.delete, store=store, conversation_id="c")
    go.set()
    assert len((await answering).messages) == 4

    assert await asyncio.to_thread(folkmoot.delete, store=store, conversation_id="c") == 2
    assert texts((await clerk.run("Me.", store=store, conversation_id="c")).messages) == ["Me.", "Who?"]
    assert b"Zebedee" not in stored(store)


async def test_deleting_the_run_that_a_conversation_waits_for_frees_it_and_its_approval_is_refused(store):
    clerk = refunding()
    with pytest.raises(InputNeeded) as pause:
        await clerk.run("Refund me.", store=store, conversation_id="c", run_id="r")

    folkmoot.delete(store=store, run_id="r")

    with pytest.raises(ConfigError, match='no run "r"'):
        await clerk.resume("r", store=store, answers={pause.value.result.pending[0].id: "yes"})
    assert len((await agent("clerk").run("Hello.", store=store, conversation_id="c")).messages) == 2


async def test_a_waiting_message_resumes_after_an_earlier_one_was_deleted(store):
    await agent("clerk").run("I am Zebedee.", store=store, conversation_id="c", run_id="first")
    clerk = refunding()
    with pytest.raises(InputNeeded) as pause:
        await clerk.run("Refund me.", store=store, conversation_id="c", run_id="r")

    folkmoot.delete(store=store, run_id="first")
    result = await clerk.resume("r", store=store, answers={pause.value.result.pending[0].id: "yes"})

    assert texts(result.messages) == ["Refund me.", f"Refunded 80 to {CARD}."]
    assert "Zebedee" not in repr(clerk.model.requests[-1])


# Deploys


async def test_a_deploy_adds_hooks_and_a_key_to_a_conversation_that_waits(store):
    with suppress(InputNeeded):
        await refunding().run("Refund me.", store=store, conversation_id="c", run_id="r")
    (question,) = folkmoot.load("r", store=store).pending

    clerk = refunding(hooks=[NoCards()], instructions="Be brief.")
    result = await clerk.resume("r", store=store, answers={question.id: "yes"}, budget=daily(1))

    assert result.output == "Refunded 80 to [card]."
    with pytest.raises(BudgetExceeded, match="customer-7"):
        await clerk.run("Thanks.", store=store, conversation_id="c", budget=daily(1))


# Deps


async def test_a_function_that_trips_over_missing_deps_is_named_with_the_cause():
    def my_loans(context: Context) -> list[str]:
        return context.deps.loans

    clerk = agent("clerk", call("my_loans"), "Sorry.", tools=[my_loans])
    _, events = await watch(clerk)

    (notice,) = [event for event in events if event.kind == "notice"]
    assert notice.text.startswith("my_loans failed on None, and this run has no deps.")


# Subclasses


@dataclass
class Entry:
    text: str


@dataclass
class Quote(Entry):
    source: str


class Page(BaseModel, Generic[T]):
    items: list[T]


def test_a_step_or_a_function_member_may_not_return_a_subclass_that_would_come_back_as_its_base():
    @step
    def collect() -> dict[str, list[Entry]]:
        return {"found": [Entry("a"), Quote("b", "Ann")]}

    def cite(messages) -> Entry:
        return Quote("b", "Ann")

    with pytest.raises(RunFailed, match=r'collect returned a Quote.* as in "Quote \| Entry"'):
        collect.run_sync()
    with pytest.raises(RunFailed, match="cite returned a Quote"):
        Chat([cite, agent("clerk")], max_turns=2).run_sync("Go.")


def test_a_subclass_that_the_annotation_names_comes_back_as_it_went_in(store):
    @step
    def collect() -> tuple[list[Quote | Entry], Page]:
        return [Entry("a"), Quote("b", "Ann")], Page[int](items=[1])

    for _ in range(2):
        entries, page = collect.run_sync(store=store, run_id="r").output
        assert (entries, page.items) == ([Entry("a"), Quote("b", "Ann")], [1])
