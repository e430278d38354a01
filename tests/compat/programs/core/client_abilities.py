"""What a client knows or must be told about its model."""

import asyncio
import warnings

from autogen_core.models import (
    ChatCompletionClient,
    ModelFamily,
    ModelInfo,
    SystemMessage,
    UserMessage,
    validate_model_info,
)
from autogen_ext.models.openai import OpenAIChatCompletionClient
from probe import model, note
from pydantic import BaseModel
from stage import outcome

HELLO = [UserMessage(content="#hello", source="me")]
NONE = {"vision": False, "function_calling": False, "json_output": False}
TOOL = {"name": "look", "description": "Looks."}


def client(name="home-made", **settings):
    return OpenAIChatCompletionClient(**{**model("m", "Hi."), "model": name}, **settings)


async def warned(label, work):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        await outcome(label, work)
    note(f"{label}: warnings", sorted({w.category.__name__ for w in caught} & {"DeprecationWarning", "UserWarning"}))


async def main():
    names = "gpt-4o gpt-4o-mini gpt-4o-2024-05-13 gpt-4.1-nano gpt-4 gpt-4-turbo gpt-3.5-turbo gpt-5-mini"
    names += " o1 o1-mini o3 o3-mini gpt-4-0613 gpt-4-0125-preview Llama-4-Scout-17B-16E-Instruct-FP8"
    for name in (
        *names.split(),
        "o4-mini",
        "gemini-2.0-flash",
        "claude-3-5-sonnet-20241022",
        "claude-sonnet-4-20250514",
    ):
        note(name, client(name).model_info)
    note("it is a client", [isinstance(client("gpt-4o"), ChatCompletionClient), ModelFamily.is_openai(ModelFamily.O3)])
    await outcome("no model", lambda: OpenAIChatCompletionClient(api_key="sk-test"))
    await outcome("an unknown model", client)
    info = ModelInfo(**NONE, family=ModelFamily.UNKNOWN, structured_output=False)
    await warned("model_info", lambda: client(model_info=info).model_info)
    await warned("model_capabilities", lambda: client(model_capabilities=dict(NONE)).model_info)
    await warned("capabilities", lambda: client(model_info=info).capabilities)
    await outcome("both", lambda: client(model_info=info, model_capabilities=NONE))
    for field in info:
        partial = {key: value for key, value in info.items() if key != field}
        await warned(f"without {field}", lambda partial=partial: validate_model_info(partial))
    await outcome("a client with a field missing", lambda: client(model_info={"vision": True}))
    await outcome("capabilities with a field missing", lambda: client(model_capabilities={"vision": True}))
    limited = client(model_info=info)
    note("plain text", (await limited.create(HELLO)).content)
    await outcome("tools", limited.create(HELLO, tools=[TOOL]))
    await outcome("json", limited.create(HELLO, json_output=True))
    await outcome("a schema", limited.create(HELLO, json_output=type("Empty", (BaseModel,), {})))
    await outcome("tools in a stream", anext(limited.create_stream(HELLO, tools=[TOOL])))
    able = client(model_capabilities={**NONE, "function_calling": True})
    note("tools by capabilities", (await able.create(HELLO, tools=[TOOL])).content)
    rules = [SystemMessage(content="#one"), SystemMessage(content="#two")]
    note("two system messages", (await limited.create(rules + HELLO)).content)
    note("one in the middle", (await client("gpt-4o").create([rules[0], *HELLO, rules[1]])).content)


asyncio.run(main())
