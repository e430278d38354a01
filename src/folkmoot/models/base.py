"""`Model`: a model's name and settings, and the one method that sends it a request.

Only the gate calls `complete`, and only the gate retries. To add a provider, subclass `Model` and override it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from folkmoot.errors import ConfigError, require_count, suggest
from folkmoot.models.adapter import Adapter
from folkmoot.models.providers import adapter_for
from folkmoot.models.settings import check_extra_body, require_type
from folkmoot.models.wire import OnText, Reply, Request
from folkmoot.usage import Price

CAPABILITIES = ("vision", "documents", "function_calling", "json_output")


class Model:
    """A model, and how to call it.

    Args:
        name: `provider:name`, such as `"openai:gpt-6-luna"`, or `"local"`.
        base_url: Where to send requests. It gets no key but the `api_key` beside it.
        api_key: By default, the one in the provider's own environment variable.
        capabilities: Corrects what is known of `vision`, `documents`, `function_calling` or `json_output`.
        price: `(input, output)` in dollars per million tokens, or a `Price`. By default the list price.
        context_window: The tokens that a prompt and its reply must fit in.
        max_output_tokens: The cap on each reply, reasoning included.
        temperature: Left out, with a notice, for a model that would reject it.
        reasoning_effort: A level that the model has, such as `"none"`, `"low"` or `"high"`.
        extra_body: Laid over each request, in the provider's own spelling. `None` removes a setting.
        extra_headers: Added to each request.
        profile: How a server that copies Chat Completions differs: a profile's name, or changes to one.
        timeout: Seconds to wait for a whole reply or, in a stream, for its next piece.
        retries: Further attempts after a fault that may pass.
        concurrency: The most calls in flight at once.
        fallback: A model, or several, to try once this one has failed.
        client: An async client of the provider's SDK, in place of `base_url` and `api_key`. It stays yours to close.
        family: The known model that this name stands for, such as a deployment's, or changes to its facts.
    """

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
        client: Any = None,
        family: str | Mapping[str, Any] | None = None,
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
        if client is not None and (base_url or api_key):
            raise ConfigError(f'"{name}" has a client, which says where to send and with which key. Set those on it.')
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
        self.client = client
        self.family = family
        self.timeout = timeout
        self.retries = retries
        self.concurrency = concurrency
        self.fallback = tuple(map(as_model, [fallback] if isinstance(fallback, Model | str) else fallback))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    async def complete(self, request: Request, on_text: OnText | None = None) -> Reply:
        """Send one request, once, streaming it if `on_text` is given. A fault is a `ModelError`."""
        return await self._provider.complete(request, on_text)

    async def count_tokens(self, request: Request) -> int | None:
        """The request's input tokens, never too few, or None where the provider can't count them."""
        return None if has_own_complete(self) else await self._provider.count_tokens(request)

    @cached_property
    def _provider(self) -> Adapter:
        return adapter_for(self)

    @cached_property
    def adapter(self) -> Adapter:
        """What is known of the provider. Reading it raises `ConfigError` if a key or an extra is missing."""
        try:
            return self._provider
        except ConfigError:
            if has_own_complete(self):  # it may need no provider of ours; `super().complete` would say what is wrong
                return Adapter(self, self.name)
            raise

    def can(self, capability: str) -> bool:
        """Whether it has one of `CAPABILITIES`."""
        return self.adapter.can(capability)

    def price_at(self, input_tokens: int) -> Price | None:
        """The rates to reserve at for a prompt of this size, or None if they are unknown."""
        return self.price or self.adapter.price_at(input_tokens)

    def cost_of(self, reply: Reply) -> float | None:
        """What a reply cost: the sum that it names, or else its tokens at the rates of the tier that served it."""
        if reply.usd is not None or reply.tokens is None:
            return reply.usd
        price = None if self.price else self.adapter.price_of_tier(reply.tokens.input, reply.tier)
        price = price or self.price_at(reply.tokens.input)
        return price.of(reply.tokens) if price else None


def has_own_complete(model: Model) -> bool:
    """Whether a subclass sends the requests. It may change them or send them elsewhere, so we reach no provider."""
    return type(model).complete is not Model.complete


def as_model(model: Model | str) -> Model:
    """`model`, or the one that it names."""
    return model if isinstance(model, Model) else Model(model)
