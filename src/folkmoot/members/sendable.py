"""Tool calls in a form that providers take back."""

from __future__ import annotations

import json
from collections.abc import Sequence

from folkmoot.messages import encodable
from folkmoot.models import ToolCall


def is_object(arguments: str) -> bool:
    """Whether `arguments` is a JSON object."""
    try:
        return isinstance(json.loads(arguments), dict)
    except (ValueError, RecursionError):
        return False


def sendable(calls: Sequence[ToolCall]) -> tuple[ToolCall, ...]:
    """The calls as they may go back to a provider, which rejects broken arguments and missing or repeated ids."""
    ids_are_good = len({call.id for call in calls if call.id}) == len(calls)
    return tuple(
        ToolCall(call.id if ids_are_good else f"call_{n}", call.name, _as_strict_json(call.arguments))
        for n, call in enumerate(calls)
    )


def _as_strict_json(arguments: str) -> str:
    """Python reads `NaN` and half of an escaped emoji, which no request could then carry."""
    if not is_object(arguments):
        return "{}"
    written = json.dumps(json.loads(arguments), ensure_ascii=False)
    mended = encodable(json.dumps(json.loads(written, parse_constant=str), ensure_ascii=False))
    return arguments if mended == written else mended
