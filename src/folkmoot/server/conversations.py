"""The routes of the viewer's Conversations section. A message is sent through the API, as any client sends one."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from folkmoot.events import CallStarted, RunStarted
from folkmoot.journal.log import Log
from folkmoot.messages import Message
from folkmoot.result import UNFINISHED
from folkmoot.server.data import listed, to_json
from folkmoot.server.questions import open_questions
from folkmoot.server.sessions import CallerSession
from folkmoot.service import Session
from folkmoot.service.streaming import is_in_a_turn
from folkmoot.service.teams import SERVED
from folkmoot.service.threads import Exchange
from folkmoot.store import RunInfo
from folkmoot.views.thread import bubble, why_unanswered

RUNS_PER_PAGE = 20

_NEED_THE_JOURNAL = (*UNFINISHED, "blocked", "running", "crashed")

Id = Annotated[str, Query(max_length=200)]

router = APIRouter()


@dataclass(slots=True)
class _Shown:
    """A run as a thread shows it. All but its messages come from its journal, which is read only if it has any."""

    run: RunInfo
    messages: list[Message]
    seq: int = 0
    drafts: list[Message] = field(default_factory=list)
    questions: list[dict[str, Any]] = field(default_factory=list)
    ending: str = ""


@router.get("/conversations")
async def conversations(session: CallerSession, limit: Annotated[int, Query(ge=1, le=1000)] = 50) -> Response:
    """The latest, each with its last run."""
    found = await session.threads.latest(limit + 1)
    rows = [{"latest": listed(run, session.access), **overview._asdict()} for run, overview in found[:limit]]
    return Response(to_json({"rows": rows, "more": len(found) > limit}), media_type="application/json")


@router.get("/conversation")
async def conversation(
    session: CallerSession,
    id: Id,
    before: Id | None = None,
    since: Id | None = None,
    known: Annotated[int, Query(ge=0)] = 0,
) -> Response:
    """A page of a thread: its last runs, or those `before` a run.

    With `since` it begins at that run, less the first messages that are `known`. If the run is not within the last
    page, the whole page is given and `continues` is false.
    """
    threads = session.threads
    overview = await threads.overview(id)
    found = await threads.page(id, before=await session.info(before) if before else None, limit=RUNS_PER_PAGE + 1)
    page = found[-RUNS_PER_PAGE:]
    ids = [session.access.shown_id(exchange.run.id) for exchange in page]
    continues = since in ids
    shown = [await _read(session, exchange) for exchange in (page[ids.index(since) :] if since in ids else page)]
    state = {
        **overview._asdict(),
        "earlier": len(found) > RUNS_PER_PAGE,
        "continues": continues,
        "mayWrite": threads.may_write_in(id),
        "team": await _team_of(session, page[-1].run) if page and not (before or since) else None,
    }

    def render() -> str:
        runs = [_as_data(session, one, known if continues and one is shown[0] else 0) for one in shown]
        return to_json(state | {"runs": runs})

    return Response(await asyncio.to_thread(render), media_type="application/json")


@router.delete("/conversation", status_code=204)
async def delete_conversation(session: CallerSession, id: Id) -> None:
    """Remove it for good, with its runs."""
    await session.threads.delete(id)


async def _read(session: Session, exchange: Exchange) -> _Shown:
    if exchange.messages is not None and exchange.run.status not in _NEED_THE_JOURNAL:
        return _Shown(exchange.run, exchange.messages)
    async with session.reading(exchange.run.id) as log:
        return _Shown(
            log.info,
            log.own_messages(),
            seq=len(log.events),
            drafts=_drafts(session, log),
            questions=open_questions(session, log) if log.info.status == "waiting" else [],
            ending=why_unanswered(log),
        )


def _drafts(session: Session, log: Log) -> list[Message]:
    """The replies that are arriving, less those of a selector or a delegate, which are no messages."""
    calls = ((log.find(CallStarted, step), text) for step, text in session.drafts(log).items() if is_in_a_turn(step))
    return [Message(call.agent, text) for call, text in calls if call and text.strip()]


async def _team_of(session: Session, run: RunInfo) -> str | None:
    """The name under which the run's team is served, if it is."""
    async with session.reading(run.id) as log:
        team = session.teams.of(log.find(RunStarted, ""))
    return str(team.source[SERVED]) if team else None


def _as_data(session: Session, shown: _Shown, known: int) -> dict[str, Any]:
    return listed(shown.run, session.access) | {
        "seq": shown.seq,
        "messages": [bubble(message) for message in shown.messages[known:]],
        "drafts": [bubble(message) for message in shown.drafts],
        "questions": shown.questions,
        "ending": shown.ending,
    }
