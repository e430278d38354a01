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
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from folkmoot.budget import Budgets
from folkmoot.errors import ConfigError, FolkmootError, require_count
from folkmoot.run.options import OnChange, check_on_change
from folkmoot.server import api, conversations, errors, questions, run_list, seen, spend, viewer
from folkmoot.server.guard import Guard, Identify, check_token
from folkmoot.server.protocols import add_protocols
from folkmoot.server.shapes import Health
from folkmoot.service import Service
from folkmoot.service.service import CallerById
from folkmoot.service.teams import GivenTeams, Teams
from folkmoot.store import StoreSpec
from folkmoot.views.page import stylesheet

MAX_BODY_BYTES = 16_000_000
MAX_RUNS = 200

_STATIC = Path(__file__).with_name("static")


def create_app(
    teams: GivenTeams = (),
    *,
    store: StoreSpec,
    budget: Budgets = None,
    token: str | Literal[False] | None = None,
    deps: Any = None,
    max_runs: int = MAX_RUNS,
    max_body_bytes: int = MAX_BODY_BYTES,
    on_change: OnChange = "continue",
    caller: Identify | None = None,
    caller_by_id: CallerById | None = None,
) -> FastAPI:
    """An ASGI app that runs `teams` for any client: our API and viewer, OpenAI's API, MCP, AG-UI and A2A.

    Args:
        teams: Agents, chats, graphs, steps or paths of team files: a list, or a mapping from names.
        store: A SQLite path or a `postgresql://` URL.
        budget: The most that each run may have. One with a key binds all of them together.
        token: What clients must send, and it shows them every run. With neither this nor `caller`, the app answers
            only on loopback. False says that the app which it is mounted in does the authentication.
        deps: Passed to every run whose caller has none.
        max_runs: How many runs it does at once.
        max_body_bytes: The largest request that it reads.
        on_change: Whether an old run goes on under a changed team, or is refused.
        caller: A function of the request, sync or async, in place of the token. It returns a `Caller`, who sees only
            their own runs, or None to refuse.
        caller_by_id: Gives a run's owner from their id, for when staff answer it or it is picked up after a restart.
    """
    require_count("max_runs", max_runs)
    require_count("max_body_bytes", max_body_bytes)
    check_token(token)
    check_on_change(on_change)
    for name, function in (("caller", caller), ("caller_by_id", caller_by_id)):
        if function is not None and not callable(function):
            raise ConfigError(f"{name} is a function that returns a Caller, not {type(function).__name__}.")
    if caller and token:
        raise ConfigError(
            "caller= takes the place of the token. Leave out token=, and return a Caller with staff=True."
        )
    service = Service(
        Teams(teams, budget),
        store,
        deps=deps,
        max_runs=max_runs,
        on_change=on_change,
        caller_by_id=caller_by_id,
    )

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
        exception_handlers={
            FolkmootError: errors.on_our_error,
            RequestValidationError: errors.on_malformed,
            HTTPException: errors.on_http_error,
        },
    )
    app.state.service, app.state.has_token, app.state.max_body_bytes = service, bool(token), max_body_bytes
    app.add_middleware(Guard, token=token, identify=caller)
    app.include_router(api.router, prefix="/api")
    for section in (viewer, run_list, questions, seen, conversations, spend):
        app.include_router(section.router, prefix="/api/viewer", include_in_schema=False)
    app.get("/health", responses={503: {"model": Health}})(health)
    add_protocols(app)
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
