"""A team for each pattern, written as a user would. How to vote, nominate or hand off is left to folkmoot's words."""

import runpy
from dataclasses import dataclass
from types import SimpleNamespace

from benchmarks.real import ROOT
from folkmoot import Agent, Chat, stop

# The `deps` of every run. Only the help desk reads it.
CUSTOMER = SimpleNamespace(
    name="Ann", orders={"A17": "A kettle, $19", "B22": "A lamp, $24", "C31": "A toaster, $45", "D48": "A fan, $31"}
)


@dataclass
class Solution:
    working: str
    answer: int


@dataclass
class Booking:
    guest: str
    people: int
    outdoors: bool


def _agent(name, model, instructions, description=None, **options):
    return Agent(name, model, instructions=f"{instructions} Use one sentence.", description=description, **options)


def _experts(model):
    return [
        _agent("stock", model, "In stock: 37 kettles, 12 lamps, 58 toasters, 76 fans.", "Knows what is in stock."),
        _agent("pricing", model, "Prices: kettle $19, lamp $24, toaster $45, fan $31.", "Knows the prices."),
    ]


def _office(model):
    writer = _agent("writer", model, "Write the note from the others' facts.", "Writes the note, given the facts.")
    return [*_experts(model), writer]


def stop_word(model, task):
    writer = _agent("writer", model, "Write the slogan.")
    critic = _agent("critic", model, "If the slogan has the word that was asked for, approve it. If not, say so.")
    return Chat([writer, critic], until=stop.says("APPROVED", by="critic"), answer_by="writer", max_turns=6)


def auto(model, task):
    return Chat(_office(model), speaker="auto", until=stop.says("TERMINATE", by="writer"), max_turns=5)


def nominate(model, task):
    until = stop.says("TERMINATE", by="writer")
    return Chat(_office(model), speaker="nominate", first=task.needs[0], until=until, max_turns=5)


def supervisor(model, task):
    return Chat(_office(model), speaker="supervisor", max_turns=5)


def hand_off(model, task):
    desks = [
        _agent("billing", model, "Refunds take 6 days. Invoices go out on day 14. The late fee is $8.", "Payments."),
        _agent("support", model, "For error E4, reinstall the app. For a lost password, reset it.", "App trouble."),
        _agent("shipping", model, "Postline delivers our parcels, in 3 days.", "Deliveries."),
    ]
    triage = Agent("triage", model, instructions="Pass the customer to the right colleague.")
    return Chat([triage, *desks], speaker="handoff", until=stop.replies(), max_turns=4)


def help_desk(model, task):
    """The example itself, with its hooks, tools and instructions, on this model."""
    desk = runpy.run_path(str(ROOT / "examples/help_desk.py"))["desk"]
    for member in desk.members.values():
        member.model = model
    return desk


def vote(model, task):
    members = [_agent(name, model, "Help the group to choose.") for name in ("ada", "ben", "cy")]
    return Chat(members, until=stop.consensus(), max_rounds=2)


def key(model, task):
    solvers = [
        Agent(name, model, instructions="Work it out briefly.", output=Solution) for name in ("ada", "ben", "cy")
    ]
    return Chat(solvers, opening="parallel", until=stop.consensus(key="answer"), max_rounds=2)


def delegation(model, task):
    return _agent("clerk", model, "Ask your colleagues for the facts, then write the note.", tools=_experts(model))


def typed(model, task):
    return Agent("host", model, instructions="Take down the booking.", output=Booking)
