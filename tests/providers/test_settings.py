"""Model strings, keys, profiles and settings: all settled before a request is sent."""

import asyncio
import subprocess
import sys

import pytest

from folkmoot import loops
from folkmoot.errors import ConfigError, ModelError
from folkmoot.models import Item, Model, Request
from tests.providers.strict import chat, gemini, messages, ollama
from tests.providers.strict.server import KEY

HELLO = Request("", [Item("user", "Hello")], max_output_tokens=50)
KEY_VARIABLES = {
    "openai:gpt-4o-mini": "OPENAI_API_KEY",
    "openai-chat:gpt-4o-mini": "OPENAI_API_KEY",
    "anthropic:claude-haiku-4-5": "ANTHROPIC_API_KEY",
    "google:gemini-2.5-flash": "GOOGLE_API_KEY",
    "deepseek:deepseek-v4-flash": "DEEPSEEK_API_KEY",
    "mistral:mistral-small-latest": "MISTRAL_API_KEY",
    "openrouter:openai/gpt-4o-mini": "OPENROUTER_API_KEY",
}


@pytest.mark.parametrize(("name", "variable"), KEY_VARIABLES.items())
def test_a_providers_own_endpoint_needs_its_own_key(monkeypatch, name, variable):
    for other in set(KEY_VARIABLES.values()) - {variable}:
        monkeypatch.setenv(other, "someone-elses")
    with pytest.raises(ConfigError, match=variable):
        _ = Model(name).adapter

    monkeypatch.setenv(variable, " the-key\r\n")

    assert Model(name).adapter.secrets == ("the-key",)


async def test_nothing_secret_in_the_environment_is_sent_to_a_base_url(start, provider, monkeypatch):
    others = ["GEMINI_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OLLAMA_API_KEY", "AZURE_OPENAI_API_KEY", "OPENAI_ADMIN_KEY"]
    for variable in [*KEY_VARIABLES.values(), *others, "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"]:
        monkeypatch.setenv(variable, "from-the-environment")
    for variable in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(variable, "X-Gateway-Key: from-the-environment")
    server = start(provider)
    server.key_in = lambda headers: KEY  # like a server on a laptop, it asks for none

    await server.model(api_key=None).complete(HELLO)

    assert "from-the-environment" not in str(server.seen[0].headers)


async def test_a_server_that_wanted_a_key_that_was_not_sent_says_so(start):
    with pytest.raises(ModelError, match="No key was sent: a base_url needs its own api_key"):
        await start(chat.Compatible).model(api_key=None).complete(HELLO)


async def test_a_key_for_each_customer_leaves_nothing_behind(start, provider):
    server = start(provider)
    server.key_in = lambda headers: KEY

    async def shared_after(customers):
        for customer in customers:
            await server.model(api_key=f"key-of-customer-{customer}").complete(HELLO)
        return len(loops._shared.get(asyncio.get_running_loop(), ()))

    assert await shared_after([0]) == await shared_after(range(1, 5))
    assert all(f"key-of-customer-{number}" in str(seen.headers) for number, seen in enumerate(server.seen))


async def test_a_key_can_be_given_as_a_header(start):
    model = start(chat.Azure).model(api_key=None, extra_headers={"authorization": f"Bearer {KEY}"})

    assert (await model.complete(HELLO)).text == "Fine."


@pytest.mark.parametrize(
    ("kind", "url_variable", "key_variable", "ending"),
    [
        (chat.Compatible, "OPENAI_BASE_URL", "OPENAI_API_KEY", "/"),
        (chat.Azure, "AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY", "/"),
        (chat.Azure, "AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY", "/openai/v1/"),
        (messages.Messages, "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "/v1"),
        (gemini.Gemini, "GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY", "/v1beta/"),
        (ollama.Ollama, "OLLAMA_HOST", "OLLAMA_API_KEY", "/v1"),
    ],
)
async def test_an_address_in_the_environment_gets_the_key_beside_it(
    start, monkeypatch, kind, url_variable, key_variable, ending
):
    monkeypatch.setenv(url_variable, start(kind).url + ending)
    monkeypatch.setenv(key_variable, KEY)

    assert (await Model(kind.model_name).complete(HELLO)).text == "Fine."


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("box", "http://box:11434"),
        ("box:9", "http://box:9"),
        (":9", "http://127.0.0.1:9"),
        ("[::1]", "http://[::1]:11434"),
    ],
)
def test_ollama_host_may_leave_out_any_of_its_parts(monkeypatch, host, url):
    monkeypatch.setenv("OLLAMA_HOST", host)

    assert Model("ollama:gemma3").adapter.url == url


def test_openai_means_responses_at_home_and_chat_completions_elsewhere(monkeypatch):
    assert Model("OpenAI: gpt-4o-mini", api_key="k").adapter.path == "responses"
    monkeypatch.setenv("OPENAI_BASE_URL", "http://localhost:1/v1")
    assert Model("openai:gpt-4o-mini").adapter.path == "chat/completions"
    assert Model("openai-responses:gpt-4o-mini").adapter.path == "responses"


@pytest.mark.parametrize(
    ("name", "settings", "field"),
    [
        ("gpt-4o-mini", {"base_url": "https://api.openai.com/v1"}, "max_completion_tokens"),
        ("anything", {"base_url": "https://mine.openai.azure.com/openai/v1"}, "max_completion_tokens"),
        ("o3", {"base_url": "http://proxy/v1"}, "max_completion_tokens"),
        ("gpt-4o-mini", {"base_url": "http://proxy/v1"}, "max_tokens"),
        ("gpt-oss:20b", {"base_url": "http://localhost:11434/v1"}, "max_tokens"),
        ("gpt-5", {"base_url": "https://api.deepseek.com"}, "max_tokens"),
        ("anything", {"base_url": "http://proxy/v1", "profile": " OpenAI"}, "max_completion_tokens"),
        ("o3", {"base_url": "http://proxy/v1", "profile": {"cap_field": "max_tokens"}}, "max_tokens"),
    ],
)
def test_the_cap_is_spelt_for_the_server_and_only_once(name, settings, field):
    body = Model(f"openai:{name}", api_key="k", **settings).adapter.body(HELLO, False)

    assert {key: value for key, value in body.items() if key.startswith("max_")} == {field: 50}


@pytest.mark.parametrize(
    ("name", "settings", "complaint"),
    [
        ("antropic:claude", {}, 'Did you mean "anthropic"'),
        ("gpt-4o", {}, "provider:name"),
        ("openai:", {}, "names only a provider"),
        ("azure:mine", {}, "AZURE_OPENAI_ENDPOINT"),
        ("vllm:m", {"base_url": "localhost:8000"}, "base URL like"),
        ("vllm:m", {"base_url": "http://localhost:port"}, "base URL like"),
        ("vllm:m", {"api_key": "sk-“curly”"}, "api_key .* ASCII"),
        ("vllm:m", {"extra_headers": {"X-A": "1\r\nX-B: 2"}}, "X-A .* one line"),
        ("vllm:m", {"extra_headers": {"X A": "1"}}, "header's name"),
        ("vllm:m", {"profile": "mistrl"}, 'Did you mean "mistral"'),
        ("vllm:m", {"profile": {"capfield": "max_tokens"}}, 'Did you mean "cap_field"'),
        ("vllm:m", {"profile": {"cap_field": "tokens"}}, "can't be"),
        ("vllm:m", {"profile": {"stream_options": "no"}}, "value like True"),
        ("vllm:m", {"temperature": "hot"}, "temperature"),
        ("vllm:m", {"timeout": "5"}, "timeout"),
        ("vllm:m", {"price": 3}, "price"),
        ("vllm:m", {"capabilities": {"vision": "no"}}, "vision"),
        ("vllm:m", {"extra_body": {"seed": object()}}, "JSON values"),
        ("ollama:m", {"profile": "vllm"}, "takes no profile"),
        ("google:gemini-2.5-pro", {"api_key": "k", "reasoning_effort": "hihg"}, 'Did you mean "high"'),
    ],
)
def test_a_bad_setting_is_refused_with_what_to_do(name, settings, complaint):
    with pytest.raises(ConfigError, match=complaint):
        _ = Model(name, **settings).adapter


@pytest.mark.parametrize(
    "extra",
    [
        {"n": 3},
        {"max_tokens": 9000},
        {"max_completion_tokens": None},
        {"generationConfig": {"candidateCount": 2}},
        {"generationConfig": None},
        {"generation_config": {"top_p": 1}},
        {"options": {"num_predict": -1}},
        {"model": "gpt-5-pro"},
        {"previous_response_id": "resp_1"},
        {"tools": [{"type": "web_search"}]},
    ],
    ids=str,
)
def test_an_extra_body_that_would_defeat_the_budget_is_refused(extra):
    with pytest.raises(ConfigError, match="extra_body"):
        Model("vllm:m", extra_body=extra)


@pytest.mark.parametrize(
    ("name", "lacks"),
    [
        ("gpt-4o-mini", []),
        ("a-model-from-next-year", []),
        ("gpt-4.1", []),
        ("ft:gpt-3.5-turbo:acme::1", ["vision", "json_output"]),
        ("o1-mini", ["vision", "function_calling", "json_output"]),
        ("openai/GPT-OSS-120b", ["vision"]),
        ("claude-sonnet-4-20250514", ["json_output"]),
        ("claude-sonnet-4-5", []),
    ],
)
def test_capabilities_are_known_for_known_models_and_can_be_overridden(name, lacks):
    everything = {"vision": True, "function_calling": True, "json_output": True}

    assert [one for one in everything if not Model(f"vllm:{name}").can(one)] == lacks
    assert all(map(Model(f"vllm:{name}", capabilities=everything).can, everything))


def test_a_model_that_reasons_gets_more_room_and_a_dear_image_a_larger_bound():
    plain, thinking = Model("vllm:gpt-4o-mini").adapter, Model("vllm:gpt-5").adapter

    assert plain.default_output_tokens == 4096 < thinking.default_output_tokens
    assert plain.image_tokens == 48_169  # eight tiles, the most that an image is cut into


@pytest.mark.parametrize(("name", "package"), [("anthropic", "anthropic"), ("google", "google.genai")])
def test_a_missing_extra_gives_its_install_command(monkeypatch, name, package):
    monkeypatch.setitem(sys.modules, package, None)

    with pytest.raises(ConfigError, match=rf'pip install "\.\[{name}\]"'):
        _ = Model(f"{name}:m", api_key="k").adapter


def test_no_sdk_is_imported_before_its_first_call_and_none_warns_at_exit(start):
    from tests.providers.conftest import APIS

    models = [(kind.model_name, start(kind).url) for kind in APIS]
    program = f"""
import asyncio, sys
from folkmoot.models import Item, Model, Request
models = [Model(name, base_url=url, api_key={KEY!r}) for name, url in {models!r}]
[model.adapter for model in models]
assert not {{"openai", "anthropic", "google.genai", "ollama", "pydantic"}} & sys.modules.keys()
async def main():
    for model in models:
        for on_text in (None, len):
            print((await model.complete(Request("", [Item("user", "Hi")]), on_text)).text)
asyncio.run(main())
asyncio.run(main())
"""
    done = subprocess.run(
        [sys.executable, "-W", "error::ResourceWarning", "-c", program], capture_output=True, text=True
    )

    assert (done.stderr, done.stdout.split()) == ("", ["Fine."] * 20)


def test_a_bad_address_in_the_environment_is_blamed_on_its_variable(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "localhost:8000/v1")
    with pytest.raises(ConfigError, match="OPENAI_BASE_URL needs a base URL"):
        _ = Model("openai:gpt-4o-mini").adapter
