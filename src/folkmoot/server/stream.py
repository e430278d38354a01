"""A run's events as server-sent events.

Nothing is queued for a client. Each has only its place in the shared journal, so a slow one costs the run nothing, and
one that comes back with `Last-Event-ID` gets exactly what it missed.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from typing import Any

from fastapi import HTTPException

from folkmoot.errors import StoreError
from folkmoot.server.data import event_data, listed, to_json
from folkmoot.server.logs import Shared
from folkmoot.server.runner import Active, Runner

KEEP_ALIVE_SECONDS = 15
_TICK_SECONDS = 0.05
_EVENTS_PER_WRITE = 50


async def follow(runner: Runner, shared: Shared, after: int) -> AsyncIterator[str]:
    """Every event past `after` until the run stops, then its status. Without that, the client should reconnect."""
    log, told = shared.log, dict[int, tuple[int, int]]()
    yield "retry: 1000\n\n"
    last_write = time.monotonic()
    while runner.is_open:
        active = runner.active.get(log.info.id)
        info = None
        if not active or active.seq > len(log.events):
            try:
                info = await runner.logs.refresh(shared)
            except (HTTPException, StoreError):
                return  # the next request gets the error as a status code
        while events := log.events[after : after + _EVENTS_PER_WRITE]:
            yield "".join(f"id: {event.seq}\n{_message(event_data(event))}" for event in events)
            after, last_write = events[-1].seq, time.monotonic()
        if info and info.status != "running" and not active:
            yield _message({"kind": "status", **listed(info)})
            return
        if active and (tokens := "".join(_tokens(active, told, after))):
            yield tokens
        if time.monotonic() - last_write > KEEP_ALIVE_SECONDS:
            yield ": still here\n\n"
            last_write = time.monotonic()
        await (asyncio.sleep(_TICK_SECONDS) if active else runner.store.wait_for_entries(log.info))


def _tokens(active: Active, told: dict[int, tuple[int, int]], after: int) -> Iterator[str]:
    """What is new in each draft. `told` has how many pieces and characters of each the client has had."""
    for step, draft in active.drafts.items():
        pieces, offset = told.get(draft.call.seq, (0, 0))
        if draft.call.seq <= after and (text := "".join(draft.pieces[pieces:])):
            told[draft.call.seq] = len(draft.pieces), offset + len(text)
            yield _message({"kind": "token", "step": step, "speaker": draft.call.agent, "text": text, "offset": offset})


def _message(data: dict[str, Any]) -> str:
    # These three end a line for Python's splitlines, and so for some clients.
    text = to_json(data).replace("\x85", r"\u0085").replace("\u2028", r"\u2028").replace("\u2029", r"\u2029")
    return f"data: {text}\n\n"
