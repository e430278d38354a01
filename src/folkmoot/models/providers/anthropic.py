"""Anthropic's Messages API.

From Claude 5 on, a thinking block is valid only after the very conversation that led to it, which trimming or a change
of tools alters. So `native` holds a digest of that conversation, and thinking that no longer matches is left out.
"""

from __future__ import annotations

import hashlib
import json
from collections import defaultdict
from typing import TYPE_CHECKING, Any

from folkmoot.errors import ConfigError, needs_extra, suggest
from folkmoot.models import schemas
from folkmoot.models.faults import provider_error, unfinished
from folkmoot.models.formats import Json, native, result_text, with_legal_ids
from folkmoot.models.known import is_named
from folkmoot.models.providers.remote import Service, require_package
from folkmoot.models.providers.sdk import SdkAdapter
from folkmoot.models.wire import Finish, Item, Reply, Request, ToolCall
from folkmoot.usage import Tokens

if TYPE_CHECKING:
    from folkmoot.models.base import Model

_BEFORE_ADAPTIVE_THINKING = r"claude-3|claude-[a-z]+-4([-.][0-5](\D|$)|-\d{8}|$)"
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
    service = Service(
        "https://api.anthropic.com",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        "ANTHROPIC_BASE_URL",
        "anthropic",
        r"api\.anthropic\.com",
    )
    package = "anthropic"
    path = "v1/messages"
    tools_overhead = 700  # the longest listed system prompt for tools that are not forced is Opus 4.7's, of 675
    output_overhead = 400

    def __init__(self, model: Model, name: str) -> None:
        with needs_extra("anthropic"):
            require_package("anthropic")
        super().__init__(model, name)
        # This API needs a cap even where no budget sets one.
        roomy = is_named(name, "claude-[a-z]") and not model.context_window
        self._usual_cap = 16_384 if roomy else self.default_output_tokens
        self._budgeted = model.reasoning_effort not in (None, "none") and is_named(name, _BEFORE_ADAPTIVE_THINKING)
        if self._budgeted:
            self.min_output_tokens = 2048  # at least 1,024 to think with, and as many to answer
            if (effort := str(model.reasoning_effort)) not in _THINKING_BUDGETS:
                raise ConfigError(
                    f'"{model.name}" has no reasoning_effort "{effort}". {suggest(effort, _THINKING_BUDGETS)}'
                )

    def full_url(self, url: str) -> str:
        return url.rstrip("/").removesuffix("/v1")

    def make_client(self, sdk: Any, **options: Any) -> Any:
        client = sdk.AsyncAnthropic(open_telemetry=False, **options)
        if self.elsewhere:
            client._custom_headers = {}  # read from ANTHROPIC_CUSTOM_HEADERS
        return client

    def body(self, request: Request, stream: bool) -> Json:
        cap = request.max_output_tokens or self._usual_cap
        body: Json = {"model": self.name, "max_tokens": cap, "cache_control": {"type": "ephemeral"}}
        if request.instructions.strip():
            body["system"] = request.instructions
        if request.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
                for tool in request.tools
            ]
            if not request.use_tools:
                body["tool_choice"] = {"type": "none"}
        if request.output and self.model.can("json_output") and (schema := schemas.ANTHROPIC.fit(request.output)):
            body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        if (effort := self.model.reasoning_effort) == "none":
            body["thinking"] = {"type": "disabled"}
        elif effort and self._budgeted:
            if cap >= self.min_output_tokens:  # a smaller one leaves no room to think
                body["thinking"] = {
                    "type": "enabled",
                    "budget_tokens": max(1024, min(_THINKING_BUDGETS[effort], cap // 2)),
                }
        elif effort:
            body["thinking"] = {"type": "adaptive"}
            body.setdefault("output_config", {})["effort"] = effort
        if self.model.temperature is not None:
            body["temperature"] = self.model.temperature
        body["messages"] = self._messages(request, _Digest(body))
        return {**body, "stream": True} if stream else body

    def _messages(self, request: Request, digest: _Digest) -> list[Json]:
        messages: list[Json] = []
        bound = not is_named(self.name, r"claude-3|claude-[a-z]+-4")
        for item in with_legal_ids(request.items):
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
    """A running hash of a conversation that grows at its end."""

    def __init__(self, body: Json) -> None:
        fixed = [body.get("system"), body.get("tools"), body.get("output_config", {}).get("format")]
        self._hash = hashlib.sha256(json.dumps(fixed, sort_keys=True).encode())
        self._read = 0

    def of(self, messages: list[Json]) -> str:
        for message in messages[self._read :]:
            self._hash.update(json.dumps(message, sort_keys=True).encode())
        self._read = len(messages)
        return self._hash.hexdigest()[:16]


def _user(item: Item) -> list[Json]:
    text = result_text(item) if item.call else item.text
    blocks: list[Json] = [{"type": "text", "text": text}] if text.strip() else []
    for image in item.images:
        blocks.append(
            {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.base64}}
        )
    if item.call:
        return [{"type": "tool_result", "tool_use_id": item.call.id, "content": blocks, "is_error": item.is_error}]
    return blocks


def _assistant(item: Item, outline: list[Json]) -> list[Json]:
    """The item's text and calls, with its thinking where the outline of the reply had it."""
    unsent: dict[str, list[Json]] = {
        "text": [{"type": "text", "text": item.text}] if item.text.strip() else [],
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
    while blocks and blocks[-1]["type"] in _THOUGHTS:  # a message may not end on one
        blocks.pop()
    return blocks


class AnthropicReader:
    def __init__(self, body: Json) -> None:
        self._body = body
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
        self._usage: Json = {}
        self._end: Json = {}

    def feed(self, event: Json) -> str:
        match event.get("type"):
            case "message_start":
                self._usage = dict(event["message"].get("usage") or {})
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
                return str(event["content_block"].get("text", ""))
            case "content_block_delta":
                for field in ("text", "thinking", "signature", "partial_json"):
                    if field in event["delta"]:
                        self._pieces[event["index"], field].append(event["delta"][field])
                return str(event["delta"].get("text", ""))
            case "message_delta":
                self._end = event["delta"]
                self._usage |= {key: count for key, count in (event.get("usage") or {}).items() if count is not None}
            case "error" | None if event.get("error"):
                raise provider_error(event)
            case "message" | None:
                self._blocks, self._usage = dict(enumerate(event["content"])), event.get("usage") or {}
                self._end = {**event, "stop_reason": event.get("stop_reason") or "end_turn"}
                return "".join(block["text"] for block in event["content"] if block["type"] == "text")
        return ""

    def reply(self) -> Reply:
        if not (reason := self._end.get("stop_reason")):
            raise unfinished()
        finish, tokens = _FINISH.get(reason, "stop"), _tokens(self._usage)
        if finish in ("refused", "failed"):
            explained = (self._end.get("stop_details") or {}).get("explanation")
            return Reply(explained or f"finish reason {reason}", (), tokens, finish)
        for (index, field), pieces in self._pieces.items():
            block = self._blocks.setdefault(index, {"type": "text"})
            block[field] = (block.get(field) or "") + "".join(pieces)
        blocks = [block for _, block in sorted(self._blocks.items())]
        calls = tuple(
            ToolCall(block["id"], block["name"], block.get("partial_json") or json.dumps(block.get("input", {})))
            for block in blocks
            if block["type"] == "tool_use"
        )
        outline = [
            block if block["type"] in _THOUGHTS else {"type": block["type"]}
            for block in blocks
            if block.get(_THOUGHTS.get(block["type"], "type"))
        ]
        kept = None
        if any(block["type"] in _THOUGHTS for block in outline):
            kept = {"anthropic": {"blocks": outline, "after": _Digest(self._body).of(self._body["messages"])}}
        return Reply("".join(block["text"] for block in blocks if block["type"] == "text"), calls, tokens, finish, kept)


def _tokens(usage: Json) -> Tokens | None:
    cached, written = (int(usage.get(f"cache_{kind}_input_tokens") or 0) for kind in ("read", "creation"))
    total = int(usage.get("input_tokens") or 0) + cached + written
    if not total or usage.get("output_tokens") is None:
        return None
    thinking = (usage.get("output_tokens_details") or {}).get("thinking_tokens")
    return Tokens(total, int(usage["output_tokens"]), cached, written, int(thinking or 0))
