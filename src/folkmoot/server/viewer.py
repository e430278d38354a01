"""The routes that only the viewer uses. They are no part of the API, and change with the viewer.

The viewer never adds up events. An event tells it to ask what has changed, and it gets those blocks whole, each to
replace its earlier self. So after any break, nothing is missing and nothing shows twice.
"""

from __future__ import annotations

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from folkmoot.events import within
from folkmoot.server.data import to_json
from folkmoot.server.guard import bearer, cookie_name
from folkmoot.server.sessions import CallerSession
from folkmoot.service.session import RESUMABLE
from folkmoot.service.teams import Teams
from folkmoot.values import plain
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
    path, secure = request.scope.get("root_path", "") + "/", request.url.scheme == "https"
    response.set_cookie(
        cookie_name(request), bearer(request), path=path, secure=secure, httponly=True, samesite="strict"
    )


@router.get("/me")
async def me(session: CallerSession) -> dict[str, Any]:
    """Who is asking and what they may do, so that the viewer offers nothing else."""
    access, teams = session.access, session.teams
    served = [
        {
            "name": name,
            "description": session.description(name),
            "task": team.task,
            "budget": await session.ceiling(team),
            "converses": teams.converses(name),
        }
        for name, team in teams.by_name.items()
    ]
    return {"caller": access.caller_id, "staff": access.is_staff, "approves": access.may_approve, "teams": served}


@router.get("/run")
async def view(session: CallerSession, run: str, after: int = 0, since: int = 0) -> Response:
    """The latest page or, with `after`, what has changed since that event in the blocks from `since` on."""
    async with session.reading(run) as log:
        return await _in_thread(_changes, Outline(log, session.drafts(log)), session.teams, after, since)


@router.get("/earlier")
async def earlier(session: CallerSession, run: str, before: Annotated[int, Query(ge=0)]) -> Response:
    async with session.reading(run) as log:
        return await _in_thread(_page, Outline(log), before)


@router.get("/timeline")
async def calls(session: CallerSession, run: str) -> Response:
    async with session.reading(run) as log:
        return await _in_thread(timeline, Outline(log), MOST_CALLS)


async def _in_thread(render: Any, *arguments: Any) -> Response:
    """Rendering a long run would hold up the runs that share our event loop."""
    return Response(await asyncio.to_thread(lambda: to_json(render(*arguments))), media_type="application/json")


def _changes(outline: Outline, teams: Teams, after: int, since: int) -> dict[str, Any]:
    def has_changed(block: Block) -> bool:
        return block.changed > after or any(block.step and within(step, block.step) for step in outline.drafts)

    seq = len(outline.log.events)
    if after:
        page = {"blocks": _rendered(outline, [one for one in outline.blocks if one.seq >= since and has_changed(one)])}
    else:
        page = _page(outline, seq + 1)
    state = {"seq": seq, "status": outline.status, "title": outline.log.info.task or outline.log.info.name}
    if outline.status == "running" and after == seq and outline.drafts:
        return page | state
    around = {"heading": panels.heading(outline), "ending": panels.ending(outline), "details": panels.details(outline)}
    return page | state | {"panels": around, "next": _what_next(outline, teams)}


def _page(outline: Outline, before: int) -> dict[str, Any]:
    """`since` is where the page begins, or 0 if nothing comes before it."""
    blocks = [block for block in outline.blocks if block.seq < before]
    shown = blocks[-BLOCKS_PER_PAGE:]
    return {"blocks": _rendered(outline, shown), "since": shown[0].seq if len(shown) < len(blocks) else 0}


def _rendered(outline: Outline, blocks: list[Block]) -> list[dict[str, Any]]:
    transcript = Transcript(outline, forks=True)
    return [{"seq": block.seq, "html": transcript.block(block)} for block in blocks]


def _what_next(outline: Outline, teams: Teams) -> dict[str, Any] | None:
    """What a person can do to move a stopped run on."""
    if outline.status not in RESUMABLE:
        return None
    started, ended, team = outline.started, outline.ended, teams.of(outline.started)
    limit = None
    if team and started and ended and outline.status == "budget" and ended.by in (started.budget or {}):
        name = str(ended.by)
        limit = {"name": name, "now": (started.budget or {})[name], "most": team.budget.limits().get(name)}
    return {
        "served": team is not None,
        "fromCommand": bool(started and "team" in (started.source or {})),
        "questions": plain(outline.log.pending()),
        "limit": limit,
    }
