"""An error as an HTTP response, in the form that the clients of its route can read."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from folkmoot.errors import FolkmootError
from folkmoot.messages import clip, encodable
from folkmoot.service.callers import Access
from folkmoot.service.refusals import Code, Refused, refusal_for

CALLER = "folkmoot.caller"  # where the guard leaves who it let in, in the ASGI scope

_STATUSES: dict[Code, int] = {
    "invalid": 422,
    "unknown_team": 422,
    "not_found": 404,
    "forbidden": 403,
    "conflict": 409,
    "cancelled": 409,
    "budget": 429,
    "full": 429,
    "unavailable": 503,
    "failed": 500,
}
_PROTOCOL_STATUSES: dict[Code, int] = _STATUSES | {"invalid": 400, "unknown_team": 404}
_OPENAI_CODES = {"unknown_team": "model_not_found", "budget": "insufficient_quota", "full": "rate_limit_exceeded"}
_ONLY_CHAT_COMPLETIONS = "Only /v1/chat/completions and /v1/models are served. Set the client to use Chat Completions."
_PASSING = ("full", "unavailable")  # the same request may yet succeed
_INVALID_REQUEST, _INTERNAL_ERROR = -32600, -32603  # JSON-RPC's


def route_path(request: HTTPConnection) -> str:
    """The request's path within the app, wherever that is mounted."""
    path: str = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
    return path


def error_response(
    request: HTTPConnection,
    status: int,
    message: str,
    code: str | None = None,
    headers: Mapping[str, str] | None = None,
) -> JSONResponse:
    """`code` is for programs, and `message` for people."""
    message, way_in = clip(encodable(message), 2000), _way_in(request)
    if way_in == "v1":
        body = openai_error(status, message, code)
    elif way_in in ("mcp", "a2a"):
        number = _INTERNAL_ERROR if status >= 500 else _INVALID_REQUEST
        body = {"jsonrpc": "2.0", "id": None, "error": {"code": number, "message": message}}
    elif way_in == "ag-ui":
        body = {"type": "RUN_ERROR", "message": message, "code": code or str(status)}
    else:
        body = {"detail": message}
    return JSONResponse(body, status, headers)


def openai_error(status: int, message: str, code: str | None) -> dict[str, Any]:
    """The body of an error in OpenAI's API, which is also how a stream ends in one."""
    kind = "server_error" if status >= 500 else "invalid_request_error"
    code = _OPENAI_CODES.get(code or "", code)
    return {"error": {"message": message, "type": code if status == 429 else kind, "param": None, "code": code}}


def protocol_status(refusal: Refused) -> int:
    """The status for a refusal outside our own API."""
    return _PROTOCOL_STATUSES[refusal.code]


def malformed(error: RequestValidationError | ValidationError) -> Refused:
    """One sentence, without the echo of the input, which may be megabytes."""
    problems = (f"{'.'.join(map(str, problem['loc'])) or 'body'}: {problem['msg']}" for problem in error.errors()[:10])
    return Refused("invalid", "; ".join(problems))


async def on_our_error(request: Request, error: FolkmootError) -> Response:
    """The app's handler for our own errors."""
    refusal = refusal_for(error, to_staff=Access(request.scope[CALLER]).is_staff)
    status = _STATUSES[refusal.code] if _way_in(request) == "api" else protocol_status(refusal)
    # Left to itself, OpenAI's client repeats a 409, 429 or 500, which would resume a run that was cancelled or failed.
    headers = {"Retry-After": "5"} if refusal.code in _PASSING else {"X-Should-Retry": "false"}
    return error_response(request, status, str(refusal), refusal.code, headers)


async def on_malformed(request: Request, error: RequestValidationError) -> Response:
    """The app's handler for a request that doesn't fit its route."""
    if isinstance(error.body, bytes):  # as `curl -d` sends it
        advice = "Send the body as JSON, with the header Content-Type: application/json."
        return await on_our_error(request, Refused("invalid", advice))
    return await on_our_error(request, malformed(error))


async def on_http_error(request: Request, error: HTTPException) -> Response:
    """The app's handler for an unknown path, a wrong method or too large a body."""
    is_another_openai_api = _way_in(request) == "v1" and error.status_code == 404
    message = _ONLY_CHAT_COMPLETIONS if is_another_openai_api else str(error.detail)
    return error_response(request, error.status_code, message, headers=error.headers)


def _way_in(request: HTTPConnection) -> str:
    return route_path(request).lstrip("/").partition("/")[0]
