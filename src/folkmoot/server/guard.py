"""Who may call the server.

Any web page can make its visitor's browser send requests to loopback, so being local is not enough. Origin tells us
when another site asks, and Host tells us when that site has pointed its own name at 127.0.0.1.
"""

from __future__ import annotations

import hmac
import re
from collections.abc import Awaitable, Callable
from ipaddress import ip_address
from typing import Literal

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from folkmoot import loops
from folkmoot.errors import ConfigError
from folkmoot.server.errors import CALLER, error_response, route_path
from folkmoot.service.callers import Caller
from folkmoot.service.refusals import logger

Identify = Callable[[Request], Caller | Awaitable[Caller | None] | None]

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}
_HOST = re.compile(r"(?:\[([^]]+)\]|([^:]+))(?::\d+)?")
_PUBLIC = re.compile(r"/?|/static/(?:\w+/)?[\w.-]+|/health")


def check_token(token: object) -> None:
    """Refuse a token that is easy to guess, or that a header or cookie can't carry."""
    is_token = isinstance(token, str) and re.fullmatch(r"[A-Za-z0-9._~+/=-]{16,}", token)
    if not (token is None or token is False or is_token):
        raise ConfigError(
            "A token is at least 16 letters, digits or ._~+/=- signs. To make one: "
            'python -c "import secrets; print(secrets.token_urlsafe())"'
        )


def is_loopback(host: str) -> bool:
    """Whether `host`, a name or an address, is this machine's own."""
    try:
        address = ip_address(host)
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def cookie_name(request: HTTPConnection) -> str:
    """Browsers share cookies between ports, so servers on one host need different names."""
    return f"folkmoot-{request.url.port or 0}"


def bearer(request: HTTPConnection) -> str:
    """The request's bearer token, or nothing."""
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


class Guard:
    """Stands before every route. It lets a request in by `token`, or by what `identify` says of it."""

    def __init__(self, app: ASGIApp, token: str | Literal[False] | None, identify: Identify | None) -> None:
        self._app, self._token, self._identify = app, token, identify

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope)
        is_public = _PUBLIC.fullmatch(route_path(request)) is not None

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = {"Cache-Control": "no-cache" if is_public else "no-store"}
                MutableHeaders(scope=message).update(_HEADERS | caching)
            await send(message)

        try:
            await self._admit(request, is_public)
        except HTTPException as refusal:
            response = error_response(request, refusal.status_code, str(refusal.detail), headers=refusal.headers)
            return await response(scope, receive, send_with_headers)
        return await self._app(scope, receive, send_with_headers)

    async def _admit(self, request: Request, is_public: bool) -> None:
        """The viewer's files hold no data, and must load for it to ask for the token. A balancer has none."""
        is_open_to_all = self._token is None and not self._identify
        if is_open_to_all and not _is_local(request):
            raise HTTPException(403, "This server answers only on localhost. To reach it another way, give it a token.")
        if is_public:
            return
        if _is_from_another_site(request):
            raise HTTPException(403, "Pages from another origin may not call this server.")
        if self._token:
            given = bearer(request) or request.cookies.get(cookie_name(request), "")
            if not hmac.compare_digest(given.encode(), self._token.encode()):
                raise _unknown("This server needs its token, in the header Authorization: Bearer TOKEN.")
        request.scope[CALLER] = await _caller_of(request, self._identify) if self._identify else None


async def _caller_of(request: Request, identify: Identify) -> Caller:
    kept_by_viewer = request.cookies.get(cookie_name(request))
    if kept_by_viewer and "authorization" not in request.headers:
        header = (b"authorization", f"Bearer {kept_by_viewer}".encode())
        request = Request({**request.scope, "headers": [*request.scope["headers"], header]})
    try:
        caller = await loops.call(identify, request)
        if not isinstance(caller, Caller | None):
            raise TypeError(f"caller= must return a Caller or None, not {type(caller).__name__}.")
    except HTTPException:
        raise
    except Exception:
        logger.exception("The function given as caller= failed.")
        raise HTTPException(500, "The server could not work out who is calling.") from None
    if caller is None:
        raise _unknown("This server doesn't know who you are. Send the credentials that you were given for it.")
    return caller


def _is_local(request: HTTPConnection) -> bool:
    named = _HOST.fullmatch(request.headers.get("host", ""))
    # A Unix socket has no port. A test client has a name for an address.
    ends = [end[0] for end in map(request.scope.get, ("server", "client")) if end and end[1] is not None]
    return bool(named and is_loopback(named[1] or named[2])) and all(is_loopback(end) or end.isalpha() for end in ends)


def _is_from_another_site(request: HTTPConnection) -> bool:
    if site := request.headers.get("sec-fetch-site"):  # the browser's own word, which holds behind a proxy too
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2].lower() != request.headers.get("host", "?").lower()


def _unknown(why: str) -> HTTPException:
    return HTTPException(401, why, {"WWW-Authenticate": "Bearer"})
