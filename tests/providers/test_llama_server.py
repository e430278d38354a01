"""Chat Completions, Responses and Messages against a real server with a real, tiny model."""

import json
from dataclasses import replace

import pytest

from folkmoot.errors import ModelError
from folkmoot.models import Item, Model, Request, ToolCall, ToolSpec

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = ToolSpec("get_weather", "Get the weather in a city.", CITY)


@pytest.fixture(params=["llama.cpp", "openai-responses", "anthropic"])
def model(request, llama_server):
    return Model(f"{request.param}:smol", base_url=llama_server, temperature=0)


async def test_a_reply_stops_at_its_cap_and_its_stream_matches_it(model):
    turns = [Item("user", "Hi"), Item("assistant", "Hello."), Item("user", "Explain in detail how rain forms.")]
    request, pieces = Request("You are a science teacher.", turns, max_output_tokens=16), []

    whole, streamed = await model.complete(request), await model.complete(request, pieces.append)

    for reply in (whole, streamed):
        assert (reply.tokens.output, reply.finish) == (16, "length")
    assert "".join(pieces) == streamed.text != ""
    assert whole.tokens.input == streamed.tokens.input > 20
    assert streamed.tokens.cached > 20


async def test_a_tool_is_called_and_its_result_is_read(model, on_text):
    request = Request("", [Item("user", "What is the weather in Paris?")], [WEATHER], max_output_tokens=60)

    reply = await model.complete(request, on_text)
    call = reply.tool_calls[0]
    items = [*request.items, Item("assistant", reply.text, tool_calls=(call,)), Item("tool", "Sunny " * 30, call=call)]
    after = await model.complete(replace(request, items=items, max_output_tokens=16), on_text)

    assert (call.name, json.loads(call.arguments)) == ("get_weather", {"city": "Paris"})
    assert after.tokens.input > reply.tokens.input + 30


async def test_the_declared_overheads_bound_what_the_server_adds(model):
    call, adapter = ToolCall("1", "get_weather", "{}"), model.adapter
    items = [Item("user", "a"), Item("assistant", tool_calls=(call,)), Item("tool", "b", call=call)]

    bare = await model.complete(Request("", items[:1], max_output_tokens=16))
    tooled = await model.complete(Request("", items, [WEATHER], max_output_tokens=16))

    assert bare.tokens.input <= adapter.request_overhead + adapter.item_overhead + 1
    assert tooled.tokens.input <= adapter.request_overhead + adapter.tools_overhead + 4 * adapter.item_overhead


async def test_a_prompt_past_the_window_is_an_overflow_that_costs_nothing(model, on_text):
    with pytest.raises(ModelError) as raised:
        await model.complete(Request("", [Item("user", "whale " * 9000)], max_output_tokens=16), on_text)

    assert (raised.value.code, raised.value.retry, raised.value.billed) == ("overflow", False, False)


async def test_chat_completions_holds_the_reply_to_a_schema(llama_server, on_text):
    schema = {"type": "object", "properties": {"next": {"type": "string", "enum": ["Zoë", "Head Chef"]}}}
    request = Request("Answer in JSON.", [Item("user", "Who speaks next?")], output=schema, max_output_tokens=40)

    reply = await Model("llama.cpp:smol", base_url=llama_server, temperature=0).complete(request, on_text)

    assert json.loads(reply.text)["next"] in ("Zoë", "Head Chef")


async def test_messages_counts_a_prompt_and_never_too_few(llama_server):
    model = Model("anthropic:smol", base_url=llama_server)
    request = Request("Be brief.", [Item("user", "Hello there")], [WEATHER], max_output_tokens=1)

    counted, billed = await model.count_tokens(request), (await model.complete(request)).tokens.input

    assert billed <= counted < billed + 40
