"""Ten kinds of team each pause at four points, and then their prompts, tools, members and model all change."""

import asyncio
from collections import Counter
from dataclasses import dataclass

import pytest

import folkmoot
from folkmoot import END, Agent, Chat, DeepAgent, Graph, InputNeeded, ReplayMismatch, speakers, step, stop, tool
from folkmoot.testing import ScriptedModel, call

PAYMENTS = ["1", "2", "3", "4"]


class Release:
    """One version of a program's parts. `calls` and `paid` are the world's, and outlast it."""

    def __init__(self, version, calls, paid, folder):
        self.version, self.calls, self.paid, self.folder = version, calls, paid, folder
        self.instructions = f"You are in version {version}."
        self.requests = []

    def model(self, name, reply):
        """`reply` is text, or a function of how often this model has been called before."""

        def answer(request):
            self.calls[name] += 1
            self.requests.append(request)
            return reply(self.calls[name] - 1) if callable(reply) else reply

        return ScriptedModel(answer, name=f"model-{self.version}")

    def tools(self):
        def pay(invoice: str) -> str:
            self.paid.append(invoice)
            return "Paid."

        def refund(invoice: str) -> str:
            """Undo a payment."""
            raise AssertionError

        paying = tool(needs_approval=True, description=f"Pay an invoice, in version {self.version}.")(pay)
        return [paying] if self.version == 1 else [refund, paying]

    def agent(self, name, reply, **settings):
        return Agent(name, self.model(name, reply), instructions=self.instructions, description=name, **settings)

    def payer(self, *after_each):
        """It makes the four payments, and gives these replies after each."""
        script = [reply for invoice in PAYMENTS for reply in (call("pay", invoice=invoice), *after_each)]
        return self.agent("payer", [*script, "Finished."].__getitem__, tools=self.tools())

    def newcomers(self):
        return [] if self.version == 1 else [self.agent("newcomer", "Hello.")]

    def chat(self, *members, **settings):
        """It ends with the turn of the last payment."""
        has_paid_all = stop.when(lambda messages: sum(message.speaker == "payer" for message in messages) == 4)
        return Chat([*members, *self.newcomers()], until=has_paid_all, **settings)


def agent(release):
    return release.payer()


def delegation(release):
    script = [*(call("payer", task="Pay the next.") for _ in PAYMENTS), "Finished."]
    return release.agent("boss", script.__getitem__, tools=[release.payer("Paid."), *release.newcomers()])


def deep_agent(release):
    script = [*(call("pay", invoice=invoice) for invoice in PAYMENTS), "Finished."]
    settings = {"instructions": release.instructions, "tools": release.tools(), "subagents": release.newcomers()}
    return DeepAgent("payer", release.model("payer", script.__getitem__), folder=release.folder, **settings)


def round_robin(release):
    return release.chat(release.agent("checker", "Next."), release.payer("Paid."))


def auto(release):
    chair = release.model("chair", lambda picks: {"next": ["checker", "payer"][picks % 2]})
    return release.chat(release.agent("checker", "Next."), release.payer("Paid."), speaker=speakers.auto(chair))


def nominate(release):
    members = release.agent("checker", "Next.\nNEXT: payer"), release.payer("Paid.\nNEXT: checker")
    return release.chat(*members, speaker="nominate")


def handoff(release):
    members = release.agent("checker", call("hand_off_to_payer")), release.payer(call("hand_off_to_checker"))
    return release.chat(*members, speaker="handoff")


def supervisor(release):
    def orders(turn):
        assignment = {"member": ["checker", "payer"][turn % 2], "instruction": "Go on."}
        return {"plan": ["Pay"], "progress": True, "assignments": [assignment], "answer": ""}

    boss = speakers.supervisor(release.model("boss", orders))
    return release.chat(release.agent("checker", "Next."), release.payer("Paid."), speaker=boss)


@dataclass
class Books:
    note: str = ""
    rounds: int = 0


def graph(release):
    nodes = {
        "pay": Graph.ask(release.payer("Paid."), "Pay number {rounds}.", into="note"),
        "check": Graph.ask(
            Chat([release.agent("checker", "Next."), *release.newcomers()], max_turns=1), "{note}", into="note"
        ),
        "count": lambda books: {"rounds": books.rounds + 1},
    }
    return Graph(Books, nodes, {"pay": "check", "check": "count", "count": {END: lambda b: b.rounds == 4, "pay": True}})


def parallel_branches(release):
    payer = release.payer("Paid.")
    checkers = Chat([release.agent("checker", "Next."), *release.newcomers()], max_turns=1)

    async def pay_all():
        return [(await payer.run(f"Pay {invoice}.")).output for invoice in PAYMENTS]

    @step
    async def flow(task: str) -> list[str]:
        paid, *_ = await asyncio.gather(pay_all(), *(checkers.run(f"Check {invoice}.") for invoice in PAYMENTS))
        return paid

    return flow


# Each team, and the calls that it needs in all. A newcomer's are on top of these.
TEAMS = {
    agent: {"payer": 5},
    delegation: {"boss": 5, "payer": 8},
    deep_agent: {"payer": 5},
    round_robin: {"checker": 4, "payer": 8},
    auto: {"chair": 8, "checker": 4, "payer": 8},
    nominate: {"checker": 4, "payer": 8},
    handoff: {"checker": 4, "payer": 8},
    supervisor: {"boss": 8, "checker": 4, "payer": 8},
    graph: {"checker": 4, "payer": 8},
    parallel_branches: {"checker": 4, "payer": 8},
}


async def pauses(work):
    with pytest.raises(InputNeeded) as pause:
        await work
    return {question.id: "yes" for question in pause.value.result.pending}


@pytest.mark.parametrize("approved", range(len(PAYMENTS)))
@pytest.mark.parametrize("team", TEAMS)
async def test_a_paused_run_finishes_after_everything_about_its_team_has_changed(team, approved, tmp_path):
    calls, paid, store = Counter(), [], tmp_path / "runs.db"
    old, new = (Release(version, calls, paid, tmp_path / "work") for version in (1, 2))
    task = Books() if team is graph else "Pay the invoices."

    def run(release, **options):
        return team(release).run(task, store=store, run_id="r", **options)

    def resume(answers):
        if team is parallel_branches:  # a step's arguments aren't stored
            return run(new, answers=answers, on_change="continue")
        return team(new).resume("r", store=store, answers=answers)

    answers = await pauses(run(old))
    for _ in range(approved):
        answers = await pauses(run(old, answers=answers))
    before = folkmoot.load("r", store=store)

    with pytest.raises(ReplayMismatch):
        await run(new, answers=answers)
    assert folkmoot.load("r", store=store) == before and not new.requests

    for _ in PAYMENTS[approved + 1 :]:
        answers = await pauses(resume(answers))
    result = await resume(answers)

    assert (result.stop.reason, paid) == ("done", PAYMENTS)
    assert result.usage.requests == calls.total()
    assert calls.pop("newcomer", 0) == sum(message.speaker == "newcomer" for message in result.messages)
    assert calls == TEAMS[team]
    if team is not parallel_branches:  # whose messages are listed by branch
        assert result.messages[: len(before.messages)] == before.messages
    assert result.usage.by_model["model-2"].requests == len(new.requests) > 0
    assert any(new.instructions in request.instructions for request in new.requests)
    assert not any(old.instructions in request.instructions for request in new.requests)
