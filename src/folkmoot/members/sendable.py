"""Tool calls in a form that providers take back."""

from __future__ import annotations

import json
from collections.abc import Sequence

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
        ToolCall(
            call.id if ids_are_good else f"call_{n}", call.name, call.arguments if is_object(call.arguments) else "{}"
        )
        for n, call in enumerate(calls)
    )
