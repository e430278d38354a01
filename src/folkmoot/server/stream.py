"""A run's events as server-sent events. A client that comes back with `Last-Event-ID` gets exactly what it missed."""

from __future__ import annotations

from collections.abc import AsyncIterator
from dataclasses import asdict
from typing import Any

from fastapi.sse import EventSourceResponse

from folkmoot.errors import StoreError
from folkmoot.server.data import event_data, listed, to_json
from folkmoot.service import Refused
from folkmoot.service.callers import Access
from folkmoot.service.following import Follower, Preview, Update

KEEP_ALIVE = ": still here\n\n"


def event_stream(messages: AsyncIterator[str]) -> EventSourceResponse:
    """A response of messages that are already in the wire format, which no proxy may hold back."""
    return EventSourceResponse(messages, headers={"X-Accel-Buffering": "no"})


def message(data: dict[str, Any]) -> str:
    """One server-sent event."""
    # These three end a line for Python's splitlines, and so for some clients.
    text = to_json(data).replace("\x85", r"\u0085").replace("\u2028", r"\u2028").replace("\u2029", r"\u2029")
    return f"data: {text}\n\n"


async def run_events(follower: Follower, access: Access) -> AsyncIterator[str]:
    """Every event until the run stops, then its status. Without that, the client should reconnect."""
    yield "retry: 1000\n\n"
    try:
        async for batch in follower.updates():
            yield "".join(map(_message_for, batch)) or KEEP_ALIVE
    except (Refused, StoreError):
        return  # the next request gets the error as a status code
    yield message({"kind": "status", **listed(follower.log.info, access)})


def _message_for(update: Update) -> str:
    if isinstance(update, Preview):
        return message({"kind": "token", **asdict(update)})
    return f"id: {update.seq}\n{message(event_data(update))}"
