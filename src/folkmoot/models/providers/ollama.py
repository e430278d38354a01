"""Ollama's native API, the only one of its APIs that can set the context window.

Left alone, Ollama cuts a long prompt down to a small window and says nothing. Every request names its window and
turns that off. Ollama's SDK has no field for this and drops parts of tool schemas, so we post to the API ourselves.
"""

from __future__ import annotations

import json
from collections.abc import AsyncGenerator
from typing import Any

from folkmoot.loops import per_loop
from folkmoot.models.faults import connection_error, reading_reply, rejection, unfinished
from folkmoot.models.formats import (
    Json,
    Reader,
    files_after_results,
    native,
    new_call_id,
    result_text,
    tokens_from,
    with_legal_calls,
)
from folkmoot.models.providers.chat_format import chat_tools
from folkmoot.models.providers.remote import Remote, Service, ssl_context
from folkmoot.models.settings import Settings
from folkmoot.models.wire import Item, Reply, Request, ToolCall
from folkmoot.usage import Price

DEFAULT_WINDOW = 16_384


class Ollama(Remote):
    """An Ollama server, by default on this machine."""

    service = Service("http://127.0.0.1:11434", ("OLLAMA_API_KEY",), "OLLAMA_HOST", hosts=r"ollama\.com")

    def __init__(self, model: Settings, name: str) -> None:
        super().__init__(model, name)
        self.default_output_tokens = min(self.default_output_tokens, self.context_window // 2)

    def can(self, capability: str) -> bool:
        return capability != "documents" and super().can(capability)  # the API has no place for one

    def read_client(self, client: Any) -> tuple[str, str]:
        import httpx2

        if not isinstance(client, httpx2.AsyncClient) or not client.base_url.host:
            raise self.wrong_client("an httpx2.AsyncClient with a base_url")
        return self.full_url(str(client.base_url)), client.headers.get("authorization", "").rpartition(" ")[2]

    def full_url(self, url: str) -> str:
        url = url.rstrip("/").removesuffix("/v1")
        if "://" in url:
            return url
        host = f"127.0.0.1{url}" if url.startswith(":") else url  # OLLAMA_HOST may lack any of its parts
        return f"http://{host}" if ":" in host.rpartition("]")[2] else f"http://{host}:11434"

    @property
    def context_window(self) -> int:
        return self.model.context_window or DEFAULT_WINDOW

    def price_at(self, input_tokens: int) -> Price | None:
        return None if self.official or self.name.endswith("cloud") else Price(0, 0)

    def body(self, request: Request, stream: bool) -> Json:
        system = [{"role": "system", "content": request.instructions}] if request.instructions.strip() else []
        messages = system + [_message(item) for item in files_after_results(with_legal_calls(request.items))]
        options: Json = {"num_ctx": self.context_window}
        body: Json = {"model": self.name, "messages": messages, "stream": stream, "options": options}
        body["truncate"] = body["shift"] = False
        if request.max_output_tokens is not None:
            options["num_predict"] = request.max_output_tokens
        if request.tools and request.use_tools:  # there is no tool_choice, and a format rules out a call
            body["tools"] = chat_tools(request)
        elif request.output and self.can("json_output"):
            body["format"] = request.output
        if self.effort:
            body["think"] = False if self.effort == "none" else self.effort
        if self.temperature is not None:
            options["temperature"] = self.temperature
        return body

    def reader(self, body: Json) -> OllamaReader:
        return OllamaReader()

    async def prepare(self) -> None:
        await self._client()

    async def _client(self) -> Any:
        import httpx2

        def make() -> httpx2.AsyncClient:
            return httpx2.AsyncClient(verify=ssl_context(), limits=httpx2.Limits(max_connections=None), timeout=None)

        return self.model.client or await per_loop(Ollama, make, httpx2.AsyncClient.aclose)

    async def send(self, body: Json, stream: bool, path: str = "") -> AsyncGenerator[Json, None]:
        import httpx2

        client = await self._client()
        headers = {"authorization": f"Bearer {self.key}"} if self.key and self.model.client is None else {}
        headers |= {name.lower(): value for name, value in self.model.extra_headers.items()}
        options = {"json": body, "headers": headers, "timeout": httpx2.Timeout(None, connect=30)}  # the gate times it
        try:
            async with client.stream("POST", f"{self.url}/api/chat", follow_redirects=False, **options) as response:
                if not response.is_success:
                    await response.aread()
                    raise rejection(response.text, response.status_code, response.headers)
                with reading_reply():
                    if not stream:
                        yield json.loads(await response.aread())
                        return
                    async for line in _lines(response):
                        yield json.loads(line)
        except httpx2.RequestError as error:
            raise connection_error(error, self.host) from None


async def _lines(response: Any) -> AsyncGenerator[bytes, None]:
    """httpx's own `aiter_lines` also ends a line at U+0085, which a model may write."""
    rest = b""
    async for chunk in response.aiter_bytes():
        *whole, rest = (rest + chunk).split(b"\n")
        for line in filter(bytes.strip, whole):
            yield line
    if rest.strip():
        yield rest


def _message(item: Item) -> Json:
    if item.call:
        return {"role": "tool", "tool_name": item.call.name, "content": result_text(item)}
    message: Json = {"role": item.role, "content": item.text if item.text.strip() else ""}
    if item.images:
        message["images"] = [image.base64 for image in item.images]
    if item.tool_calls:
        calls = [{"name": call.name, "arguments": json.loads(call.arguments)} for call in item.tool_calls]
        message["tool_calls"] = [{"function": call} for call in calls]
    thinking = native(item, "ollama")
    if thinking:
        message["thinking"] = thinking
    return message


class OllamaReader(Reader):
    """Reads Ollama's native API."""

    def __init__(self) -> None:
        super().__init__()
        self._text: list[str] = []
        self._thinking: list[str] = []
        self._calls: list[ToolCall] = []
        self._last: Json = {}

    def feed(self, event: Json) -> str:
        if event.get("error"):
            raise self._error(event)
        self._last, message = event, event.get("message") or {}
        self._began = self._began or bool(message.get("content") or message.get("tool_calls"))
        self._add_reasoning(message.get("thinking"))
        for call in message.get("tool_calls") or ():
            arguments = json.dumps(call["function"].get("arguments") or {})
            self._calls.append(ToolCall(call.get("id") or new_call_id(), call["function"]["name"], arguments))
        self._thinking.append(message.get("thinking") or "")
        self._text.append(message.get("content") or "")
        return self._text[-1]

    def reply(self) -> Reply:
        if not self._last.get("done"):
            raise unfinished()
        counts = [int(self._last.get(f"{kind}_count") or 0) for kind in ("prompt_eval", "eval", "prompt_eval_cached")]
        thinking = "".join(self._thinking)
        return Reply(
            "".join(self._text),
            tuple(self._calls),
            tokens_from(*counts),
            "length" if self._last.get("done_reason") == "length" else "stop",
            {"ollama": thinking} if thinking and self._calls else None,  # templates show it only within a turn
            model=str(self._last.get("model") or ""),
        )
