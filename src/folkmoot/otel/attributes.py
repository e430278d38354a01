"""Names and attributes of spans: those of the GenAI semantic conventions, and our own under `folkmoot.`."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from folkmoot.events import CallEnded, CallStarted, RunEnded, RunStarted, ToolStarted, TurnStarted
from folkmoot.models import Item, Reply, Request, ToolCall
from folkmoot.usage import Usage

Attributes = dict[str, Any]

_PROVIDERS = {
    "openai-chat": "openai",
    "openai-responses": "openai",
    "azure": "azure.ai.openai",
    "google": "gcp.gemini",
    "mistral": "mistral_ai",
}
_FINISH_REASONS = {"stop": "stop", "length": "length", "refused": "content_filter", "failed": "error"}


def of_run(run: RunStarted) -> tuple[str, Attributes]:
    operation, named = ("invoke_agent", "agent") if run.of == "agent" else ("invoke_workflow", "workflow")
    values = {"gen_ai.operation.name": operation, f"gen_ai.{named}.name": run.name, "folkmoot.run.kind": run.of}
    limits = {f"folkmoot.budget.{name}": limit for name, limit in (run.budget or {}).items()}
    return f"{operation} {run.name}", values | limits


def of_ending(ended: RunEnded, usage: Usage) -> Attributes:
    totals = {f"folkmoot.usage.{name}": getattr(usage, name) for name in ("requests", "tokens", "usd")}
    return _known({"folkmoot.stop.reason": ended.reason, "folkmoot.stop.by": ended.by, **totals})


def of_turn(turn: TurnStarted, content: bool) -> Attributes:
    # What follows a colon is a model's own words, such as a supervisor's instruction.
    return {"gen_ai.agent.name": turn.speaker, "folkmoot.why": turn.why if content else turn.why.partition(": ")[0]}


def of_tool(tool: ToolStarted, content: bool) -> tuple[str, Attributes]:
    values = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.agent.name": tool.agent,
        "gen_ai.tool.name": tool.name,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.arguments": tool.arguments if content else None,
    }
    return f"execute_tool {tool.name}", _known(values)


def of_call(call: CallStarted) -> tuple[str, Attributes]:
    prefix, _, model = call.model.partition(":")
    values = {
        "gen_ai.operation.name": "chat",
        "gen_ai.agent.name": call.agent,
        "gen_ai.provider.name": _PROVIDERS.get(prefix, prefix),
        "gen_ai.request.model": model or prefix,
    }
    return f"chat {model or prefix}", values


def of_request(request: Request, content: bool) -> Attributes:
    values: Attributes = {
        "gen_ai.request.max_tokens": request.max_output_tokens,
        "gen_ai.output.type": "json" if request.output else "text",
    }
    if content:
        values["gen_ai.system_instructions"] = _json(_parts(request.instructions))
        values["gen_ai.input.messages"] = _json([_message(item) for item in request.items])
    return _known(values)


def of_reply(reply: CallEnded, response: Reply | None, content: bool) -> Attributes:
    """`reply` is what the journal keeps of a call, and `response` what the provider sent, if it got that far."""
    tokens, finish = reply.tokens, _FINISH_REASONS[response.finish] if response else "stop"
    if finish == "stop" and (response.tool_calls if response else reply.tool_calls):
        finish = "tool_call"
    values: Attributes = {
        "gen_ai.response.id": (response and response.id) or None,
        "gen_ai.response.model": (response and response.model) or None,
        "gen_ai.response.finish_reasons": [finish] if response else None,
        "gen_ai.usage.input_tokens": tokens.input,
        "gen_ai.usage.output_tokens": tokens.output,
        "gen_ai.usage.cache_read.input_tokens": tokens.cached or None,
        "gen_ai.usage.cache_creation.input_tokens": tokens.cache_written or None,
        "gen_ai.usage.reasoning.output_tokens": tokens.reasoning or None,
        "operation.cost": reply.usd,  # the conventions have no name for it
        "folkmoot.usage.estimated": reply.estimated or None,
    }
    if content and not reply.error:
        parts = _parts(reply.text, (ToolCall(*call) for call in reply.tool_calls))
        values["gen_ai.output.messages"] = _json([{"role": "assistant", "parts": parts, "finish_reason": finish}])
    return _known(values)


def _message(item: Item) -> dict[str, Any]:
    if item.call:
        return {"role": "tool", "parts": [{"type": "tool_call_response", "id": item.call.id, "response": item.text}]}
    images = [{"type": "image", "mime_type": image.media_type} for image in item.images]  # too large to send
    documents = [{"type": "document", "mime_type": document.media_type} for document in item.documents]
    return {"role": item.role, "parts": _parts(item.text, item.tool_calls) + images + documents}


def _parts(text: str, calls: Iterable[ToolCall] = ()) -> list[dict[str, Any]]:
    called = [{"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments} for call in calls]
    return [{"type": "text", "content": text}, *called] if text else called


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _known(values: Attributes) -> Attributes:
    return {name: value for name, value in values.items() if value is not None}
