"""Google's Gemini API.

The SDK's typed arguments rewrite schemas and signatures, so a finished body goes in its `extra_body`. Everything with
which the SDK would send a second request unasked is turned off: retries, continuation and calling functions.
"""

from __future__ import annotations

import asyncio
import base64
import json
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import aclosing, contextmanager
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from folkmoot.errors import ModelError, needs_extra
from folkmoot.loops import per_loop
from folkmoot.models import schemas
from folkmoot.models.faults import connection_error, provider_error, reading_reply, unfinished
from folkmoot.models.formats import (
    Json,
    Reader,
    files_after_results,
    native,
    new_call_id,
    result_text,
    stated_tier,
    tokens_from,
)
from folkmoot.models.providers.remote import Remote, Service, require_package, ssl_context
from folkmoot.models.settings import Settings
from folkmoot.models.tool_schemas import mended
from folkmoot.models.wire import Item, Reply, Request, ToolCall, wire_name
from folkmoot.usage import Tokens

_THINKING_BUDGETS = {"none": 0, "minimal": 512, "low": 1024, "medium": 8192, "high": 24_576}
_FOREIGN_CALL = "skip_thought_signature_validator"  # Google's stand-in signature for a call that another model made
_STAND_IN = "."  # the SDK insists on contents, which those in `extra_body` then replace
_BLOCKED = ("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED", "SPII", "MODEL_ARMOR", "ESCALATION", "PUP_")


class Gemini(Remote):
    """The Gemini API, or Vertex AI through a client that is set up for it."""

    service = Service(
        "https://generativelanguage.googleapis.com",
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        "GOOGLE_GEMINI_BASE_URL",
        "google",
        r"generativelanguage\.googleapis\.com",
    )

    def __init__(self, model: Settings, name: str) -> None:
        with needs_extra("google"):
            require_package("google.genai")
        super().__init__(model, name.removeprefix("models/"))
        self._before_3 = self.facts.thinking == "budget"

    def read_client(self, client: Any) -> tuple[str, str]:
        from google import genai

        if not isinstance(client, genai.Client):
            raise self.wrong_client("a google.genai.Client")
        return "", ""  # it shows neither

    def full_url(self, url: str) -> str:
        return url.rstrip("/").removesuffix("/v1beta")

    def body(self, request: Request, stream: bool) -> Json:
        config: Json = {}
        body: Json = {"contents": self._contents(request.items), "generationConfig": config}
        if request.instructions.strip():
            body["systemInstruction"] = {"parts": [{"text": request.instructions}]}
        if request.tools:
            declared = [
                {"name": tool.name, "description": tool.description, "parametersJsonSchema": mended(tool.parameters)}
                for tool in request.tools
            ]
            body["tools"] = [{"functionDeclarations": declared}]
            if not request.use_tools:
                body["toolConfig"] = {"functionCallingConfig": {"mode": "NONE"}}
        if request.max_output_tokens is not None:
            config["maxOutputTokens"] = request.max_output_tokens
        if request.output and self.can("json_output") and not (request.tools and self._before_3):
            config["responseMimeType"] = "application/json"
            schema = schemas.GEMINI.fit(request.output)
            if schema:
                config["responseJsonSchema"] = schema
        if self.effort and self._before_3:
            config["thinkingConfig"] = {"thinkingBudget": _THINKING_BUDGETS.get(self.effort, -1)}  # -1: its own choice
        elif self.effort:
            config["thinkingConfig"] = {"thinkingLevel": "MINIMAL" if self.effort == "none" else self.effort.upper()}
        if self.temperature is not None:
            config["temperature"] = self.temperature
        return body

    def _contents(self, items: Sequence[Item]) -> list[Json]:
        contents: list[Json] = []
        unanswered: list[Json] = []
        for item in files_after_results(items):
            parts: list[Json] = [{"text": item.text}] if item.text.strip() else []
            if item.call:
                call = {key: value for key, value in unanswered.pop(0).items() if key != "args"}
                if contents[-1]["role"] == "model":
                    contents.append({"role": "user", "parts": []})
                response = {"error" if item.is_error else "output": result_text(item)}
                contents[-1]["parts"].append({"functionResponse": {**call, "response": response}})
            elif item.role == "user":
                for files in (item.images, item.documents):
                    parts += [{"inlineData": {"mimeType": file.media_type, "data": file.base64}} for file in files]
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
            part: Json = {"functionCall": {"name": wire_name(call.name), "args": json.loads(call.arguments)}}
            if own and own["id"]:
                part["functionCall"]["id"] = own["id"]
            if own and own["signature"]:
                part["thoughtSignature"] = own["signature"]
            elif not parts and not self._before_3:  # the first call of a turn must have one
                part["thoughtSignature"] = _FOREIGN_CALL
            parts.append(part)
        return parts

    def reader(self, body: Json) -> GeminiReader:
        return GeminiReader()

    async def count(self, body: Json) -> int:
        client = await self._client()
        asked: Json
        if client.vertexai:
            asked = {
                key: body[key] for key in ("contents", "systemInstruction", "tools", "generationConfig") if key in body
            }
        else:
            asked = {"generateContentRequest": {"model": f"models/{self.name}", **body}, "contents": []}
        with self._faults():
            config = {"http_options": self._http_options(asked)}
            answer = await client.aio.models.count_tokens(model=self.name, contents=_STAND_IN, config=config)
        # The count can leave out the reasoning that a signature brings back, which is shorter than the signature.
        signed = sum(len(part.get("thoughtSignature", "")) for turn in body["contents"] for part in turn["parts"])
        return int(answer.total_tokens) + signed + 16

    async def prepare(self) -> None:
        await self._client()

    async def _client(self) -> Any:
        if self.model.client is not None:
            return self.model.client

        def make() -> tuple[Any, Any]:
            import httpx2
            from google import genai

            http = httpx2.AsyncClient(verify=ssl_context(), limits=httpx2.Limits(max_connections=None), timeout=None)
            shared = {"verify": ssl_context(), "ssl": ssl_context()}
            options = genai.types.HttpOptions(
                base_url=self.url, httpx_async_client=http, client_args=shared, async_client_args=shared
            )
            return genai.Client(vertexai=False, api_key="none", http_options=options), http

        client, _ = await per_loop(("gemini", self.url), make, lambda made: made[1].aclose())
        return client

    def _http_options(self, body: Json) -> Json:
        key = {"x-goog-api-key": self.key} if self.key else {}  # our client serves every key
        return {"extra_body": body, "headers": key | self.model.extra_headers, "retry_options": {"attempts": 1}}

    async def send(self, body: Json, stream: bool, path: str = "") -> AsyncGenerator[Json, None]:
        from google.genai.errors import APIError

        models = (await self._client()).aio.models
        config = {
            "http_options": self._http_options(body),
            "automatic_function_calling": {"disable": True},
            "automatic_continuation": False,
            "should_return_http_response": not stream,
        }
        with self._faults():
            if not stream:
                response = await models.generate_content(model=self.name, contents=_STAND_IN, config=config)
                yield json.loads(response.sdk_http_response.body)
                return
            chunks = await models.generate_content_stream(model=self.name, contents=_STAND_IN, config=config)
            try:
                async with aclosing(_closable(chunks)) as closable:
                    async for chunk in closable:
                        yield _as_sent(chunk)
            except APIError as error:
                if getattr(error.response, "status_code", None) != 200:
                    raise
                yield error.details  # an error among the stream's events

    @contextmanager
    def _faults(self) -> Iterator[None]:
        """Turn the errors of the SDK, and of whichever HTTP library its client uses, into ours."""
        import aiohttp
        import httpx
        import httpx2
        from google.auth.exceptions import GoogleAuthError
        from google.genai.errors import APIError

        try:
            with reading_reply():
                yield
        except APIError as error:
            raise provider_error(error.details, error.code, getattr(error.response, "headers", None)) from None
        except GoogleAuthError as error:
            raise ModelError(f"Its client got no credentials: {error}", "auth") from None
        except (httpx2.RequestError, httpx.RequestError, aiohttp.ClientError) as error:
            raise connection_error(error, self.host) from None


async def _closable(chunks: AsyncIterator[Any]) -> AsyncGenerator[Any, None]:
    """`chunks`, read by a task of their own.

    Closing the SDK's stream leaves its connection open, and the model writing, until garbage is collected. Cancelling
    a task that waits on it closes both at once.
    """
    arrived: asyncio.Queue[Any] = asyncio.Queue()

    async def read() -> None:
        async for chunk in chunks:
            arrived.put_nowait(chunk)

    reading = asyncio.create_task(read())
    reading.add_done_callback(lambda _: arrived.put_nowait(None))
    try:
        while (chunk := await arrived.get()) is not None:
            yield chunk
        reading.result()
    finally:
        reading.cancel()
        await asyncio.gather(reading, return_exceptions=True)


def _as_sent(chunk: Any) -> Json:
    """The JSON that the SDK made a stream's chunk from. It offers no way to read a stream raw."""
    fields = chunk.model_dump(by_alias=True, exclude_none=True, exclude={"sdk_http_response"})
    event: Json = json.loads(json.dumps(fields, default=_as_text))
    return event


def _as_text(value: Any) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


class GeminiReader(Reader):
    """Reads the Gemini API."""

    def __init__(self) -> None:
        super().__init__()
        self._text: list[str] = []
        self._text_signature: str | None = None
        self._calls: list[Json] = []
        self._about: Json = {}
        self._usage: Json = {}
        self._finish: str | None = None
        self._blocked: str | None = None

    def feed(self, event: Json) -> str:
        if event.get("error"):
            raise self._error(event)
        self._about |= {key: event[key] for key in ("responseId", "modelVersion") if event.get(key)}
        self._usage = event.get("usageMetadata") or self._usage
        self._blocked = (event.get("promptFeedback") or {}).get("blockReason") or self._blocked
        candidate = (event.get("candidates") or [{}])[0]
        self._finish = candidate.get("finishReason") or self._finish
        text = ""
        for part in (candidate.get("content") or {}).get("parts") or ():
            self._began = True
            if "functionCall" in part:
                call = part["functionCall"]
                if not (call.get("id") and any(call == earlier["functionCall"] for earlier in self._calls)):
                    self._calls.append(part)
            elif part.get("thought"):
                self._add_reasoning(part.get("text"))
            else:
                text += part.get("text", "")
                self._text_signature = part.get("thoughtSignature") or self._text_signature  # can follow the text
        self._text.append(text)
        return text

    def reply(self) -> Reply:
        reason = self._finish
        reply = Reply(
            tokens=_tokens(self._usage),
            id=str(self._about.get("responseId", "")),
            model=str(self._about.get("modelVersion", "")),
            tier=stated_tier(self._usage),
        )
        if self._blocked:
            return replace(reply, text=f"the prompt was blocked for {self._blocked}", finish="refused")
        if reason is None:
            raise unfinished()
        cut = reason in ("MAX_TOKENS", "CONTINUATION")
        if reason != "STOP" and not cut:
            blocked = any(word in reason for word in _BLOCKED)
            return replace(reply, text=f"finish reason {reason}", finish="refused" if blocked else "failed")
        made = [part["functionCall"] for part in self._calls]
        calls = [ToolCall(c.get("id") or new_call_id(), c["name"], json.dumps(c.get("args") or {})) for c in made]
        own = [
            {"id": part["functionCall"].get("id"), "signature": part.get("thoughtSignature")} for part in self._calls
        ]
        kept = {"gemini": {"text": self._text_signature, "calls": own}} if own or self._text_signature else None
        return replace(
            reply, text="".join(self._text), tool_calls=tuple(calls), finish="length" if cut else "stop", native=kept
        )


def _tokens(usage: Json) -> Tokens | None:
    prompt, tools, said, thought, cached = (
        int(usage.get(f"{kind}TokenCount") or 0)
        for kind in ("prompt", "toolUsePrompt", "candidates", "thoughts", "cachedContent")
    )
    return (
        tokens_from(prompt + tools, said + thought, cached, 0, thought)
        if min(prompt, tools, said, thought) >= 0
        else None
    )
