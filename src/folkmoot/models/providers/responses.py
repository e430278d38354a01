"""OpenAI's Responses API, with nothing stored at OpenAI: reasoning comes back encrypted and we keep it.

A reasoning item is rejected without the item that followed it, known by its id. So `native` is the reply's outline:
reasoning and commentary whole, and the id of each other message and call, to be filled in from the transcript.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from folkmoot.models import schemas
from folkmoot.models.faults import unfinished
from folkmoot.models.formats import (
    Json,
    Reader,
    native,
    new_call_id,
    result_text,
    stated_cost,
    stated_tier,
    tokens_from,
    with_legal_calls,
)
from folkmoot.models.providers.openai_chat import OPENAI
from folkmoot.models.providers.sdk import OpenAIAdapter
from folkmoot.models.tool_schemas import mended
from folkmoot.models.wire import Item, Reply, Request, ToolCall
from folkmoot.usage import Tokens

_COUNTED = ("model", "input", "instructions", "reasoning", "text", "tools", "tool_choice")


class OpenAIResponses(OpenAIAdapter):
    """Responses, on OpenAI or on a server that copies it."""

    service = OPENAI
    path = "responses"
    min_output_tokens = 16

    def body(self, request: Request, stream: bool) -> Json:
        entries = [entry for item in with_legal_calls(request.items) for entry in _entries(item)]
        body: Json = {"model": self.name, "input": entries, "store": False}
        if request.instructions.strip():
            body["instructions"] = request.instructions
        if request.max_output_tokens is not None:
            body["max_output_tokens"] = request.max_output_tokens
        if request.tools:
            # Strict is the default here, and would make every optional argument required.
            kind = {"type": "function", "strict": False}
            body["tools"] = [
                {**kind, "name": tool.name, "description": tool.description, "parameters": mended(tool.parameters)}
                for tool in request.tools
            ]
            if not request.use_tools:
                body["tool_choice"] = "none"
        if request.output and self.can("json_output"):
            body["text"] = {"format": {"type": "json_schema", **schemas.openai_format(request.output)}}
        if self.reasons:
            body["include"] = ["reasoning.encrypted_content"]
        if self.effort:
            body["reasoning"] = {"effort": self.effort}
        if self.temperature is not None:
            body["temperature"] = self.temperature
        return {**body, "stream": True} if stream else body

    def reader(self, body: Json) -> ResponsesReader:
        # llama-server calls a reply complete even when the cap ended it.
        return ResponsesReader(None if self.official else body.get("max_output_tokens"))

    async def count(self, body: Json) -> int:
        answer = await self.ask({key: body[key] for key in _COUNTED if key in body}, "responses/input_tokens")
        return int(answer["input_tokens"])


def _entries(item: Item) -> Iterator[Json]:
    files = [{"type": "input_image", "image_url": image.data_url, "detail": "high"} for image in item.images]
    files += [{"type": "input_file", "filename": one.name, "file_data": one.data_url} for one in item.documents]
    if item.role == "assistant":
        yield from _assistant(item)
    elif item.call:
        output = [{"type": "input_text", "text": result_text(item)}, *files] if files else result_text(item)
        yield {"type": "function_call_output", "call_id": item.call.id, "output": output}
    else:
        words = [{"type": "input_text", "text": item.text}] if item.text.strip() else []
        yield {"type": "message", "role": "user", "content": words + files}


def _assistant(item: Item) -> Iterator[Json]:
    said = {"role": "assistant", "content": [{"type": "output_text", "text": item.text, "annotations": []}]}
    unsent: dict[str, list[Json]] = {
        "message": [{**said, "status": "completed"}] if item.text.strip() else [],
        "function_call": [{"call_id": c.id, "name": c.name, "arguments": c.arguments} for c in item.tool_calls],
    }
    reasoning: list[Json] = []
    for entry in native(item, "responses") or ():
        if entry["type"] == "reasoning":
            reasoning.append(entry)
            continue
        if "content" in entry:
            yield from reasoning
            yield {**entry, "role": "assistant", "status": "completed"}
        elif unsent[entry["type"]]:
            yield from reasoning
            yield entry | unsent[entry["type"]].pop(0)
        reasoning = []
    if unsent["message"]:
        yield {"type": "message", "role": "assistant", "content": item.text}
    yield from ({"type": "function_call", **call} for call in unsent["function_call"])


class ResponsesReader(Reader):
    """Reads Responses. `cut_at` is the output cap, for a server that doesn't say when it ended a reply.

    A model may put `commentary` before its answer or its calls. Before calls it is the reply's text, as on any other
    API, and before an answer it counts as reasoning. So a stream holds it back until what follows it begins.
    """

    def __init__(self, cut_at: int | None = None) -> None:
        super().__init__()
        self._cut_at = cut_at
        self._done: list[Json] = []
        self._response: Json | None = None
        self._in_commentary = False
        self._commentary: list[str] = []

    def feed(self, event: Json) -> str:
        match event.get("type"):
            case "error":
                raise self._error(event)
            case "response.output_item.added":
                return self._begin(event["item"])
            case "response.output_text.delta":
                self._began = True
                if not self._in_commentary:
                    return str(event["delta"])
                self._commentary.append(event["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self._add_reasoning(event["delta"])
            case "response.reasoning_summary_part.added" if event.get("summary_index"):
                self._add_reasoning("\n\n")
            case "response.output_item.done":
                self._began = True
                self._done.append(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self._response = event["response"]
            case None:
                self._response = event
                return _said(_answers(event.get("output") or []), "text")
        return ""

    def _begin(self, item: Json) -> str:
        self._began = True
        self._in_commentary = item.get("phase") == "commentary"
        if self._in_commentary or item.get("type") == "reasoning":
            return ""
        commentary, self._commentary = "".join(self._commentary), []
        if item.get("type") == "message":
            self._add_reasoning(commentary)
            return ""
        return commentary

    def reply(self) -> Reply:
        response = self._response
        if response is None:
            raise unfinished()
        usage = response.get("usage") or {}
        tokens = _tokens(usage)
        if response.get("error"):
            self._began = self._began or bool(response.get("output") or tokens)
            raise self._error({"error": response["error"]})
        reply = Reply(
            tokens=tokens,
            id=str(response.get("id") or ""),
            model=str(response.get("model") or ""),
            usd=stated_cost(usage),
            tier=stated_tier(response),
        )
        # Some servers leave items out of the stream, and some out of its last event.
        output = max(_without_repeats(self._done), _without_repeats(response.get("output") or []), key=len)
        reason = (response.get("incomplete_details") or {}).get("reason")
        refusal = _said(output, "refusal")
        if refusal or reason == "content_filter":
            return replace(reply, text=refusal or "finish reason content_filter", finish="refused")
        cut = reason == "max_output_tokens" or bool(tokens and tokens.output == self._cut_at)
        if not cut and response.get("status", "completed") != "completed":
            return replace(reply, text=f"finish reason {reason or response['status']}", finish="failed")
        calls = tuple(
            ToolCall(entry.get("call_id") or new_call_id(), entry["name"], entry["arguments"] or "{}")
            for entry in output
            if entry["type"] == "function_call"
        )
        answers = _answers(output)
        if not (answers or calls or cut) and _said(output, "text"):
            return replace(reply, text="it held commentary and no answer.", finish="failed")
        outline = _outline(output, answers)
        return replace(
            reply,
            text=_said(answers, "text"),
            tool_calls=calls,
            finish="length" if cut else "stop",
            native={"responses": outline} if outline else None,
        )


def _without_repeats(output: list[Json]) -> list[Json]:
    return [entry for position, entry in enumerate(output) if entry not in output[:position]]


def _answers(output: list[Json]) -> list[Json]:
    """The messages that make the reply's text."""
    messages = [entry for entry in output if entry["type"] == "message"]
    answers = [message for message in messages if message.get("phase") != "commentary"]
    has_calls = any(entry["type"] == "function_call" for entry in output)
    return messages if has_calls and not answers else answers


def _said(output: list[Json], field: str) -> str:
    messages = (entry["content"] for entry in output if entry["type"] == "message")
    texts = ("".join(part.get(field) or "" for part in parts) for parts in messages)
    return "\n\n".join(dict.fromkeys(filter(None, texts)))  # a model may give its final answer twice


def _outline(output: list[Json], answers: list[Json]) -> list[Json]:
    thoughts = [entry for entry in output if entry["type"] == "reasoning"]
    # Without its encrypted content a reasoning item is only a pointer to something that was never stored.
    if not all(thought.get("encrypted_content") for thought in thoughts):
        return []
    outline = []
    for entry in output:
        if entry["type"] in _KEPT:
            kept = {key: value for key, value in entry.items() if key in _KEPT[entry["type"]] and value is not None}
            if entry["type"] == "message" and entry not in answers:
                kept["content"] = [{"type": "output_text", "text": _said([entry], "text"), "annotations": []}]
            outline.append(kept)
    return outline if thoughts or any("phase" in entry for entry in outline) else []


_KEPT = {
    "reasoning": ("type", "id", "summary", "content", "encrypted_content"),
    "message": ("type", "id", "phase"),
    "function_call": ("type", "id"),
}


def _tokens(usage: Json) -> Tokens | None:
    details = usage.get("input_tokens_details") or {}
    return tokens_from(
        usage.get("input_tokens"),
        usage.get("output_tokens"),
        details.get("cached_tokens"),
        details.get("cache_write_tokens"),
        (usage.get("output_tokens_details") or {}).get("reasoning_tokens"),
    )
