"""Ollama's native API, the only one of its APIs that can set the context window.

Left alone, Ollama cuts a long prompt down to a small window and says nothing. Every request names its window and
turns that off. The SDK's typed layer has no field for this and drops parts of tool schemas, so we go beneath it.
"""

from __future__ import annotations

import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import TYPE_CHECKING, Any

from folkmoot.errors import needs_extra
from folkmoot.loops import per_loop
from folkmoot.models.faults import connection_error, provider_error, raise_for_status, reading_reply, unfinished
from folkmoot.models.formats import Json, images_after_results, native, new_call_id, result_text
from folkmoot.models.providers.chat_format import chat_tools
from folkmoot.models.providers.remote import Remote, Service, require_package, ssl_context
from folkmoot.models.wire import Item, Reply, Request, ToolCall
from folkmoot.usage import Price, Tokens

if TYPE_CHECKING:
    from folkmoot.models.base import Model

DEFAULT_WINDOW = 16_384


class Ollama(Remote):
    service = Service("http://127.0.0.1:11434", ("OLLAMA_API_KEY",), "OLLAMA_HOST", hosts=r"ollama\.com")

    def __init__(self, model: Model, name: str) -> None:
        with needs_extra("ollama"):
            require_package("ollama")
        super().__init__(model, name)
        self.default_output_tokens = min(self.default_output_tokens, self.context_window // 2)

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
        messages = system + [_message(item) for item in images_after_results(request.items)]
        options: Json = {"num_ctx": self.context_window}
        body: Json = {"model": self.name, "messages": messages, "stream": stream, "options": options}
        body["truncate"] = body["shift"] = False
        if request.max_output_tokens is not None:
            options["num_predict"] = request.max_output_tokens
        if request.tools and request.use_tools:  # there is no tool_choice, and a format rules out a call
            body["tools"] = chat_tools(request)
        elif request.output and self.model.can("json_output"):
            body["format"] = request.output
        if effort := self.model.reasoning_effort:
            body["think"] = effort != "none" and effort
        if self.model.temperature is not None:
            options["temperature"] = self.model.temperature
        return body

    def reader(self, body: Json) -> OllamaReader:
        return OllamaReader()

    async def prepare(self) -> None:
        await self._client()

    async def _client(self) -> Any:
        def make() -> Any:
            import httpx
            import ollama

            client = ollama.AsyncClient(
                self.url,
                verify=ssl_context(),
                limits=httpx.Limits(max_connections=None),
                event_hooks={"response": [raise_for_status, _split_at_newlines_only]},
            )
            client._client.headers.pop("authorization", None)  # the SDK sends OLLAMA_API_KEY to any host
            return client

        return await per_loop(("ollama", self.url), make, lambda client: client.close())

    async def send(self, body: Json, stream: bool, path: str = "") -> AsyncGenerator[Json, None]:
        import httpx
        import ollama

        client = await self._client()
        headers = ({"Authorization": f"Bearer {self.key}"} if self.key else {}) | self.model.extra_headers
        try:
            with reading_reply():
                answer = await client._request(dict, "POST", "/api/chat", json=body, headers=headers, stream=stream)
                if not stream:
                    yield answer
                    return
                async with aclosing(answer) as events:
                    async for event in events:
                        yield event
        except ollama.ResponseError as error:
            raise provider_error({"error": error.error}) from None
        except (httpx.RequestError, ConnectionError) as error:
            raise connection_error(error, self.host) from None


async def _split_at_newlines_only(response: Any) -> None:
    """The SDK parses each line that httpx gives it, and httpx also ends a line at U+0085, which a model may write."""

    async def lines() -> AsyncGenerator[bytes, None]:
        rest = b""
        async for chunk in response.aiter_bytes():
            *whole, rest = (rest + chunk).split(b"\n")
            for line in whole:
                yield line
        if rest:
            yield rest

    response.aiter_lines = lines


def _message(item: Item) -> Json:
    if item.call:
        return {"role": "tool", "tool_name": item.call.name, "content": result_text(item)}
    message: Json = {"role": item.role, "content": item.text if item.text.strip() else ""}
    if item.images:
        message["images"] = [image.base64 for image in item.images]
    if item.tool_calls:
        calls = [{"name": call.name, "arguments": json.loads(call.arguments)} for call in item.tool_calls]
        message["tool_calls"] = [{"function": call} for call in calls]
    if thinking := native(item, "ollama"):
        message["thinking"] = thinking
    return message


class OllamaReader:
    def __init__(self) -> None:
        self._text: list[str] = []
        self._thinking: list[str] = []
        self._calls: list[ToolCall] = []
        self._last: Json = {}

    def feed(self, event: Json) -> str:
        if event.get("error"):
            raise provider_error(event)
        self._last, message = event, event.get("message") or {}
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
            Tokens(*counts) if counts[0] else None,
            "length" if self._last.get("done_reason") == "length" else "stop",
            {"ollama": thinking} if thinking and self._calls else None,  # templates show it only within a turn
        )
