"""Starting async work from any thread, and the event loop that does it for a program that has none."""

from __future__ import annotations

import asyncio
import atexit
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")

_loop: asyncio.AbstractEventLoop | None = None
_starting = threading.Lock()


def start_on(loop: asyncio.AbstractEventLoop, make: Callable[[], Awaitable[T]]) -> Future[T]:
    """Like `run_coroutine_threadsafe`, but the coroutine is made on the loop too."""
    future = Future[T]()

    def finish(task: asyncio.Future[T]) -> None:
        if task.cancelled():
            future.cancel()
        else:
            settle(future, None if task.exception() else task.result(), task.exception())

    def start() -> None:
        if future.cancelled():
            return
        try:
            task = asyncio.ensure_future(make())
        except Exception as error:
            settle(future, error=error)
            return
        task.add_done_callback(finish)
        future.add_done_callback(lambda _: future.cancelled() and loop.call_soon_threadsafe(task.cancel))

    loop.call_soon_threadsafe(start)
    return future


def settle(future: Future[Any], value: Any = None, error: BaseException | None = None) -> None:
    with suppress(InvalidStateError):  # it was settled or cancelled first
        future.set_exception(error) if error else future.set_result(value)


def own_loop() -> asyncio.AbstractEventLoop:
    """One loop on a thread of its own. It lasts, so that calls share their connections."""
    global _loop
    with _starting:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            threading.Thread(target=_loop.run_forever, name="folkmoot", daemon=True).start()
        return _loop


@atexit.register
def _close_connections() -> None:
    if _loop:
        with suppress(TimeoutError):
            asyncio.run_coroutine_threadsafe(_loop.shutdown_asyncgens(), _loop).result(5)


def _forget_the_loop() -> None:
    """A forked child doesn't have its thread."""
    global _loop
    _loop = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_the_loop)
