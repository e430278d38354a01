import asyncio
import json
import subprocess
import sys

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as conventions
from opentelemetry.trace import StatusCode

from folkmoot import Agent, Budget, BudgetExceeded, Chat, Human, InputNeeded, ModelError, RunFailed, fork, instrument
from folkmoot.journal import tracing, writer
from folkmoot.models import Reply, Tokens
from folkmoot.testing import ScriptedModel, call
from tests.support.programs import running

PRICE = (1, 2)


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.setattr(tracing, "probes", tracing.probes)
    monkeypatch.setattr(writer, "observers", [])
    made = TracerProvider()
    instrument(tracer_provider=made)
    return made


@pytest.fixture
def spans(provider):
    exporter = InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return exporter.get_finished_spans


def agent(name, *replies, **settings):
    return Agent(name, ScriptedModel(replies, price=PRICE), **settings)


def paths(spans):
    """Each span as the names that lead to it."""
    by_id = {span.context.span_id: span for span in spans}

    def path(span):
        return f"{path(by_id[span.parent.span_id])} > {span.name}" if span.parent else span.name

    return sorted(map(path, spans))


def assert_adds_up(spans, usage):
    calls = [span.attributes for span in spans if "gen_ai.usage.input_tokens" in span.attributes]
    assert {one["gen_ai.operation.name"] for one in calls} == {"chat"}
    assert len(calls) == usage.requests
    assert sum(one["gen_ai.usage.input_tokens"] for one in calls) == usage.input_tokens
    assert sum(one["gen_ai.usage.output_tokens"] for one in calls) == usage.output_tokens
    assert sum(one["operation.cost"] for one in calls) == pytest.approx(usage.usd)


def team():
    last = Reply("SECRET draft", tokens=Tokens(50, 20, cached=10, cache_written=5, reasoning=3))
    clerk = agent("clerk", "SECRET found")
    author = agent("author", "author", call("clerk", task="SECRET errand"), last, tools=[clerk], instructions="SECRET")
    return Chat([author, agent("critic")], speaker="auto", max_turns=1)


async def test_one_trace_has_the_run_its_choice_turn_calls_tool_and_nested_run(spans):
    result = await team().run("SECRET task")

    turn = "invoke_workflow chat > turn author"
    assert paths(spans()) == [
        "invoke_workflow chat",
        "invoke_workflow chat > choose_speaker",
        "invoke_workflow chat > choose_speaker > chat scripted",
        turn,
        f"{turn} > chat scripted",
        f"{turn} > chat scripted",
        f"{turn} > execute_tool clerk",
        f"{turn} > execute_tool clerk > invoke_agent clerk",
        f"{turn} > execute_tool clerk > invoke_agent clerk > chat scripted",
    ]
    assert_adds_up(spans(), result.usage)
    choice = next(span for span in spans() if span.name == "choose_speaker")
    assert choice.attributes["gen_ai.agent.name"] == "author"
    assert spans()[-1].attributes["folkmoot.stop.reason"] == "max_turns"


async def test_every_gen_ai_name_is_one_of_the_conventions(provider, spans):
    instrument(content=True, tracer_provider=provider)

    await team().run("task", budget=Budget(tokens=100_000))

    known = {value for name, value in vars(conventions).items() if name.startswith("GEN_AI_")}
    used = {name for span in spans() for name in span.attributes if name.startswith("gen_ai.")}
    assert len(used) == 21
    assert used <= known
    operations = {span.attributes.get("gen_ai.operation.name", "chat") for span in spans()}
    assert operations <= {operation.value for operation in conventions.GenAiOperationNameValues}


async def test_text_is_left_out_unless_asked_for(provider, spans):
    await team().run("SECRET task")
    with pytest.raises(RunFailed):
        await agent("a", Reply("SECRET", tokens=Tokens(1, 1), finish="refused")).run("task")
    assert not [span.name for span in spans() if "SECRET" in span.to_json()]

    instrument(content=True, tracer_provider=provider)
    before = len(spans())
    await agent("a", "Hello.", instructions="Greet.").run("Hi")

    asked, _ = spans()[before:]
    assert json.loads(asked.attributes["gen_ai.system_instructions"]) == [{"type": "text", "content": "Greet."}]
    assert json.loads(asked.attributes["gen_ai.input.messages"])[0]["parts"][0]["content"] == "Hi"
    assert json.loads(asked.attributes["gen_ai.output.messages"])[0]["parts"][0]["content"] == "Hello."


async def test_a_resumed_run_traces_only_what_is_new(spans, tmp_path):
    chat = Chat([agent("a", "One.", "Three."), Human("ann")], max_turns=3)
    where = {"store": tmp_path / "runs.db", "run_id": "r"}
    with pytest.raises(InputNeeded) as paused:
        await chat.run("task", **where)
    before = len(spans())
    assert all(span.status.status_code is StatusCode.UNSET for span in spans())

    result = await chat.run("task", answers={paused.value.result.pending[0].id: "Two."}, **where)

    assert [span.name for span in spans()[before:] if span.name.startswith(("turn", "chat"))] == [
        "chat scripted",
        "turn a",
    ]
    assert_adds_up(spans(), result.usage)


async def test_a_turn_that_resumes_half_way_is_still_the_parent_of_its_calls(spans, tmp_path):
    def look() -> str:
        return "seen"

    chat = Chat([agent("a", call("look"), "Done.", tools=[look])], max_turns=1)
    where = {"store": tmp_path / "runs.db", "run_id": "r"}
    with pytest.raises(BudgetExceeded):
        await chat.run("task", budget=Budget(requests=1), **where)
    before = len(spans())

    await chat.run("task", budget=Budget(requests=2), **where)

    assert paths(spans()[before:])[-1] == "invoke_workflow chat > turn a > chat scripted"
    assert len(spans()) - before == 3


def test_a_fork_does_not_trace_the_calls_that_it_copied(spans, tmp_path):
    chat, store = Chat([agent("a", "1", "2", "other 2")], max_turns=2), tmp_path / "runs.db"
    chat.run_sync("task", store=store, run_id="r")
    before = len(spans())

    result = chat.run_sync("task", store=store, run_id=fork("r", at=1, store=store))

    assert_adds_up(spans()[before:], result.usage)


def test_a_call_lost_in_a_crash_is_traced_as_an_estimate_on_resume(spans, scripted_server, tmp_path):
    server, store = scripted_server(hang_on=1), str(tmp_path / "runs.db")
    program = f"import folkmoot; folkmoot.Agent('a', 'openai:gpt-6-luna').run_sync('hi', store={store!r}, run_id='r')"
    with running([sys.executable, "-c", program]):
        server.wait_for_hang()

    result = Agent("a", "openai:gpt-6-luna").run_sync("hi", store=store, run_id="r")

    assert_adds_up(spans(), result.usage)
    assert [span.attributes.get("folkmoot.usage.estimated") for span in spans()] == [True, None, None]
    assert (spans()[1].name, spans()[1].attributes["gen_ai.provider.name"]) == ("chat gpt-6-luna", "openai")


async def test_each_attempt_at_a_call_is_a_span_and_failures_are_marked(spans):
    def broken() -> str:
        raise KeyError("sku")

    busy = ModelError("Busy.", "rate-limit", retry=True, retry_after=0.001)
    result = await agent("a", busy, call("broken"), "Sorry.", tools=[broken]).run("task")

    assert_adds_up(spans(), result.usage)
    failed = [(s.name, s.attributes["error.type"]) for s in spans() if s.status.status_code is StatusCode.ERROR]
    assert failed == [("chat scripted", "ModelError"), ("execute_tool broken", "KeyError")]


async def test_the_users_own_spans_fit_around_a_run_and_inside_its_tools(provider, spans):
    tracer = provider.get_tracer("app")

    def look() -> str:
        with tracer.start_as_current_span("query"):
            return "seen"

    with tracer.start_as_current_span("request"):
        await agent("a", call("look"), "Done.", tools=[look]).run("task")

    assert "request > invoke_agent a > execute_tool look > query" in paths(spans())


async def test_parallel_turns_each_end_when_their_own_work_does(spans):
    async def after_the_other(request):
        while not any(span.name == "turn quick" for span in spans()):
            await asyncio.sleep(0.01)
        return "Late."

    chat = Chat([agent("slow", after_the_other), agent("quick", "Early.")], opening="parallel", max_turns=2)
    await asyncio.wait_for(chat.run("task"), 60)

    assert [span.name for span in spans() if span.name.startswith("turn")] == ["turn quick", "turn slow"]


async def test_a_cancelled_run_leaves_no_span_open(spans):
    asked = asyncio.Event()

    async def hang(request):
        asked.set()
        await asyncio.Future()

    task = asyncio.create_task(Chat([agent("a", hang)]).run("task"))
    await asked.wait()
    task.cancel()
    await asyncio.wait([task])

    assert [span.name for span in spans()] == ["chat scripted", "turn a", "invoke_workflow chat"]
    assert not tracing.probes._runs


def test_opentelemetry_is_not_even_imported_while_tracing_is_off():
    program = """
import sys
from folkmoot import Agent
from folkmoot.otel import traced_from_environment
from folkmoot.testing import ScriptedModel
with traced_from_environment():
    Agent("a", ScriptedModel(["Hello."])).run_sync("Hi")
assert not [name for name in sys.modules if name.startswith("opentelemetry")]
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_every_span_has_the_runs_labels(spans):
    Chat([agent("a", "Hi.")], max_turns=1).run_sync("Go.", labels={"customer": "7"})

    assert len(spans()) > 2
    assert {span.attributes["folkmoot.label.customer"] for span in spans()} == {"7"}


def test_a_call_says_which_reply_it_got_and_why_that_ended(provider, spans):
    instrument(tracer_provider=provider, content=True)
    cut = Reply("It was a dark", tokens=Tokens(9, 4), finish="length", id="resp_1", model="served-2026-11-17")

    Agent("a", ScriptedModel([call("nothing"), cut], max_output_tokens=4)).run_sync("Go.")

    first, last = (span.attributes for span in spans() if span.name.startswith("chat"))
    assert [one[conventions.GEN_AI_RESPONSE_FINISH_REASONS] for one in (first, last)] == [("tool_call",), ("length",)]
    assert (last[conventions.GEN_AI_RESPONSE_ID], last[conventions.GEN_AI_RESPONSE_MODEL]) == (cut.id, cut.model)
    assert json.loads(last[conventions.GEN_AI_OUTPUT_MESSAGES])[0]["finish_reason"] == "length"
