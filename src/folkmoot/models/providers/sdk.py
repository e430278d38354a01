"""Sending through the OpenAI and Anthropic SDKs, which share one design.

Their typed methods cost more CPU than the rest of a turn, so a finished body goes through their low-level `request`.
"""

from __future__ import annotations

import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import cache
from importlib import import_module
from typing import Any

from folkmoot.loops import per_loop
from folkmoot.models.faults import connection_error, provider_error, reading_reply
from folkmoot.models.formats import Json
from folkmoot.models.providers.remote import Remote, ssl_context

_load = cache(import_module)


@cache
def _blank_post(package: str) -> Any:
    """What `post` would build for each call, deep-copying every default."""
    return _load(f"{package}._models").FinalRequestOptions.construct(method="post", url="")


class SdkAdapter(Remote):
    package = "openai"
    path: str

    async def prepare(self) -> None:
        await self._client()

    def make_client(self, sdk: Any, **options: Any) -> Any:
        client = sdk.AsyncOpenAI(**options)
        if self.service.seller != "openai" or self.elsewhere:
            # The SDK reads these from OPENAI_* variables, and they are no other server's business.
            client.organization = client.project = None
            client._custom_headers = {}
        return client

    async def _client(self, stream: bool = False) -> Any:
        # A request sent just as the server hangs up is lost, and charged in full. uvicorn and llama-server do that
        # after 5 idle seconds, and llama-server after every stream too. Without TLS, a new connection is cheap.
        idle = 30 if self.official else -1 if stream and self.url.startswith("http:") else 4

        def make() -> Any:
            sdk, httpx = _load(self.package), _load("httpx2")
            # No limit on connections (0) or on time: the gate sets both. A redirect could take the key elsewhere.
            limits = httpx.Limits(max_connections=0, keepalive_expiry=idle)
            http = sdk.DefaultAioHttpClient(verify=ssl_context(), limits=limits, follow_redirects=False)
            # Given no key at all, the SDK would look for one in the environment.
            options = {"api_key": self.key or "none", "base_url": self.url, "max_retries": 0, "http_client": http}
            client = self.make_client(sdk, timeout=httpx.Timeout(None, connect=30), **options)
            client.platform_headers = dict  # six headers about this machine, which httpx would copy four times a call
            return client

        return await per_loop(
            (self.package, self.service, self.url, self.key, idle), make, lambda client: client.close()
        )

    async def send(self, body: Json, stream: bool, path: str = "") -> AsyncGenerator[Json, None]:
        sdk, httpx, client = _load(self.package), _load("httpx2"), await self._client(stream)
        headers = ({} if self.key else {"Authorization": sdk.omit}) | self.model.extra_headers
        url = f"{self.url}/{path or self.path}"  # whole, or the SDK parses it three times over
        content = _load("pydantic_core").to_json(body)
        call = _blank_post(self.package).model_copy(update={"url": url, "content": content, "headers": headers})
        try:
            with reading_reply():
                if not stream:
                    yield json.loads((await client.request(httpx.Response, call)).content)
                    return
                response = await client.request(httpx.Response, call, stream=True)
                async with aclosing(response):
                    if "json" in response.headers.get("content-type", ""):
                        yield json.loads(await response.aread())  # an error, or a server that doesn't stream
                        return
                    async with sdk.AsyncStream(cast_to=object, response=response, client=client) as events:
                        async for event in events:
                            yield event
        except (sdk.APIConnectionError, httpx.RequestError, _load("aiohttp").ClientError) as error:
            raise connection_error(error, self.host) from None
        except sdk.APIError as error:
            if (status := getattr(error, "status_code", 200)) == 200:
                raise provider_error(error.body) from None
            raise provider_error(error.body or "", status, error.response.headers) from None
