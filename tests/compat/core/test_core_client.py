"""What the client puts on the wire, and what it refuses."""

import base64
import logging

import openai
import pytest
from pydantic import BaseModel

from folkmoot import Budget, BudgetExceeded, step
from folkmoot.compat.autogen_core import EVENT_LOGGER_NAME, Image
from folkmoot.compat.autogen_core.models import UserMessage
from folkmoot.compat.autogen_core.tools import FunctionTool
from folkmoot.compat.autogen_ext.models.openai import OpenAIChatCompletionClient

HELLO = [UserMessage(content="Hello.", source="ann")]
GIF = base64.b64encode(b"GIF89a\x01\x00\x01\x00\x00\x00\x00;").decode()
PLAIN = {"vision": False, "function_calling": True, "json_output": True, "structured_output": True, "family": "r1"}


class Verdict(BaseModel):
    ok: bool


def add(a: int, b: int) -> int:
    return a + b


def client(**settings):
    return OpenAIChatCompletionClient(**{"model": "gpt-4o-mini", **settings})


async def test_an_output_format_and_a_strict_tool_reach_any_server(scripted_server):
    server, asked = scripted_server(), client(model="home-made", model_info=PLAIN)

    await asked.create(HELLO, json_output=True)
    reply = await asked.create(HELLO, json_output=Verdict, tools=[FunctionTool(add, "Adds.", strict=True)])

    assert server.requests[0]["response_format"] == {"type": "json_object"}
    assert server.requests[1]["tools"][0]["function"]["strict"] is True
    assert Verdict.model_validate_json(reply.content)


@pytest.mark.parametrize(
    ("settings", "sent"),
    [
        ({}, "Hello.\n\nbob: Hi."),
        ({"add_name_prefixes": True}, "ann: Hello.\n\nbob: Hi."),
        ({"include_name_in_message": False}, "Hello.\n\nHi."),
    ],
)
async def test_speakers_are_named_in_the_text(scripted_server, settings, sent):
    server = scripted_server()

    await client(**settings).create([*HELLO, UserMessage(content="Hi.", source="bob")])

    assert server.requests[0]["messages"] == [{"role": "user", "content": sent}]


async def test_an_image_goes_only_to_a_model_with_vision(scripted_server):
    server = scripted_server()
    message = UserMessage(content=["What is it?", Image.from_base64(GIF)], source="ann")

    await client().create([UserMessage.model_validate_json(message.model_dump_json())])
    with pytest.raises(ValueError, match="does not support vision"):
        await client(model="gpt-3.5-turbo").create([message])

    (request,) = server.requests
    assert request["messages"][0]["content"][1]["image_url"]["url"] == f"data:image/gif;base64,{GIF}"


async def test_a_reply_says_when_it_was_cut_and_what_was_thought(scripted_server):
    scripted_server(["One two three four.", "<think>Hm.</think> Yes."])

    cut = await client(max_tokens=2).create(HELLO)
    reasoned = await client(model="home-made", model_info=PLAIN).create(HELLO)

    assert (cut.finish_reason, cut.content) == ("length", "One two ")
    assert (reasoned.finish_reason, reasoned.thought, reasoned.content) == ("stop", "Hm.", "Yes.")


async def test_a_replayed_stream_gives_the_same_text_without_a_call(scripted_server, tmp_path):
    server, heard = scripted_server(["Piece by piece.", "Done."]), []

    @step
    async def talk() -> str:
        *pieces, last = [piece async for piece in client().create_stream(HELLO)]
        heard.append((pieces, last.content))
        return (await client().create([UserMessage(content="More.", source="ann")])).content

    with pytest.raises(BudgetExceeded):
        await talk.run(budget=Budget(requests=1), store=tmp_path / "runs.db", run_id="talk")
    await talk.run(budget=Budget(requests=2), store=tmp_path / "runs.db", run_id="talk")

    assert heard == [(["Piec", "e by", " pie", "ce."], "Piece by piece."), (["Piece by piece."], "Piece by piece.")]
    assert len(server.requests) == 2


async def test_each_reply_is_logged_with_its_tokens(scripted_server, caplog):
    server = scripted_server()

    with caplog.at_level(logging.INFO, EVENT_LOGGER_NAME):
        await client().create(HELLO)

    (event,) = [record.msg for record in caplog.records if record.name == EVENT_LOGGER_NAME]
    assert event.prompt_tokens + event.completion_tokens == server.tokens
    assert '"content": "Reply 1."' in str(event)


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"temprature": 0}, 'temprature.*Did you mean "temperature"'),
        ({"n": 2}, "one call for each reply"),
        ({"logprobs": True}, "logprobs. Use the OpenAI SDK"),
        ({"http_client": object()}, "http_client. Use default_headers"),
    ],
)
async def test_a_setting_that_would_do_nothing_is_refused(scripted_server, settings, advice):
    server = scripted_server()

    with pytest.raises(ValueError, match=advice):
        client(**settings)
    with pytest.raises(ValueError, match=advice):
        await client().create(HELLO, extra_create_args=settings)
    assert not server.requests


def test_counting_tokens_names_the_alternative(scripted_server):
    scripted_server()

    with pytest.raises(NotImplementedError, match=r"count_tokens.*a reply's usage"):
        client().count_tokens(HELLO)


def test_the_openai_key_is_never_used_for_another_makers_address(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-openai")

    with pytest.raises(openai.OpenAIError, match="GEMINI_API_KEY"):
        client(model="gemini-2.0-flash")
