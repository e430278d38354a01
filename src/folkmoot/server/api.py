"""The routes of the HTTP API. A run's id may hold slashes, so the route that ends in one comes last."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, Literal
from unicodedata import category
from urllib.parse import quote

from fastapi import APIRouter, Depends, Header, Query, Response
from fastapi.security import HTTPBearer

from folkmoot import loops
from folkmoot.errors import ConfigError
from folkmoot.server import shapes
from folkmoot.server.data import listed, result_data, to_json
from folkmoot.server.sessions import CallerSession
from folkmoot.server.stream import event_stream, run_events
from folkmoot.service import Session
from folkmoot.store import RunFilter
from folkmoot.values import plain
from folkmoot.views import as_html, as_markdown

_FILES = {"markdown": (as_markdown, "text/markdown", "md"), "html": (as_html, "text/html", "html")}

Labels = Annotated[Sequence[str], Query(description="Only runs with this label, as `name=value`. It may be repeated.")]

router = APIRouter(
    dependencies=[Depends(HTTPBearer(auto_error=False))],  # for the schema only: the guard checks it
    responses={"4XX": {"model": shapes.Problem}},
    generate_unique_id_function=lambda route: route.name,
)


@router.get("/teams")
async def list_teams(session: CallerSession) -> list[shapes.TeamInfo]:
    """The teams that this server can run."""
    return [
        shapes.TeamInfo(name=name, description=session.description(name), task=team.task, budget=team.budget.limits())
        for name, team in session.teams.by_name.items()
    ]


@router.get("/conversations/{conversation_id:path}", response_model=shapes.Conversation)
async def get_conversation(session: CallerSession, conversation_id: str) -> Response:
    """A conversation's messages, and its latest runs."""
    messages = plain(await session.conversation(conversation_id))
    runs = [listed(info, session.access) for info in await session.runs(conversation_id=conversation_id)]
    return _json({"id": session.access.shown_id(conversation_id), "messages": messages, "runs": runs})


@router.get("/spend", response_model=shapes.Spend)
async def get_spend(
    session: CallerSession,
    by: Annotated[Sequence[str], Query(description="`day`, `agent`, `model`, `team` or a label's name.")] = (),
    label: Labels = (),
    since: Annotated[datetime | None, Query(description="A date or a time, in UTC unless it says otherwise.")] = None,
) -> Response:
    """What runs have used, in groups. `by` may be repeated."""
    groups = await session.spend(by, label_pairs(label), since and since.replace(tzinfo=since.tzinfo or UTC))
    return _json({"groups": [{"by": dict(zip(by, key, strict=True)), "usage": plain(groups[key])} for key in groups]})


@router.get("/runs", response_model=shapes.RunPage)
async def list_runs(
    session: CallerSession,
    search: Annotated[str, Query(max_length=200, description="Part of an id, name, status or task.")] = "",
    label: Labels = (),
    conversation_id: Annotated[str | None, Query(max_length=200)] = None,
    status: Annotated[str | None, Query(max_length=40)] = None,
    before: Annotated[str | None, Query(max_length=200, description="The `next` of the page before.")] = None,
    limit: Annotated[int, Query(ge=1, le=500)] = 50,
) -> Any:
    """The store's runs, newest first, whichever process wrote them."""
    where = RunFilter(search=search.strip(), labels=label_pairs(label), conversation_id=conversation_id)
    page = await session.listing.runs(where, status=status, before=before, limit=limit)
    return {"runs": [listed(info, session.access) for info in page.rows], "next": page.next}


@router.post("/runs", status_code=202, response_model=shapes.RunSummary)
async def start_run(session: CallerSession, body: shapes.Start) -> Any:
    """Start a run. It goes on whether or not anyone follows it."""
    images = [picture.as_image() for picture in body.images]
    documents = [await loops.call(pdf.as_document) for pdf in body.documents]  # in a thread, as parsing can be slow
    run_id = await session.start(
        body.team,
        body.task,
        attachments=[*images, *documents],
        run_id=body.run_id,
        conversation_id=body.conversation_id,
        labels=body.labels,
        budget=body.budget.as_budget(),
    )
    return await _summary(session, run_id)


@router.get(
    "/runs/{run_id:path}/events", response_class=Response, responses={200: {"content": {"text/event-stream": {}}}}
)
async def follow_run(
    session: CallerSession,
    run_id: str,
    after: Annotated[int, Query(ge=0, description="The id of the last event that you have.")] = 0,
    last_event_id: Annotated[int | None, Header(ge=0, description="Takes the place of `after`.")] = None,
) -> Response:
    """The run's events, live until it stops. The last is of the kind `status`."""
    follower = await session.follow(run_id, after if last_event_id is None else last_event_id)
    return event_stream(run_events(follower, session.access))


@router.post("/runs/{run_id:path}/answer", status_code=202, response_model=shapes.RunSummary)
async def answer_run(session: CallerSession, run_id: str, body: shapes.Answer) -> Any:
    """Answer what a paused run waits for, and resume it."""
    await session.resume(run_id, body.as_answers(), budget=body.budget.as_budget())
    return await _summary(session, run_id)


@router.post("/runs/{run_id:path}/resume", status_code=202, response_model=shapes.RunSummary)
async def resume_run(session: CallerSession, run_id: str, body: shapes.Resume | None = None) -> Any:
    """Carry on a run that stopped short, or run a fork. Limits that are not given stay as they were."""
    await session.resume(run_id, budget=body.budget.as_budget() if body else None)
    return await _summary(session, run_id)


@router.post("/runs/{run_id:path}/cancel", status_code=202, response_model=shapes.RunSummary)
async def cancel_run(session: CallerSession, run_id: str) -> Any:
    """Stop a run, or withdraw its questions. It can be resumed. One in another process takes about a second."""
    await session.cancel(run_id)
    return await _summary(session, run_id)


@router.post("/runs/{run_id:path}/fork", status_code=201, response_model=shapes.RunSummary)
async def fork(session: CallerSession, run_id: str, body: shapes.Fork) -> Any:
    """Copy a run up to a turn. This costs nothing: resume the copy to run it."""
    copy = await session.fork(run_id, body.at, body.run_id)
    return await _summary(session, copy)


@router.get("/runs/{run_id:path}/export", response_class=Response)
async def export_run(session: CallerSession, run_id: str, format: Literal["html", "markdown"] = "html") -> Response:
    """The whole run as one file."""
    render, media_type, suffix = _FILES[format]
    async with session.reading(run_id) as log:
        text = await asyncio.to_thread(render, log)
    name = "".join(letter if category(letter)[0] in "LMN" else "-" for letter in run_id) + f".{suffix}"
    in_ascii = "".join(letter if letter.isascii() else "-" for letter in name)
    in_any_script = "" if name.isascii() else f"; filename*=UTF-8''{quote(name)}"
    headers = {"Content-Disposition": f'attachment; filename="{in_ascii}"{in_any_script}'}
    return Response(text, headers=headers, media_type=media_type)


@router.get("/runs/{run_id:path}", response_model=shapes.RunDetail)
async def get_run(session: CallerSession, run_id: str) -> Response:
    """The run's result so far."""
    async with session.reading(run_id) as log:
        return _json(listed(log.info, session.access) | result_data(log, session.access))


@router.delete("/runs/{run_id:path}", status_code=204)
async def delete_run(session: CallerSession, run_id: str) -> None:
    """Remove a run and its forks for good. What it spent under a budget's key stays counted."""
    await session.delete(run_id)


async def _summary(session: Session, run_id: str) -> dict[str, Any]:
    return listed(await session.info(run_id), session.access)


def label_pairs(labels: Sequence[str]) -> dict[str, str]:
    """Labels as a query gives them, each `name=value`."""
    if not all("=" in label for label in labels):
        raise ConfigError("Give each label as name=value, as in ?label=customer=7.")
    return dict(label.split("=", 1) for label in labels)


def _json(value: Any) -> Response:
    """What models and tools wrote may hold a NaN, which FastAPI's own encoder refuses."""
    return Response(to_json(value), media_type="application/json")
