"""A help desk that customers come back to. Run it twice: it remembers you.

python examples/help_desk.py
"""

import os
import re
from dataclasses import dataclass

from folkmoot import Agent, Approve, Budget, Chat, Context, Hooks, InputNeeded, stop, tool

MODEL = os.environ.get("FOLKMOOT_MODEL", "local")
REVIEW_ABOVE = 50
CARD = re.compile(r"\b(?:\d[ -]?){12,18}\d\b")


@dataclass
class Customer:
    name: str
    orders: dict[str, str]


class NoCards(Hooks):
    """Keeps card numbers out of the store, the stream, the trace and the models' prompts."""

    def on_input(self, text: str, context: Context[Customer]) -> str:
        return CARD.sub("[card]", text)

    def on_reply(self, text: str, context: Context[Customer]) -> str:
        return CARD.sub("[card]", text)

    async def around_tool(self, call, proceed, context: Context[Customer]) -> str:
        return CARD.sub("[card]", await proceed(call))


def list_orders(context: Context[Customer]) -> dict[str, str]:
    """Look up this customer's orders, and what each one cost."""
    return context.deps.orders


@tool(needs_approval=lambda arguments: arguments["amount"] > REVIEW_ABOVE, timeout=30)
def refund(order: str, amount: float, context: Context[Customer]) -> str:
    """Refund part or all of an order, in dollars."""
    if order not in context.deps.orders:
        raise LookupError(f"this customer has no order {order}")
    print(f"(Paying ${amount:g} back for {order}.)", flush=True)
    return f"Refunded ${amount:g} for order {order}."


def greeting(context: Context[Customer]) -> str:
    return f"You answer the help desk, and are speaking to {context.deps.name}. Hand off refunds and repairs."


triage = Agent("triage", MODEL, instructions=greeting, description="Greets customers and finds out what they need.")
refunds = Agent(
    "refunds",
    MODEL,
    instructions=(
        "You give refunds. Look up the order first, and never refund more than it cost. Say how much you paid."
    ),
    tools=[list_orders, refund],
)
repairs = Agent(
    "repairs",
    MODEL,
    instructions="You book repairs. Look up the order, and offer the customer Tuesday or Friday.",
    tools=[list_orders],
)
desk = Chat([triage, refunds, repairs], name="desk", speaker="handoff", until=stop.replies(), hooks=[NoCards()])


def review(prompt: str) -> bool | Approve:
    """The reviewer gives a lower amount, or "yes" or "no"."""
    answer = input(f"Reviewer: {prompt} Or give a lower amount. ").strip()
    return Approve(amount=int(answer)) if answer.isdecimal() else answer.lower() == "yes"


def answer(customer: Customer, message: str) -> str:
    options = {"store": "desk.db", "deps": customer, "budget": Budget(requests=12)}
    try:
        return desk.run_sync(message, conversation_id=customer.name, **options).output
    except InputNeeded as pause:
        result = pause.result
    while result.pending:  # in a real desk, another process answers these, perhaps days later
        answers = {question.id: review(question.prompt) for question in result.pending}
        try:
            result = desk.resume_sync(result.run_id, answers=answers, **options)
        except InputNeeded as pause:
            result = pause.result
    return result.output


if __name__ == "__main__":
    ann = Customer("Ann", {"A17": "A kettle, $80, paid with card 4111 1111 1111 1111", "A18": "A mug, $9"})
    while message := input("You: ").strip():
        print("Desk:", answer(ann, message))
