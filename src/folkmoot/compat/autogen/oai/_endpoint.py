"""One entry of a `config_list`, as a `Model`. A setting that would have no effect is an error or a warning."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from folkmoot.compat.aliases import unsupported, warn
from folkmoot.errors import suggest
from folkmoot.models import Model, ToolSpec

_PROVIDERS = {  # by api_type
    **dict.fromkeys(("openai", "open_ai", "groq"), "openai-chat"),
    "responses": "openai-responses",
    **{name: name for name in ("anthropic", "azure", "deepseek", "google", "local", "mistral", "ollama")},
}
_OWN_FORMAT = ("anthropic", "google", "ollama", "openai-responses")

# Fields of a Chat Completions request that go out as they are given.
_SENT = (
    *("frequency_penalty", "logit_bias", "logprobs", "metadata", "parallel_tool_calls", "presence_penalty", "seed"),
    *("service_tier", "stop", "store", "tool_choice", "top_k", "top_logprobs", "top_p", "user", "verbosity"),
)
_READ = (
    *("api_key", "api_type", "api_version", "azure_deployment", "azure_endpoint", "base_url", "cache", "cache_seed"),
    *("client_host", "default_headers", "extra_body", "extra_headers", "function_call", "functions", "max_retries"),
    *("max_completion_tokens", "max_tokens", "model", "n", "organization", "price", "project", "reasoning_effort"),
    *("response_format", "stream", "tags", "temperature", "timeout", "tools"),
)
_INSTEAD = {
    "allow_format_str_template": "str.format on the message",
    "api_base": '"base_url"',
    "api_rate_limit": '"max_retries", which waits when the provider says to',
    "azure_ad_token_provider": 'an Entra token as "api_key"',
    "http_client": '"default_headers", or HTTPS_PROXY and SSL_CERT_FILE in the environment',
    "model_client_cls": '"api_type" or "base_url", or a subclass of folkmoot.Model in a folkmoot.Chat',
    "request_timeout": '"timeout"',
    "use_cache": '"cache_seed"',
}


@dataclass(frozen=True, slots=True)
class Endpoint:
    name: str
    model: Model
    settings: Mapping[str, Any]
    tools: tuple[ToolSpec, ...]
    functions: frozenset[str]  # the tools that were declared in the older style, and are answered in it
    output: dict[str, Any] | None
    speaks_chat: bool  # Chat Completions, which takes a history of tool calls even where no tool is declared


def endpoint(config: Mapping[str, Any]) -> Endpoint:
    config = {key: value for key, value in config.items() if value is not None}
    api_type = str(config.get("api_type", "openai")).lower()
    if api_type == "ollama" and config.pop("api_base", None):
        warn('"api_base" in llm_config has no effect, as in AutoGen: Ollama\'s address is "client_host".')
    if api_type == "groq":
        config |= _groq(config)
    for key in config:
        if key in _INSTEAD:
            raise ValueError(unsupported(f'"{key}" in llm_config', _INSTEAD[key]))
        if key not in _READ and key not in _SENT:
            message = unsupported(f'"{key}" in llm_config', '"extra_body" to send a field as it is')
            raise ValueError(f"{message} {suggest(key, _READ + _SENT)}")
    if not isinstance(name := config.get("model"), str) or not name:
        raise ValueError('llm_config needs a "model", or a "config_list" with one in each entry.')
    if config.get("n", 1) != 1:
        raise ValueError(unsupported('"n" in llm_config', "one call for each reply"))
    if not (provider := _PROVIDERS.get(api_type)):
        raise ValueError(unsupported(f'the api_type "{api_type}"', 'api_type "openai" with the provider\'s "base_url"'))
    functions = config.get("functions", [])
    declared = [*(tool["function"] for tool in config.get("tools", ())), *functions]
    if "api_version" in config:
        warn('"api_version" in llm_config has no effect: calls to Azure use its v1 API, which takes none.')
    if any(one.get("strict") for one in declared):
        warn('"strict" in a tool\'s schema has no effect: check the arguments in the tool, as with a Pydantic model.')
    tools = tuple(
        ToolSpec(one["name"], one.get("description", ""), one.get("parameters") or {"type": "object", "properties": {}})
        for one in declared
    )
    form = config.get("response_format")
    output = form.model_json_schema() if isinstance(form, type) and hasattr(form, "model_json_schema") else None
    body = _body(config, has_tools=bool(tools)) | ({"response_format": form} if form and not output else {})
    model = _model(provider, name, config, body)
    older = frozenset(function["name"] for function in functions)
    return Endpoint(name, model, config, tools, older, output, provider not in _OWN_FORMAT)


def _groq(config: Mapping[str, Any]) -> dict[str, str]:
    """The address and key of Groq, which speaks Chat Completions."""
    key = config.get("api_key") or os.environ.get("GROQ_API_KEY")
    if not key:
        raise ValueError('The api_type "groq" needs a key. Set GROQ_API_KEY, or put "api_key" in llm_config.')
    url = str(config.get("base_url") or os.environ.get("GROQ_BASE_URL") or "https://api.groq.com")
    return {"api_key": key, "base_url": url.rstrip("/").removesuffix("/openai/v1") + "/openai/v1"}


def _body(config: Mapping[str, Any], has_tools: bool) -> dict[str, Any]:
    body = {key: config[key] for key in _SENT if key in config}
    if choice := config.get("function_call"):
        body["tool_choice"] = choice if isinstance(choice, str) else {"type": "function", "function": choice}
    if not has_tools:  # they are added after the agent is made, and a server refuses these without any
        body.pop("tool_choice", None)
        body.pop("parallel_tool_calls", None)
    return body | dict(config.get("extra_body", {}))


def _model(provider: str, name: str, config: Mapping[str, Any], body: dict[str, Any]) -> Model:
    url = config.get("base_url") or config.get("azure_endpoint") or config.get("client_host")
    key = config.get("api_key")
    if provider.startswith("openai"):
        key = key or os.environ.get("OPENAI_API_KEY")  # AutoGen sends it to any base_url, and programs rely on that
        if not (key or url or os.environ.get("OPENAI_BASE_URL")):
            from openai import OpenAIError

            raise OpenAIError(f'"{name}" needs a key. Set OPENAI_API_KEY, or put "api_key" in llm_config.')
    elif provider == "azure":
        key = key or os.environ.get("AZURE_OPENAI_API_KEY")
        name = config.get("azure_deployment", name)
    accounts = {"OpenAI-Organization": config.get("organization"), "OpenAI-Project": config.get("project")}
    headers = {header: value for header, value in accounts.items() if value}
    price = config.get("price")
    if isinstance(price, int | float):
        price = [price, price]
    model = Model(
        f"{provider}:{name}",
        base_url=str(url) if url else None,
        api_key=key,
        price=(price[0] * 1000, price[1] * 1000) if price else None,  # AutoGen's prices are per thousand tokens
        max_output_tokens=config.get("max_completion_tokens", config.get("max_tokens")),
        temperature=config.get("temperature"),
        reasoning_effort=config.get("reasoning_effort"),
        extra_body=body,
        profile="openai" if provider == "azure" else None,  # the program's settings are Chat Completions'
        extra_headers={**headers, **config.get("default_headers", {}), **config.get("extra_headers", {})},
        timeout=config.get("timeout", 600),
        retries=config.get("max_retries", 2),
    )
    model.adapter  # noqa: B018 - a missing key or extra is found now, before anything is spent
    return model
