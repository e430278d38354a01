"""Every rung survives a crash at any point, and keeps to any budget."""

import asyncio
import operator
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import pytest

from folkmoot import END, Agent, Chat, CodeRunner, DeepAgent, Graph, Sandbox, step, stop, tool
from folkmoot.testing import call
from tests.durability.budgets import stays_in_budget
from tests.durability.crashes import crash_after_every_append


@pytest.fixture(autouse=True)
def _folders_go_under_tmp_path(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def folder_of(world):
    """A folder that outlives a crash, as the world does."""
    if not hasattr(world, "folder"):
        world.folder = Path(tempfile.mkdtemp())
    return world.folder


def in_order(*replies):
    """A script that finds its place from the request, so that it can be built again after a crash."""
    return lambda request: replies[sum(item.role == "assistant" for item in request.items)]


def echo(request):
    return f"<{request.items[-1].text}>"


def results(request):
    return " ".join(item.text for item in request.items if item.role == "tool")


def then_results(calls):
    return lambda request: results(request) or calls


async def delegation(world, **options):
    worker = Agent("worker", world.model(echo))
    panel = Chat([worker, Agent("judge", world.model("Fair."))], name="panel", max_turns=2)

    @tool(retry_safe=True)
    async def ask_twice(task: str) -> str:
        return (await worker.run((await worker.run(task)).output)).output

    calls = [call("worker", task="一"), call("worker", task="一"), call("panel", task="b"), call("ask_twice", task="c")]
    return await Agent("lead", world.model(then_results(calls)), tools=[worker, panel, ask_twice]).run("Go.", **options)


@dataclass
class Found:
    words: list[str]


async def hand_off_in_code(world, **options):
    finder = Agent("finder", world.model(Found(["a", "🙂"])), output=Found | None)
    counter = Agent("counter", world.model(lambda request: str(len(request.items[0].text))))

    @step
    async def book(word: str) -> str:
        world.did(f"book {word}")
        return word

    @step
    async def flow() -> list[str]:
        found = await finder.run("Find.")
        if not isinstance(found.output, Found):
            return []
        await asyncio.gather(*(counter.run(word, history=found.messages) for word in found.output.words))
        return [await book(word) for word in found.output.words]

    return await flow.run(**options)


async def hand_off_by_a_model(world, **options):
    def charge() -> str:
        world.did("charge")
        return "Charged."

    desk = world.model(in_order([call("charge"), call("hand_off_to_校对"), call("hand_off_to_idle")], "Fixed. DONE"))
    members = [
        Agent("desk", desk, tools=[charge]),
        Agent("idle", world.model("Not me.")),
        Agent("校对", world.model(call("hand_off_to_desk", message="Checked."))),
    ]
    return await Chat(members, speaker="handoff", first="desk", until=stop.says("DONE")).run("Go.", **options)


@dataclass
class State:
    draft: str = "tea"
    approved: bool = False
    notes: Annotated[list[str], operator.add] = field(default_factory=list)


async def graph(world, **options):
    writer = Agent("writer", world.model(echo))

    async def check(state):
        world.did(f"check {state.draft}")
        return {"notes": [(await writer.run("check")).output]}

    nodes = {
        "write": Graph.ask(writer, "{draft}", into="draft"),
        "check": check,
        "discuss": Graph.ask(Chat([Agent("critic", world.model("Fine."))], max_turns=1), "{draft}", into="notes"),
        "review": Graph.approval("{draft}", into="approved"),
    }
    edges = {
        "write": ["check", "discuss"],
        "check": "review",
        "discuss": "review",
        "review": {END: lambda state: state.approved, "write": True},
    }
    return await Graph(State, nodes, edges).run(State(), **options)


async def deep_agent(world, **options):
    @tool(retry_safe=True)
    def fetch() -> str:
        world.did("fetch")
        return "needle\n" + "hay\n" * 100

    lead = in_order(
        [call("write_plan", todos=[{"task": "Look"}]), call("fetch"), call("write_file", path="a", text="x y")],
        # Made twice, either of these edits would show.
        [call("edit_file", path="a", old="x", new="x1"), call("scribe", task="Mark it.")],
        [call("read_file", path="a"), call("read_file", path="plan.md"), call("search_files", text="needle")],
        None,
    )
    scribe = Agent("scribe", world.model(in_order(call("edit_file", path="a", old="y", new="y2"), "Marked.")))

    def answer(request):
        return lead(request) or [item.text.rpartition(": ")[2] for item in request.items[-3:]]

    agent = DeepAgent(
        "lead", world.model(answer), folder=folder_of(world), tools=[fetch], subagents=[scribe], page_size=200
    )
    return await agent.run("Go.", **options)


def code_chat(world, sandbox):
    coder = in_order("```python\n1 / 0\n```\nDONE", "```python\nopen('a', 'w').write('x')\nprint(42)\n```\nDONE")
    return Chat([Agent("coder", world.model(coder)), CodeRunner("runner", sandbox)], until=stop.says("DONE"))


async def code_runner(world, **options):
    return await code_chat(world, Sandbox()).run("Go.", **options)


async def code_runner_with_a_folder(world, **options):
    return await code_chat(world, Sandbox(folder=folder_of(world))).run("Go.", **options)


async def code_tool(world, **options):
    model = world.model(then_results(call("run_code", code="print(42)")))
    return await Agent("analyst", model, tools=[Sandbox().as_tool()]).run("Go.", **options)


PRINTED = "The code succeeded. Output:\n42"
RUNGS = {  # each one's output, and the tools that must pause the run if a crash cuts them off
    delegation: ("<一> <一> Fair. <<c>>", []),
    hand_off_in_code: (["a", "🙂"], []),
    hand_off_by_a_model: ("Fixed.", ["charge"]),
    graph: (State("<<tea>>", True, ["<check>", "Fine."] * 2), []),
    deep_agent: ('["x1 y2", "- [ ] Look\\n", "needle"]', []),
    code_runner: (PRINTED, []),
    code_runner_with_a_folder: (PRINTED, ["run_code"]),
    code_tool: (PRINTED, []),
}


@pytest.mark.parametrize("rung", RUNGS)
async def test_a_crash_after_any_append_resumes_to_the_same_end(rung, tmp_path):
    output, unsafe_tools = RUNGS[rung]
    result = await crash_after_every_append(
        rung, tmp_path / "runs.db", answer=lambda question: question.prompt == "<<tea>>", unsafe_tools=unsafe_tools
    )
    assert result.output == output


@pytest.mark.parametrize("rung", RUNGS)
async def test_no_budget_is_ever_passed(rung):
    await stays_in_budget(rung)
