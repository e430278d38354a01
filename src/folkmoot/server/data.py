"""Runs and events as the JSON that clients get."""

from __future__ import annotations

import json
from typing import Any

from folkmoot.events import Event
from folkmoot.journal.log import Log
from folkmoot.store import RunInfo
from folkmoot.values import plain

_LISTED = ("id", "name", "task", "status", "created", "updated", "requests", "tokens", "usd")
_INTERNAL = ("source", "native", "fingerprint", "replayed")


def listed(info: RunInfo) -> dict[str, Any]:
    return {name: getattr(info, name) for name in _LISTED}


def event_data(event: Event) -> dict[str, Any]:
    return {"kind": event.kind} | {name: value for name, value in plain(event).items() if name not in _INTERNAL}


def result_data(log: Log) -> dict[str, Any]:
    """`Result`'s fields. `stop` is null until the run has an ending."""
    result = log.result().to_dict()
    return result if log.ended else result | {"stop": None}


def to_json(value: Any) -> str:
    """JSON that any parser reads: NaN and the infinities become null, and a lone surrogate is escaped."""
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    except ValueError:
        return to_json(json.loads(json.dumps(value), parse_constant=lambda _: None))
    return text.encode(errors="backslashreplace").decode()
