"""A request that another framework is about to send: what it asks, how large it can be, and our edits to it."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import pydantic_core

from folkmoot.compat.metering.apis import Api, Messages, Unknown, find_api
from folkmoot.models import Model
from folkmoot.models.formats import Json
from folkmoot.models.settings import is_placeholder, secrets_in
from folkmoot.usage import Price

# These label a request without changing what it asks, and frameworks fill them with random ids.
_LABELS = ("metadata", "labels", "user", "safety_identifier", "prompt_cache_key")
_PRICED = ("service_tier", "serviceTier", "speed", "inference_geo", "cache_control", "prompt_cache_options")
_CACHE_BREAKPOINT = re.compile(r',"cache_control":\{[^{}]*\}')  # frameworks move it along from call to call
_SDKS = re.compile(r"OpenAI/|Anthropic\w*/|google-genai-sdk/|azsdk-python-ai-inference/")
_LONGEST_SILENCE_SECONDS = 3600  # the program's own client has the time-out that matters


class ModelRequest:
    """One call to a paid API, as the program made it.

    Attributes:
        messages: Its conversation.
        settings: All else that it asks.
        text: Both, written so that a request which carries a conversation on starts with the one before it.
        asked_cap: The output cap that the program gave, if any.
        choices: How many replies it asks for.
        secrets: The keys in its URL and headers.
    """

    def __init__(self, api: Api, name: str, base_url: str, body: Json, content: bytes, secrets: list[str]) -> None:
        self.api, self.name, self.body, self.content, self.secrets = api, name, body, content, secrets
        self.host = urlsplit(base_url).netloc
        self._base_url = base_url
        self.messages = api.messages(body)
        self.settings = {key: body[key] for key in sorted(body) if key != api.history and key not in _LABELS}
        self.text = f"{name} {to_json(self.settings).decode()}\n{to_json(self.messages)[:-1].decode()}"
        if isinstance(api, Messages):
            self.text = _CACHE_BREAKPOINT.sub("", self.text)
        self.fingerprint = hashlib.sha256(self.text.encode(errors="surrogatepass")).hexdigest()[:16]
        self._cap_path = next((path for path in api.cap_paths if _is_count(_get(body, path))), ())
        self.asked_cap: int | None = _get(body, self._cap_path) if self._cap_path else None
        choices = _get(body, api.choices_path)
        self.choices: int = choices if _is_count(choices) else 1

    @property
    def model(self) -> Model:
        """Our own description of the model that it names: its price, overheads and habits."""
        priced = {key: self.body[key] for key in _PRICED if key in self.body}
        if isinstance(self.api, Messages) and re.search(rb'"ttl": ?"1h"', self.content):
            priced["cache_control"] = {"ttl": "1h"}
        is_priced = not isinstance(self.api, Unknown) and not any(self.api.unbounded(self.body))
        return _model(f"{self.api.provider}:{self.name}", self._base_url, to_json(priced), is_priced)

    def edited(self, model: Model, cap: int | None, *, add_usage: bool) -> Json:
        """The body to send: the program's own, unless it needs another cap or must ask for its usage."""
        body = self.body
        if cap is not None and cap != self.asked_cap:
            body = _with(body, self._cap_path or self.api.cap_path(model), cap)
        if add_usage:
            body = _with(body, ("stream_options", "include_usage"), True)
        return body

    def encode(self, body: Json) -> bytes:
        """The bytes of an `edited` body. One that we left alone goes exactly as it was written."""
        return self.content if body is self.body else to_json(body)


def to_json(value: Any) -> bytes:
    """Compact JSON. Every call writes its whole history, and the standard library takes several times as long."""
    try:
        return pydantic_core.to_json(value)
    except pydantic_core.PydanticSerializationError:  # a lone surrogate, which only an escape can carry
        return json.dumps(value, separators=(",", ":")).encode()


def may_be_paid(method: str, path: str) -> bool:
    """A quick test, which spares other requests the reading of their bodies."""
    return method.upper() == "POST" and find_api(path) is not None


def read_request(url: str, headers: Mapping[str, str], content: bytes) -> ModelRequest | None:
    """The call that this POST makes, or None if it is none to a paid API."""
    parts = urlsplit(url)
    found = find_api(unquote(parts.path))
    if not found:
        return None
    api, match = found
    named = {name.lower(): value for name, value in headers.items()}
    base_url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{match.string[: match.start()]}"
    keys = [*secrets_in(named), *secrets_in(dict(parse_qsl(parts.query))), parts.password or ""]
    secrets = [key for key in keys if not is_placeholder(key)]
    if isinstance(api, Unknown):
        if not _SDKS.search(named.get("user-agent", "")):  # paths such as /runs are common elsewhere
            return None
        boundary = named.get("content-type", "").partition("boundary=")[2].encode()  # random in each upload
        digest = hashlib.sha256(content.replace(boundary, b"") if boundary else content).hexdigest()
        return ModelRequest(api, match["model"], base_url, {"sha256": digest}, content, secrets)
    try:
        body = json.loads(content)
    except ValueError:
        return None
    if not (isinstance(body, dict) and api.is_request(body)):
        return None
    name = str(body.get("model") or match.groupdict().get("model") or "unnamed")
    return ModelRequest(api, name, base_url, body, content, secrets)


def texts_in(value: Any) -> Iterator[str]:
    """The words in a message of any API, and not its ids or images."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for part in value:
            yield from texts_in(part)
    elif isinstance(value, dict):
        if "functionResponse" in value:
            yield to_json(value["functionResponse"].get("response")).decode()
        for field in ("content", "parts", "text", "output"):
            yield from texts_in(value.get(field))


class _Unpriced(Model):
    """For a call whose tokens are not all of its bill."""

    def price_at(self, input_tokens: int, *args: Any, **kwargs: Any) -> Price | None:
        return None


@lru_cache(maxsize=256)
def _model(name: str, base_url: str, priced: bytes, is_priced: bool) -> Model:
    # It never sends anything, and the key only keeps it from looking for a real one.
    kind = Model if is_priced else _Unpriced
    return kind(
        name, base_url=base_url, api_key="none", extra_body=json.loads(priced), timeout=_LONGEST_SILENCE_SECONDS
    )


def _is_count(value: Any) -> bool:
    return isinstance(value, int) and value > 0  # to Ollama, -1 means no cap


def _get(body: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        body = body.get(key) if isinstance(body, dict) else None
    return body


def _with(body: Json, path: tuple[str, ...], value: Any) -> Json:
    key, *rest = path
    return {**body, key: _with(body.get(key) or {}, tuple(rest), value) if rest else value}
