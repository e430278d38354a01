"""The adapter for `local:` models. It downloads and loads nothing before a live call, so a replay needs neither."""

from __future__ import annotations

import asyncio
import json
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from folkmoot.errors import ConfigError, ModelError, needs_extra
from folkmoot.loops import per_loop, start_thread
from folkmoot.models.adapter import Adapter
from folkmoot.models.faults import connection_error, provider_error
from folkmoot.models.providers.chat_format import ChatReader, chat_body
from folkmoot.models.providers.remote import merged
from folkmoot.models.settings import Settings
from folkmoot.models.wire import OnText, Reply, Request
from folkmoot.usage import Price

if TYPE_CHECKING:
    from aiohttp import ClientResponse

    from folkmoot.models.providers.local.engine import Engine

# Memory grows with the window, and many models were trained for one that no laptop holds.
DEFAULT_CONTEXT_WINDOW = 8192

# llama.cpp reads a marker such as <|im_end|> in a message as the template's own, which would end that message.
_MARKER = re.compile(r"<(?=\|\w+\|>)")


class Local(Adapter):
    capabilities: Mapping[str, bool] = {"vision": False, "function_calling": True, "json_output": True}
    default_output_tokens = 1024

    def __init__(self, model: Settings, name: str) -> None:
        super().__init__(model, name)
        with needs_extra("local"):
            from folkmoot.models.providers.local import engine, weights
        if model.base_url:
            raise ConfigError(f'"{model.name}" runs in this process and takes no base_url. For a server, use openai:.')
        source = weights.locate(name)
        self._load = lambda: engine.load(source.fetch(), model.context_window or DEFAULT_CONTEXT_WINDOW)
        self._engine: Engine | None = None

    @property
    def context_window(self) -> int:
        return self._engine.context_window if self._engine else self.model.context_window or DEFAULT_CONTEXT_WINDOW

    def price_at(self, input_tokens: int) -> Price:
        return Price(0, 0)

    async def prepare(self) -> None:
        await self._loaded()

    async def complete(self, request: Request, on_text: OnText | None) -> Reply:
        reader = ChatReader()
        async with self._post("chat/completions", request) as response:
            async for line in response.content:
                if line.startswith(b"data: {"):
                    reader.relay(json.loads(line.removeprefix(b"data: ")), request, on_text)
        return reader.finish()

    async def count_tokens(self, request: Request) -> int:
        async with self._post("chat/completions/input_tokens", request) as response:
            return int((await response.json())["input_tokens"])

    async def _loaded(self) -> Engine:
        if self._engine is None:
            loading = start_thread(self._load)
            self._engine = await asyncio.wrap_future(loading)
        return self._engine

    @asynccontextmanager
    async def _post(self, path: str, request: Request) -> AsyncIterator[ClientResponse]:
        import aiohttp

        engine = await self._loaded()
        if request.tools and not engine.shows_tools:
            raise ModelError(
                f'The chat template of "{self.model.name}" leaves tools out, so the model would never see them. '
                "Choose a model that was trained to call tools.",
                "bad-request",
            )
        body = chat_body(request, "local", stream=True)
        if self.model.temperature is not None:
            body["temperature"] = self.model.temperature
        data = _MARKER.sub("< ", json.dumps(merged(body, self.model.extra_body)))

        def connect() -> aiohttp.ClientSession:
            # A connection ties up one of llama.cpp's few HTTP threads for as long as it is open, even idle.
            connector = aiohttp.TCPConnector(force_close=True)
            return aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout(), read_bufsize=2**20)

        session = await per_loop(Local, connect, aiohttp.ClientSession.close)
        try:
            async with session.post(f"{engine.url}/v1/{path}", data=data, headers=engine.headers) as response:
                if not response.ok:
                    raise _rejection(await response.text(), response.status)
                yield response
        except aiohttp.ClientError as error:
            raise connection_error(error, "llama.cpp") from None


def _rejection(text: str, status: int) -> ModelError:
    body = json.loads(text)
    if body["error"]["type"] != "exceed_context_size_error":
        return provider_error(body, status)
    return ModelError(
        "The prompt has {n_prompt_tokens:,} tokens, and the local model's window holds {n_ctx:,}. Shorten the task, "
        "or raise Model(context_window=...) if the model was trained for more.".format_map(body["error"]),
        "overflow",
    )
