"""A kettle shop's support desk, and a store with a month of its work: conversations, a batch and keyed budgets."""

import random
import time
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from unittest.mock import patch

from folkmoot import Agent, Budget, Chat, InputNeeded, RunFailed, stop, tool
from folkmoot.errors import ModelError
from folkmoot.testing import ScriptedModel, call
from tests.viewer.browsing import in_a_thread

LEAK = "My kettle leaks from the base. Order 1042."
REPAIR = "Can it be repaired?"
REFUND = "I'd rather have my money back."
_OFFER = """Sorry about that. Order **1042** is a *Brook 1.7 l*, bought on 3 March, so it is under warranty.

| Choice | Takes | Costs you |
|---|---|---|
| Repair | 5 days | Nothing |
| Refund of $49 | 2 days | Nothing |

Please unplug it until then."""
_ANSWERS = {
    "How do I descale it?": "Boil equal parts of water and white vinegar, leave it for an hour, and rinse twice.",
    "Do you ship to Norway?": "We do. It takes four to six working days, and costs $12.",
    "Wo bleibt meine Bestellung?": "Sie wurde gestern verschickt und kommt voraussichtlich am Freitag an.",
    "The lid won't close.": "Check the hinge for scale. If it is clean, I can send you a new lid.",
    REPAIR: "Yes. We replace the seal, and a courier can collect it on **Friday** between 9 and 12.",
}


@tool
def find_order(number: int) -> str:
    """Look up an order by its number."""
    return f"Order {number}: Brook 1.7 l, $49, bought on 3 March."


@tool(needs_approval=True)
def refund(order: int, amount: float, reason: str) -> str:
    """Pay money back to the card that an order was paid with."""
    return f"Paid ${amount:.2f} back on order {order}."


class _Billed(ScriptedModel):
    """It counts a few thousand tokens of input more, as a real team's long instructions would."""

    async def complete(self, request, on_text=None):
        reply = await super().complete(request, on_text)
        return replace(reply, tokens=reply.tokens._replace(input=reply.tokens.input + 2400))


def _advise(request):
    last = request.items[-1]
    if last.role == "tool":
        return _OFFER if last.call.name == "find_order" else f"{last.text} It should arrive in two days."
    if LEAK in last.text:
        return call("find_order", number=1042)
    if REFUND in last.text:
        return call("refund", order=1042, amount=49, reason="Leaks, under warranty")
    return next((answer for asked, answer in _ANSWERS.items() if asked in last.text), "I'll look into that.")


def _grade(request):
    return ModelError("The provider is overloaded.", "bad-request") if "7" in request.items[-1].text else "Positive."


def support(instructions="You help the customers of a kettle shop.\nLook up an order before you promise anything."):
    model = _Billed(_advise, name="large", price=(5, 25))
    return Agent("support", model, instructions=instructions, tools=[find_order, refund])


def newsletter():
    writer = Agent("writer", _Billed(lambda _: "Tea tastes better at 80 °C.", name="large", price=(5, 25)))
    editor = Agent("editor", _Billed(lambda _: "Good. APPROVED", name="small", price=(1, 4)))
    return Chat([writer, editor], name="newsletter", until=stop.says("APPROVED"))


async def work_a_month(store, busiest_day=4):
    """Runs on each day of this month so far. The last conversation, "leak", waits for a refund to be approved."""
    chance, today, clock = random.Random(3), datetime.now(UTC).day, time.time
    for days_ago in reversed(range(today)):
        with patch("time.time", lambda ago=days_ago: clock() - ago * 86400):
            for number in range(chance.randint(1, busiest_day)):
                customer = chance.choice(["acme", "birch-cafe", "nordlys"])
                await _ask(store, chance.choice(list(_ANSWERS)), f"c{days_ago}-{number}", customer)
            if days_ago % 7 == 2:
                await newsletter().run("Write this week's tip.", store=store)
    grader = Agent("grader", _Billed(_grade, name="small", price=(1, 4)))
    reviews = {number: f"Review {number}: a fine kettle." for number in range(12)}
    async for _ in grader.map(reviews, batch_id="reviews", store=store):
        pass
    for message in (LEAK, REPAIR, REFUND):
        await _ask(store, message, "leak", "birch-cafe")


async def _ask(store, message, conversation_id, customer):
    budgets = [Budget(usd=0.25, key=customer, per="day"), Budget(usd=5, key="support", per="month")]
    options = {"conversation_id": conversation_id, "labels": {"customer": customer}, "budget": budgets}
    with suppress(InputNeeded, RunFailed):
        await support().run(message, store=store, **options)


def fill(store, **options):
    in_a_thread(work_a_month(store, **options))
