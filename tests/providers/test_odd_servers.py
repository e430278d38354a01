"""What servers and models are reported to do, and what a run makes of it."""

import json
from dataclasses import replace

import jsonschema
import pytest

from folkmoot import Agent, Budget
from folkmoot.errors import ModelError
from folkmoot.models import Item, Request, ToolSpec
from folkmoot.models.faults import provider_error
from folkmoot.models.tool_schemas import mended
from tests.providers.strict import chat, gemini, messages, responses
from tests.providers.strict.server import Fails, Raw, Says

HELLO = Request("Be brief.", [Item("user", "Hello")])


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr("folkmoot.gates.model.FIRST_BACKOFF_SECONDS", 0.001)
    monkeypatch.setattr("folkmoot.gates.model.RATE_LIMIT_SECONDS", 0.001)


async def streamed(agent, **options):
    return [event async for event in agent.stream("Go.", **options)][-1].result


def lookup(town: str) -> str:
    """Find a town."""
    return f"{town} is by the sea."


@pytest.mark.parametrize("kind", [messages.Messages, chat.OpenRouter])
async def test_claudes_instructions_are_cached_apart_from_the_task_for_as_long_as_the_user_says(start, kind):
    server, hour = start(kind), {"type": "ephemeral", "ttl": "1h"}

    for extra in ({}, {"cache_control": hour}, {"cache_control": None}):
        await server.model(extra_body=extra).complete(HELLO)

    usual, long, off = (seen.body.get("system") or seen.body["messages"][0]["content"] for seen in server.seen)
    assert [usual[-1]["cache_control"], long[-1]["cache_control"], off] == [{"type": "ephemeral"}, hour, "Be brief."]


def said(text, phase):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": f"msg_{phase}", "role": "assistant", "content": content, "phase": phase}


def response_of(*output):
    events = []
    for item in output:
        events.append({"type": "response.output_item.added", "item": {**item, "content": []}})
        events += [{"type": "response.output_text.delta", "delta": part["text"]} for part in item.get("content", ())]
        events.append({"type": "response.output_item.done", "item": item})
    whole = {"status": "completed", "output": list(output), "usage": {"input_tokens": 9, "output_tokens": 5}}
    return lambda seen: Raw([*events, {"type": "response.completed", "response": whole}] if seen.stream else [whole])


async def test_commentary_is_no_part_of_the_answer_but_goes_back_after_its_reasoning(start, on_text):
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2ln"}
    server = start(responses.Responses, response_of(thought, said("[1]", "commentary"), said("[2]", "final_answer")))
    server.signed.add("c2ln")
    server.follower["rs_1"] = "msg_commentary"
    pieces, reasoning = [], []

    reply = await server.model().complete(replace(HELLO, on_reasoning=reasoning.append), on_text and pieces.append)
    items = [*HELLO.items, Item("assistant", reply.text, native=reply.native), Item("user", "Go on.")]
    await server.model().complete(Request("", items))

    assert (reply.text, "".join(pieces), reasoning) == (("[2]", "[2]", ["[1]"]) if on_text else ("[2]", "", []))
    assert (server.seen[1].signatures, server.seen[1].texts[1:3]) == (
        ["c2ln"],
        [("assistant", "[1]"), ("assistant", "[2]")],
    )


async def test_commentary_alone_is_never_taken_for_the_answer(start):
    server = start(responses.Responses, response_of(said("Let me see.", "commentary")))

    with pytest.raises(ModelError, match="commentary and no answer"):
        await Agent("a", server.model(retries=1)).run("Go.")
    assert server.hits == 2


@pytest.mark.parametrize("edited", [False, True])
async def test_claudes_thinking_between_two_texts_goes_back_in_its_place(start, edited):
    thinking = {"type": "thinking", "thinking": "Let me think.", "signature": "c2ln"}
    content = [{"type": "text", "text": "First. "}, thinking, {"type": "text", "text": "Second."}]
    server = start(messages.Messages, [Raw([{"type": "message", "content": content}]), "Fine."])
    server.signed.add("c2ln")
    model = server.model("anthropic:claude-haiku-4-5")
    reply = await model.complete(HELLO)

    turn = Item("assistant", "Edited." if edited else reply.text, native=reply.native)
    await model.complete(replace(HELLO, items=[*HELLO.items, turn, Item("user", "Go on.")]))

    expected = [thinking, {"type": "text", "text": "Edited."}] if edited else content
    assert server.seen[1].body["messages"][1]["content"] == expected


def options(*names):
    return [
        {"properties": {"kind": {"const": name}, name: {"type": "string"}}, "required": ["kind", name]}
        for name in names
    ]


PAIR = {"type": "array", "prefixItems": [{"type": "number"}, {"type": "string"}], "minItems": 2, "maxItems": 2}
AWKWARD = [
    ({"type": "object", "properties": {"at": {"anyOf": [PAIR, {"type": "null"}]}}}, {"at": [1.5, "N"]}),
    ({"type": "object", "properties": {"items": {"type": ["array", "null"]}}}, {"items": [1, "a"]}),
    ({"type": "object", "properties": {"at": {"type": "array", "items": [{"type": "number"}]}}}, {"at": [1, "a"]}),
    ({"anyOf": options("id", "name")}, {"kind": "name", "name": "Oslo"}),
    ({"type": "object", "oneOf": options("id", "name"), "not": {"required": ["x"]}}, {"kind": "id", "id": "7"}),
    ({"allOf": [{"$ref": "#/$defs/A"}], "$defs": {"A": {"properties": {"at": PAIR}}}}, {"at": [1, "a"]}),
    ({"$ref": "#"}, {}),
    ({}, {}),
]


async def test_every_provider_takes_a_tool_with_an_awkward_schema(start, api):
    server, before = start(api), json.dumps(AWKWARD)
    tools = [ToolSpec(f"tool{number}", "", schema) for number, (schema, _) in enumerate(AWKWARD)]

    await server.model().complete(replace(HELLO, tools=tools))

    assert json.dumps(AWKWARD) == before
    for sent, (_, arguments) in zip(server.seen[0].tools.values(), AWKWARD, strict=True):
        jsonschema.validate(arguments, sent)
        assert arguments.keys() <= sent["properties"].keys()


def test_a_union_at_the_root_requires_only_what_all_its_options_do():
    assert mended({"anyOf": options("id", "name")})["required"] == ["kind"]


@pytest.mark.parametrize(
    "message",
    [
        "This model's maximum prompt length is 131072 but the request contains 537812 tokens.",
        "The input (40000 tokens) is longer than the model's context length (32768 tokens).",
        "Requested token count exceeds the model's maximum context length of 32768 tokens.",
        "Input length (40000 tokens) exceeds the maximum allowed length (32762 tokens).",
        "Input is too long for requested model.",
        "Too many input tokens. Max input tokens: 8192, request input token count: 9279",
        "Your request exceeded model token limit: 262144 (requested: 291351)",
        "invalid params, context window exceeds limit",
        "Please reduce the length of the messages or completion.",
        "The number of tokens to keep from the initial prompt is greater than the context length",
        "prompt token count of 130000 exceeds the limit of 128000",
        "Range of input length should be [1, 30720]",
        "input length and `max_tokens` exceed context limit: 198000 + 8192 > 200000",
        "Your input exceeds the context window of this model.",
    ],
)
def test_overflow_is_known_however_it_is_worded(message):
    assert provider_error({"error": {"message": message}}, 400).code == "overflow"


def test_a_limit_on_tokens_per_minute_is_no_overflow():
    assert provider_error({"message": "Too many input tokens, please wait."}, 429).code == "rate-limit"


@pytest.mark.parametrize(
    ("words", "wait"),
    [
        ("try again in 8s.", 8),
        ("Try again in 1m12.5s", 72.5),
        ("try again in 20ms", 0.02),
        ("retry after 9 seconds", 9),
    ],
)
def test_a_wait_is_read_from_the_providers_words(words, wait):
    assert provider_error({"error": {"message": f"Limit reached. Please {words}"}}, 429).retry_after == wait


def test_a_gateways_error_quotes_the_provider_behind_it():
    metadata = {"raw": '{"message": "tools.0.name: too long"}', "provider_name": "Anthropic"}

    error = provider_error({"error": {"message": "Provider returned error", "code": 400, "metadata": metadata}}, 400)

    assert 'Anthropic said: {"message": "tools.0.name: too long"}' in str(error)


async def test_a_call_that_the_server_could_not_parse_gets_another_try(start):
    server = start(chat.Compatible, [Fails("unparsed"), "Fine."])
    server.errors = {"unparsed": (400, chat.error("Failed to call a function.", code="tool_use_failed"))}

    assert (await Agent("a", server.model(retries=1), tools=[lookup]).run("Go.")).output == "Fine."


async def test_a_stream_with_no_finish_reason_gives_its_text_after_one_request(start):
    pieces = [{"choices": [{"delta": {"content": "Fine.", "function_call": {"name": "", "arguments": ""}}}]}]
    usage = {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 2}}
    server = start(chat.Compatible, [Raw([*pieces, usage, "data: [DONE]\n\n"])])

    result = await streamed(Agent("a", server.model(), tools=[lookup]))

    assert (result.output, result.usage.requests) == ("Fine.", 1)


@pytest.mark.parametrize("name", ["functions.lookup", "look up", "x" * 70])
async def test_a_call_to_an_illegal_name_gets_an_error_result_and_leaves_a_legal_history(start, api, name):
    server = start(api, [Says("", [(name, {"town": "Oslo"})]), "Sorry."])

    result = await Agent("a", server.model(), tools=[lookup]).run("Go.")

    assert (result.output, server.rejections) == ("Sorry.", [])
    assert "lookup" in server.seen[1].results[0] and "by the sea" not in server.seen[1].results[0]


def error_event(code):
    return {"type": "error", "code": code, "message": "Not now."}


OPENED = {"type": "response.created", "response": {"status": "in_progress"}}
STARTED = {"type": "message_start", "message": {"usage": {"input_tokens": 9, "output_tokens": 1}}}


@pytest.mark.parametrize(
    ("kind", "events"),
    [
        (responses.Responses, [OPENED, error_event("rate_limit_exceeded")]),
        (responses.Responses, [OPENED, {"type": "response.failed", "response": chat.error("", code="slow_down")}]),
        (responses.Responses, [OPENED, error_event("server_is_overloaded")]),
        (messages.Messages, [STARTED, messages.Messages.errors["server"][1]]),
        (chat.OpenRouter, [{"choices": [{"delta": {"role": "assistant", "content": ""}}]}, {"error": {"code": 429}}]),
        (gemini.Gemini, [gemini.Gemini.errors["server"][1]]),
    ],
)
async def test_being_turned_away_within_a_stream_costs_nothing_and_is_retried(start, kind, events):
    server = start(kind, [Raw(events), Says("Fine.", usage=(30, 7))])

    usage = (await streamed(Agent("a", server.model(retries=1)), budget=Budget(tokens=50_000))).usage

    assert (usage.requests, usage.tokens, usage.estimated) == (2, 37, False)


async def test_an_empty_account_within_a_stream_costs_nothing_and_is_not_retried(start):
    server = start(responses.Responses, [Raw([OPENED, error_event("insufficient_quota")])])

    with pytest.raises(ModelError, match="Not now") as raised:
        await streamed(Agent("a", server.model(retries=2)), budget=Budget(usd=1))

    assert (raised.value.code, raised.value.result.usage.usd, server.hits) == ("billing", 0, 1)


async def test_an_overload_after_some_reasoning_may_have_been_billed(start):
    thought = {"type": "response.reasoning_summary_text.delta", "delta": "Hm."}
    server = start(responses.Responses, [Raw([OPENED, thought, error_event("server_is_overloaded")])])

    with pytest.raises(ModelError) as raised:
        await server.model().complete(HELLO, len)

    assert raised.value.billed
