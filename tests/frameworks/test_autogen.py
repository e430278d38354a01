"""Under `folkmoot exec`, the real AutoGen's tools, code executors and human input happen once."""

import textwrap

import pytest

from tests.frameworks.provider import by_request
from tests.support.server import Call

PRELUDE = """
import asyncio, os, sys
from dataclasses import dataclass
from autogen_agentchat.agents import AssistantAgent, CodeExecutorAgent, UserProxyAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_core import CancellationToken
from autogen_core.tools import *
from autogen_ext.models.openai import OpenAIChatCompletionClient

INFO = {"vision": False, "function_calling": True, "json_output": True, "structured_output": True, "family": "unknown"}
client = OpenAIChatCompletionClient(model="gpt-6-luna", model_info=INFO)
runner = asyncio.Runner()

def mark(text):
    with open("marks", "a") as file:
        print(text, file=file)

def show(agent, task="Go."):
    print([message.to_text() for message in runner.run(agent.run(task=task)).messages])
"""


@pytest.fixture
def autogen(program):
    return lambda source: program(PRELUDE + textwrap.dedent(source))


def twice(made, **options):
    """Run it and resume it. The resume must print the same, and ask and do nothing."""
    first = made.exec(**options)
    assert first.status == 0, first.stderr
    asked, marks = len(made.provider.asked), made.marks
    again = made.exec()
    assert (again.status, again.stdout) == (0, first.stdout), again.stderr
    assert (len(made.provider.asked), made.marks) == (asked, marks)
    return first.stdout


def test_a_core_tool_gives_back_its_value_or_its_exception(autogen):
    made = autogen("""
        @dataclass
        class Quote:
            price: float

        def quote(kind: str) -> object:
            mark(kind)
            return {"quote": Quote(9.5), "nothing": None, "list": [1, "a"]}[kind]

        async def main():
            for kind in ("quote", "nothing", "list", "list", "missing"):
                try:
                    print(repr(await FunctionTool(quote, "Quote.").run_json({"kind": kind}, CancellationToken())))
                except KeyError as error:
                    print(repr(error))

        asyncio.run(main())
    """)

    assert twice(made) == "Quote(price=9.5)\nNone\n[1, 'a']\n[1, 'a']\nKeyError('missing')\n"
    assert len(made.marks) == made.result.usage.tool_calls == 5


def test_a_workbench_and_a_streaming_tool_are_journaled(autogen):
    made = autogen("""
        from pydantic import BaseModel

        class Bench(Workbench):
            async def list_tools(self):
                return [{"name": "look", "description": "Look."}]

            async def call_tool(self, name, arguments=None, cancellation_token=None, call_id=None):
                mark(name)
                return ToolResult(name=name, result=[TextResultContent(content=f"Seen by {os.getpid()}.")])

            start = stop = reset = save_state = load_state = None

        class Town(BaseModel):
            town: str

        class Walk(BaseStreamTool):
            run = None

            async def run_stream(self, args, cancellation_token):
                mark("walk")
                yield Town(town="halfway")
                yield Town(town=str(os.getpid()))

        show(AssistantAgent("a", client, workbench=Bench(), reflect_on_tool_use=True))
        show(AssistantAgent("b", client, tools=[Walk(Town, Town, "walk", "Walk.")], reflect_on_tool_use=True))
    """)

    assert "Seen by" in twice(made)
    assert made.marks == ["look", "walk"]


def test_code_and_a_persons_input_are_journaled_and_no_input_pauses_the_run(autogen, provider):
    provider.script = lambda asked: "```python\nimport os\nopen('marks', 'a').write('ran\\n')\nprint(os.getpid())\n```"
    made = autogen("""
        from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor

        shell = CodeExecutorAgent("runner", LocalCommandLineCodeExecutor(work_dir="."))
        show(RoundRobinGroupChat([AssistantAgent("coder", client), shell, UserProxyAgent("ann")], max_turns=4))
    """)

    paused = made.exec()
    assert paused.status == 3
    assert '"ann" is asking for human input' in paused.stderr
    assert "another Python process" not in paused.stderr

    answered, again = made.exec(typed="Thanks.\n"), made.exec()

    assert "'Thanks.'" in answered.stdout
    assert (again.status, answered.stdout.endswith(again.stdout)) == (0, True)
    assert (made.marks, len(provider.asked)) == (["ran"], 2)
    assert list(made.result.usage.by_agent) == ["coder", "runner"]


def test_a_tool_that_a_kill_cut_off_is_in_doubt_though_the_agent_swallows_errors(autogen, provider):
    made = autogen("""
        async def pay(town: str) -> str:
            mark("paid")
            await asyncio.sleep(600)

        show(AssistantAgent("a", client, tools=[pay], reflect_on_tool_use=True))
    """)
    made.exec(kill_when=lambda: made.marks)

    paused = made.exec()
    assert (paused.status, len(provider.asked)) == (3, 1)
    assert "may or may not have taken effect" in paused.stderr

    assert "It went through." in made.exec("--answer", "It went through.").stdout
    assert made.marks == ["paid"]


def test_the_limit_on_tool_calls_holds(autogen, provider):
    provider.script = lambda asked: Call("pay", {"town": asked.digest})
    made = autogen("""
        def pay(town: str) -> str:
            mark(town)
            return "Paid."

        show(AssistantAgent("a", client, tools=[pay], max_tool_iterations=9))
    """)

    assert (made.exec("--max-tool-calls", 2).status, len(made.marks), len(provider.asked)) == (3, 2, 3)


def test_an_agent_as_a_tool_gets_its_memory_back_on_a_resume(autogen, provider):
    provider.script = lambda asked: Call("helper", {"task": asked.digest}) if asked.tools else by_request(asked)
    made = autogen("""
        from autogen_agentchat.tools import AgentTool

        show(AssistantAgent("boss", client, tools=[AgentTool(AssistantAgent("helper", client))], max_tool_iterations=2))
    """)

    assert made.exec("--max-requests", 3).status == 3
    done = made.exec("--max-requests", 4)

    assert (done.status, done.stdout) == (0, made.alone().stdout)
