"""`folkmoot.meter()` puts another framework's calls within a run under that run's budget, bill and journal."""

import re
import textwrap
from pathlib import Path

import pytest

from tests.manual.pages import blocks

ROOT = Path(__file__).parents[2]
PRELUDE = """
import sys
import folkmoot
from folkmoot import Agent, Budget, BudgetExceeded, Chat, ConfigError, step
from langchain_openai import ChatOpenAI

folkmoot.meter()
folkmoot.meter()
theirs = ChatOpenAI(model="gpt-6-luna")
ours = Agent("ours", "openai-chat:gpt-6-luna")
"""


@pytest.fixture
def metered(program):
    return lambda source: program(PRELUDE + textwrap.dedent(source))


def test_the_example_bills_each_member_once(program, provider):
    done = program((ROOT / "examples/pydantic_ai_member.py").read_text()).alone()

    assert done.status == 0, done.stderr
    assert re.findall(r"(\w+): (\d+) requests", done.stdout) == [("planner", "4"), ("critic", "1")]
    assert len(provider.asked) == 5


def test_the_pages_example_runs(program, provider):
    (example,) = blocks(ROOT / "docs/frameworks.md", "python")
    done = program(example.code).alone()
    assert (done.status, len(provider.asked)) == (0, 2), done.stderr


def test_a_member_stops_at_the_ceiling_though_it_swallows_errors_and_resumes_in_mid_turn(metered, provider):
    made = metered("""
        def wrapped(messages):
            replies = []
            for number in range(4):
                try:
                    replies.append(theirs.invoke(f"Question {number}.").text)
                except Exception:
                    replies.append("Failed.")
            return " ".join(replies)

        options = {"store": "runs.db", "run_id": "job", "budget": Budget(requests=int(sys.argv[1]))}
        try:
            print(Chat([ours, wrapped], max_turns=2).run_sync("Go.", **options).output)
        except BudgetExceeded as error:
            print(error.limit)
    """)

    assert (made.alone(3).stdout, len(provider.asked)) == ("requests\n", 3)
    done = made.alone(5)

    assert (done.stdout.count("This is the reply"), len(provider.asked)) == (8, 5), done.stderr
    assert {name: usage.requests for name, usage in made.result.usage.by_agent.items()} == {"ours": 1, "wrapped": 4}
    assert made.result.usage.tokens == provider.tokens
    assert [message.speaker for message in made.result.messages] == ["user", "ours", "wrapped"]


def test_a_tools_calls_count_and_a_call_outside_any_run_is_left_alone(metered, provider):
    done = metered("""
        async def weather(town: str) -> str:
            return "".join([chunk.text async for chunk in theirs.astream(town)])

        result = Agent("ours", "openai-chat:gpt-6-luna", tools=[weather]).run_sync("Go.", budget=Budget(usd=1))
        theirs.invoke("Outside.")
        print(result.usage.requests, result.usage.estimated)
    """).alone()

    assert done.stdout == "3 False\n", done.stderr
    assert [bool(asked.cap) for asked in provider.asked] == [True, True, True, False]


def test_their_calls_are_spans_of_our_trace(metered, provider):
    done = metered("""
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

        tracer, spans = TracerProvider(), InMemorySpanExporter()
        tracer.add_span_processor(SimpleSpanProcessor(spans))
        folkmoot.instrument(tracer_provider=tracer)
        step(lambda: theirs.invoke("Hi.").text).run_sync()
        call, run = spans.get_finished_spans()
        print(call.name, call.parent.span_id == run.context.span_id, call.attributes["gen_ai.usage.output_tokens"] > 0)
    """).alone()

    assert done.stdout == "chat gpt-6-luna True True\n", done.stderr


def test_a_sync_call_in_an_async_function_is_refused_instead_of_hanging(metered, provider):
    done = metered("""
        @step
        async def blocking() -> str:
            return theirs.invoke("Hi.").text

        try:
            blocking.run_sync()
        except ConfigError as error:
            print(error)
    """).alone()

    assert ("Await the framework's async method" in done.stdout, provider.asked) == (True, []), done.stderr
