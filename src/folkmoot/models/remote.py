"""What every adapter that talks HTTP shares: where to send, with which key, and reading what comes back.

A key from the environment goes only to its own provider's address, or to the address that the environment pairs with
it. A `base_url` in code or in a team file gets no key but the `api_key` beside it.
"""

from __future__ import annotations

import os
import re
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from folkmoot.errors import ConfigError
from folkmoot.models.adapter import Adapter
from folkmoot.models.faults import reading_reply
from folkmoot.models.formats import Json, Reader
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
    needs_key: bool = True

    @property
    def host(self) -> str | None:
        return urlsplit(self.url).hostname


class Remote(Adapter):
    """A subclass says how to write a body, send it and read the answer."""

    service = Service()

    def __init__(self, model: Model, name: str) -> None:
        super().__init__(model, name)
        if not name:
            raise ConfigError(f'The model "{model.name}" names only a provider. Write it as provider:name.')
        service = self.service
        self.seller = service.seller
        paired = os.environ.get(service.url_variable, "").strip() if service.url_variable else ""
        self.url = self.full_url((model.base_url or paired or service.url).strip()).rstrip("/")
        self.host = _host(self.url, model)
        self.official = self.url.startswith("https:") and self.host == service.host
        self.key = (model.api_key or "").strip()
        if not self.key and (self.official or (paired and self.url == self.full_url(paired).rstrip("/"))):
            self.key = next(filter(None, (os.environ.get(name, "").strip() for name in service.key_variables)), "")
        if not self.key and self.official and service.needs_key:
            raise ConfigError(
                f'The model "{model.name}" needs a key. Set {service.key_variables[0]}, or pass Model(api_key=...).'
            )
        for what, value in {"api_key": self.key, **model.extra_headers}.items():
            if not isinstance(value, str) or not (value.isascii() and value.isprintable()):
                raise ConfigError(f'The {what} of "{model.name}" must be one line of ASCII text. Copy it again.')
        hidden = [value for name, value in model.extra_headers.items() if re.search("(?i)auth|key|token|secret", name)]
        hidden += [value.partition(" ")[2] for value in hidden]  # a token is echoed without its "Bearer"
        self.secrets = tuple(filter(None, (self.key, urlsplit(self.url).password, *hidden)))

    def full_url(self, url: str) -> str:
        return url

    def body(self, request: Request, stream: bool) -> Json:
        raise NotImplementedError

    def send(self, body: Json, stream: bool) -> AsyncGenerator[Json, None]:
        """The one response, or the stream's events. A fault is a `ModelError`."""
        raise NotImplementedError

    def reader(self) -> Reader:
        raise NotImplementedError

    async def complete(self, request: Request, on_text: OnText | None) -> Reply:
        stream, reader = on_text is not None, self.reader()
        async with aclosing(self.send(merged(self.body(request, stream), self.model.extra_body), stream)) as events:
            async for event in events:
                with reading_reply():
                    text = reader.feed(event)
                if on_text:
                    on_text(text)
        with reading_reply():
            return reader.reply()


def _host(url: str, model: Model) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and not parts.query and url.isprintable():
            return f"{parts.hostname}:{parts.port}" if parts.port else parts.hostname
    except ValueError:
        pass
    raise ConfigError(f'The model "{model.name}" needs a base URL like "http://localhost:8000/v1", with no query.')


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
