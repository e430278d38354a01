"""The hook for `aiohttp`: Google's and Azure's async clients."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator, Awaitable, Callable, Generator
from functools import partial, wraps
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

from folkmoot.compat.metering.calls import metered_scope, submit
from folkmoot.compat.metering.exchange import AsyncExchange
from folkmoot.compat.metering.request import may_be_paid, read_request
from folkmoot.compat.metering.response import Head, Incoming


def install(aiohttp: Any) -> None:
    """Wrap `ClientSession.request`, and `post`, which doesn't go through it."""
    from multidict import CIMultiDict, CIMultiDictProxy
    from yarl import URL

    request = aiohttp.ClientSession.request

    class Response(aiohttp.ClientResponse):  # type: ignore[misc]
        """A response with no connection behind it. SDKs check its class, so it overrides all that needs one."""

        url = real_url = headers = request_info = None
        history = ()

        def __init__(self, url: str, head: Head, exchange: AsyncExchange) -> None:
            self.method, self.status = "POST", head.status
            self.reason = next((status.phrase for status in HTTPStatus if status == head.status), "")
            self.url = self.real_url = URL(url)
            self.headers = CIMultiDictProxy(CIMultiDict(head.headers))
            self.request_info = aiohttp.RequestInfo(self.url, "POST", CIMultiDictProxy(CIMultiDict()))
            self.content = _Content(exchange.chunks())
            self._exchange, self._whole = exchange, b""

        async def read(self) -> bytes:
            self._whole += await self.content.read()
            return self._whole

        async def text(self, encoding: str | None = None, errors: str = "strict") -> str:
            return (await self.read()).decode(encoding or "utf-8", errors)

        async def json(self, *, loads: Callable[[str], Any] = json.loads, **options: Any) -> Any:
            if options.get("content_type", "json") and "json" not in self.content_type:
                raise aiohttp.ContentTypeError(self.request_info, (), status=self.status, headers=self.headers)
            return loads(await self.text())

        def close(self) -> None:
            self._exchange.close()

        release = close

        async def wait_for_close(self) -> None:
            self.close()

    @wraps(request)
    def metered_request(session: Any, method: str, url: Any, **options: Any) -> Any:
        scope = may_be_paid(method, urlsplit(str(url)).path) and metered_scope()
        content = scope and _content_of(session, options)
        if not (scope and content):
            return request(session, method, url, **options)
        headers = CIMultiDict(session.headers)
        headers.update(options.get("headers") or {})
        asked = read_request(str(url), headers, content)
        if not asked:
            return request(session, method, url, **options)
        headers.popall("content-length", None)
        headers.setdefault("content-type", "application/json")

        async def transfer(content: bytes, incoming: Incoming) -> None:
            edited = {**options, "json": None, "data": content, "headers": headers, "auto_decompress": True}
            async with request(session, method, url, **edited) as real:
                incoming.begin(real.status, real.headers.items())
                async for chunk in real.content.iter_any():
                    incoming.feed(chunk)

        async def respond() -> Response:
            exchange = AsyncExchange(asked, transfer)
            submit(scope, exchange)
            return Response(str(url), await exchange.head(), exchange)

        return _Pending(respond)

    def metered_post(session: Any, url: Any, **options: Any) -> Any:
        return metered_request(session, "POST", url, **options)

    aiohttp.ClientSession.request, aiohttp.ClientSession.post = metered_request, metered_post


def _content_of(session: Any, options: dict[str, Any]) -> bytes | None:
    data = options.get("data") if options.get("json") is None else session.json_serialize(options["json"])
    return data.encode() if isinstance(data, str) else data if isinstance(data, bytes) else None


class _Pending:
    """What `request` returns: it can be awaited, or entered with `async with`."""

    def __init__(self, respond: Callable[[], Awaitable[Any]]) -> None:
        self._respond = respond

    def __await__(self) -> Generator[Any, None, Any]:
        return self._respond().__await__()

    async def __aenter__(self) -> Any:
        self._response = await self
        return self._response

    async def __aexit__(self, *exception: object) -> None:
        self._response.close()


class _Content:
    """The ways to read that aiohttp's `StreamReader` has."""

    def __init__(self, chunks: AsyncIterator[bytes]) -> None:
        self._chunks = chunks
        self._buffer = bytearray()

    async def _fill(self) -> bool:
        async for chunk in self._chunks:
            if chunk:
                self._buffer += chunk
                return True
        return False

    def _take(self, size: int) -> bytes:
        taken = bytes(self._buffer[:size])
        del self._buffer[:size]
        return taken

    async def read(self, n: int = -1) -> bytes:
        while (n < 0 or not self._buffer) and await self._fill():
            pass
        return self._take(len(self._buffer) if n < 0 else n)

    async def readany(self) -> bytes:
        return await self.read(2**20)

    async def readline(self) -> bytes:
        while b"\n" not in self._buffer and await self._fill():
            pass
        return self._take(self._buffer.find(b"\n") + 1 or len(self._buffer))

    def iter_any(self) -> AsyncIterator[bytes]:
        return _until_empty(self.readany)

    def iter_chunked(self, n: int) -> AsyncIterator[bytes]:
        return _until_empty(partial(self.read, n))

    def __aiter__(self) -> AsyncIterator[bytes]:
        return _until_empty(self.readline)


async def _until_empty(read: Callable[[], Awaitable[bytes]]) -> AsyncIterator[bytes]:
    while chunk := await read():
        yield chunk
