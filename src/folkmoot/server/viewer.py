"""The routes that only the viewer uses. They are no part of the API, and change with the viewer.

The viewer never adds up events. An event tells it to ask what has changed, and it gets those blocks whole, each to
replace its earlier self. So after any break, nothing is missing and nothing shows twice.
"""

from __future__ import annotations

import asyncio
import time
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query, Request, Response

from folkmoot.events import within
from folkmoot.server.data import listed, to_json
from folkmoot.server.guard import bearer, cookie_name
from folkmoot.server.remedies import what_next
from folkmoot.server.sessions import CallerSession
from folkmoot.service import Session
from folkmoot.views import panels
from folkmoot.views.outline import Block, Outline
from folkmoot.views.timeline import timeline
from folkmoot.views.transcript import Transcript

BLOCKS_PER_PAGE = 60
MOST_CALLS = 300

router = APIRouter()


@router.post("/session", status_code=204)
async def sign_in(request: Request, response: Response) -> None:
    """Turn the token, which the guard has checked, into a cookie, since `EventSource` can't send a header."""
    response.set_cookie(cookie_name(request), bearer(request), **_cookie_settings(request))


@router.delete("/session", status_code=204)
async def sign_out(request: Request, response: Response) -> None:
    response.delete_cookie(cookie_name(request), **_cookie_settings(request))


def _cookie_settings(request: Request) -> dict[str, Any]:
    path, secure = request.scope.get("root_path", "") + "/", request.url.scheme == "https"
    return {"path": path, "secure": secure, "httponly": True, "samesite": "strict"}


@router.get("/me")
async def me(request: Request, session: CallerSession) -> dict[str, Any]:
    """Who is asking and what they may do, so that the viewer offers nothing else."""
    access, teams = session.access, session.teams
    served = [
        {
            "name": name,
            "description": session.description(name),
            "task": team.task,
            "taskHint": team.task_hint,
            "budget": await session.ceiling(team),
            "converses": teams.converses(name),
        }
        for name, team in teams.by_name.items()
    ]
    return {
        "caller": access.caller_id,
        "staff": access.is_staff,
        "approves": access.may_approve,
        "signedIn": cookie_name(request) in request.cookies,
        "teams": served,
        "maxBodyBytes": request.app.state.max_body_bytes,
    }


@router.get("/run")
async def view(session: CallerSession, run: str, after: int = 0, since: int = 0) -> Response:
    """The latest page or, with `after`, what has changed since that event in the blocks from `since` on."""
    async with session.reading(run) as log:
        outline = Outline(log, session.drafts(log))
        return await _in_thread(_changes, session, outline, await what_next(session, log), after, since)


@router.get("/earlier")
async def earlier(session: CallerSession, run: str, before: Annotated[int, Query(ge=0)]) -> Response:
    async with session.reading(run) as log:
        return await _in_thread(_page, session, Outline(log), before)


@router.get("/timeline")
async def calls(session: CallerSession, run: str) -> Response:
    async with session.reading(run) as log:
        return await _in_thread(timeline, Outline(log), MOST_CALLS, session.access.is_staff)


@router.post("/fork", status_code=201)
async def fork_before(
    session: CallerSession, run: Annotated[str, Body()], step: Annotated[str, Body(max_length=1000)]
) -> dict[str, str]:
    """Copy a run up to the step at which it no longer matches its team."""
    return {"id": await session.fork(run, None, before=step)}


async def _in_thread(render: Any, *arguments: Any) -> Response:
    """Rendering a long run would hold up the runs that share our event loop."""
    return Response(await asyncio.to_thread(lambda: to_json(render(*arguments))), media_type="application/json")


def _changes(session: Session, outline: Outline, remedy: object, after: int, since: int) -> dict[str, Any]:
    def has_changed(block: Block) -> bool:
        return block.changed > after or any(block.step and within(step, block.step) for step in outline.drafts)

    seq, info = len(outline.log.events), outline.log.info
    run = listed(info, session.access) | {"batch_id": info.tags.batch_id}
    if after:
        changed = [one for one in outline.blocks if one.seq >= since and has_changed(one)]
        page = {"blocks": _rendered(session, outline, changed)}
    else:
        page = _page(session, outline, seq + 1)
    state = {"seq": seq, "status": outline.status, "run": run, "now": time.time()}
    if outline.status == "running" and after == seq and outline.drafts:
        return page | state
    around = {
        "heading": panels.heading(outline, run["id"]),
        "ending": panels.ending(outline),
        "details": panels.details(outline),
    }
    return page | state | {"panels": around, "next": remedy, "mayFork": session.may_fork(outline.log)}


def _page(session: Session, outline: Outline, before: int) -> dict[str, Any]:
    """`since` is where the page begins, or 0 if nothing comes before it."""
    blocks = [block for block in outline.blocks if block.seq < before]
    shown = blocks[-BLOCKS_PER_PAGE:]
    return {"blocks": _rendered(session, outline, shown), "since": shown[0].seq if len(shown) < len(blocks) else 0}


def _rendered(session: Session, outline: Outline, blocks: list[Block]) -> list[dict[str, Any]]:
    transcript = Transcript(outline, forks=True, calls=session.access.is_staff)
    return [{"seq": block.seq, "html": transcript.block(block)} for block in blocks]
