"""What the model saw: one call's setup, messages and reply, as plain values for the viewer."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from difflib import unified_diff
from itertools import islice
from typing import Any

from folkmoot.events import CallEnded, CallStarted, Setup
from folkmoot.journal.log import Log
from folkmoot.journal.recording import request_at
from folkmoot.models import Item, ToolCall
from folkmoot.prompts import agent as wording
from folkmoot.views.formatting import pretty
from folkmoot.views.requests import Rebuilt, Unknowable, rebuild, setup_of

Json = dict[str, Any]

_INSTRUCTIONS = ("system", "instructions", "systemInstruction", "system_instruction")  # in the providers' own APIs


def what_was_seen(log: Log, call: CallStarted) -> Json:
    """All that the journal tells of `call`. If it can't tell the messages, `unknown` says why."""
    calls = [event for event in log.events if isinstance(event, CallStarted)]
    place = next(place for place, one in enumerate(calls) if one is call)
    around = {
        "agent": call.agent,
        "model": call.model,
        "at": call.at,
        "number": place + 1,
        "calls": len(calls),
        "previous": calls[place - 1].seq if place else None,
        "next": calls[place + 1].seq if place + 1 < len(calls) else None,
        "reply": _reply(log, call),
    }
    nothing: Json = {"instructions": None, "tools": [], "output": None, "settings": None, "change": None}
    nothing |= {"messages": [], "cuts": [], "no_tools": False, "unknown": None}
    relayed = "" if call.setup else request_at(log, call.step)
    return around | nothing | (_as_relayed(relayed) if relayed else _as_rebuilt(log, call, calls[:place]))


def _as_rebuilt(log: Log, call: CallStarted, earlier: list[CallStarted]) -> Json:
    seen: Json = {}
    setup = setup_of(log, call)
    if setup:
        seen["instructions"], seen["output"] = setup.instructions, setup.output and pretty(setup.output)
        seen["tools"] = [_tool(name, description, schema) for name, description, schema in setup.tools]
        seen["change"] = _change(log, call, setup, earlier)
    try:
        rebuilt = rebuild(log, call)
    except Unknowable as why:
        return seen | {"unknown": str(why)}
    return seen | {
        "messages": [_message(part) | {"mark": _mark(part, rebuilt)} for part in _parts_sent(rebuilt)],
        "cuts": list(_cuts_in_words(rebuilt)),
        "no_tools": not rebuilt.prompt.use_tools,
    }


def _parts_sent(rebuilt: Rebuilt) -> list[Item]:
    """Unmerged, so that each can be marked, after any filler with which the request opens."""
    parts = rebuilt.prompt.parts
    return parts if parts[0].role == "user" else [rebuilt.request.items[0], *parts]


def _mark(part: Item, rebuilt: Rebuilt) -> str | None:
    is_from_a_cut = bool(rebuilt.cuts) and part.text not in rebuilt.uncut and part in rebuilt.prompt.parts
    if part.role == "user" and (is_from_a_cut or rebuilt.was_cut_earlier):
        if part.text == wording.LEFT_OUT:
            return "left out"
        if part.text.startswith(wording.SUMMARY.partition("{")[0]):
            return "summary"
    if not is_from_a_cut:
        return None
    return "in place of earlier messages" if any(part.text == cut.note for cut in rebuilt.cuts) else "shortened"


def _cuts_in_words(rebuilt: Rebuilt) -> Iterator[str]:
    if rebuilt.was_cut_earlier:
        yield "An earlier run of this conversation cut these messages to fit the model's window."
    if rebuilt.cuts:
        times = "once" if len(rebuilt.cuts) == 1 else f"{len(rebuilt.cuts):,} times"
        yield f"This run cut these messages {times} to fit the model's window. The transcript is whole."


def _message(part: Item) -> Json:
    return {
        "role": part.role,
        "text": part.text,
        "tool_calls": [_tool_call(call) for call in part.tool_calls],
        "result_of": part.call.name if part.call else None,
        "is_error": part.is_error,
        "images": [image.data_url for image in part.images],
        "documents": [document.name for document in part.documents],
    }


def _tool(name: str, description: str, schema: Any) -> Json:
    return {"name": name, "description": description, "schema": pretty(schema)}


def _tool_call(call: ToolCall) -> Json:
    return {"name": call.name, "arguments": call.arguments}


def _reply(log: Log, call: CallStarted) -> Json | None:
    """That of this very attempt, or None if it has none, as when it is in flight or its process died."""
    later = (event for event in log.under(call.step) if event.seq > call.seq and event.step == call.step)
    ended = next((event for event in later if isinstance(event, CallStarted | CallEnded)), None)
    if not isinstance(ended, CallEnded):
        return None
    passed = log.answer_at(call.step) if ended.held else None
    shown = passed if passed and passed.seq == ended.seq else ended
    return {
        "text": shown.text,
        "tool_calls": [_tool_call(ToolCall(*one)) for one in shown.tool_calls],
        "error": ended.error,
        "held": ended.held,
        "input_tokens": ended.tokens.input,
        "output_tokens": ended.tokens.output,
        "usd": ended.usd,
        "estimated": ended.estimated,
    }


def _change(log: Log, call: CallStarted, setup: Setup, earlier: list[CallStarted]) -> Json | None:
    """How the setup differs from that of the agent's previous call for the same purpose."""
    is_summary = ".cut" in call.step
    alike = (one for one in reversed(earlier) if one.agent == call.agent and (".cut" in one.step) == is_summary)
    previous = next(alike, None)
    before = setup_of(log, previous) if previous else None
    if not (previous and before):
        return None
    lines = list(islice(unified_diff(_as_lines(before), _as_lines(setup), lineterm="", n=2), 2, None))
    if not lines:
        return None
    between = log.events[previous.seq : call.seq]
    is_deploy = any(isinstance(one, Setup) and one.replaces and one.agent == call.agent for one in between)
    return {"deploy": is_deploy, "lines": ["…" if line.startswith("@@") else line for line in lines[1:]]}


def _as_lines(setup: Setup) -> list[str]:
    lines = [f"Model: {setup.model}", "Instructions:", *(f"  {line}" for line in setup.instructions.splitlines())]
    for name, description, schema in setup.tools:
        lines += [f"Tool {name}:", *(f"  {line}" for line in [*description.splitlines(), *pretty(schema).splitlines()])]
    if setup.output:
        lines += ["Output:", *(f"  {line}" for line in pretty(setup.output).splitlines())]
    return lines


def _as_relayed(text: str) -> Json:
    """Another framework's request, which is in its provider's own form: its model, settings and messages as JSON."""
    head, _, listed = text.rpartition("\n")
    try:
        settings, messages = json.loads(head[head.index(" {") :]), json.loads(listed + "]")
    except ValueError:  # hiding a key can take a quotation mark with it
        return {"settings": text}
    instructions = [pretty(settings.pop(name)) for name in _INSTRUCTIONS if settings.get(name)]
    tools = settings.pop("tools") if isinstance(settings.get("tools"), list) else []
    return {
        "instructions": "\n\n".join(instructions) or None,
        "tools": [_tool(*_named(tool), tool) for tool in tools],
        "settings": pretty(settings),
        "messages": list(map(_relayed_message, messages)),
    }


def _named(tool: Any) -> tuple[str, str]:
    with suppress(AttributeError):
        declared = tool.get("function", tool)
        return str(declared.get("name") or tool.get("type") or "tools"), str(declared.get("description") or "")
    return "tool", ""


def _relayed_message(message: Any) -> Json:
    """Plain text as that, and anything else as the JSON that it was sent as."""
    fields = dict(message) if isinstance(message, dict) else {"content": message}
    role = str(fields.pop("role", None) or fields.get("type") or "input")
    is_plain = fields.keys() == {"content"} and isinstance(fields["content"], str)
    return _message(Item("user", pretty(fields["content"] if is_plain else fields))) | {"role": role, "mark": None}
