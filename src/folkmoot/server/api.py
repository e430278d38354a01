"""The routes of the HTTP API. A run's id may hold slashes, so the route that ends in one comes last."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Header, HTTPException, Query, Request, Response
from fastapi.security import HTTPBearer
from fastapi.sse import EventSourceResponse

from folkmoot.result import UNFINISHED
from folkmoot.run.answers import check_answers
from folkmoot.run.manage import fork_run
from folkmoot.run.options import new_run_id
from folkmoot.server import shapes
from folkmoot.server.data import listed, result_data, to_json
from folkmoot.server.runner import Runner
from folkmoot.server.stream import follow
from folkmoot.server.teams import budget_for
from folkmoot.views import as_html, as_markdown

RESUMABLE = (*UNFINISHED, "crashed", "ready")

_FILES = {"markdown": (as_markdown, "text/markdown", "md"), "html": (as_html, "text/html", "html")}


async def _runner(request: Request) -> Runner:
    runner: Runner = request.app.state.runner
    await runner.open()
    return runner


Server = Annotated[Runner, Depends(_runner)]

router = APIRouter(
    dependencies=[Depends(HTTPBearer(auto_error=False))],  # for the schema only: the guard checks it
    responses={"4XX": {"model": shapes.Problem}},
    generate_unique_id_function=lambda route: route.name,
)


@router.get("/teams")
async def list_teams(runner: Server) -> list[shapes.TeamInfo]:
    """The teams that this server can run."""
    return [
        shapes.TeamInfo(name=name, description=team.description, task=team.task, budget=team.budget.limits())
        for name, team in runner.teams.by_name.items()
    ]


@router.get("/runs", response_model=shapes.RunPage)
async def list_runs(
    runner: Server,
    search: Annotated[str, Query(max_length=200, description="Part of an id, name, status or task.")] = "",
    before: Annotated[int | None, Query(ge=0, lt=2**53)] = None,
    limit: Annotated[int, Query(ge=1, le=500)] = 50,
) -> Any:
    """The store's runs, newest first, whichever process wrote them."""
    found = await runner.store.runs(search=search.strip(), before=before, limit=limit + 1)
    runs = [listed(await runner.logs.listed(info)) for info in found[:limit]]
    return {"runs": runs, "next": found[limit - 1].key if len(found) > limit else None}


@router.post("/runs", status_code=202, response_model=shapes.RunSummary)
async def start_run(runner: Server, body: shapes.Start) -> Any:
    """Start a run. It goes on whether or not anyone follows it."""
    team, run_id = runner.teams.named(body.team), await _unused(runner, body.run_id)
    job = team.job(body.task, [picture.as_image() for picture in body.images])
    await runner.start(team, job, run_id, budget_for(team, body.budget.as_budget()), {})
    return listed(await runner.logs.info(run_id))


@router.get(
    "/runs/{run_id:path}/events", response_class=Response, responses={200: {"content": {"text/event-stream": {}}}}
)
async def follow_run(
    runner: Server,
    run_id: str,
    after: Annotated[int, Query(ge=0, description="The id of the last event that you have.")] = 0,
    last_event_id: Annotated[int | None, Header(ge=0, description="Takes the place of `after`.")] = None,
) -> Response:
    """The run's events, live until it stops. The last is of the kind `status`."""
    events = follow(runner, await runner.logs.share(run_id), after if last_event_id is None else last_event_id)
    return EventSourceResponse(events, headers={"X-Accel-Buffering": "no"})


@router.post("/runs/{run_id:path}/answer", status_code=202, response_model=shapes.RunSummary)
async def answer_run(runner: Server, run_id: str, body: shapes.Answer) -> Any:
    """Answer what a paused run waits for, and resume it."""
    return await _resume(runner, run_id, body, body.answers)


@router.post("/runs/{run_id:path}/resume", status_code=202, response_model=shapes.RunSummary)
async def resume_run(runner: Server, run_id: str, body: shapes.Resume | None = None) -> Any:
    """Carry on a run that stopped short, or run a fork. Limits that are not given stay as they were."""
    return await _resume(runner, run_id, body or shapes.Resume(), {})


@router.post("/runs/{run_id:path}/cancel", status_code=202, response_model=shapes.RunSummary)
async def cancel_run(runner: Server, run_id: str) -> Any:
    """Stop a run, so that it can be resumed. One in another process stops within about a second."""
    if (status := (await runner.logs.info(run_id)).status) != "running":
        raise HTTPException(409, f'The run "{run_id}" is not running. Its status is {status}.')
    await runner.cancel(run_id)
    return listed(await runner.logs.info(run_id))


@router.post("/runs/{run_id:path}/fork", status_code=201, response_model=shapes.RunSummary)
async def fork(runner: Server, run_id: str, body: shapes.Fork) -> Any:
    """Copy a run up to a turn. This costs nothing: resume the copy to run it."""
    await runner.logs.info(run_id)
    copy = await fork_run(runner.store, run_id, body.at, await _unused(runner, body.run_id))
    return listed(await runner.logs.info(copy))


@router.get("/runs/{run_id:path}/export", response_class=Response)
async def export_run(runner: Server, run_id: str, format: Literal["html", "markdown"] = "html") -> Response:
    """The whole run as one file."""
    render, media_type, suffix = _FILES[format]
    async with runner.logs.reading(run_id) as log:
        text = await asyncio.to_thread(render, log)
    name = "".join(letter if letter.isascii() and letter.isalnum() else "-" for letter in run_id)
    headers = {"Content-Disposition": f'attachment; filename="{name}.{suffix}"'}
    return Response(text, headers=headers, media_type=media_type)


@router.get("/runs/{run_id:path}", response_model=shapes.RunDetail)
async def get_run(runner: Server, run_id: str) -> Response:
    """The run's result so far."""
    await runner.settle(run_id)
    async with runner.logs.reading(run_id) as log:
        return Response(to_json(listed(log.info) | result_data(log)), media_type="application/json")


async def _unused(runner: Runner, run_id: str | None) -> str:
    if run_id and await runner.store.find(run_id):
        raise HTTPException(409, f'There is already a run "{run_id}". Resume it, or choose another id.')
    return run_id or new_run_id()


async def _resume(runner: Runner, run_id: str, body: shapes.Resume, answers: Mapping[str, str | bool]) -> Any:
    await runner.settle(run_id)
    async with runner.logs.reading(run_id) as log:
        if log.info.status == "running":
            raise HTTPException(409, f'The run "{run_id}" is running. Wait until it stops, or cancel it.')
        if log.info.status not in RESUMABLE:
            raise HTTPException(409, f'The run "{run_id}" has ended ({log.info.status}). Fork it to try another way.')
        await runner.resume(log, body.budget.as_budget(), check_answers(log, answers))
    return listed(await runner.logs.info(run_id))
