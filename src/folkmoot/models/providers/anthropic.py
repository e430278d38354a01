"""Anthropic's Messages API.

From Claude 5 on, a thinking block is valid only after the very conversation that led to it, which trimming or a change
of tools alters. So `native` holds a digest of that conversation, and thinking that no longer matches is left out.
"""

from __future__ import annotations

import hashlib
import json
from collections import defaultdict
from collections.abc import AsyncGenerator
from dataclasses import replace
from itertools import accumulate
from typing import Any

from folkmoot.errors import needs_extra
from folkmoot.models import schemas
from folkmoot.models.facts import is_named
from folkmoot.models.faults import unfinished
from folkmoot.models.formats import (
    Json,
    Reader,
    cache_control,
    native,
    result_text,
    stated_cost,
    stated_tier,
    tokens_from,
    with_legal_calls,
)
from folkmoot.models.providers.call_deltas import CallDeltas
from folkmoot.models.providers.remote import Service, require_package
from folkmoot.models.providers.sdk import SdkAdapter
from folkmoot.models.settings import Settings
from folkmoot.models.tool_schemas import mended
from folkmoot.models.wire import Finish, Item, Reply, Request
from folkmoot.usage import Tokens

_THINKING_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16_384}
_THOUGHTS = {"thinking": "signature", "redacted_thinking": "data"}  # and what makes each fit to send back
_COUNTED = ("model", "messages", "system", "tools", "tool_choice", "thinking", "output_config")
_FINISH: dict[str, Finish] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refused",
    "schema_enforcement_failed": "failed",
    "pause_turn": "failed",  # only the provider's own tools pause, and we offer none
}


class Anthropic(SdkAdapter):
    """Messages: at Anthropic, on a server that copies it, or on a cloud through the SDK's client for that cloud."""

    service = Service(
        "https://api.anthropic.com",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        "ANTHROPIC_BASE_URL",
        "anthropic",
        r"api\.anthropic\.com",
    )
    package = "anthropic"
    client_classes = ("AsyncAnthropic", "AsyncAnthropicBedrock", "AsyncAnthropicBedrockMantle", "AsyncAnthropicVertex")
    path = "v1/messages"

    def __init__(self, model: Settings, name: str) -> None:
        with needs_extra("anthropic"):
            require_package("anthropic")
        super().__init__(model, name)
        # This API needs a cap even where no budget sets one.
        roomy = is_named(self.known_as, "claude-[a-z]") and not model.context_window
        self._usual_cap = 16_384 if roomy else self.default_output_tokens
        if self.reasons and self.facts.thinking == "budget":
            self.min_output_tokens = 2048  # at least 1,024 to think with, and as many to answer

    def full_url(self, url: str) -> str:
        return url.rstrip("/").removesuffix("/v1")

    def client_options(self) -> Json:
        return {"open_telemetry": False}

    async def events(self, response: Any, client: Any) -> AsyncGenerator[Json, None]:
        # The client knows its own framing, which on Bedrock is not server-sent events.
        async with self.sdk.AsyncStream(cast_to=object, response=response, client=client) as events:
            try:
                async for event in events:
                    yield event
            except self.sdk.APIStatusError as error:  # an `error` event
                yield {
                    "type": "error",
                    "error": (isinstance(error.body, dict) and error.body.get("error")) or error.body,
                }

    def body(self, request: Request, stream: bool) -> Json:
        cap = request.max_output_tokens or self._usual_cap
        body: Json = {"model": self.name, "max_tokens": cap}
        if request.instructions.strip():
            body["system"] = request.instructions
        if request.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": mended(tool.parameters)}
                for tool in request.tools
            ]
            if not request.use_tools:
                body["tool_choice"] = {"type": "none"}
        schema = request.output and self.can("json_output") and schemas.ANTHROPIC.fit(request.output)
        if schema:
            body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        self._ask_to_think(body, cap)
        if self.temperature is not None:
            body["temperature"] = self.temperature
        body["messages"] = self._messages(request, _Digest(body))
        self._ask_to_cache(body)
        return {**body, "stream": True} if stream else body

    def _ask_to_think(self, body: Json, cap: int) -> None:
        if self.effort == "none":
            body["thinking"] = {"type": "between_tools" if self.facts.thinking == "between_tools" else "disabled"}
        elif self.effort and self.facts.thinking != "budget":
            body["thinking"] = {"type": "adaptive"}
            body.setdefault("output_config", {})["effort"] = self.effort
        elif self.effort and cap >= self.min_output_tokens:  # a smaller cap leaves no room to think
            budget = _THINKING_BUDGETS.get(self.effort, cap)
            body["thinking"] = {"type": "enabled", "budget_tokens": max(1024, min(budget, cap // 2))}

    def _ask_to_cache(self, body: Json) -> None:
        """Cache the whole prompt for the next turn, and the tools and instructions alone for the next task."""
        control = cache_control(self.model.extra_body)
        if not control:
            return
        if "system" in body:
            body["system"] = [{"type": "text", "text": body["system"], "cache_control": control}]
        elif "tools" in body:
            body["tools"][-1]["cache_control"] = control
        if self.model.client is None or self.official:
            body["cache_control"] = control
        else:  # Bedrock's older models reject it at the top, where it only stands for this
            body["messages"][-1]["content"][-1]["cache_control"] = control

    def _messages(self, request: Request, digest: _Digest) -> list[Json]:
        messages: list[Json] = []
        bound = not is_named(self.known_as, r"claude-3|claude-[a-z]+-4")
        for item in with_legal_calls(request.items):
            if item.role == "assistant":
                kept = native(item, "anthropic")
                valid = kept and (not bound or kept["after"] == digest.of(messages))
                messages.append({"role": "assistant", "content": _assistant(item, kept["blocks"] if valid else [])})
            elif messages and messages[-1]["role"] == "user":
                messages[-1]["content"] += _user(item)
            else:
                messages.append({"role": "user", "content": _user(item)})
        return messages

    def reader(self, body: Json) -> AnthropicReader:
        return AnthropicReader(body)

    async def count(self, body: Json) -> int:
        answer = await self.ask({key: body[key] for key in _COUNTED if key in body}, "v1/messages/count_tokens")
        return int(answer["input_tokens"] * 1.02) + 16  # Anthropic calls its count an estimate


class _Digest:
    """A running hash of a conversation that grows at its end. Where it is cached makes no difference."""

    def __init__(self, body: Json) -> None:
        system, tools = body.get("system"), body.get("tools")
        if isinstance(system, list):
            system = "".join(block.get("text", "") for block in system)
        fixed = [system, tools and _unmarked(tools), body.get("output_config", {}).get("format")]
        self._hash = hashlib.sha256(json.dumps(fixed, sort_keys=True).encode())
        self._read = 0

    def of(self, messages: list[Json]) -> str:
        for message in messages[self._read :]:
            unmarked = {**message, "content": _unmarked(message["content"])}
            self._hash.update(json.dumps(unmarked, sort_keys=True).encode())
        self._read = len(messages)
        return self._hash.hexdigest()[:16]


def _unmarked(blocks: Any) -> Any:
    if isinstance(blocks, str):
        return blocks
    return [{key: value for key, value in block.items() if key != "cache_control"} for block in blocks]


def _user(item: Item) -> list[Json]:
    text = result_text(item) if item.call else item.text
    blocks: list[Json] = [{"type": "text", "text": text}] if text.strip() else []
    for image in item.images:
        source = {"type": "base64", "media_type": image.media_type, "data": image.base64}
        blocks.append({"type": "image", "source": source})
    for document in item.documents:
        source = {"type": "base64", "media_type": document.media_type, "data": document.base64}
        blocks.append({"type": "document", "source": source, "title": document.name})
    if item.call:
        return [{"type": "tool_result", "tool_use_id": item.call.id, "content": blocks, "is_error": item.is_error}]
    return blocks


def _assistant(item: Item, outline: list[Json]) -> list[Json]:
    """The item's text and calls, with its thinking where the outline of the reply had it."""
    unsent: dict[str, list[Json]] = {
        "text": [{"type": "text", "text": text} for text in _texts(item.text, outline)],
        "tool_use": [
            {"type": "tool_use", "id": call.id, "name": call.name, "input": json.loads(call.arguments)}
            for call in item.tool_calls
        ],
    }
    blocks: list[Json] = []
    for block in outline:
        if block["type"] in _THOUGHTS:
            blocks.append(block)
        elif unsent.get(block["type"]):
            blocks.append(unsent[block["type"]].pop(0))
    blocks += unsent["text"] + unsent["tool_use"]
    blocks = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
    while blocks and blocks[-1]["type"] in _THOUGHTS:  # a message may not end on one
        blocks.pop()
    return blocks


def _texts(text: str, outline: list[Json]) -> list[str]:
    """`text` in the blocks that it came in. If it was edited since, it all goes in the last, after the thinking."""
    lengths = [block.get("length", 0) for block in outline if block["type"] == "text"]
    if sum(lengths) != len(text):
        return [""] * (len(lengths) - 1) + [text]
    return [text[end - length : end] for length, end in zip(lengths, accumulate(lengths), strict=True)]


class AnthropicReader(Reader):
    """Reads Messages. `body` is the request, to which the reply's thinking is bound."""

    def __init__(self, body: Json) -> None:
        super().__init__()
        self._body = body
        self._blocks: list[Json] = []
        self._position: dict[int, int] = {}  # in `_blocks`, by the stream's index, which a gateway may use twice
        self._pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
        self._message: Json = {}
        self._usage: Json = {}
        self._end: Json = {}

    def feed(self, event: Json) -> str:
        match event.get("type"):
            case "message_start":
                self._message = event["message"]
                self._usage = dict(self._message.get("usage") or {})
            case "content_block_start":
                self._open(event["index"], event["content_block"])
                return self._show(event["content_block"])
            case "content_block_delta":
                if event["index"] not in self._position:
                    self._open(event["index"], {"type": "text", "text": ""})
                for field in ("text", "thinking", "signature", "partial_json"):
                    if event["delta"].get(field):
                        self._pieces[self._position[event["index"]], field].append(event["delta"][field])
                return self._show(event["delta"])
            case "message_delta":
                self._end = event["delta"]
                self._usage |= {key: count for key, count in (event.get("usage") or {}).items() if count is not None}
            case "error" | None if event.get("error"):
                raise self._error(event)
            case "message" | None:
                self._message, self._blocks, self._usage = event, list(event["content"]), event.get("usage") or {}
                self._end = {**event, "stop_reason": event.get("stop_reason") or "end_turn"}
                return "".join(map(self._show, self._blocks))
        return ""

    def _open(self, index: int, block: Json) -> None:
        self._began = True
        self._position[index] = len(self._blocks)
        self._blocks.append(dict(block))

    def _show(self, part: Json) -> str:
        self._add_reasoning(part.get("thinking"))
        return str(part.get("text") or "")

    def reply(self) -> Reply:
        reason = self._end.get("stop_reason")
        if not reason:
            raise unfinished()
        reply = Reply(
            tokens=_tokens(self._usage),
            finish=_FINISH.get(reason, "stop"),
            id=str(self._message.get("id") or ""),
            model=str(self._message.get("model") or ""),
            usd=stated_cost(self._usage),
            tier=stated_tier(self._usage),
        )
        if reply.finish in ("refused", "failed"):
            explained = (self._end.get("stop_details") or {}).get("explanation")
            return replace(reply, text=explained or f"finish reason {reason}")
        blocks, deltas = [dict(block) for block in self._blocks], CallDeltas()
        for (position, field), pieces in self._pieces.items():
            blocks[position][field] = (blocks[position].get(field) or "") + "".join(pieces)
        for position, block in enumerate(blocks):
            if block["type"] == "tool_use":  # a gateway passes on the habits of the server behind it
                for piece in self._pieces.get((position, "partial_json")) or [json.dumps(block.get("input") or {})]:
                    deltas.add({"id": block["id"], "function": {"name": block["name"], "arguments": piece}}, position)
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        return replace(
            reply, text=text, tool_calls=tuple(call for call, _ in deltas.calls()), native=self._kept(blocks)
        )

    def _kept(self, blocks: list[Json]) -> Json | None:
        """The reply's outline, if it has thinking that is fit to send back."""
        outline = []
        for block in blocks:
            if block["type"] == "text":
                outline.append({"type": "text", "length": len(block["text"])})
            elif block["type"] not in _THOUGHTS:
                outline.append({"type": block["type"]})
            elif block.get(_THOUGHTS[block["type"]]):
                outline.append(block)
        if not any(block["type"] in _THOUGHTS for block in outline):
            return None
        return {"anthropic": {"blocks": outline, "after": _Digest(self._body).of(self._body.get("messages", []))}}


def _tokens(usage: Json) -> Tokens | None:
    fresh, cached, written = (
        int(usage.get(f"{kind}input_tokens") or 0) for kind in ("", "cache_read_", "cache_creation_")
    )
    if min(fresh, cached, written) < 0:
        return None
    thinking = (usage.get("output_tokens_details") or {}).get("thinking_tokens")
    return tokens_from(fresh + cached + written, usage.get("output_tokens"), cached, written, thinking)
