"""Event loops and threads: sharing a client within a loop, and crossing between sync and async code."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Hashable, Iterable
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")

_shared: dict[asyncio.AbstractEventLoop, dict[Hashable, tuple[Any, AsyncGenerator[None, None]]]] = {}


async def per_loop(key: Hashable, make: Callable[[], T], close: Callable[[T], Awaitable[object]] | None = None) -> T:
    """The running loop's one object for `key`, such as an SDK client. It is closed when the loop shuts down."""
    loop = asyncio.get_running_loop()
    objects = _shared.setdefault(loop, {})
    if key not in objects:
        made = make()

        # A loop has no exit hook, but it does finalise the async generators that are still suspended.
        async def keep_open() -> AsyncGenerator[None, None]:
            try:
                yield
            finally:
                _shared.pop(loop, None)
                if close:
                    await close(made)

        objects[key] = made, (keeper := keep_open())
        await anext(keeper)
    found: T = objects[key][0]
    return found


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def start_thread(work: Callable[[], T]) -> Future[T]:
    """Run `work` with the caller's context variables.

    A daemon thread of its own rather than a pool's: Ctrl-C need not wait for it, and nested work can't starve.
    """
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except StopIteration as error:  # an asyncio future refuses this one, and its waiter would hang
            future.set_exception(RuntimeError(repr(error)))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return future


async def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's function, sync or async, without blocking the loop."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    value = await asyncio.wrap_future(start_thread(partial(function, *args, **kwargs)))
    return await value if inspect.isawaitable(value) else value


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` from sync code, even where a loop is already running, as in a notebook."""
    if running_loop() is None:
        return asyncio.run(work)
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)

    def run() -> T:
        with asyncio.Runner(loop_factory=lambda: loop):
            return loop.run_until_complete(task)

    future = start_thread(run)
    try:
        return future.result()
    except KeyboardInterrupt:
        loop.call_soon_threadsafe(task.cancel)
        future.exception()  # let the run record that it was cancelled
        raise


async def gather_all(work: Iterable[Awaitable[T]]) -> list[T]:
    """Like `asyncio.gather`, but a failure waits for its siblings, so that what they paid for is recorded."""
    pending = list(work)
    if len(pending) == 1:
        return [await pending[0]]
    tasks = [asyncio.ensure_future(one) for one in pending]
    await asyncio.gather(*tasks, return_exceptions=True)
    return [task.result() for task in tasks]
