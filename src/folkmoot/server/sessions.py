"""From a request to its caller's `Session`, which is the only way that any route reaches a run."""

from __future__ import annotations

from typing import Annotated

from fastapi import Depends, Request

from folkmoot.server.errors import CALLER
from folkmoot.service import Service, Session


async def session_of(request: Request) -> Session:
    """The session of a request that the guard has let in."""
    service: Service = request.app.state.service
    await service.open()
    caller = request.scope[CALLER]
    if caller:
        await service.attend(caller)
    return Session(service, caller)


CallerSession = Annotated[Session, Depends(session_of)]
