"""Runs and events as the JSON that clients get."""

from __future__ import annotations

import json
from typing import Any

from folkmoot.events import Event
from folkmoot.journal.log import Log
from folkmoot.service.callers import Access
from folkmoot.service.session import REQUEST_LABEL
from folkmoot.store import RunInfo
from folkmoot.values import plain

_LISTED = ("name", "task", "status", "created", "updated", "requests", "tokens", "usd")
_INTERNAL = ("source", "native", "fingerprint", "recipe", "replayed")


def listed(info: RunInfo, access: Access) -> dict[str, Any]:
    """A run's line in a listing, with its ids as the caller knows them."""
    tags = info.tags
    return {
        "id": access.shown_id(info.id),
        **{name: getattr(info, name) for name in _LISTED},
        "labels": {name: value for name, value in tags.labels.items() if name != REQUEST_LABEL},
        "conversation_id": tags.conversation_id and access.shown_id(tags.conversation_id),
        "caller": tags.caller,
    }


def event_data(event: Event) -> dict[str, Any]:
    """An event's kind and fields, less those that only a replay needs."""
    return {"kind": event.kind} | {name: value for name, value in plain(event).items() if name not in _INTERNAL}


def result_data(log: Log, access: Access) -> dict[str, Any]:
    """`Result`'s fields. `stop` is null until the run has an ending."""
    result = log.result().to_dict() | {"run_id": access.shown_id(log.info.id)}
    return result if log.ended else result | {"stop": None}


def to_json(value: Any) -> str:
    """JSON that any parser reads: NaN and the infinities become null, and a lone surrogate is escaped."""
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    except ValueError:
        return to_json(json.loads(json.dumps(value), parse_constant=lambda _: None))
    return text.encode(errors="backslashreplace").decode()
