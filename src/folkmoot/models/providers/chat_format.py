"""The Chat Completions format: a `Request` as a body, and a response or its chunks as a `Reply`.

No message has a `name`: servers disagree about it, and the text already says who spoke.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from folkmoot.models import schemas
from folkmoot.models.faults import provider_error, unfinished
from folkmoot.models.formats import Json, images_after_results, native, new_call_id, result_text, with_legal_ids
from folkmoot.models.profiles import PROFILES, Profile
from folkmoot.models.wire import Finish, Item, Reply, Request, ToolCall
from folkmoot.usage import Tokens

_FINISH: dict[str, Finish] = {
    "length": "length",
    "model_length": "length",
    "content_filter": "refused",
    "error": "failed",
    "insufficient_system_resource": "failed",
}


def chat_body(request: Request, name: str, profile: Profile = PROFILES["generic"], *, stream: bool = False) -> Json:
    system = [{"role": "system", "content": request.instructions}] if request.instructions.strip() else []
    body: Json = {"model": name, "messages": system + _messages(request.items, profile)}
    if request.max_output_tokens is not None:
        body[profile.cap_field] = request.max_output_tokens
    if request.tools:
        body["tools"] = chat_tools(request)
        if not request.use_tools:
            body["tool_choice"] = "none"
    if request.output and (profile.format_with_tools or not (request.tools and request.use_tools)):
        if profile.response_format == "json_schema":
            body["response_format"] = {"type": "json_schema", "json_schema": schemas.openai_format(request.output)}
        elif profile.response_format == "json_object" and "json" in request.instructions.lower():
            body["response_format"] = {"type": "json_object"}
    if stream:
        body["stream"] = True
        if profile.stream_options:
            body["stream_options"] = {"include_usage": True}
    return body


def chat_tools(request: Request) -> list[Json]:
    return [
        {"type": "function", "function": {"name": t.name, "description": t.description, "parameters": t.parameters}}
        for t in request.tools
    ]


def _messages(items: Sequence[Item], profile: Profile) -> list[Json]:
    messages: list[Json] = []
    legal = with_legal_ids(items, "[A-Za-z0-9]{9}") if profile.nine_character_ids else with_legal_ids(items)
    for item in images_after_results(legal):
        if item.call:
            messages.append({"role": "tool", "tool_call_id": item.call.id, "content": result_text(item)})
        elif item.role == "assistant":
            messages.append(_assistant(item, profile))
        else:
            if not profile.user_after_tool and messages and messages[-1]["role"] == "tool":
                messages.append({"role": "assistant", "content": "Noted."})
            messages.append({"role": "user", "content": _parts(item) if item.images else item.text})
    return messages


def _parts(item: Item) -> list[Json]:
    words: list[Json] = [{"type": "text", "text": item.text}] if item.text.strip() else []
    # At the default detail, what an image can cost on OpenAI's newer models has no useful bound.
    return words + [{"type": "image_url", "image_url": {"url": i.data_url, "detail": "high"}} for i in item.images]


def _assistant(item: Item, profile: Profile) -> Json:
    message: Json = {"role": "assistant", "content": item.text if item.text.strip() else None}
    if item.tool_calls:
        message["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in item.tool_calls
        ]
    if profile.reasoning_required:
        message["reasoning_content"] = ""
    if kept := native(item, "chat"):
        message |= {field: kept[field] for field in profile.reasoning_fields if field in kept}
        for call, extra in zip(message.get("tool_calls", ()), kept.get("extra_content", ()), strict=False):
            if extra:
                call["extra_content"] = extra
    return message


class ChatReader:
    """Builds a `Reply` from one whole response, or from the chunks of a stream."""

    def __init__(self, profile: Profile = PROFILES["generic"]) -> None:
        self._profile = profile
        self._text: list[str] = []
        self._refusal: list[str] = []
        self._calls: list[Json] = []
        self._call_at: dict[int | None, Json] = {}
        self._reasoning: dict[str, list[Any]] = {}
        self._usage: Json | None = None
        self._finish: str | None = None

    def feed(self, event: Json) -> str:
        choice = (event.get("choices") or [{}])[0]
        if error := event.get("error") or choice.get("error"):
            raise provider_error({"error": error})
        self._usage = event.get("usage") or self._usage  # a running total on some servers
        whole = "delta" not in choice and "message" in choice
        self._finish = choice.get("finish_reason") or self._finish or ("stop" if whole else None)
        part = choice.get("message" if whole else "delta") or {}
        for position, call in enumerate(part.get("tool_calls") or ()):
            self._add_call(call, position if whole else call.get("index"))
        if part.get("function_call") and not part.get("tool_calls"):  # the form that older gateways answer in
            self._add_call({"function": part["function_call"]}, 0)
        for field in self._profile.reasoning_fields:
            if part.get(field):
                self._reasoning.setdefault(field, []).append(part[field])
        if part.get("refusal"):
            self._refusal.append(part["refusal"])
        text = part.get("content") or ""
        if not isinstance(text, str):  # Mistral's reasoning models answer in typed parts
            text = "".join(piece["text"] for piece in text if piece["type"] == "text")
        self._text.append(text)
        return text

    def _add_call(self, piece: Json, index: int | None) -> None:
        call = self._call_at.get(index)
        function = piece.get("function") or {}
        # Some servers give every call the same index or none, and mark a new one only by its id and name.
        if call is None or (function.get("name") and piece.get("id") and piece["id"] != call["id"]):
            call = self._call_at[index] = {"id": piece.get("id") or new_call_id(), "name": "", "arguments": []}
            self._calls.append(call)
        call["name"] = call["name"] or function.get("name") or ""
        arguments = function.get("arguments") or ""
        call["arguments"].append(arguments if isinstance(arguments, str) else json.dumps(arguments))
        call["extra"] = piece.get("extra_content") or call.get("extra")

    def reply(self) -> Reply:
        if self._finish is None:
            raise unfinished()
        tokens = _tokens(self._usage or {})
        finish: Finish = "refused" if self._refusal else _FINISH.get(self._finish, "stop")
        if finish in ("refused", "failed"):
            return Reply("".join(self._refusal) or f"finish reason {self._finish}", (), tokens, finish)
        calls = tuple(ToolCall(call["id"], call["name"], "".join(call["arguments"]) or "{}") for call in self._calls)
        kept = {field: _joined(pieces) for field, pieces in self._reasoning.items()}
        if any(call["extra"] for call in self._calls):
            kept["extra_content"] = [call["extra"] for call in self._calls]
        return Reply("".join(self._text), calls, tokens, finish, {"chat": kept} if kept else None)


def _joined(pieces: list[Any]) -> str | list[Json]:
    """Streamed reasoning in one piece: plain text, or OpenRouter's blocks, whose signature follows their text."""
    if isinstance(pieces[0], str):
        return "".join(pieces)
    blocks: list[Json] = []
    for block in (block for piece in pieces for block in piece):
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(block.get("type"))
        last = blocks[-1] if blocks else {}
        if field and all(last.get(key) == block.get(key) for key in ("type", "index")) and not last.get("signature"):
            text = (last.get(field) or "") + (block.get(field) or "")
            last.update({key: value for key, value in block.items() if value}, **{field: text})
        else:
            blocks.append(dict(block))
    return blocks


def _tokens(usage: Json) -> Tokens | None:
    prompt, completion = usage.get("prompt_tokens"), usage.get("completion_tokens")
    if not prompt or completion is None:  # no prompt is free: zeros stand in for usage that a server doesn't count
        return None
    details = usage.get("prompt_tokens_details") or {}
    return Tokens(
        int(prompt),
        # Gemini and xAI leave reasoning out of `completion_tokens`, but not out of the total or the bill.
        int(max(completion, (usage.get("total_tokens") or 0) - prompt)),
        int(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0),
        int(details.get("cache_write_tokens") or 0),
        int((usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0),
    )
