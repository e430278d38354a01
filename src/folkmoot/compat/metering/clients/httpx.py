"""The hook for `httpx` and `httpx2`, which have one interface: OpenAI's, Anthropic's, Ollama's and Google's SDKs."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, closing
from functools import wraps
from typing import Any

from folkmoot.compat.metering.calls import metered_scope, submit
from folkmoot.compat.metering.exchange import AsyncExchange, SyncExchange
from folkmoot.compat.metering.request import may_be_paid, read_request
from folkmoot.compat.metering.response import Head, Incoming


def install(httpx: Any) -> None:
    """Wrap `send`, which every request of both clients goes through."""
    send, send_async = httpx.Client.send, httpx.AsyncClient.send

    class Body(httpx.SyncByteStream):  # type: ignore[misc]
        def __init__(self, exchange: SyncExchange) -> None:
            self._exchange = exchange

        def __iter__(self) -> Iterator[bytes]:
            return self._exchange.chunks()

        def close(self) -> None:
            self._exchange.close()

    class AsyncBody(httpx.AsyncByteStream):  # type: ignore[misc]
        def __init__(self, exchange: AsyncExchange) -> None:
            self._exchange = exchange

        def __aiter__(self) -> AsyncIterator[bytes]:
            return self._exchange.chunks()

        async def aclose(self) -> None:
            self._exchange.close()

    def with_content(request: Any, content: bytes) -> Any:
        if content is request.content:
            return request
        body = httpx.ByteStream(content)  # given as `content`, it would have every header worked out again
        edited = httpx.Request("POST", request.url, headers=request.headers, stream=body, extensions=request.extensions)
        edited.headers["content-length"] = str(len(edited.read()))
        if "transfer-encoding" in edited.headers:
            del edited.headers["transfer-encoding"]
        return edited

    def response_to(request: Any, head: Head, body: Body | AsyncBody) -> Any:
        response = httpx.Response(head.status, headers=head.headers, stream=body, request=request)
        response.elapsed = head.elapsed
        return response

    @wraps(send)
    def metered_send(client: Any, request: Any, *, stream: bool = False, **options: Any) -> Any:
        scope = may_be_paid(request.method, request.url.path) and metered_scope()
        asked = scope and read_request(str(request.url), request.headers, request.read())
        if not (scope and asked):
            return send(client, request, stream=stream, **options)

        def transfer(content: bytes, incoming: Incoming) -> None:
            with closing(send(client, with_content(request, content), stream=True, **options)) as real:
                incoming.begin(real.status_code, real.headers.multi_items())
                for chunk in real.iter_bytes():
                    incoming.feed(chunk)

        exchange = SyncExchange(asked, transfer)
        submit(scope, exchange)
        response = response_to(request, exchange.head(), Body(exchange))
        if not stream:
            response.read()
        return response

    @wraps(send_async)
    async def metered_send_async(client: Any, request: Any, *, stream: bool = False, **options: Any) -> Any:
        scope = may_be_paid(request.method, request.url.path) and metered_scope()
        asked = scope and read_request(str(request.url), request.headers, await request.aread())
        if not (scope and asked):
            return await send_async(client, request, stream=stream, **options)

        async def transfer(content: bytes, incoming: Incoming) -> None:
            real = await send_async(client, with_content(request, content), stream=True, **options)
            async with aclosing(real):
                incoming.begin(real.status_code, real.headers.multi_items())
                async for chunk in real.aiter_bytes():
                    incoming.feed(chunk)

        exchange = AsyncExchange(asked, transfer)
        submit(scope, exchange)
        response = response_to(request, await exchange.head(), AsyncBody(exchange))
        if not stream:
            await response.aread()
        return response

    httpx.Client.send, httpx.AsyncClient.send = metered_send, metered_send_async
