"""OpenAI's Responses API, with nothing stored at OpenAI: reasoning comes back encrypted and we keep it.

A reasoning item is rejected without the item that followed it, known by its id. So `native` is the reply's outline:
reasoning items whole, and the id of each message and call, to be filled in from the transcript.
"""

from __future__ import annotations

from collections.abc import Iterator

from folkmoot.models import schemas
from folkmoot.models.faults import provider_error, unfinished
from folkmoot.models.formats import Json, native, result_text, with_legal_ids
from folkmoot.models.providers.openai_chat import OPENAI
from folkmoot.models.providers.sdk import SdkAdapter
from folkmoot.models.wire import Item, Reply, Request, ToolCall
from folkmoot.usage import Tokens

_COUNTED = ("model", "input", "instructions", "reasoning", "text", "tools", "tool_choice")


class OpenAIResponses(SdkAdapter):
    service = OPENAI
    path = "responses"
    min_output_tokens = 16

    def body(self, request: Request, stream: bool) -> Json:
        entries = [entry for item in with_legal_ids(request.items) for entry in _entries(item)]
        body: Json = {"model": self.name, "input": entries, "store": False}
        if request.instructions.strip():
            body["instructions"] = request.instructions
        if request.max_output_tokens is not None:
            body["max_output_tokens"] = request.max_output_tokens
        if request.tools:
            # Strict is the default here, and would make every optional argument required.
            kind = {"type": "function", "strict": False}
            body["tools"] = [
                {**kind, "name": tool.name, "description": tool.description, "parameters": tool.parameters}
                for tool in request.tools
            ]
            if not request.use_tools:
                body["tool_choice"] = "none"
        if request.output and self.model.can("json_output"):
            body["text"] = {"format": {"type": "json_schema", **schemas.openai_format(request.output)}}
        if self.reasons:
            body["include"] = ["reasoning.encrypted_content"]
        if self.model.reasoning_effort:
            body["reasoning"] = {"effort": self.model.reasoning_effort}
        if self.model.temperature is not None:
            body["temperature"] = self.model.temperature
        return {**body, "stream": True} if stream else body

    def reader(self, body: Json) -> ResponsesReader:
        # llama-server calls a reply complete even when the cap ended it.
        return ResponsesReader(None if self.official else body.get("max_output_tokens"))

    async def count(self, body: Json) -> int:
        answer = await self.ask({key: body[key] for key in _COUNTED if key in body}, "responses/input_tokens")
        return int(answer["input_tokens"])


def _entries(item: Item) -> Iterator[Json]:
    pictures = [{"type": "input_image", "image_url": image.data_url, "detail": "high"} for image in item.images]
    if item.role == "assistant":
        yield from _assistant(item)
    elif item.call:
        output = [{"type": "input_text", "text": result_text(item)}, *pictures] if pictures else result_text(item)
        yield {"type": "function_call_output", "call_id": item.call.id, "output": output}
    else:
        words = [{"type": "input_text", "text": item.text}] if item.text.strip() else []
        yield {"type": "message", "role": "user", "content": words + pictures}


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
        if unsent[entry["type"]]:
            yield from reasoning
            yield entry | unsent[entry["type"]].pop(0)
        reasoning = []
    if unsent["message"]:
        yield {"type": "message", "role": "assistant", "content": item.text}
    yield from ({"type": "function_call", **call} for call in unsent["function_call"])


class ResponsesReader:
    def __init__(self, cut_at: int | None = None) -> None:
        self._cut_at = cut_at
        self._done: list[Json] = []
        self._response: Json | None = None

    def feed(self, event: Json) -> str:
        match event.get("type"):
            case "error":
                raise provider_error(event)
            case "response.output_text.delta":
                return str(event["delta"])
            case "response.output_item.done":
                self._done.append(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self._response = event["response"]
            case None:
                self._response = event
                return _said(event.get("output") or [], "text")
        return ""

    def reply(self) -> Reply:
        if (response := self._response) is None:
            raise unfinished()
        if response.get("error"):
            raise provider_error({"error": response["error"]})
        output, tokens = self._done or response["output"], _tokens(response.get("usage") or {})
        reason = (response.get("incomplete_details") or {}).get("reason")
        if (refusal := _said(output, "refusal")) or reason == "content_filter":
            return Reply(refusal or "finish reason content_filter", (), tokens, "refused")
        cut = reason == "max_output_tokens" or bool(tokens and tokens.output == self._cut_at)
        if not cut and response.get("status", "completed") != "completed":
            return Reply(f"finish reason {reason or response['status']}", (), tokens, "failed")
        calls = [
            ToolCall(e["call_id"], e["name"], e["arguments"] or "{}") for e in output if e["type"] == "function_call"
        ]
        outline = _outline(output)
        kept = {"responses": outline} if outline else None
        return Reply(_said(output, "text"), tuple(calls), tokens, "length" if cut else "stop", kept)


def _said(output: list[Json], field: str) -> str:
    messages = (entry["content"] for entry in output if entry["type"] == "message")
    return "\n\n".join(filter(None, ("".join(part.get(field) or "" for part in parts) for parts in messages)))


def _outline(output: list[Json]) -> list[Json]:
    thoughts = [entry for entry in output if entry["type"] == "reasoning"]
    # Without its encrypted content a reasoning item is only a pointer to something that was never stored.
    if not all(thought.get("encrypted_content") for thought in thoughts):
        return []
    outline = [
        {key: value for key, value in entry.items() if key in _KEPT[entry["type"]] and value is not None}
        for entry in output
        if entry["type"] in _KEPT
    ]
    return outline if thoughts or any("phase" in entry for entry in outline) else []


_KEPT = {
    "reasoning": ("type", "id", "summary", "content", "encrypted_content"),
    "message": ("type", "id", "phase"),
    "function_call": ("type", "id"),
}


def _tokens(usage: Json) -> Tokens | None:
    if not usage.get("input_tokens"):
        return None
    details = usage.get("input_tokens_details") or {}
    return Tokens(
        int(usage["input_tokens"]),
        int(usage["output_tokens"]),
        int(details.get("cached_tokens") or 0),
        int(details.get("cache_write_tokens") or 0),
        int((usage.get("output_tokens_details") or {}).get("reasoning_tokens") or 0),
    )
