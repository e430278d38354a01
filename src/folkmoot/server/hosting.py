"""Serving the app with uvicorn until Ctrl-C."""

from __future__ import annotations

import asyncio
import os
import socket
from collections.abc import Callable
from contextlib import suppress

from fastapi import FastAPI

from folkmoot.errors import ConfigError, needs_extra
from folkmoot.service import Service

with needs_extra("server"):
    import uvicorn


class _Server(uvicorn.Server):
    service: Service

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await self.service.stop()  # uvicorn waits for open responses, and an event stream would never end
        await super().shutdown(sockets)


def host_app(app: FastAPI, host: str, port: int, announce: Callable[[str], None]) -> None:
    """`announce` gets the address, once the port is ours and the store is open."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise ConfigError(f"Can't listen on {host} port {port}: {cause}. Choose another --port or --host.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server = _Server(uvicorn.Config(app, lifespan="off", log_level="warning", timeout_graceful_shutdown=5))
    server.service = service = app.state.service

    async def serve() -> None:
        await service.open()
        try:
            announce(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/")
            await server.serve([listener])
        finally:
            await service.close()

    with listener, suppress(KeyboardInterrupt):
        asyncio.run(serve())
