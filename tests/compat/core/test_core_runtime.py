"""The runtime for one process and its tools, where the recorded programs can't say what is right."""

import asyncio
import datetime
import enum
import random
from dataclasses import dataclass

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic import BaseModel

from folkmoot import Budget, BudgetExceeded, RunFailed, step
from folkmoot.compat.autogen_core import (
    AgentId,
    CancellationToken,
    DefaultTopicId,
    MessageContext,
    RoutedAgent,
    SingleThreadedAgentRuntime,
    default_subscription,
    message_handler,
)
from folkmoot.compat.autogen_core.models import UserMessage
from folkmoot.compat.autogen_core.tools import FunctionTool
from folkmoot.compat.autogen_ext.models.openai import OpenAIChatCompletionClient


@dataclass
class Text:
    text: str


class Colour(enum.StrEnum):
    RED = "red"


class Order(BaseModel):
    day: datetime.date
    items: list[Text]


class Opaque:
    def __str__(self):
        return "an opaque thing"


@default_subscription
class Asker(RoutedAgent):
    def __init__(self):
        super().__init__("Asks a model.")

    @message_handler
    async def on_text(self, message: Text, ctx: MessageContext) -> Text:
        client = OpenAIChatCompletionClient(model="gpt-4o-mini")
        return Text((await client.create([UserMessage(content=message.text, source="me")])).content)


async def test_a_stop_tells_the_senders_whose_messages_it_drops():
    runtime = SingleThreadedAgentRuntime()
    await Asker.register(runtime, "asker", Asker)
    sent = asyncio.create_task(runtime.send_message(Text("Hi."), AgentId("asker", "a")))
    await asyncio.sleep(0)
    runtime.start()

    await runtime.stop()

    with pytest.raises(RuntimeError, match="stop_when_idle"):
        await sent


async def test_a_slow_factory_makes_one_agent_for_a_key_however_many_ask():
    runtime, made = SingleThreadedAgentRuntime(), []

    async def factory():
        await asyncio.sleep(0.01)
        made.append(Asker())
        return made[-1]

    await Asker.register(runtime, "asker", factory)
    found = await asyncio.gather(*(runtime.try_get_underlying_agent_instance(AgentId("asker", "a")) for _ in range(5)))

    assert found == made * 5


async def test_a_runtime_inside_a_step_keeps_to_its_budget_and_logs_no_error(scripted_server, caplog):
    server = scripted_server()

    @step
    async def broadcast() -> None:
        runtime = SingleThreadedAgentRuntime()
        await Asker.register(runtime, "asker", Asker)
        runtime.start()
        for key in "abcde":
            await runtime.publish_message(Text(key), DefaultTopicId(source=key))
        await runtime.stop_when_idle()

    with pytest.raises(BudgetExceeded) as stopped:
        await broadcast.run(budget=Budget(requests=3))

    assert len(server.requests) == stopped.value.result.usage.requests == 3
    assert not stopped.value.result.usage.estimated
    assert not caplog.records


async def test_what_a_tool_publishes_is_handled_after_the_tool_has_ended(scripted_server):
    scripted_server()

    @step
    async def announce() -> None:
        async def shout() -> None:
            await runtime.publish_message(Text("Hi."), DefaultTopicId())

        runtime = SingleThreadedAgentRuntime()
        await Asker.register(runtime, "asker", Asker)
        await FunctionTool(shout, "Shouts.").run_json({}, CancellationToken())
        runtime.start()
        await runtime.stop_when_idle()

    assert (await announce.run()).usage.requests == 1


async def test_a_handlers_span_falls_under_its_senders():
    spans, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    runtime = SingleThreadedAgentRuntime(tracer_provider=provider)
    await RoutedAgent.register(runtime, "idle", lambda: RoutedAgent("Idles."))
    runtime.start()

    await runtime.send_message(Text("Hi."), AgentId("idle", "a"))
    await runtime.stop()

    process, send, create = spans.get_finished_spans()
    assert (process.parent, send.parent) == (send.context, create.context)


async def replayed(tmp_path, results):
    """What tools that gave these results, each with its return annotation, give when their run is resumed."""
    calls, rounds = [], []

    def tool_for(number, value, annotation):
        async def give():
            calls.append(number)
            return value

        give.__annotations__ = {} if annotation is ... else {"return": annotation}
        return FunctionTool(give, "Gives.", name=f"give{number}")

    @step
    async def use_them() -> None:
        tools = [tool_for(number, *result) for number, result in enumerate(results)]
        rounds.append([await tool.run_json({}, CancellationToken()) for tool in tools])
        raise OSError("so that it can be resumed")

    for _ in range(2):
        with pytest.raises(RunFailed, match="so that"):
            await use_them.run(store=tmp_path / "runs.db", run_id="tools")
    assert calls == list(range(len(results)))
    assert all(fresh is value for fresh, (value, _) in zip(rounds[0], results, strict=True))
    return rounds[1]


async def test_a_replayed_result_has_the_type_that_it_had(tmp_path):
    results = [
        *((text, annotation) for text in ("", "3", '"3"', "null", "größe") for annotation in (str, ...)),
        (3, float),
        (3, str | int),
        (None, None),
        (Colour.RED, Colour),
        ((1, "a"), tuple[int, str]),
        ({1: [Text("a")]}, dict[int, list[Text]]),
        (Order(day=datetime.date(2024, 2, 29), items=[Text("tea")]), Order),
        ({"not": "as declared"}, int),
    ]

    assert repr(await replayed(tmp_path, results)) == repr([value for value, _ in results])


async def test_any_replayed_result_reads_the_same_to_a_model(tmp_path):
    chance = random.Random(8)
    leaves = [0, 1.0, float("inf"), True, None, "", "1", "[", '"', b"\xff", Text("a"), Opaque(), Colour.RED]

    def value(depth):
        parts = [value(depth - 1) for _ in range(chance.randrange(3))] if depth else []
        return chance.choice([chance.choice(leaves), parts, tuple(parts), dict(enumerate(parts))])

    annotations = [..., str, float, list[float], tuple, dict[int, str], Text, Opaque]
    results = [(value(chance.randrange(3)), chance.choice(annotations)) for _ in range(200)]

    assert list(map(str, await replayed(tmp_path, results))) == [str(value) for value, _ in results]


def test_a_parameter_type_that_contains_itself_is_refused():
    class Tree(BaseModel):
        branches: list["Tree"]

    def prune(tree: Tree) -> None: ...

    with pytest.raises(ValueError, match="Tree, since that type contains itself"):
        FunctionTool(prune, "Prunes.").schema  # noqa: B018
