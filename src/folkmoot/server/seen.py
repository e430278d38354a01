"""The route of the viewer's panel of what a model saw."""

from __future__ import annotations

import asyncio

from fastapi import APIRouter, Response

from folkmoot.events import CallStarted
from folkmoot.server.data import to_json
from folkmoot.server.sessions import CallerSession
from folkmoot.service.refusals import Refused
from folkmoot.views.seen import what_was_seen

router = APIRouter()


@router.get("/seen")
async def seen(session: CallerSession, run: str, call: int) -> Response:
    """What the model was sent in the call whose `seq` is `call`, and what it replied."""
    log = await session.whole_record(run)
    started = log.events[call - 1] if 0 < call <= len(log.events) else None
    if not isinstance(started, CallStarted):
        raise Refused("not_found", f'Entry {call} of the run "{run}" is not a call to a model.')
    text = await asyncio.to_thread(lambda: to_json(what_was_seen(log, started)))
    return Response(text, media_type="application/json")
