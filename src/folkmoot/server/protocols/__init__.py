"""The standard protocols, a file for each. Each maps onto the service through the protocol's own package.

Those packages are optional and slow to import, so a protocol is loaded by its first request.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from fastapi import FastAPI, Request

from folkmoot.errors import ConfigError
from folkmoot.server.errors import error_response


@dataclass(frozen=True, slots=True)
class Protocol:
    """A way in. `address` is what a client is given, and `routes` has each path's methods and function in `module`."""

    title: str
    module: str
    extra: str
    package: str
    address: str
    routes: tuple[tuple[str, str, str], ...]

    @property
    def is_installed(self) -> bool:
        """Whether its package is there."""
        return find_spec(self.package) is not None


PROTOCOLS = (
    Protocol(
        title="OpenAI",
        module="openai",
        extra="server",
        package="openai",
        address="v1",
        routes=(
            ("POST", "/v1/chat/completions", "complete"),
            ("GET", "/v1/models", "list_models"),
            ("GET", "/v1/models/{team:path}", "get_model"),
        ),
    ),
    Protocol(
        title="MCP",
        module="mcp",
        extra="mcp",
        package="mcp",
        address="mcp",
        routes=(("GET POST DELETE", "/mcp", "over_http"),),
    ),
    Protocol(
        title="AG-UI",
        module="ag_ui",
        extra="ag-ui",
        package="ag_ui",
        address="ag-ui/{team}",
        routes=(("POST", "/ag-ui/{team:path}", "run_agent"),),
    ),
    Protocol(
        title="A2A",
        module="a2a",
        extra="a2a",
        package="a2a",
        address="a2a/{team}",
        routes=(
            ("GET", "/a2a/{team:path}/.well-known/agent-card.json", "get_card"),
            ("POST", "/a2a/{team:path}", "call"),
        ),
    ),
)


def add_protocols(app: FastAPI) -> None:
    """Give `app` every protocol's routes. They have their own specifications, so they stay out of our schema."""
    for protocol in PROTOCOLS:
        for methods, path, function in protocol.routes:
            app.add_route(path, _endpoint(protocol.module, function), methods.split(), include_in_schema=False)


def _endpoint(module: str, function: str) -> Callable[[Request], Awaitable[Any]]:
    loaded: ModuleType | None = None

    async def endpoint(request: Request) -> Any:
        nonlocal loaded
        try:
            loaded = loaded or await asyncio.to_thread(import_module, f"{__name__}.{module}")
        except ConfigError as missing_extra:
            return error_response(request, 501, str(missing_extra))
        return await getattr(loaded, function)(request)

    return endpoint
