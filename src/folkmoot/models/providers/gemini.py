"""Google's Gemini API.

The SDK's typed layer rewrites schemas and signatures, and its aiohttp path retries a dropped call unasked. So a
finished body goes through its request layer, on an httpx client of ours.
"""

from __future__ import annotations

import json
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from itertools import zip_longest
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from folkmoot.errors import ConfigError, needs_extra, suggest
from folkmoot.loops import per_loop
from folkmoot.models import schemas
from folkmoot.models.faults import connection_error, provider_error, raise_for_status, reading_reply, unfinished
from folkmoot.models.formats import Json, images_after_results, native, new_call_id, result_text
from folkmoot.models.known import is_named
from folkmoot.models.providers.remote import Remote, Service, require_package, ssl_context
from folkmoot.models.wire import Item, Reply, Request, ToolCall
from folkmoot.usage import Tokens

if TYPE_CHECKING:
    from folkmoot.models.base import Model

_THINKING_BUDGETS = {"none": 0, "minimal": 512, "low": 1024, "medium": 8192, "high": 24_576}
_FOREIGN_CALL = "skip_thought_signature_validator"  # Google's stand-in signature for a call that another model made
_BLOCKED = ("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED", "SPII", "MODEL_ARMOR", "ESCALATION", "PUP_")


class Gemini(Remote):
    service = Service(
        "https://generativelanguage.googleapis.com",
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        "GOOGLE_GEMINI_BASE_URL",
        "google",
        r"generativelanguage\.googleapis\.com",
    )

    def __init__(self, model: Model, name: str) -> None:
        with needs_extra("google"):
            require_package("google.genai")
        super().__init__(model, name.removeprefix("models/"))
        self._before_3 = is_named(self.name, r"gemini-[12]\.")
        if self._before_3 and (effort := model.reasoning_effort) and effort not in _THINKING_BUDGETS:
            raise ConfigError(
                f'"{model.name}" has no reasoning_effort "{effort}". {suggest(effort, _THINKING_BUDGETS)}'
            )

    def full_url(self, url: str) -> str:
        return url.rstrip("/").removesuffix("/v1beta")

    def body(self, request: Request, stream: bool) -> Json:
        config: Json = {}
        body: Json = {"contents": self._contents(request.items), "generationConfig": config}
        if request.instructions.strip():
            body["systemInstruction"] = {"parts": [{"text": request.instructions}]}
        if request.tools:
            declared = [
                {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}
                for tool in request.tools
            ]
            body["tools"] = [{"functionDeclarations": declared}]
            if not request.use_tools:
                body["toolConfig"] = {"functionCallingConfig": {"mode": "NONE"}}
        if request.max_output_tokens is not None:
            config["maxOutputTokens"] = request.max_output_tokens
        if request.output and self.model.can("json_output") and not (request.tools and self._before_3):
            config["responseMimeType"] = "application/json"
            if schema := schemas.GEMINI.fit(request.output):
                config["responseJsonSchema"] = schema
        if effort := self.model.reasoning_effort:
            level = {"thinkingLevel": "MINIMAL" if effort == "none" else effort.upper()}
            config["thinkingConfig"] = {"thinkingBudget": _THINKING_BUDGETS[effort]} if self._before_3 else level
        if self.model.temperature is not None:
            config["temperature"] = self.model.temperature
        return body

    def _contents(self, items: Sequence[Item]) -> list[Json]:
        contents: list[Json] = []
        unanswered: list[Json] = []
        for item in images_after_results(items):
            parts: list[Json] = [{"text": item.text}] if item.text.strip() else []
            if item.call:
                call = {key: value for key, value in unanswered.pop(0).items() if key != "args"}
                if contents[-1]["role"] == "model":
                    contents.append({"role": "user", "parts": []})
                response = {"error" if item.is_error else "output": result_text(item)}
                contents[-1]["parts"].append({"functionResponse": {**call, "response": response}})
            elif item.role == "user":
                parts += [{"inlineData": {"mimeType": image.media_type, "data": image.base64}} for image in item.images]
                contents.append({"role": "user", "parts": parts})
            else:
                kept = native(item, "gemini") or {}
                if parts and kept.get("text"):
                    parts[0]["thoughtSignature"] = kept["text"]
                calls = self._calls(item, kept.get("calls", []))
                unanswered = [part["functionCall"] for part in calls]
                contents.append({"role": "model", "parts": parts + calls})
        return contents

    def _calls(self, item: Item, kept: list[Json]) -> list[Json]:
        parts: list[Json] = []
        for call, own in zip_longest(item.tool_calls, kept[: len(item.tool_calls)]):
            part: Json = {"functionCall": {"name": call.name, "args": json.loads(call.arguments)}}
            if own and own["id"]:
                part["functionCall"]["id"] = own["id"]
            if signature := (own and own["signature"]) or (not parts and not self._before_3 and _FOREIGN_CALL):
                part["thoughtSignature"] = signature
            parts.append(part)
        return parts

    def reader(self, body: Json) -> GeminiReader:
        return GeminiReader()

    async def count(self, body: Json) -> int:
        answer = await self.ask({"generateContentRequest": {"model": f"models/{self.name}", **body}}, "countTokens")
        # The count can leave out the reasoning that a signature brings back, which is shorter than the signature.
        signed = sum(len(part.get("thoughtSignature", "")) for turn in body["contents"] for part in turn["parts"])
        return int(answer["totalTokens"]) + signed + 16

    async def prepare(self) -> None:
        await self._client()

    async def _client(self) -> Any:
        def make() -> tuple[Any, Any]:
            import httpx2
            from google import genai

            limits, hooks = httpx2.Limits(max_connections=None), {"response": [raise_for_status]}
            http = httpx2.AsyncClient(verify=ssl_context(), limits=limits, timeout=None, event_hooks=hooks)
            shared = {"verify": ssl_context(), "ssl": ssl_context()}
            options = genai.types.HttpOptions(
                base_url=self.url, httpx_async_client=http, client_args=shared, async_client_args=shared
            )
            return genai.Client(vertexai=False, api_key=self.key or "none", http_options=options), http

        client, _ = await per_loop(("gemini", self.url, self.key), make, lambda made: made[1].aclose())
        return client._api_client

    async def send(self, body: Json, stream: bool, path: str = "") -> AsyncGenerator[Json, None]:
        import httpx2

        api = await self._client()
        method = path or ("streamGenerateContent?alt=sse" if stream else "generateContent")
        request = api._build_request("post", f"models/{quote(self.name, safe='')}:{method}", body)
        request.headers.update(self.model.extra_headers)
        try:
            with reading_reply():
                response = await api._async_request(request, stream=stream)
                if not stream:
                    yield response.json
                    return
                async with aclosing(response.response_stream), aclosing(response.async_segments()) as events:
                    async for event in events:
                        yield event
        except httpx2.RequestError as error:
            raise connection_error(error, self.host) from None


class GeminiReader:
    def __init__(self) -> None:
        self._text: list[str] = []
        self._text_signature: str | None = None
        self._calls: list[Json] = []
        self._usage: Json = {}
        self._finish: str | None = None
        self._blocked: str | None = None

    def feed(self, event: Json) -> str:
        if event.get("error"):
            raise provider_error(event)
        self._usage = event.get("usageMetadata") or self._usage
        self._blocked = (event.get("promptFeedback") or {}).get("blockReason") or self._blocked
        candidate = (event.get("candidates") or [{}])[0]
        self._finish = candidate.get("finishReason") or self._finish
        text = ""
        for part in (candidate.get("content") or {}).get("parts") or ():
            if "functionCall" in part:
                self._calls.append(part)
            elif not part.get("thought"):
                text += part.get("text", "")
                self._text_signature = part.get("thoughtSignature") or self._text_signature  # can follow the text
        self._text.append(text)
        return text

    def reply(self) -> Reply:
        tokens, reason = _tokens(self._usage), self._finish
        if self._blocked:
            return Reply(f"the prompt was blocked for {self._blocked}", (), tokens, "refused")
        if reason is None:
            raise unfinished()
        cut = reason in ("MAX_TOKENS", "CONTINUATION")
        if reason != "STOP" and not cut:
            blocked = any(word in reason for word in _BLOCKED)
            return Reply(f"finish reason {reason}", (), tokens, "refused" if blocked else "failed")
        made = [part["functionCall"] for part in self._calls]
        calls = [ToolCall(c.get("id") or new_call_id(), c["name"], json.dumps(c.get("args") or {})) for c in made]
        own = [
            {"id": part["functionCall"].get("id"), "signature": part.get("thoughtSignature")} for part in self._calls
        ]
        kept = {"gemini": {"text": self._text_signature, "calls": own}} if own or self._text_signature else None
        return Reply("".join(self._text), tuple(calls), tokens, "length" if cut else "stop", kept)


def _tokens(usage: Json) -> Tokens | None:
    prompt, tools, said, thought, cached = (
        int(usage.get(f"{kind}TokenCount") or 0)
        for kind in ("prompt", "toolUsePrompt", "candidates", "thoughts", "cachedContent")
    )
    return Tokens(prompt + tools, said + thought, cached, 0, thought) if prompt else None
