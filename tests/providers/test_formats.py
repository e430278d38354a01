"""The translations on their own, with the odd things that real servers send."""

import json
import random
import time
from email.utils import formatdate

import jsonschema
import pytest

from folkmoot.models import Item, Request, Tokens, schemas
from folkmoot.models.faults import provider_error
from folkmoot.models.providers.anthropic import AnthropicReader
from folkmoot.models.providers.chat_format import ChatReader, chat_body
from folkmoot.models.providers.gemini import GeminiReader
from folkmoot.models.wire import wire_name
from tests.providers.strict import chat
from tests.providers.strict.server import Says


def read(reader, *events):
    for event in events:
        reader.feed(event)
    return reader.reply()


def delta(finish=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": finish}]}


def test_streamed_calls_that_share_an_index_or_have_none_stay_apart():
    for index in ({"index": 0}, {}):
        calls = [{"id": name, "function": {"name": name, "arguments": "{}"}, **index} for name in "ab"]

        reply = read(ChatReader(), *(delta(tool_calls=[call]) for call in calls), delta("stop"))

        assert [(call.name, call.arguments) for call in reply.tool_calls] == [("a", "{}"), ("b", "{}")]


def test_a_call_with_no_id_and_arguments_as_an_object_is_made_whole():
    calls = [{"function": {"name": "add", "arguments": {"a": 1}}}, {"function": {"name": "now", "arguments": ""}}]

    first, second = read(ChatReader(), {"choices": [{"message": {"tool_calls": calls}}]}).tool_calls

    assert (first.arguments, second.arguments) == ('{"a": 1}', "{}")
    assert first.id != second.id


def test_a_call_in_the_older_function_call_form_is_read():
    pieces = [{"name": "add", "arguments": '{"a"'}, {"arguments": ": 1}"}]

    (call,) = read(ChatReader(), *(delta(function_call=piece) for piece in pieces), delta("function_call")).tool_calls

    assert (call.name, call.arguments) == ("add", '{"a": 1}')


def test_geminis_signature_on_its_chat_endpoint_goes_back_on_the_same_call():
    extra = {"google": {"thought_signature": "c2ln"}}
    calls = [{"id": "a", "function": {"name": "a"}, "extra_content": extra}, {"id": "b", "function": {"name": "b"}}]
    reply = read(ChatReader(), {"choices": [{"message": {"tool_calls": calls}}]})

    body = chat_body(Request("", [Item("assistant", tool_calls=reply.tool_calls, native=reply.native)]), "m")

    assert [call.get("extra_content") for call in body["messages"][0]["tool_calls"]] == [extra, None]


def test_a_running_total_of_usage_is_not_added_up_and_hidden_reasoning_is_billed():
    usages = [{"prompt_tokens": 30, "completion_tokens": n, "total_tokens": 130 + n} for n in (1, 7)]

    assert read(ChatReader(), *({**delta("stop"), "usage": usage} for usage in usages)).tokens == Tokens(30, 107)


def test_mistrals_thinking_is_no_part_of_the_text():
    parts = [
        {"type": "thinking", "thinking": [{"type": "text", "text": "TERMINATE?"}]},
        {"type": "text", "text": "No."},
    ]

    assert read(ChatReader(), delta("stop", content=parts)).text == "No."


def test_anthropics_cache_reads_and_writes_are_added_to_its_input():
    usage = {"input_tokens": 5, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 20, "output_tokens": 7}

    assert read(AnthropicReader({}), {"content": [], "usage": usage}).tokens == Tokens(125, 7, 100, 20)


def test_thinking_that_was_cut_off_before_its_signature_is_not_kept():
    content = [{"type": "thinking", "thinking": "Let me", "signature": ""}]

    reply = read(AnthropicReader({}), {"content": content, "stop_reason": "max_tokens"})

    assert (reply.finish, reply.native) == ("length", None)


@pytest.mark.parametrize(
    ("response", "finish"),
    [
        ({"promptFeedback": {"blockReason": "JAILBREAK"}}, "refused"),
        ({"candidates": [{"finishReason": "RECITATION"}]}, "refused"),
        ({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}, "failed"),
        ({"candidates": [{"finishReason": "CONTINUATION"}]}, "length"),
    ],
)
def test_geminis_replies_without_content_say_why(response, finish):
    assert read(GeminiReader(), response).finish == finish


async def test_reasoning_with_half_a_character_in_it_can_still_be_sent_back(start):
    server = start(chat.Vllm, [Says("One.", signature="\ud83d"), "Two."])
    server.signed.add("?")
    reply = await server.model().complete(Request("", [Item("user", "Hi")]))

    items = [Item("user", "Hi"), Item("assistant", reply.text, native=reply.native), Item("user", "Again")]

    assert (await server.model().complete(Request("", items))).text == "Two."


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({"retry-after-ms": "1500", "retry-after": "2"}, 1.5),
        ({"retry-after": "-3"}, 0),
        ({"retry-after": "soon"}, None),
        ({"retry-after": "inf"}, None),
        ({"retry-after": "12:00"}, None),
    ],
)
def test_a_wait_is_read_from_any_header_and_nonsense_is_ignored(headers, wait):
    assert provider_error("", 429, headers).retry_after == wait


def test_a_wait_can_be_a_date():
    assert (
        3000 < provider_error("", 503, {"retry-after": formatdate(time.time() + 3600, usegmt=True)}).retry_after <= 3600
    )


def test_the_providers_word_on_retrying_is_final_but_for_billing():
    assert not provider_error("", 500, {"x-should-retry": "false"}).retry
    assert provider_error("", 400, {"x-should-retry": "true"}).retry
    assert not provider_error("insufficient_quota", 429, {"x-should-retry": "true"}).retry


def test_a_huge_error_page_is_shortened_without_splitting_a_word():
    key = "sk-" + "k" * 60
    for padding in range(900, 1600, 7):
        message = str(provider_error(f"{'x ' * padding}{key} {'y ' * 50_000}", 502))

        assert len(message) < 2500
        assert "kk" not in message.replace(key, "")  # half a key would slip past redaction


def test_any_name_has_a_legal_and_distinct_wire_name():
    names = ["Head Chef", "Head_Chef", "Zoë", "a" * 80, "a" * 81, "翻译", "校对", "9lives", "files.read", "ok\n"]

    wired = [wire_name(name) for name in names]

    assert len(set(wired)) == len(names)
    assert all(name.isascii() and name.replace("-", "_").isidentifier() and len(name) <= 64 for name in wired)


def random_case(rng, definitions, depth=0):
    """A schema, and a value that it accepts."""
    kind = rng.choice(["int", "text", "const"] + ["object", "array", "union", "ref", "dict"] * (depth < 4))
    if depth == 0 or kind == "object":
        fields = {
            name: random_case(rng, definitions, depth + 1) for name in rng.sample(["type", "$ref", "enum", "a"], 2)
        }
        properties = {name: schema for name, (schema, _) in fields.items()}
        return {"type": "object", "properties": properties}, {name: value for name, (_, value) in fields.items()}
    if kind in ("int", "text", "const"):
        return {
            "int": ({"type": "integer", "minimum": 1, "default": 2}, 3),
            "text": ({"type": "string", "pattern": "^a", "format": "uri"}, "a:b"),
            "const": ({"type": "string", "const": "x"}, "x"),
        }[kind]
    schema, value = random_case(rng, definitions, depth + 1)
    if kind == "ref":
        definitions[name := f"D{len(definitions)}"] = schema
        return {"$ref": f"#/$defs/{name}", "description": "Shared."}, value
    return {
        "array": ({"type": "array", "items": schema, "uniqueItems": True}, [value]),
        "union": ({rng.choice(["anyOf", "oneOf"]): [schema, {"type": "null"}]}, value),
        "dict": ({"type": "object", "additionalProperties": schema}, {"key": value}),
    }[kind]


@pytest.mark.parametrize("subset", ["OPENAI", "ANTHROPIC", "GEMINI"])
def test_a_fitted_schema_accepts_what_the_original_does_and_leaves_it_untouched(subset):
    rng, fitted_count = random.Random(7), 0
    for _ in range(300):
        schema, value = random_case(rng, definitions := {})
        schema["$defs"] = definitions
        before = json.dumps(schema)

        fitted = getattr(schemas, subset).fit(schema)

        assert json.dumps(schema) == before
        if fitted:
            fitted_count += 1
            assert jsonschema.Draft202012Validator(fitted).is_valid(value)
            assert not jsonschema.Draft202012Validator(fitted).is_valid(dict.fromkeys(value, 1.5))
    assert fitted_count > 100
