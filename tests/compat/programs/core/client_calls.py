"""Asking a model: text, tools, JSON, streams and failures."""

import asyncio
import json

from autogen_core import CancellationToken
from autogen_core.models import (
    AssistantMessage,
    FunctionExecutionResult,
    FunctionExecutionResultMessage,
    SystemMessage,
    UserMessage,
)
from autogen_core.tools import FunctionTool
from autogen_ext.models.openai import OpenAIChatCompletionClient
from probe import calls, model, note
from pydantic import BaseModel
from stage import outcome

HELLO = [SystemMessage(content="#rules"), UserMessage(content="#hello", source="me")]


class Verdict(BaseModel):
    ok: bool


def add(a: int, b: int) -> int:
    return a + b


def client(label, *replies, **settings):
    return OpenAIChatCompletionClient(**model(label, *replies, **settings))


async def main():
    plain = client("plain", "Hi.", temperature=0.2, seed=3, max_tokens=50)
    note("text", (await plain.create(HELLO)).model_dump())
    await plain.create(
        [*HELLO, AssistantMessage(content="#said", source="bot"), UserMessage(content=["#a", "#b"], source="me")]
    )
    await plain.create(HELLO, extra_create_args={"temperature": 0.9, "top_p": 0.5})
    note("usage adds up", [vars(plain.total_usage()), vars(plain.actual_usage())])
    await outcome("an unknown create argument", plain.create(HELLO, extra_create_args={"colour": "red"}))
    await plain.close()

    tool = FunctionTool(add, "Adds.")
    adder = client("adder", {**calls(("add", {"a": 1, "b": 2}), ("add", "{broken")), "content": "Adding."}, "3")
    wanted = await adder.create(HELLO, tools=[tool])
    note("tool calls", [wanted.model_dump(), type(wanted.content[0]).__name__])
    total = await tool.run_json(json.loads(wanted.content[0].arguments), CancellationToken())
    results = [FunctionExecutionResult(content=f"#is{total}", name="add", call_id=call.id) for call in wanted.content]
    history = [
        AssistantMessage(content=wanted.content, thought="#why", source="bot"),
        FunctionExecutionResultMessage(content=results),
    ]
    note("their results", (await adder.create(HELLO + history, tools=[tool.schema])).content)
    for choice in ("required", "none", tool):
        await adder.create(HELLO, tools=[tool], tool_choice=choice)
    note("tool choice")
    await outcome("a choice with no tools", adder.create(HELLO, tool_choice=tool))

    judge = client("judge", '{"ok": true}')
    note("json", [(await judge.create(HELLO, json_output=form)).content for form in (True, False, Verdict)])
    await outcome("another json_output", judge.create(HELLO, json_output="yes"))

    streamer = client(
        "stream", "Piece by piece.", calls(("add", {"a": 1, "b": 2})), stream_options={"include_usage": True}
    )
    *pieces, last = [piece async for piece in streamer.create_stream(HELLO)]
    note("a stream", ["".join(pieces), last.model_dump()])
    *pieces, last = [piece async for piece in streamer.create_stream(HELLO, tools=[tool])]
    note("a stream of tool calls", [pieces, last.model_dump(), vars(streamer.total_usage())])

    for status in (400, 401, 402, 403, 404, 408, 409, 413, 422, 429, 500, 504):
        await outcome(f"status {status}", client(f"s{status}", status, max_retries=0).create(HELLO))
    note("a retry", (await client("flaky", 500, "At last.").create(HELLO)).content)
    token = CancellationToken()
    token.cancel()
    await outcome("cancelled", plain.create(HELLO, cancellation_token=token))


asyncio.run(main())
