"""Sending through the OpenAI and Anthropic SDKs, which share one design.

Their typed methods cost more CPU than the rest of a turn, so a finished body goes through their documented `post`.
"""

from __future__ import annotations

import asyncio
import json
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from functools import cache
from importlib import import_module
from typing import Any

from folkmoot.errors import ModelError
from folkmoot.loops import per_loop
from folkmoot.models.faults import connection_error, provider_error, reading_reply
from folkmoot.models.formats import DONE, Json
from folkmoot.models.loading import collector_paused
from folkmoot.models.providers.remote import Remote, ssl_context


@cache
def _load(package: str) -> Any:
    with collector_paused():
        return import_module(package)


# All that a server needs of an SDK's headers. The rest come from the environment, or describe this machine.
_NEEDED_HEADERS = ("accept", "content-type", "user-agent", "anthropic-version")


def _is_wanted(header: str, is_sdks_own: bool) -> bool:
    return header in _NEEDED_HEADERS or (is_sdks_own and not header.startswith("x-stainless"))


class SdkAdapter(Remote):
    """An API that is reached through one of the two SDKs, on our own client or on the user's."""

    package: str
    client_classes: tuple[str, ...]  # the first is the one that we make
    path: str

    @property
    def sdk(self) -> Any:
        """The SDK, which is imported on first use."""
        return _load(self.package)

    def client_options(self) -> Json:
        """More arguments for the client that we make."""
        return {}

    def events(self, response: Any, client: Any) -> AsyncGenerator[Json, None]:
        """The events of a streamed response, errors among them."""
        raise NotImplementedError

    def read_client(self, client: Any) -> tuple[str, str]:
        if not any(isinstance(client, getattr(self.sdk, name)) for name in self.client_classes):
            raise self.wrong_client(f"an async client such as {self.package}.{self.client_classes[0]}")
        keys = (getattr(client, name, None) for name in ("api_key", "auth_token", "access_token"))
        return str(client.base_url).rstrip("/"), next((key for key in keys if key and isinstance(key, str)), "")

    async def prepare(self) -> None:
        await self._client()

    async def _client(self, stream: bool = False) -> Any:
        if self.model.client is not None:
            return self.model.client
        # A request sent just as the server hangs up is lost, and charged in full. uvicorn and llama-server do that
        # after 5 idle seconds, and llama-server after every stream too. Without TLS, a new connection is cheap.
        idle = 30 if self.official else -1 if stream and self.url.startswith("http:") else 4

        # The SDK's environment variables, such as an account's id, are no other server's business.
        is_sdks_own = self.service.seller == self.package and not self.elsewhere

        def make() -> Any:
            sdk, httpx = self.sdk, _load("httpx2")
            _load("aiohttp")
            # No limit on connections (0) or on time: the gate sets both.
            limits = httpx.Limits(max_connections=0, keepalive_expiry=idle)
            client = getattr(sdk, self.client_classes[0])(
                api_key="none",  # each request has its own; given none at all, the SDK would look in the environment
                base_url=self.url,
                timeout=httpx.Timeout(None, connect=30),
                max_retries=0,
                http_client=sdk.DefaultAioHttpClient(verify=ssl_context(), limits=limits, follow_redirects=False),
                **self.client_options(),
            )
            unwanted = [name for name in client.default_headers if not _is_wanted(name.lower(), is_sdks_own)]
            return client.with_options(default_headers=dict.fromkeys(unwanted, sdk.omit))

        # One client serves every key, so that a key for each customer adds no connections that are kept for good.
        return await per_loop((self.package, is_sdks_own, self.url, idle), make, lambda client: client.close())

    async def _post(self, client: Any, path: str, body: Json, stream: bool) -> Any:
        """Post once, as the budget must see every attempt. A redirect could take the key elsewhere."""
        response_class, headers = _load("httpx2").Response, self.model.extra_headers
        if client is self.model.client:  # a cloud's client reads the path and the body, to rewrite them
            options = {"headers": headers, "max_retries": 0, "follow_redirects": False}
            return await client.post(f"/{path}", cast_to=response_class, body=body, options=options, stream=stream)
        url, content = f"{self.url}/{path}", _load("pydantic_core").to_json(body)  # a whole URL is parsed only once
        options = {"headers": {"Authorization": f"Bearer {self.key}" if self.key else self.sdk.omit, **headers}}
        return await client.post(url, cast_to=response_class, content=content, options=options, stream=stream)

    async def send(self, body: Json, stream: bool, path: str = "") -> AsyncGenerator[Json, None]:
        sdk = self.sdk
        client = await self._client(stream)
        try:
            response = await self._post(client, path or self.path, body, stream)
            with reading_reply():
                if not stream:
                    yield json.loads(response.content)
                    return
                async with aclosing(response):
                    if "json" in response.headers.get("content-type", ""):
                        yield json.loads(await response.aread())  # an error, or a server that doesn't stream
                        return
                    async with aclosing(self.events(response, client)) as events:
                        async for event in events:
                            yield event
        except (sdk.APIConnectionError, _load("httpx2").RequestError, _load("aiohttp").ClientError) as error:
            raise connection_error(error, self.host) from None
        except sdk.APIStatusError as error:
            raise provider_error(error.body or "", error.status_code, error.response.headers) from None
        except sdk.APIError.__base__ as error:  # the SDK's base error: its client could not sign the request
            raise ModelError(f"Its client could not make the request: {error}", "auth") from None


class OpenAIAdapter(SdkAdapter):
    """One of OpenAI's two APIs."""

    package = "openai"
    client_classes = ("AsyncOpenAI",)

    async def events(self, response: Any, client: Any) -> AsyncGenerator[Json, None]:
        # The SDK's own stream hides whether it ended on [DONE] or was cut short.
        httpx = _load("httpx2")
        response.headers["content-type"] = "text/event-stream"  # which some servers call plain text
        async with aclosing(aiter(httpx.EventSource(response, max_event_size=None))) as events:
            async for event in events:
                if event.data.startswith("[DONE]"):
                    yield DONE
                    break
                if event.data:
                    yield json.loads(event.data)
            # A connection is used again only if its body was read to the end, which a server may never send.
            with suppress(TimeoutError, httpx.RequestError, _load("aiohttp").ClientError):
                async with asyncio.timeout(0.1):
                    await anext(events, None)
