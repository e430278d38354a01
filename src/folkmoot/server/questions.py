"""Open questions as the viewer gets them, and the routes of its Waiting section."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from folkmoot.events import Answered
from folkmoot.journal.log import Log
from folkmoot.run.answers import changes_in, is_yes
from folkmoot.server.data import listed, to_json
from folkmoot.server.sessions import CallerSession
from folkmoot.service import Session
from folkmoot.values import plain
from folkmoot.views import questions
from folkmoot.views.arguments import spelled

MOST_COUNTED = 99

router = APIRouter()


@router.get("/waiting")
async def waiting(
    session: CallerSession,
    limit: Annotated[int, Query(ge=1, le=500)] = 20,
    keep: Annotated[Sequence[str], Query(max_length=20)] = (),
) -> Response:
    """The questions of the runs that have waited longest, oldest first.

    A run that gets one of its answers runs for a moment, and then waits anew. `keep` names such runs, so that their
    other questions hold their places.
    """
    found = await session.listing.waiting(limit + 1)
    runs = {run.id: run for run in found[:limit]}
    for run_id in keep:
        kept = await session.find(run_id)
        if kept and kept.status in ("waiting", "running"):
            runs[kept.id] = kept
    shown: list[dict[str, Any]] = [
        question | {"run": listed(run, session.access)}
        for run in runs.values()
        for question in _as_data(session, await session.listing.questions(run))
    ]
    page = {"questions": sorted(shown, key=lambda question: question["asked"]), "more": len(found) > limit}
    return Response(to_json(page), media_type="application/json")


@router.get("/waiting/count")
async def count_waiting(session: CallerSession) -> dict[str, Any]:
    """How many questions are open, or with `more`, at least how many."""
    runs = await session.listing.waiting(MOST_COUNTED + 1)
    if len(runs) > MOST_COUNTED:
        return {"count": MOST_COUNTED, "more": True}
    return {"count": sum([len(await session.listing.questions(run)) for run in runs]), "more": False}


@router.get("/answered")
async def answered(session: CallerSession, run: str, question: str) -> Response:
    """What became of a question, for someone whose answer to it was refused."""
    async with session.reading(run) as log:
        found, is_open = log.find(Answered, question), any(one.id == question for one in log.pending())
        is_busy = log.info.status == "running"
    answer = found.answer if found else None
    fate = {
        "open": is_open,
        "busy": is_busy,
        "answer": answer,
        "yes": is_yes(answer or ""),
        "edited": bool(changes_in(answer or "")),
    }
    return Response(to_json(fate), media_type="application/json")


def open_questions(session: Session, log: Log) -> list[dict[str, Any]]:
    """A run's, as `questionCard` takes them."""
    return _as_data(session, questions.open_questions(log))


def _as_data(session: Session, every: Iterable[questions.OpenQuestion]) -> list[dict[str, Any]]:
    return [
        {
            "id": one.question.id,
            "kind": one.question.kind,
            "about": one.question.about,
            "prompt": spelled(one.question.prompt),
            "options": one.question.options,
            "asked": one.asked,
            "leadUp": one.lead_up,
            "agent": one.agent,
            "purpose": one.purpose,
            "arguments": one.arguments,
            "fields": plain(one.fields),
            "isServed": session.teams.of(one.started) is not None,
            "mayAnswer": session.access.may_answer(one.question),
        }
        for one in every
    ]
