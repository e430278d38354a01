"""What every adapter must do, through its real SDK, against a server that rejects what its provider rejects."""

import asyncio
import json
import threading
from dataclasses import replace
from enum import Enum
from typing import Annotated, Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field

from folkmoot.errors import ModelError
from folkmoot.messages import Image
from folkmoot.models import Item, Request, Tokens, ToolCall, ToolSpec
from tests.providers.conftest import APIS, PROFILES
from tests.providers.strict import chat, gemini, messages, ollama, responses
from tests.providers.strict.server import KEY, Fails, Says
from tests.support.programs import free_port

CITY = {"type": "object", "properties": {"city": {"type": "string", "minLength": 2}}, "required": ["city"]}
WEATHER = ToolSpec("weather", "Today's weather.", CITY)
HELLO = Request("Be brief.", [Item("user", "Hello")])
FORECAST = Request("", [Item("user", "Weather in Oslo and Lima?")], [WEATHER])
TWO_CALLS = [("weather", {"city": "Oslo"}), ("weather", {"city": "Lima"})]
REASONERS = [kind for kind in APIS + PROFILES if kind.carries_reasoning]


def continued(request, reply, *results):
    """`request` after `reply`, which has been through JSON as it would in a journal."""
    said = Item("assistant", reply.text, tool_calls=reply.tool_calls, native=json.loads(json.dumps(reply.native)))
    answers = [Item("tool", text, call=call) for call, text in zip(reply.tool_calls, results, strict=True)]
    return replace(request, items=[*request.items, said, *(answers or [Item("user", "Go on.")])])


async def fault_of(model, request=HELLO, on_text=None):
    with pytest.raises(ModelError) as raised:
        await model.complete(request, on_text)
    return raised.value


async def test_a_conversation_arrives_whole_and_the_reply_comes_back(start, provider, on_text):
    text = "Zoë says 你好 🎉\n\ndata: [DONE]\u2028and\x85more"
    server = start(provider, [text])
    turns = [("user", "a: Hi"), ("assistant", "Hello."), ("user", "b: 再见")]

    reply = await server.model().complete(Request("Be brief.", [Item(*turn) for turn in turns]), on_text)

    assert (reply.text, reply.finish, reply.tool_calls) == (text, "stop", ())
    assert (server.seen[0].system, server.seen[0].texts, server.seen[0].stream) == ("Be brief.", turns, bool(on_text))


async def test_a_stream_gives_its_text_piece_by_piece_and_none_of_its_reasoning(start, provider):
    server, pieces = start(provider, [Says("Good day", signature="c2ln")]), []

    await server.model().complete(HELLO, pieces.append)

    assert [piece for piece in pieces if piece] == ["Good", " day"]


async def test_the_output_cap_is_spelt_as_the_server_honours_it(start, provider, on_text):
    server = start(provider, [Says("It was a dark", finish="length")])

    reply = await server.model().complete(replace(HELLO, max_output_tokens=200), on_text)

    assert (server.seen[0].cap, reply.finish, reply.text) == (200, "length", "It was a dark")


async def test_usage_is_counted_once_with_its_cached_and_reasoning_parts(start, provider, on_text):
    server = start(provider, [Says("Fine.", usage=(30, 7, 20, 4))])

    reply = await server.model().complete(HELLO, on_text)

    assert reply.tokens == Tokens(30, 7, cached=20, reasoning=0 if provider is ollama.Ollama else 4)


@pytest.mark.parametrize("usage", [None, (0, 0)])
async def test_missing_usage_is_unknown_and_never_zero(start, api, on_text, usage):
    reply = await start(api, [Says("Fine.", usage=usage)]).model().complete(HELLO, on_text)

    assert (reply.text, reply.tokens) == ("Fine.", None)


async def test_parallel_tool_calls_go_out_and_come_back_with_their_results(start, provider, on_text):
    server = start(provider, [Says("Looking.", TWO_CALLS), "Cold, and warm."])
    model = server.model()

    reply = await model.complete(FORECAST, on_text)
    await model.complete(continued(FORECAST, reply, "2 °C", ""), on_text)

    assert [(call.name, json.loads(call.arguments)) for call in reply.tool_calls] == TWO_CALLS
    assert len({call.id for call in reply.tool_calls}) == 2
    seen = server.seen[1]
    assert (seen.tools, seen.calls, seen.results) == ({"weather": CITY}, TWO_CALLS, ["2 °C", "(no output)"])


async def test_calls_made_by_any_other_model_are_accepted_whatever_their_ids(start, provider):
    items = [Item("user", "Go.")]
    for call_id in ("call_0", "call_0", "functions.weather:1", "x" * 90, ""):
        call = ToolCall(call_id, "weather", '{"city": "Oslo"}')
        items += [
            Item("assistant", " ", tool_calls=(call, call)),
            *[Item("tool", "Cold", call=call, is_error=True)] * 2,
        ]
    server = start(provider)

    await server.model().complete(Request("", [*items, Item("user", "b: Over to you.")], [WEATHER]))

    assert (len(server.seen[0].calls), server.seen[0].results) == (10, ["Cold"] * 10)


async def test_a_model_can_be_made_to_answer_without_its_tools(start, provider):
    server = start(provider)

    await server.model().complete(replace(FORECAST, use_tools=False))

    assert not server.seen[0].may_call


async def test_images_in_a_task_and_in_tool_results_all_arrive_in_order(start, provider):
    images = [Image.from_bytes(bytes([n]) * 9, "image/png") for n in range(4)]
    calls = (ToolCall("one", "weather", "{}"), ToolCall("two", "weather", "{}"))
    items = [Item("user", "", (images[0],)), Item("assistant", tool_calls=calls)]
    items += [Item("tool", "A map", (images[1],), call=calls[0]), Item("tool", "", (images[2],), call=calls[1])]
    server = start(provider)

    for rest in ([], [Item("assistant", "Seen."), Item("user", "Good.")], [Item("user", "And this?", (images[3],))]):
        await server.model().complete(Request("", items + rest, [WEATHER]))

    expected = [image.base64 for image in images]
    assert [seen.images for seen in server.seen] == [expected[:3], expected[:3], expected]


class Size(Enum):
    SMALL = "small"
    LARGE = "large"


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(9, ge=1, le=9)


class Dog(BaseModel):
    kind: Literal["dog"]
    size: Size = Field(description="How big.")


class Home(BaseModel):
    pets: list[Annotated[Cat | Dog, Field(discriminator="kind")]] = Field(max_length=3)
    postcode: str | None = Field(None, pattern=r"^\d+$", max_length=5)


class Tree(BaseModel):
    children: list["Tree"]


class Loose(BaseModel):
    scores: dict[str, int]
    pair: tuple[int, str]


async def test_an_output_schema_is_enforced_in_a_form_that_the_provider_accepts(start, api):
    server = start(api)

    await server.model().complete(replace(HELLO, output=Home.model_json_schema()))

    sent = jsonschema.Draft202012Validator(server.seen[0].schema)
    assert sent.is_valid({"pets": [{"kind": "cat", "lives": 2}, {"kind": "dog", "size": "large"}], "postcode": None})
    assert not sent.is_valid({"pets": [{"kind": "dog", "size": "huge"}], "postcode": None})
    assert not sent.is_valid({"pets": [{"kind": "cow", "lives": 1}], "postcode": None})


@pytest.mark.parametrize(
    "value", [Tree(children=[Tree(children=[])]), Loose(scores={"a": 1}, pair=(1, "b"))], ids=["recursive", "open"]
)
async def test_a_schema_that_a_provider_cannot_enforce_never_rules_out_a_right_answer(start, provider, value):
    server = start(provider)

    await server.model().complete(Request("Answer in JSON.", HELLO.items, output=value.model_json_schema()))

    jsonschema.validate(value.model_dump(mode="json"), server.seen[0].schema or {})


async def test_a_model_without_json_output_is_sent_no_schema(start, api):
    server = start(api)

    await server.model(capabilities={"json_output": False}).complete(replace(HELLO, output=CITY))

    assert server.seen[0].schema is None


@pytest.mark.parametrize("kind", REASONERS)
async def test_signed_reasoning_goes_back_unchanged_with_its_call(start, kind, on_text):
    server = start(kind, [Says("", TWO_CALLS, "c2ln"), Says("Checking.", TWO_CALLS[:1], "bW9yZQ=="), "Done."])
    model, request = server.model(), FORECAST

    request = continued(request, await model.complete(request, on_text), "Cold", "Warm")
    request = continued(request, await model.complete(request, on_text), "Cold")
    await model.complete(request, on_text)

    assert [seen.signatures for seen in server.seen] == [[], ["c2ln"], ["c2ln", "bW9yZQ=="]]


@pytest.mark.parametrize("kind", REASONERS)
async def test_one_apis_reasoning_never_reaches_another(start, kind):
    reply = await start(kind, [Says("", TWO_CALLS, "c2ln")]).model().complete(FORECAST)
    other = start(gemini.Gemini if kind is messages.Messages else messages.Messages)

    await other.model().complete(continued(FORECAST, reply, "Cold", "Warm"))

    assert "c2ln" not in json.dumps(other.seen[0].body)


@pytest.mark.parametrize("kind", REASONERS)
async def test_a_reply_that_was_all_reasoning_leaves_a_valid_history(start, kind):
    server = start(kind, [Says("", signature="c2ln"), "Fine."])
    reply = await server.model().complete(HELLO)

    await server.model().complete(continued(HELLO, replace(reply, text="(nothing)")))

    assert server.seen[1].texts[1] == ("assistant", "(nothing)")


@pytest.mark.parametrize("kind", [responses.Responses, messages.Messages, gemini.Gemini])
async def test_a_message_edited_after_the_reply_is_sent_as_edited(start, kind, on_text):
    server = start(kind, [Says("A draft.\nNEXT: critic", signature="c2ln"), "Fine."])
    reply = await server.model().complete(HELLO, on_text)

    await server.model().complete(continued(HELLO, replace(reply, text="A draft.")))

    assert (server.seen[1].texts[1], server.seen[1].signatures) == (("assistant", "A draft."), ["c2ln"])


@pytest.mark.parametrize(("name", "kept"), [("claude-sonnet-5-6", []), ("claude-sonnet-4-5", ["c2ln"])])
async def test_thinking_bound_to_a_conversation_is_left_out_once_that_has_been_trimmed(start, name, kept):
    server = start(messages.Messages, [Says("One.", signature="c2ln"), Says("Two.", signature="bmV3"), "Three."])
    model = server.model(f"anthropic:{name}")
    request = continued(HELLO, await model.complete(HELLO))

    trimmed = replace(request, items=[Item("user", "Hello [earlier messages left out]"), *request.items[1:]])
    await model.complete(continued(trimmed, await model.complete(trimmed)))

    assert [seen.signatures for seen in server.seen] == [[], kept, [*kept, "bmV3"]]


@pytest.mark.parametrize(
    ("code", "retry"),
    [
        ("auth", False),
        ("unknown-model", False),
        ("billing", False),
        ("overflow", False),
        ("rate-limit", True),
        ("server", True),
    ],
)
async def test_a_rejection_is_typed_costs_nothing_and_is_sent_once(start, provider, code, retry):
    server = start(provider, [Fails(code), Fails(code)])

    errors = [await fault_of(server.model(), on_text=on_text) for on_text in (None, print)]

    assert [(error.code, error.retry, error.billed) for error in errors] == [(code, retry, False)] * 2
    assert server.hits == 2


async def test_the_wait_that_a_provider_asks_for_is_passed_on(start, api, on_text):
    server = start(api, [Fails("rate-limit", {} if api is gemini.Gemini else {"Retry-After": "7"})])

    assert (await fault_of(server.model(), on_text=on_text)).retry_after == 7


@pytest.mark.parametrize("fault", ["dropped", "truncated", "late-error", "garbage"])
async def test_a_reply_that_goes_wrong_after_it_began_may_be_billed_and_tried_again(start, api, on_text, fault):
    server = start(api, [Says("Half of this", fault=fault)])

    error = await fault_of(server.model(), on_text=on_text)

    assert (error.retry, error.billed, server.hits) == (True, True, 1)


async def test_a_server_that_is_not_there_costs_nothing(start, api, on_text):
    port = free_port()

    error = await fault_of(start(api).model(base_url=f"http://127.0.0.1:{port}"), on_text=on_text)

    assert (error.code, error.retry, error.billed) == ("connection", True, False)
    assert f"127.0.0.1:{port}" in str(error)


@pytest.mark.parametrize("kind", [kind for kind in APIS if kind is not ollama.Ollama])
async def test_a_refusal_keeps_its_usage_and_runs_no_tool(start, kind, on_text):
    server = start(kind, [Says("", TWO_CALLS, finish="refused", usage=(30, 7))])

    reply = await server.model().complete(FORECAST, on_text)

    assert (reply.finish, reply.tokens, reply.tool_calls) == ("refused", Tokens(30, 7), ())
    assert reply.text


@pytest.mark.parametrize("how", ["raise", "cancel"])
async def test_cutting_a_stream_closes_its_connection(start, api, how):
    server = start(api, [Says("On and on", fault="endless")])

    def on_text(text):
        if text and how == "raise":
            raise KeyError("cut")
        if text:
            call.cancel()

    call = asyncio.create_task(server.model().complete(HELLO, on_text))
    with pytest.raises(KeyError if how == "raise" else asyncio.CancelledError):
        await call

    assert await asyncio.to_thread(server.hung_up.wait, 30)


async def test_a_redirect_is_not_followed_with_the_key(start, api):
    elsewhere = start(api)
    server = start(api, [Fails("moved", {"Location": elsewhere.url})])
    server.errors = {"moved": (307, {})}

    await fault_of(server.model())

    assert elsewhere.hits == 0


async def test_settings_pass_through(start, api):
    where, extra = {
        chat.Chat: (lambda body: body["reasoning_effort"], {"top_p": 0.5}),
        responses.Responses: (lambda body: body["reasoning"]["effort"], {"top_p": 0.5}),
        messages.Messages: (lambda body: body["output_config"]["effort"], {"stop_sequences": ["END"]}),
        gemini.Gemini: (
            lambda body: body["generationConfig"]["thinkingConfig"]["thinkingLevel"],
            {"generationConfig": {"topP": 0.5}},
        ),
        ollama.Ollama: (lambda body: body["think"], {"options": {"top_p": 0.5}}),
    }[api]
    server = start(api)
    settings = {"temperature": 0.25, "reasoning_effort": "low", "family": {"temperature": "always"}}
    model = server.model(**settings, extra_body=extra, extra_headers={"X-Team": "blue"})

    await model.complete(replace(HELLO, max_output_tokens=99))

    seen, ((key, value),) = server.seen[0], extra.items()
    assert (seen.temperature, seen.cap, seen.headers["x-team"], where(seen.body).lower()) == (0.25, 99, "blue", "low")
    assert value.items() <= seen.body[key].items() if isinstance(value, dict) else seen.body[key] == value


@pytest.mark.parametrize("kind", [kind for kind in APIS if kind.counting_path])
async def test_a_counting_endpoint_never_gives_too_few_and_its_failure_is_no_error(start, kind):
    server, request = start(kind), replace(FORECAST, instructions="Be brief.", output=CITY, max_output_tokens=99)

    counted = await server.model().count_tokens(request)
    billed = (await server.model().complete(request)).tokens.input

    assert billed <= counted <= billed + 20
    assert await server.model(api_key="wrong").count_tokens(request) is None


@pytest.mark.parametrize("cap", [100, 2048, 50_000])
async def test_an_older_claudes_thinking_budget_always_fits_under_the_cap(start, cap):
    server = start(messages.Messages)

    await server.model("anthropic:claude-haiku-4-5", reasoning_effort="high").complete(
        replace(HELLO, max_output_tokens=cap)
    )

    assert server.seen[0].body.get("thinking", {}).get("budget_tokens") == {100: None, 2048: 1024, 50_000: 16_384}[cap]


async def test_a_schema_is_left_to_the_prompt_where_it_would_rule_out_a_tool_call(start):
    older = "google:gemini-2.5-flash"
    for kind, name in [(chat.Vllm, None), (ollama.Ollama, None), (gemini.Gemini, older)]:
        server = start(kind)

        await server.model(name).complete(replace(FORECAST, output=CITY))

        assert (server.seen[0].schema, server.seen[0].may_call) == (None, True)


@pytest.mark.parametrize("kind", [messages.Messages, chat.OpenRouter])
async def test_claude_is_asked_to_cache_the_prompt_unless_the_user_says_not(start, kind):
    server = start(kind)

    await server.model().complete(HELLO)
    await server.model(extra_body={"cache_control": None}).complete(HELLO)

    assert [seen.body.get("cache_control") for seen in server.seen] == [{"type": "ephemeral"}, None]


async def test_ollamas_window_is_raised_and_a_prompt_past_it_is_an_error_not_a_cut(start):
    server, prompt = start(ollama.Ollama), Request("", [Item("user", "word " * 7200)])

    reply = await server.model().complete(prompt)
    error = await fault_of(server.model(context_window=4096), prompt)

    assert reply.tokens.input > 9000
    assert server.seen[0].texts == [("user", prompt.items[0].text)]
    assert (error.code, error.retry) == ("overflow", False)


async def test_hundreds_of_calls_are_in_flight_at_once(start):
    everyone = threading.Barrier(300, timeout=120)
    model = start(chat.Compatible, lambda seen: str(everyone.wait())).model()

    replies = await asyncio.gather(*(model.complete(HELLO) for _ in range(300)))

    assert len({reply.text for reply in replies}) == 300


async def test_the_key_is_listed_among_the_secrets_to_keep_out_of_errors(start, api):
    model = start(api).model(extra_headers={"Proxy-Authorization": "Bearer token-123", "X-Team": "blue"})

    assert set(model.adapter.secrets) == {KEY, "token-123"}
