"""`Model`: a model's name and settings, and the one method that sends it a request.

Only the gate calls `complete`, and only the gate retries. To add a provider, subclass `Model` and override it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from folkmoot.errors import ConfigError, require_count, suggest
from folkmoot.models.adapter import Adapter, adapter_for
from folkmoot.models.settings import check_extra_body, require_type
from folkmoot.models.wire import OnText, Reply, Request
from folkmoot.usage import Price

CAPABILITIES = ("vision", "function_calling", "json_output")


class Model:
    """A model, named `provider:name`, and how to call it."""

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        capabilities: Mapping[str, bool] | None = None,
        price: Price | tuple[float, float] | None = None,
        context_window: int | None = None,
        max_output_tokens: int | None = None,
        temperature: float | None = None,
        reasoning_effort: str | None = None,
        extra_body: Mapping[str, Any] | None = None,
        extra_headers: Mapping[str, str] | None = None,
        profile: str | Mapping[str, Any] | None = None,
        timeout: float = 600,
        retries: int = 2,
        concurrency: int | None = None,
        fallback: Model | str | Sequence[Model | str] = (),
    ) -> None:
        if not isinstance(name, str) or not name.strip():
            raise ConfigError(f'A model is a Model or a name such as "openai:gpt-6-luna" or "local", not {name!r}.')
        texts = {"base_url": base_url, "api_key": api_key, "reasoning_effort": reasoning_effort}
        mappings = {"capabilities": capabilities, "extra_body": extra_body, "extra_headers": extra_headers}
        require_type(texts, str, "text")
        require_type(mappings, Mapping, "a mapping")
        require_type({"temperature": temperature, "timeout": timeout}, (int, float), "a number")
        require_type(capabilities or {}, bool, "True or False")
        if not (price is None or isinstance(price, Price) or (isinstance(price, tuple | list) and len(price) == 2)):
            raise ConfigError(
                f"price must be (input, output) in dollars per million tokens, or a Price, not {price!r}."
            )
        for capability in capabilities or ():
            if capability not in CAPABILITIES:
                raise ConfigError(f'"{capability}" is not a capability. {suggest(capability, CAPABILITIES)}')
        counts = {"context_window": context_window, "max_output_tokens": max_output_tokens, "concurrency": concurrency}
        for setting, count in counts.items():
            if count is not None:
                require_count(setting, count)
        require_count("retries", retries, least=0)
        if timeout is None or not timeout > 0:
            raise ConfigError(f"timeout must be more than 0 seconds, not {timeout!r}.")
        check_extra_body(extra_body or {})
        self.name = name.strip()
        self.base_url = base_url
        self.api_key = api_key
        self.capabilities = dict(capabilities or {})
        self.price = price if price is None or isinstance(price, Price) else Price(*price)
        self.context_window = context_window
        self.max_output_tokens = max_output_tokens
        self.temperature = temperature
        self.reasoning_effort = reasoning_effort
        self.extra_body = dict(extra_body or {})
        self.extra_headers = dict(extra_headers or {})
        self.profile = profile
        self.timeout = timeout
        self.retries = retries
        self.concurrency = concurrency
        self.fallback = tuple(map(as_model, [fallback] if isinstance(fallback, Model | str) else fallback))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    async def complete(self, request: Request, on_text: OnText | None = None) -> Reply:
        """Send one request, once, streaming it if `on_text` is given. A fault is a `ModelError`."""
        return await self.adapter.complete(request, on_text)

    async def count_tokens(self, request: Request) -> int | None:
        """The request's input tokens, never too few, or None where the provider can't count them."""
        return await self.adapter.count_tokens(request)

    @cached_property
    def adapter(self) -> Adapter:
        """What is known of the provider. Reading it raises `ConfigError` if a key or an extra is missing."""
        return adapter_for(self) if type(self).complete is Model.complete else Adapter(self, self.name)

    def can(self, capability: str) -> bool:
        return self.capabilities.get(capability, self.adapter.capabilities[capability])

    def price_at(self, input_tokens: int) -> Price | None:
        return self.price or self.adapter.price_at(input_tokens)


def as_model(model: Model | str) -> Model:
    return model if isinstance(model, Model) else Model(model)
