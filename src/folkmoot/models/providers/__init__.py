"""The adapters, and which of them serves which prefix.

To add a provider, write its adapter in this package and give it a row in `_ADAPTERS`. One that copies Chat Completions
needs only a few lines in `openai_chat.py`.
"""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module

from folkmoot.errors import ConfigError, suggest
from folkmoot.models.adapter import Adapter
from folkmoot.models.settings import Settings

# The module, and the class or function in it that makes the adapter. Each is imported on first use.
_ADAPTERS = {
    "openai": "openai:on_openai",
    "openai-chat": "openai_chat:OpenAIChat",
    "openai-responses": "responses:OpenAIResponses",
    "azure": "openai:on_azure",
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


def adapter_for(model: Settings) -> Adapter:
    """The adapter that the model's prefix names. It raises `ConfigError` for whatever would keep it from calling."""
    prefix, _, name = model.name.partition(":")
    provider = prefix.strip().lower()
    if provider not in _ADAPTERS:
        raise ConfigError(
            f'The model "{model.name}" names no known provider. Write it as provider:name, such as '
            f'"openai:gpt-6-luna". {suggest(provider, _ADAPTERS)}'
        )
    if provider == "local" and model.client is not None:
        raise ConfigError(f'"{model.name}" runs in this process and takes no client.')
    module, _, attribute = _ADAPTERS[provider].partition(":")
    make: Callable[[Settings, str], Adapter] = getattr(import_module(f"{__name__}.{module}"), attribute)
    return make(model, name.strip())
