"""The table of model facts: what it knows by a name, and what follows for a request."""

import re
from typing import get_args

import pytest
from anthropic.types import Model as ClaudeModel
from openai.types import ChatModel

from folkmoot import Agent, Budget, events
from folkmoot.errors import ConfigError, ModelError
from folkmoot.models import Item, Model, Request, ToolSpec, facts
from tests.providers.strict import chat, messages, responses
from tests.providers.strict.server import Fails, Says

HELLO = Request("", [Item("user", "Hello")])
LOOKUP = ToolSpec("lookup", "", {"type": "object", "properties": {}})
SDK_NAMES = [*get_args(ChatModel), *get_args(get_args(ClaudeModel)[0])]


def adapter(name, **settings):
    return Model(name, api_key="k", **settings).adapter


@pytest.mark.parametrize(
    ("name", "elsewhere"),
    [
        ("claude-opus-4-7", "us.anthropic.claude-opus-4-7-v1:0"),
        ("claude-opus-4-7", "arn:aws:bedrock:us-east-1:1:inference-profile/global.anthropic.claude-opus-4-7"),
        ("claude-opus-4-7", "anthropic/Claude-Opus-4.7"),
        ("claude-sonnet-4-20250514", "claude-sonnet-4@20250514"),
        ("claude-sonnet-5-5", "databricks-claude-sonnet-5-5"),
        ("gpt-6-luna", "prod-gpt-6-luna-eu"),
        ("gpt-6-luna", "us.openai.gpt-6-luna"),
        ("o3", "ft:o3:acme::1"),
        ("grok-4.7", "x-ai/grok-4.7"),
    ],
)
def test_a_family_is_the_same_behind_every_cloud_and_gateway(name, elsewhere):
    assert facts.facts_of(elsewhere) is facts.facts_of(name) != facts.Facts()


def test_every_chat_model_that_the_sdks_list_has_a_family():
    assert [name for name in SDK_NAMES if facts.facts_of(name) == facts.Facts() and "audio" not in name] == []


def test_the_quick_search_finds_the_row_that_trying_every_row_would():
    from genai_prices.data_snapshot import get_snapshot

    for name in {model.id for seller in get_snapshot().providers for model in seller.models} | set(SDK_NAMES):
        expected = next((row for pattern, row in facts._FAMILIES if facts.is_named(name, pattern)), facts.Facts())

        assert facts.facts_of(name) == expected, name


@pytest.mark.parametrize(
    "name", ["us.anthropic.claude-opus-5-6", "z-ai/glm-5.3", "zai.glm-4.7", "MiniMax-M2.5", "kimi-k3", "gpt-9-nova"]
)
def test_a_model_that_reasons_unasked_gets_room_for_it(name):
    assert adapter(f"vllm:{name}").default_output_tokens == 16_384


def test_a_clouds_name_for_a_model_has_its_makers_window():
    assert adapter("vllm:eu.anthropic.claude-haiku-4-5-20251001-v1:0").context_window == 200_000


@pytest.mark.parametrize(
    ("name", "settings", "path"),
    [
        ("azure:gpt-5.6-sol", {}, "responses"),
        ("azure:prod", {"family": "gpt-6-luna"}, "responses"),
        ("azure:prod", {}, "chat/completions"),
        ("azure:gpt-4.1", {}, "chat/completions"),
        ("azure:gpt-6-luna", {"profile": "openai"}, "chat/completions"),
        ("openai:gpt-6-luna", {}, "responses"),
        ("openai:gpt-6-luna", {"base_url": "https://api.openai.com/v1/"}, "responses"),
        ("openai:gpt-6-luna", {"base_url": "http://proxy/v1"}, "chat/completions"),
        ("openai-chat:gpt-6-luna", {}, "chat/completions"),
    ],
)
def test_a_model_whose_tools_need_responses_gets_it_wherever_openai_serves_it(name, settings, path):
    assert adapter(name, **{"base_url": "https://mine.openai.azure.com", **settings}).path == path


async def test_azure_is_sent_responses_at_its_own_route(start):
    server = start(responses.AzureResponses, [Says("", [("lookup", {})])])

    assert (await server.model().complete(Request("", HELLO.items, [LOOKUP]))).tool_calls[0].name == "lookup"


async def test_a_deployment_that_turns_out_to_need_responses_says_how_to_get_it(start):
    server = start(chat.Azure, [Fails("tools")])
    server.errors = {"tools": (400, chat.error("Function tools are not supported here. Please use /v1/responses."))}

    with pytest.raises(ModelError, match=r"Model\(family="):
        await server.model().complete(HELLO)


@pytest.mark.parametrize(
    ("name", "effort", "is_sent"),
    [
        ("openai:gpt-6-luna", None, False),
        ("openai:gpt-6-luna", "none", True),
        ("openai:gpt-5.4", None, True),
        ("openai:gpt-5.4", "low", False),
        ("openai-chat:o3", None, False),
        ("openai:gpt-4.1", None, True),
        ("anthropic:claude-opus-4-7", "none", False),
        ("openrouter:anthropic/claude-sonnet-5.6", None, False),
        ("anthropic:claude-haiku-4-5", None, True),
        ("anthropic:claude-haiku-4-5", "low", False),
        ("google:gemini-3.5-flash", "low", True),
        ("vllm:qwen3", "low", True),
    ],
)
def test_a_temperature_is_sent_only_to_a_model_that_takes_one(name, effort, is_sent):
    one = adapter(name, temperature=0.25, reasoning_effort=effort)

    assert ("0.25" in str(one.body(HELLO, False)), not one.left_out) == (is_sent, is_sent)


async def test_a_setting_that_is_left_out_gets_one_notice_in_a_run(start):
    def lookup() -> str:
        return "Found."

    server = start(responses.Responses, [Says("", [("lookup", {})]), "Done."])
    heard = [event async for event in Agent("a", server.model(temperature=0), tools=[lookup]).stream("Go.")]

    (notice,) = [event for event in heard if isinstance(event, events.Notice)]
    assert (notice.code, [seen.temperature for seen in server.seen]) == ("left-out", [None, None])
    assert 'takes no temperature unless reasoning_effort is "none"' in notice.text


def test_a_model_that_does_not_reason_is_sent_no_effort():
    one = adapter("openai:gpt-4.1", reasoning_effort="high")

    assert "reasoning" not in one.body(HELLO, False)
    assert "does not reason" in one.left_out[0]


@pytest.mark.parametrize(
    ("name", "settings", "complaint"),
    [
        ("openai:gpt-6-luna", {"reasoning_effort": "minimal"}, 'no reasoning_effort "minimal". Choose from "none"'),
        ("openai:gpt-6.2-sol", {"reasoning_effort": "none"}, 'no reasoning_effort "none"'),
        ("anthropic:claude-opus-5-6", {"reasoning_effort": "none"}, 'no reasoning_effort "none"'),
        ("google:gemini-4-argon", {"reasoning_effort": "minimal"}, 'no reasoning_effort "minimal"'),
        ("anthropic:claude-haiku-4-5", {"max_output_tokens": 100_000}, "at most 64,000"),
        ("vllm:m", {"family": "gtp-6"}, 'No family is known for "gtp-6"'),
        ("vllm:m", {"family": {"reason": True}}, 'Did you mean "reasons"'),
        ("vllm:m", {"family": {"request_overhead": -1}}, "value like 128"),
        ("vllm:m", {"family": 5}, "a model's name or a mapping"),
    ],
)
def test_a_setting_that_the_model_would_reject_is_refused_before_any_call(name, settings, complaint):
    with pytest.raises(ConfigError, match=re.escape(complaint)):
        adapter(name, **settings)


@pytest.mark.parametrize(("name", "off"), [("claude-sonnet-5-5", "between_tools"), ("claude-haiku-5-5", "disabled")])
async def test_thinking_is_turned_off_in_each_claudes_own_way(start, name, off):
    server = start(messages.Messages)

    await server.model(f"anthropic:{name}", reasoning_effort="none").complete(HELLO)

    assert server.seen[0].body["thinking"] == {"type": off}


def test_a_name_of_ones_own_takes_the_price_window_and_facts_of_its_family():
    mine = adapter("azure:prod", base_url="http://gateway", family={"base": "gpt-6-luna", "request_overhead": 900})
    theirs = adapter("azure:gpt-6-luna", base_url="http://gateway")

    assert (mine.price_at(0), mine.context_window, mine.reasons) == (theirs.price_at(0), theirs.context_window, True)
    assert (mine.price_at(0) is not None, mine.request_overhead, mine.name) == (True, 900, "prod")


@pytest.mark.parametrize(
    ("kind", "name", "settings", "output", "hidden"),
    [
        (chat.Compatible, "openai:grok-4.7", {}, str, 680),
        (chat.OpenRouter, "openrouter:anthropic/claude-sonnet-5.6", {}, int, 390),
        (responses.Responses, None, {"extra_body": {"reasoning": {"mode": "pro"}}}, str, 1400),
    ],
)
async def test_the_bound_covers_what_a_provider_adds_to_the_prompt(start, kind, name, settings, output, hidden):
    def answer(seen):  # a token for each byte, the worst that the text itself can be
        sent = len(seen.system) + sum(len(text) for _, text in seen.texts)
        return Says('{"value": 1}', usage=(sent + hidden, 5))

    agent = Agent("a", start(kind, answer).model(name, **settings), output=output)
    heard = [event async for event in agent.stream("Go.", budget=Budget(tokens=50_000))]

    (reserved,) = [event.input for event in heard if isinstance(event, events.CallStarted)]
    assert hidden < heard[-1].result.usage.input_tokens <= reserved
