"""What every adapter that talks HTTP shares: where to send, with which key, and reading what comes back.

A key from the environment goes only to its own provider's address, or to the address that the environment pairs with
it. A `base_url` in code or in a team file gets no key but the `api_key` beside it.
"""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from folkmoot.errors import ConfigError, ModelError, suggest
from folkmoot.models.adapter import Adapter, NotSet
from folkmoot.models.facts import read_family
from folkmoot.models.faults import reading_reply
from folkmoot.models.formats import Json, Reader
from folkmoot.models.settings import Settings, check_headers, secrets_in
from folkmoot.models.wire import OnText, Reply, Request

if TYPE_CHECKING:
    from ssl import SSLContext

# `reasoning.mode: "pro"` adds about 1,400 tokens to a prompt.
_PRO_MODE_OVERHEAD = 2048


@dataclass(frozen=True, slots=True)
class Service:
    """Where a provider lives, and the environment variables that its users expect to work."""

    url: str = ""
    key_variables: tuple[str, ...] = ()
    url_variable: str = ""
    seller: str | None = None
    hosts: str = ""  # a pattern for the provider's own hosts


class Remote(Adapter):
    """A subclass says how to write a body, send it and read the answer."""

    service = Service()
    has_profiles = False
    maps_efforts = False  # it turns any level of `reasoning_effort` into the nearest that the model has

    def __init__(self, model: Settings, name: str) -> None:
        super().__init__(model, name)
        if not name:
            raise ConfigError(f'The model "{model.name}" names only a provider. Write it as provider:name.')
        if model.profile is not None and not self.has_profiles:
            raise ConfigError(f'"{model.name}" takes no profile: those are for models such as "openai-chat:{name}".')
        self.seller = self.service.seller
        if model.client is None:
            self._locate()
        else:
            self._adopt(model.client)
        check_headers({"api_key": self.key, **model.extra_headers}, model.name)
        self.secrets = tuple(filter(None, (self.key, urlsplit(self.url).password, *secrets_in(model.extra_headers))))
        self.known_as, self.facts = read_family(model.family, name)
        self._check_settings()
        self._set_limits()

    def _check_settings(self) -> None:
        """Refuse a setting that the model has in another form, and note one that it has no use for."""
        model, facts = self.model, self.facts
        if facts.max_output and (model.max_output_tokens or 0) > facts.max_output:
            raise ConfigError(f'"{model.name}" writes at most {facts.max_output:,} tokens. Lower max_output_tokens.')
        if self.effort and not self.maps_efforts and not {"*", self.effort} & set(facts.efforts):
            raise ConfigError(
                f'"{model.name}" has no reasoning_effort "{self.effort}". {suggest(self.effort, facts.efforts)}'
            )
        if model.reasoning_effort not in (None, "none") and not self.effort:
            self.left_out += (f'"{model.name}" does not reason, so its reasoning_effort is left out.',)
        self.reasons = self.effort != "none" if self.effort else facts.reasons
        if model.temperature is not None and self.temperature is None:
            can_stop = facts.temperature == "without_reasoning" and "none" in facts.efforts
            when = ' unless reasoning_effort is "none"' if can_stop else ""
            self.left_out += (f'"{model.name}" takes no temperature{when}, so it is left out.',)

    def _set_limits(self) -> None:
        facts = self.facts
        self.capabilities = {
            name: getattr(facts, name) for name in ("vision", "documents", "function_calling", "json_output")
        }
        self.request_overhead, self.tools_overhead = facts.request_overhead, facts.tools_overhead
        self.output_overhead, self.image_tokens = facts.output_overhead, facts.image_tokens
        reasoning = self.model.extra_body.get("reasoning")
        if isinstance(reasoning, Mapping) and reasoning.get("mode") == "pro":
            self.request_overhead += _PRO_MODE_OVERHEAD
        # Gemini 3 thinks a little even at "none", and a server may ignore the setting.
        if self.reasons or facts.reasons:
            self.default_output_tokens = min(16_384, facts.max_output or 16_384)

    @property
    def effort(self) -> str | None:
        """The level of reasoning to ask for."""
        return self.model.reasoning_effort if self.facts.efforts else None

    @property
    def temperature(self) -> float | None:
        """The temperature to send, which is none if the model would reject it."""
        rule = self.facts.temperature
        is_rejected = rule == "never" or (rule == "without_reasoning" and self.reasons)
        return None if is_rejected else self.model.temperature

    def _adopt(self, client: Any) -> None:
        """Use the address and key of a client that the user has set up."""
        self.url, self.key = self.read_client(client)
        self.host = urlsplit(self.url).hostname or "the client's server"
        self.official = re.fullmatch(self.service.hosts, self.host) is not None
        self.elsewhere = False

    def read_client(self, client: Any) -> tuple[str, str]:
        """The base URL and the key of the user's client, as far as it shows them. It refuses one of the wrong kind."""
        raise NotImplementedError

    def wrong_client(self, wanted: str) -> ConfigError:
        """The error for a client that this adapter can't send through."""
        given = type(self.model.client)
        package = given.__module__.partition(".")[0]
        return ConfigError(f'The client of "{self.model.name}" must be {wanted}, not {package}.{given.__name__}.')

    def _locate(self) -> None:
        model, service = self.model, self.service
        paired = os.environ.get(service.url_variable, "").strip() if service.url_variable else ""
        url = (model.base_url or "").strip() or paired or service.url
        if not url:
            raise NotSet(f'"{model.name}" needs an address. Set {service.url_variable}, or pass Model(base_url=...).')
        self.url = self.full_url(url).rstrip("/")
        self.host = _host(self.url, service.url_variable if url == paired else f'The model "{model.name}"')
        self.official = self.url.startswith("https:") and re.fullmatch(service.hosts, self.host) is not None
        self.elsewhere = not self.official and not (paired and self.url == self.full_url(paired).rstrip("/"))
        self.key = (model.api_key or "").strip()
        if not self.key and not self.elsewhere:
            self.key = next(filter(None, (os.environ.get(name, "").strip() for name in service.key_variables)), "")
        if not self.key and self.official and not secrets_in(model.extra_headers):
            raise NotSet(
                f'"{model.name}" needs an API key. Set {service.key_variables[0]}, or pass Model(api_key=...).'
            )

    def full_url(self, url: str) -> str:
        """The base URL, from any of the forms that this provider's users write it in."""
        return url

    def body(self, request: Request, stream: bool) -> Json:
        """The request in the provider's format."""
        raise NotImplementedError

    def send(self, body: Json, stream: bool, path: str = "") -> AsyncGenerator[Json, None]:
        """The one response, or the stream's events. A fault is a `ModelError`."""
        raise NotImplementedError

    def reader(self, body: Json) -> Reader:
        """A reader for the answer to `body`."""
        raise NotImplementedError

    async def count(self, body: Json) -> int | None:
        """The input tokens of `body`, where the provider has a way to count them."""
        return None

    async def ask(self, body: Json, path: str) -> Json:
        """Post to another of the provider's routes."""
        (answer,) = [answer async for answer in self.send(body, False, path)]
        return answer

    async def count_tokens(self, request: Request) -> int | None:
        # Many compatible servers can't count, and the caller has a sound bound of its own.
        with suppress(ModelError, TimeoutError), reading_reply():
            async with asyncio.timeout(min(self.model.timeout, 30)):
                return await self.count(merged(self.body(request, False), self.model.extra_body))
        return None

    async def complete(self, request: Request, on_text: OnText | None) -> Reply:
        body = merged(self.body(request, on_text is not None), self.model.extra_body)
        reader = self.reader(body)
        try:
            async with aclosing(self.send(body, on_text is not None)) as events:
                async for event in events:
                    reader.relay(event, request, on_text)
        except ModelError as error:
            if error.code == "auth" and not self.secrets and self.model.client is None:
                error.args = (f"{error} No key was sent: a base_url needs its own api_key.",)
            raise
        return reader.finish()


def require_package(name: str) -> None:
    """Fail as importing it would, without the time that importing it takes."""
    if find_spec(name) is None:
        raise ModuleNotFoundError(name=name)


def _host(url: str, given_by: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and not parts.query and url.isprintable():
            return parts.hostname if parts.port in (None, 443) else f"{parts.hostname}:{parts.port}"
    except ValueError:
        pass
    raise ConfigError(f'{given_by} needs a base URL like "http://localhost:8000/v1", with no query.')


def merged(body: Json, extra: Mapping[str, Any]) -> Json:
    """`body` with the user's settings laid over it. Nested settings merge, and None removes one."""
    body = dict(body)
    for key, value in extra.items():
        if value is None:
            body.pop(key, None)
        elif isinstance(value, Mapping) and isinstance(body.get(key), dict):
            body[key] = merged(body[key], value)
        else:
            body[key] = value
    return body


@cache
def ssl_context() -> SSLContext:
    """Loading the trusted certificates costs more than many requests do, so all clients share one context."""
    import httpx2

    return httpx2.create_ssl_context()
