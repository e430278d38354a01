"""Tool calls that a model wrote as its reply's text, as small models and some servers do."""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from typing import Any

from folkmoot.models import ToolCall

_BETWEEN_CALLS = re.compile(r"(?:[\s,]|</?tool_calls?>)*+")
_KEYS = {"name", "arguments", "parameters", "id", "type"}


def written_calls(text: str, offered: Collection[str]) -> tuple[ToolCall, ...]:
    """The calls, if `text` is nothing but calls to `offered` tools. One in prose or a code block is only talked of."""
    values = _json_alone(text)
    entries = [entry for value in values for entry in (value if isinstance(value, list) else [value])]
    calls = [_as_call(number, entry) for number, entry in enumerate(entries)]
    offered_calls = tuple(call for call in calls if call and call.name in offered)
    return offered_calls if len(offered_calls) == len(calls) else ()


def _json_alone(text: str) -> list[Any]:
    """The JSON values that make up `text`, bar `<tool_call>` tags. There are none if it has anything else."""
    decoder, values, position = json.JSONDecoder(strict=False), list[Any](), 0
    while True:
        gap = _BETWEEN_CALLS.match(text, position)
        position = gap.end() if gap else position
        if position == len(text):
            return values
        try:
            value, position = decoder.raw_decode(text, position)
        except (ValueError, RecursionError):
            return []
        values.append(value)


def _as_call(number: int, entry: Any) -> ToolCall | None:
    if isinstance(entry, dict) and isinstance(entry.get("function"), dict):
        entry = entry["function"]
    if not isinstance(entry, dict) or not isinstance(entry.get("name"), str) or entry.keys() - _KEYS:
        return None
    arguments = entry.get("arguments", entry.get("parameters"))
    if not isinstance(arguments, dict | str):
        return None
    source = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return ToolCall(f"call_{number}", entry["name"], source)
