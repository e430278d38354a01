"""What the gate needs to know of a provider, and which adapter serves which model string."""

from __future__ import annotations

import os
from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING

from folkmoot.errors import ConfigError, suggest
from folkmoot.models.known import is_named
from folkmoot.models.prices import list_price, listing
from folkmoot.models.wire import OnText, Reply, Request
from folkmoot.usage import Price

if TYPE_CHECKING:
    from folkmoot.models.base import Model

_ADAPTERS = {
    "openai": "responses:OpenAIResponses",
    "openai-chat": "openai_chat:OpenAIChat",
    "openai-responses": "responses:OpenAIResponses",
    "azure": "openai_chat:Azure",
    "anthropic": "anthropic:Anthropic",
    "google": "gemini:Gemini",
    "ollama": "ollama:Ollama",
    "deepseek": "openai_chat:DeepSeek",
    "mistral": "openai_chat:Mistral",
    "openrouter": "openai_chat:OpenRouter",
    "vllm": "openai_chat:Vllm",
    "llama.cpp": "openai_chat:LlamaServer",
    "local": "local:Local",
}


class NotSet(ConfigError):
    """A key or an address that this machine's environment lacks. The model's settings may be sound."""


class Adapter:
    """One provider's wire format and habits. The defaults suit a provider that we know nothing about.

    A subclass's constructor raises `ConfigError` for a missing key or extra, and opens no connection.
    """

    capabilities: Mapping[str, bool] = {"vision": True, "function_calling": True, "json_output": True}
    seller: str | None = None  # the provider's id in genai-prices
    url: str = ""
    secrets: tuple[str, ...] = ()  # blanked out of every error

    reasons = False  # whether part of the output cap goes to thinking
    min_output_tokens = 1  # the smallest cap that the provider takes
    default_output_tokens = 4096  # the cap under a budget; more for a model that reasons

    # The most tokens that the provider adds to the text we send.
    request_overhead = 64
    item_overhead = 16
    tools_overhead = 600
    output_overhead = 0  # for an output schema, beyond its text
    image_tokens = 5000

    def __init__(self, model: Model, name: str) -> None:
        self.model = model
        self.name = name  # without the provider's prefix

    async def prepare(self) -> None:
        """Do slow, free set-up such as a download. It is awaited before each live call, outside the call's time-out."""

    async def complete(self, request: Request, on_text: OnText | None) -> Reply:
        raise NotImplementedError

    async def count_tokens(self, request: Request) -> int | None:
        return None

    @property
    def context_window(self) -> int | None:
        info = listing(self.name, self.seller, self.url)
        return info.context_window if info else None

    def price_at(self, input_tokens: int) -> Price | None:
        if is_named(self.name, "gpt-.*-search"):  # each call also pays for a search, which the list leaves out
            return None
        info = listing(self.name, self.seller, self.url)
        return list_price(info, input_tokens, self.model.extra_body) if info else None


def adapter_for(model: Model) -> Adapter:
    prefix, _, name = model.name.partition(":")
    provider = prefix.strip().lower()
    if provider not in _ADAPTERS:
        raise ConfigError(
            f'The model "{model.name}" names no known provider. Write it as provider:name, such as '
            f'"openai:gpt-6-luna". {suggest(provider, _ADAPTERS)}'
        )
    if provider == "openai" and (model.base_url or os.environ.get("OPENAI_BASE_URL", "").strip()):
        provider = "openai-chat"  # what compatible servers speak
    module, _, class_name = _ADAPTERS[provider].partition(":")
    adapter: Adapter = getattr(import_module(f"folkmoot.models.providers.{module}"), class_name)(model, name.strip())
    return adapter
