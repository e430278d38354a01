"""Putting the app together: its guard, routes, files and errors."""

from __future__ import annotations

import mimetypes
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from folkmoot.budget import Budget
from folkmoot.errors import FolkmootError, require_count
from folkmoot.messages import clip, encodable
from folkmoot.run.options import OnChange, check_on_change
from folkmoot.server import api, viewer
from folkmoot.server.guard import Guard, check_token
from folkmoot.server.shapes import Health
from folkmoot.service import Service
from folkmoot.service.refusals import Code, refusal_for
from folkmoot.service.teams import GivenTeams, Teams
from folkmoot.store import StoreSpec
from folkmoot.views.page import stylesheet

MAX_BODY_BYTES = 16_000_000
MAX_RUNS = 200

_STATIC = Path(__file__).with_name("static")
_STATUSES: dict[Code, int] = {
    "invalid": 422,
    "unknown_team": 422,
    "not_found": 404,
    "forbidden": 403,
    "conflict": 409,
    "budget": 429,
    "full": 429,
    "unavailable": 503,
    "failed": 500,
}


def create_app(
    teams: GivenTeams = (),
    *,
    store: StoreSpec,
    budget: Budget | None = None,
    token: str | Literal[False] | None = None,
    deps: Any = None,
    max_runs: int = MAX_RUNS,
    max_body_bytes: int = MAX_BODY_BYTES,
    on_change: OnChange = "continue",
) -> FastAPI:
    """An app that shows every run in `store`, and runs `teams`: agents, chats, graphs, steps or team files.

    `budget` is the most that each run may have. Without a `token` the app answers only on loopback; `token=False` says
    that the app it is mounted in does the authentication.
    """
    require_count("max_runs", max_runs)
    require_count("max_body_bytes", max_body_bytes)
    check_token(token)
    check_on_change(on_change)
    service = Service(Teams(teams, budget or Budget()), store, deps=deps, max_runs=max_runs, on_change=on_change)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        await service.open()
        try:
            yield
        finally:
            await service.close()

    app = FastAPI(
        title="folkmoot",
        version=version("folkmoot"),
        lifespan=lifespan,
        docs_url=None,  # those pages load their scripts from a CDN
        redoc_url=None,
        max_body_size=max_body_bytes,
        # The viewer asks for news many times a second, which would bury the runs' own traces.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers={FolkmootError: _our_error, RequestValidationError: _malformed},
    )
    app.state.service = service
    app.add_middleware(Guard, token=token)
    app.include_router(api.router, prefix="/api")
    app.include_router(viewer.router, prefix="/api/viewer", include_in_schema=False)
    app.get("/health", responses={503: {"model": Health}})(health)
    _add_files(app)
    return app


async def health(request: Request, response: Response) -> Health:
    """Whether this server can take runs: it reaches its store, and is not stopping. It needs no token."""
    if await request.app.state.service.is_healthy():
        return Health(status="ok")
    response.status_code = 503
    return Health(status="unavailable")


def _add_files(app: FastAPI) -> None:
    @app.get("/", include_in_schema=False)
    async def index() -> Response:
        return FileResponse(_STATIC / "index.html")

    @app.get("/static/run.css", include_in_schema=False)
    async def styles() -> Response:
        return Response(stylesheet(), media_type="text/css")

    mimetypes.add_type("text/javascript", ".js")  # the Windows registry may say otherwise, and then no module loads
    app.mount("/static", StaticFiles(directory=_STATIC))


async def _our_error(_: Request, error: FolkmootError) -> Response:
    refusal = refusal_for(error)
    headers = {"Retry-After": "5"} if refusal.code == "full" else None
    return JSONResponse({"detail": str(refusal)}, _STATUSES[refusal.code], headers)


async def _malformed(_: Request, error: RequestValidationError) -> Response:
    """One sentence like every other error, and without FastAPI's echo of the input, which may be megabytes."""
    if isinstance(error.body, bytes):  # as `curl -d` sends it
        return JSONResponse({"detail": "Send the body as JSON, with the header Content-Type: application/json."}, 422)
    problems = (f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}" for problem in error.errors()[:10])
    return JSONResponse({"detail": clip(encodable("; ".join(problems)), 2000)}, 422)
