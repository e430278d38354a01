"""The hook for `requests`: Azure's sync client, and Google's on Vertex AI with a client certificate."""

from __future__ import annotations

import io
from functools import wraps
from typing import Any
from urllib.parse import urlsplit

from folkmoot.compat.metering.calls import metered_scope, submit
from folkmoot.compat.metering.exchange import SyncExchange
from folkmoot.compat.metering.request import may_be_paid, read_request
from folkmoot.compat.metering.response import Incoming


def install(adapters: Any) -> None:
    """Wrap `HTTPAdapter.send`, which every session's request ends in."""
    from urllib3 import HTTPResponse

    send = adapters.HTTPAdapter.send

    @wraps(send)
    def metered_send(adapter: Any, request: Any, stream: bool = False, *args: Any, **options: Any) -> Any:
        content = request.body.encode() if isinstance(request.body, str) else request.body
        is_candidate = isinstance(content, bytes) and may_be_paid(request.method, urlsplit(request.url).path)
        scope = is_candidate and metered_scope()
        asked = scope and read_request(request.url, request.headers, content)
        if not (scope and asked):
            return send(adapter, request, stream, *args, **options)

        def transfer(content: bytes, incoming: Incoming) -> None:
            edited = request.copy()
            edited.prepare_body(content, None)
            with send(adapter, edited, True, *args, **options) as real:
                incoming.begin(real.status_code, real.headers.items())
                for chunk in real.iter_content(None):
                    incoming.feed(chunk)

        exchange = SyncExchange(asked, transfer)
        submit(scope, exchange)
        head = exchange.head()
        raw = HTTPResponse(_Body(exchange), dict(head.headers), head.status, preload_content=False)
        return adapter.build_response(request, raw)

    adapters.HTTPAdapter.send = metered_send


class _Body(io.RawIOBase):
    def __init__(self, exchange: SyncExchange) -> None:
        self._exchange = exchange
        self._chunks = filter(None, exchange.chunks())
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size

    def close(self) -> None:
        self._exchange.close()
        super().close()
