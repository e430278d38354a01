import asyncio
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from folkmoot import Agent, Chat, Human, Memory, speakers, step, stop, tool
from folkmoot.testing import call
from tests.durability.budgets import stays_in_budget
from tests.durability.crashes import World, crash_after_every_append
from tests.support.postgres import postgres, postgres_url  # noqa: F401


@dataclass
class Verdict:
    fine: bool


def after_tools(*calls, then):
    return lambda request: then if request.items[-1].role == "tool" else list(calls)


def numbered(name):
    return lambda request: f"{name} speaks after {len(request.items)} items. 你好 🙂"


async def everything(world, **options):
    """Tools, a delegation, a nested chat, parallel branches, an approval and a person."""

    def charge(amount: int) -> str:
        world.did(f"charge {amount}")
        return "charged"

    @tool(retry_safe=True)
    async def look_up(what: str) -> str:
        world.did(f"look up {what}")
        return what.upper()

    @tool(needs_approval=True)
    def refund() -> str:
        world.did("refund")
        return "refunded"

    expert = Agent("expert", world.model(numbered("expert")))
    calls = call("charge", amount=5), call("look_up", what="fares"), call("expert", task="Advise.")
    clerk = Agent("clerk", world.model(after_tools(*calls, then="Booked.")), tools=[charge, look_up, expert])
    auditor = Agent("auditor", world.model(after_tools(call("refund"), then="Refunded.")), tools=[refund])
    judge = Agent("judge", world.model('{"fine": true}'), output=Verdict)
    office = Chat([auditor, judge], name="office", max_turns=2)
    chat = Chat([clerk, Human("boss"), office], max_turns=3)

    async def branch(topic):
        first = await expert.run(f"Research {topic}.")
        return (await expert.run(f"Condense {topic}: {first.output}")).output

    @step
    async def research(topic: str) -> str:
        return await branch(topic)

    @step
    async def flow() -> list[str]:
        notes = await asyncio.gather(research("trains"), research("boats"), expert.run("Third."))
        booked = await chat.run(f"Book it. {notes[0]} {notes[1]}")
        return [*notes[:2], booked.messages[-1].text]

    return await flow.run(**options)


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def store(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return tmp_path / "runs.db" if request.param == "sqlite" else None


async def test_a_run_survives_a_crash_after_every_append(store):
    result = await crash_after_every_append(everything, store, unsafe_tools=["charge", "refund"])

    assert [message.speaker for message in result.messages[-3:]] == ["clerk", "boss", "office"]
    assert result.output[-1] == '{"fine": true}'


def team(world, reply=numbered):
    return [Agent(name, world.model(reply(name))) for name in ("ann", "bob", "cy")]


async def auto(world, **options):
    selector = world.model(lambda request: "bob" if "cy:" in request.items[0].text else "cy")
    return await Chat(team(world), speaker=speakers.auto(selector), max_turns=4).run("Go.", **options)


async def nominate(world, **options):
    members = team(world, lambda name: lambda request: f"{name} here.\nNEXT: {'cy' if name == 'ann' else 'ann'}")
    return await Chat(members, speaker="nominate", max_turns=4).run("Go.", **options)


async def manual(world, **options):
    return await Chat(team(world), speaker="manual", max_turns=3).run("Go.", **options)


async def drafts(world, **options):
    def reply(name):
        return lambda request: "Lyon" if name == "ann" and len(request.items) == 1 else "Paris"

    return await Chat(team(world, reply), opening="parallel", until=stop.consensus("text")).run("Go.", **options)


async def votes(world, **options):
    members = team(world, lambda name: lambda request: f"{name} has a view.\nVOTE: agree")
    return await Chat(members, until=stop.consensus()).run("Go.", **options)


async def stall(world, **options):
    return await Chat(team(world, lambda name: "Thank you!"), until=stop.stalled()).run("Go.", **options)


async def supervised(world, **options):
    def decide(request):
        todo = [["ann", "bob"], ["cy"], []][len(request.items) // 2]
        orders = [{"member": name, "instruction": "Do your part."} for name in todo]
        return json.dumps(
            {"plan": todo, "progress": True, "assignments": orders, "answer": "" if todo else "All done."}
        )

    return await Chat(team(world), speaker=speakers.supervisor(world.model(decide))).run("Go.", **options)


async def remembering(world, **options):
    scribe = Agent("scribe", world.model(after_tools(call("remember", fact="No beef."), then="Noted.")))
    cook = Agent("cook", world.model(lambda request: f"Beef is off: {'No beef.' in request.instructions}"))
    memory = Memory(name=options.get("run_id", "menu"), writers=["scribe"])
    return await Chat([scribe, cook], memory=memory, max_turns=2).run("Go.", **options)


async def summarised(world, **options):
    model = world.model(lambda request: "In short." if "Condense" in request.instructions else "Word. " * 60)
    model.context_window = 1600
    talkers = [Agent(name, model, overflow="summarize") for name in ("ann", "bob")]
    return await Chat(talkers, max_turns=12).run("Go.", **options)


MODES = [auto, nominate, manual, drafts, votes, stall, supervised, remembering, summarised]


@pytest.mark.parametrize("mode", MODES)
async def test_every_kind_of_chat_survives_a_crash_after_every_append(mode):
    result = await crash_after_every_append(mode, answer=lambda question: question.options[-1])

    assert len(result.messages) > 2


@pytest.mark.parametrize("mode", [everything, *(mode for mode in MODES if mode is not manual)])
async def test_every_kind_of_chat_stays_in_budget(mode):
    await stays_in_budget(mode)


KILLED = """
import asyncio, os, sys
from tests.durability import crashes, test_crashes

class Doomed(crashes.World):
    def model(self, answer, **settings):
        def dying(request):
            if self.requests == 3:
                os.kill(os.getpid(), 9)
            return answer(request) if callable(answer) else answer

        return super().model(dying, **settings)

asyncio.run(getattr(test_crashes, sys.argv[1])(Doomed(), store=sys.argv[2], run_id="r"))
"""


@pytest.mark.parametrize("mode", [mode for mode in MODES if mode is not manual])
async def test_every_kind_of_chat_resumes_after_a_real_kill(mode, tmp_path):
    store, calm, after = tmp_path / "runs.db", World(), World()
    expected = await mode(calm, store=tmp_path / "calm.db", run_id="r")

    killed = subprocess.run([sys.executable, "-c", KILLED, mode.__name__, store], cwd=Path(__file__).parents[2])
    result = await mode(after, store=store, run_id="r")

    assert (killed.returncode, result.messages, result.stop) == (-9, expected.messages, expected.stop)
    assert 3 + after.requests == calm.requests + 1 == result.usage.requests
