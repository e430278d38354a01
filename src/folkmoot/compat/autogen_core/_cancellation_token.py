"""A token that cancels the futures linked to it. It never interrupts a handler."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

T = TypeVar("T")


class CancellationToken:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._cancelled = False
        self._callbacks: dict[object, Callable[[], object]] = {}

    def cancel(self) -> None:
        with self._lock:
            self._cancelled, callbacks, self._callbacks = True, self._callbacks, {}
        for callback in list(callbacks.values()):
            callback()

    def is_cancelled(self) -> bool:
        return self._cancelled

    def add_callback(self, callback: Callable[[], object]) -> None:
        self._add(object(), callback)

    def link_future(self, future: asyncio.Future[Any]) -> asyncio.Future[Any]:
        self._add(future, future.cancel)
        future.add_done_callback(lambda _: self._callbacks.pop(future, None))  # one token may serve a whole program
        return future

    def _add(self, key: object, callback: Callable[[], object]) -> None:
        with self._lock:
            if not self._cancelled:
                self._callbacks[key] = callback
                return
        callback()


def linked(work: Awaitable[T], token: CancellationToken | None) -> asyncio.Future[T]:
    future = asyncio.ensure_future(work)
    return token.link_future(future) if token else future
