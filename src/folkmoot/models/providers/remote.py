"""What every adapter that talks HTTP shares: where to send, with which key, and reading what comes back.

A key from the environment goes only to its own provider's address, or to the address that the environment pairs with
it. A `base_url` in code or in a team file gets no key but the `api_key` beside it.
"""

from __future__ import annotations

import asyncio
import json
import os
import re
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from folkmoot.errors import ConfigError, ModelError
from folkmoot.messages import encodable
from folkmoot.models import known
from folkmoot.models.adapter import Adapter, NotSet
from folkmoot.models.faults import reading_reply
from folkmoot.models.formats import Json, Reader
from folkmoot.models.settings import check_headers, secrets_in
from folkmoot.models.wire import OnText, Reply, Request

if TYPE_CHECKING:
    from ssl import SSLContext

    from folkmoot.models.base import Model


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

    def __init__(self, model: Model, name: str) -> None:
        super().__init__(model, name)
        if not name:
            raise ConfigError(f'The model "{model.name}" names only a provider. Write it as provider:name.')
        if model.profile is not None and not self.has_profiles:
            raise ConfigError(f'"{model.name}" takes no profile: those are for models such as "openai-chat:{name}".')
        self.seller = self.service.seller
        self._locate()
        check_headers({"api_key": self.key, **model.extra_headers}, model.name)
        self.secrets = tuple(filter(None, (self.key, urlsplit(self.url).password, *secrets_in(model.extra_headers))))
        self.capabilities = known.capabilities(name)
        self.image_tokens = known.image_tokens(name)
        self.reasons = known.reasons(name) or model.reasoning_effort not in (None, "none")
        if self.reasons:
            self.default_output_tokens = 16_384
        if not known.is_named(name, r"gpt-\d|o\d|claude|gemini"):
            self.request_overhead = 128  # an open model's template may add a system prompt of its own

    def _locate(self) -> None:
        model, service = self.model, self.service
        paired = os.environ.get(service.url_variable, "").strip() if service.url_variable else ""
        if not (url := (model.base_url or "").strip() or paired or service.url):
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
        return url

    def body(self, request: Request, stream: bool) -> Json:
        raise NotImplementedError

    def send(self, body: Json, stream: bool, path: str = "") -> AsyncGenerator[Json, None]:
        """The one response, or the stream's events. A fault is a `ModelError`."""
        raise NotImplementedError

    def reader(self, body: Json) -> Reader:
        raise NotImplementedError

    async def count(self, body: Json) -> int | None:
        return None

    async def ask(self, body: Json, path: str) -> Json:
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
                    with reading_reply():
                        text = reader.feed(event)
                    if on_text:
                        on_text(text)
        except ModelError as error:
            if error.code == "auth" and not self.secrets:
                error.args = (f"{error} No key was sent: a base_url needs its own api_key.",)
            raise
        with reading_reply():
            reply = reader.reply()
        if reply.native:  # it will be sent again, and a lone surrogate in it could not be
            reply = replace(reply, native=json.loads(encodable(json.dumps(reply.native, ensure_ascii=False))))
        return reply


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
