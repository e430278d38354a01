"""The Chat Completions format: a `Request` as a body, and a response or its chunks as a `Reply`.

No message has a `name`: servers disagree about it, and the text already says who spoke.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from folkmoot.models import schemas
from folkmoot.models.faults import unfinished
from folkmoot.models.formats import (
    DONE,
    Json,
    Reader,
    files_after_results,
    native,
    result_text,
    stated_cost,
    stated_tier,
    tokens_from,
    with_legal_calls,
)
from folkmoot.models.profiles import PROFILES, Profile
from folkmoot.models.providers.call_deltas import CallDeltas
from folkmoot.models.tool_schemas import mended
from folkmoot.models.wire import Finish, Item, Reply, Request
from folkmoot.prompts.providers import ACKNOWLEDGEMENT
from folkmoot.usage import Tokens

_FINISH: dict[str, Finish] = {
    "length": "length",
    "max_tokens": "length",
    "model_length": "length",
    "model_context_window_exceeded": "length",
    "content_filter": "refused",
    "refusal": "refused",
    "safety": "refused",
    "sensitive": "refused",
    "abort": "failed",
    "error": "failed",
    "network_error": "failed",
    "malformed_function_call": "failed",
    "insufficient_system_resource": "failed",
}
# Where servers put reasoning as plain text. One that fills in several says the same in each.
_REASONING_TEXT = ("reasoning_content", "reasoning", "reasoning_text")
_REASONING_BLOCKS = {"reasoning.text": "text", "reasoning.summary": "summary"}  # OpenRouter's, and their text's key


def chat_body(request: Request, name: str, profile: Profile = PROFILES["generic"], *, stream: bool = False) -> Json:
    """The body that asks the model `name` for `request`, on a server of that `profile`."""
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
    """The request's tools, as Chat Completions and Ollama declare them."""
    functions = [
        {"name": tool.name, "description": tool.description, "parameters": mended(tool.parameters)}
        for tool in request.tools
    ]
    return [{"type": "function", "function": function} for function in functions]


def _messages(items: Sequence[Item], profile: Profile) -> list[Json]:
    messages: list[Json] = []
    legal = with_legal_calls(items, "[A-Za-z0-9]{9}") if profile.nine_character_ids else with_legal_calls(items)
    for item in files_after_results(legal):
        if item.call:
            messages.append({"role": "tool", "tool_call_id": item.call.id, "content": result_text(item)})
        elif item.role == "assistant":
            messages.append(_assistant(item, profile))
        else:
            if not profile.user_after_tool and messages and messages[-1]["role"] == "tool":
                messages.append({"role": "assistant", "content": ACKNOWLEDGEMENT})
            messages.append({"role": "user", "content": _parts(item) if item.images or item.documents else item.text})
    return messages


def _parts(item: Item) -> list[Json]:
    words: list[Json] = [{"type": "text", "text": item.text}] if item.text.strip() else []
    # At the default detail, what an image can cost on OpenAI's newer models has no useful bound.
    images = [{"type": "image_url", "image_url": {"url": image.data_url, "detail": "high"}} for image in item.images]
    files = [{"type": "file", "file": {"filename": one.name, "file_data": one.data_url}} for one in item.documents]
    return words + images + files


def _assistant(item: Item, profile: Profile) -> Json:
    message: Json = {"role": "assistant", "content": item.text if item.text.strip() else None}
    if item.tool_calls:
        message["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in item.tool_calls
        ]
    if profile.reasoning_required:
        message["reasoning_content"] = ""
    kept = native(item, "chat")
    if kept:
        message |= {field: kept[field] for field in profile.reasoning_fields if field in kept}
        for call, extra in zip(message.get("tool_calls", ()), kept.get("extra_content", ()), strict=False):
            if extra:
                call["extra_content"] = extra
    return message


class ChatReader(Reader):
    """Reads Chat Completions. `cap` is the output cap that was sent, for a server that gives no reason for an end."""

    def __init__(self, profile: Profile = PROFILES["generic"], cap: int | None = None) -> None:
        super().__init__()
        self._profile = profile
        self._cap = cap
        self._text: list[str] = []
        self._refusal: list[str] = []
        self._calls = CallDeltas()
        self._reasoning: dict[str, list[Any]] = {}
        self._about: Json = {}
        self._usage: Json = {}
        self._finish: str | None = None
        self._is_done = False

    def feed(self, event: Json) -> str:
        choice = (event.get("choices") or [{}])[0]
        error = event.get("error") or choice.get("error") or (event if event.get("object") == "error" else None)
        if error:
            raise self._error({"error": error})
        self._is_done = event == DONE
        for key in ("id", "model", "service_tier"):
            if event.get(key):
                self._about[key] = event[key]
        self._usage = event.get("usage") or self._usage  # a running total on some servers
        whole = "delta" not in choice and "message" in choice
        self._finish = choice.get("finish_reason") or self._finish or ("stop" if whole else None)
        part = choice.get("message" if whole else "delta") or {}
        self._began = self._began or any(value for key, value in part.items() if key != "role")
        if whole and self._text:  # after its deltas, a server may send the message that they add up to
            self._text, self._calls, self._reasoning = [], CallDeltas(), {}
            self._read(part, whole)
            self._unread_reasoning.clear()
            return ""
        return self._read(part, whole)

    def _read(self, part: Json, whole: bool) -> str:
        content = part.get("content")
        is_only_text = len(part) == 1 and isinstance(content, str)  # as nearly every chunk of a stream is
        if not is_only_text:
            self._read_beside_text(part, whole)
        text = _text_in(content)
        self._text.append(text)
        return text

    def _read_beside_text(self, part: Json, whole: bool) -> None:
        for position, call in enumerate(part.get("tool_calls") or ()):
            self._calls.add(call, position if whole else call.get("index"))
        if part.get("function_call") and not part.get("tool_calls"):  # the form that older gateways answer in
            self._calls.add({"function": part["function_call"]}, 0)
        for field in self._profile.reasoning_fields:
            if part.get(field):
                self._reasoning.setdefault(field, []).append(part[field])
        self._add_reasoning(_reasoning_in(part))
        if part.get("refusal"):
            self._refusal.append(part["refusal"])

    def reply(self) -> Reply:
        tokens = _tokens(self._usage)
        reason = self._finish
        if reason is None:
            # Some servers give no reason. A gateway also says it is done when its source hangs up, but has no usage.
            if not (self._is_done and tokens):
                raise unfinished()
            reason = "length" if self._cap and tokens.output >= self._cap else "stop"
        about = self._about
        reply = Reply(
            tokens=tokens,
            finish="refused" if self._refusal else _FINISH.get(reason.lower(), "stop"),
            id=str(about.get("id", "")),
            model=str(about.get("model", "")),
            usd=stated_cost(self._usage),
            tier=stated_tier(about),
        )
        if reply.finish in ("refused", "failed"):
            return replace(reply, text="".join(self._refusal) or f"finish reason {reason}")
        calls = self._calls.calls()
        kept = {field: _joined(pieces) for field, pieces in self._reasoning.items()}
        if any(extra for _, extra in calls):
            kept["extra_content"] = [extra for _, extra in calls]
        return replace(
            reply,
            text="".join(self._text),
            tool_calls=tuple(call for call, _ in calls),
            native={"chat": kept} if kept else None,
        )


def _text_in(content: str | list[Json] | None) -> str:
    if isinstance(content, list):  # Mistral's reasoning models answer in typed parts
        return "".join(part["text"] for part in content if part["type"] == "text")
    return "".join([content or ""])  # which refuses anything but text


def _reasoning_in(part: Json) -> str:
    for field in _REASONING_TEXT:
        if part.get(field) and isinstance(part[field], str):
            return str(part[field])
    blocks = part.get("reasoning_details") or ()
    pieces = [block.get(_REASONING_BLOCKS.get(block.get("type"), "")) or "" for block in blocks]
    if isinstance(part.get("content"), list):
        pieces += [_text_in(piece["thinking"]) for piece in part["content"] if piece["type"] == "thinking"]
    return "".join(pieces)


def _joined(pieces: list[Any]) -> str | list[Json]:
    """Streamed reasoning in one piece: plain text, or OpenRouter's blocks, whose signature follows their text."""
    if isinstance(pieces[0], str):
        return "".join(pieces)
    blocks: list[Json] = []
    for block in (block for piece in pieces for block in piece):
        field = _REASONING_BLOCKS.get(block.get("type"))
        last = blocks[-1] if blocks else {}
        if field and all(last.get(key) == block.get(key) for key in ("type", "index")) and not last.get("signature"):
            text = (last.get(field) or "") + (block.get(field) or "")
            last.update({key: value for key, value in block.items() if value}, **{field: text})
        else:
            blocks.append(dict(block))
    return blocks


def _tokens(usage: Json) -> Tokens | None:
    prompt, completion = usage.get("prompt_tokens"), usage.get("completion_tokens")
    if not prompt or completion is None:
        return None
    details = usage.get("prompt_tokens_details") or {}
    return tokens_from(
        prompt,
        # Gemini and xAI leave reasoning out of `completion_tokens`, but not out of the total or the bill.
        max(completion, (usage.get("total_tokens") or 0) - prompt),
        details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or usage.get("cached_tokens"),
        details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens"),
        (usage.get("completion_tokens_details") or {}).get("reasoning_tokens"),
    )
