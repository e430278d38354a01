"""Event loops and threads: sharing a client within a loop, and crossing between sync and async code."""

import asyncio
import atexit
import contextvars
import inspect
import os
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Hashable, Iterable
from concurrent.futures import CancelledError, Future
from functools import partial
from typing import Any, TypeVar

from folkmoot.tracebacks import ShortTraceback

T = TypeVar("T")

CLEAN_UP_SECONDS = 5.0  # that the user's code has, once it is cancelled, before it is cancelled again
_OWN_CANCEL = "Something that it was waiting for was cancelled."

_shared: dict[asyncio.AbstractEventLoop, dict[Hashable, tuple[Any, AsyncGenerator[None, None]]]] = {}
_containing_on = contextvars.ContextVar[asyncio.AbstractEventLoop | None]("folkmoot_containing_on", default=None)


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


class Exited(Exception):
    """The user's code raised `SystemExit`, which would have taken the event loop, and every other run, with it."""

    @classmethod
    def of(cls, leaving: SystemExit) -> "Exited":
        """The ordinary error that stands for it."""
        return cls(f"It called sys.exit({leaving.code!r}).")


def contained(work: Callable[[], T]) -> T:
    """Call the user's sync code. Nothing that it raises may end the process, or pass for a cancel of the run."""
    try:
        return work()
    except SystemExit as leaving:
        raise Exited.of(leaving) from leaving
    except (asyncio.CancelledError, CancelledError) as error:
        raise RuntimeError(_OWN_CANCEL) from error


def raise_if_own(cancel: asyncio.CancelledError) -> None:
    """For the user's async code that runs in our task: a cancel that this task was never sent is an ordinary error."""
    task = asyncio.current_task()
    if task and not task.cancelling():
        raise RuntimeError(_OWN_CANCEL) from cancel


async def without_exit(work: Callable[[], Awaitable[T]]) -> T:
    """Await the user's code. A `SystemExit` becomes `Exited`, also in a task that it starts, as `gather` does.

    Out of such a task it would stop the event loop before anyone could catch it. Only a task factory can prevent that,
    so the loop is given one, unless it has its own. Ours leaves all other tasks as they are.
    """
    loop = asyncio.get_running_loop()
    if loop.get_task_factory() is None:
        loop.set_task_factory(_new_task)
    token = _containing_on.set(loop)
    try:
        return await work()
    except SystemExit as leaving:
        raise Exited.of(leaving) from leaving
    finally:
        _containing_on.reset(token)


def _new_task(loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> asyncio.Task[Any]:
    if _containing_on.get() is not loop or not inspect.iscoroutine(work):
        return asyncio.Task(work, loop=loop, **options)

    async def contain() -> Any:
        try:
            return await work
        except SystemExit as leaving:
            raise Exited.of(leaving) from leaving

    task = asyncio.Task(contain(), loop=loop, **options)
    task.add_done_callback(lambda _: work.close())  # or if it was cancelled before it began, it would warn
    return task


async def await_contained(work: Callable[[], Awaitable[T]], on_cancel: Callable[[], None] = lambda: None) -> T:
    """`contained`, for async code. It gets a task of its own, so that it can't swallow a cancel either."""
    task = asyncio.create_task(without_exit(work))
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        on_cancel()
        while task.cancel():  # again and again, for code that catches it and carries on
            await asyncio.wait([task], timeout=CLEAN_UP_SECONDS)
        if not task.cancelled():
            task.exception()  # whatever it made of the cancel is of no use now
        raise
    try:
        return task.result()
    except asyncio.CancelledError as error:
        raise RuntimeError(_OWN_CANCEL) from error


async def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's function, sync or async, without blocking the loop."""
    work = partial(function, *args, **kwargs)
    if inspect.iscoroutinefunction(function):
        return await await_contained(work)
    value = await asyncio.wrap_future(start_thread(partial(contained, work)))
    return await await_contained(lambda: value) if inspect.isawaitable(value) else value


async def to_its_end(work: Awaitable[T]) -> T:
    """Await `work` to its end, and only then raise any cancel that came meanwhile.

    `asyncio.shield` won't do: it doesn't wait, and anyio, which FastAPI runs on, cancels a task at every `await`.
    """
    task, cancel = asyncio.ensure_future(work), None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancel = error
    if cancel:
        raise cancel from None if task.cancelled() else task.exception()
    return task.result()


class _IdleLoops:
    """The loops that `run_blocking` has finished with.

    A client that a tool keeps, such as an `httpx.AsyncClient`, works only on the loop where it first connected. So a
    loop stays open for the next call: for the same thread's if it makes one, and otherwise for anyone's.
    """

    MOST = 8

    def __init__(self) -> None:
        self._runners: list[asyncio.Runner] = []
        self._inherited: list[asyncio.Runner] = []
        self._last = threading.local()
        self._lock = threading.Lock()

    def take(self) -> asyncio.Runner:
        with self._lock:
            runner: asyncio.Runner | None = getattr(self._last, "runner", None)
            if runner is None or runner not in self._runners:
                runner = self._runners[-1] if self._runners else None
            if runner:
                self._runners.remove(runner)
        return runner or asyncio.Runner(loop_factory=asyncio.new_event_loop)

    def give_back(self, runner: asyncio.Runner) -> None:
        with self._lock:
            self._last.runner = runner
            self._runners.append(runner)
            surplus = self._runners.pop(0) if len(self._runners) > self.MOST else None
        if surplus:
            start_thread(partial(_close, surplus)).result()  # this thread may be running a loop of its own

    def close(self) -> None:
        while self._runners:
            _close(self._runners.pop())

    def forget(self) -> None:
        """After a fork. The loops are the parent's, and closing them here would unhook its sockets."""
        self._inherited += self._runners
        self._runners, self._lock = [], threading.Lock()


def _close(runner: asyncio.Runner) -> None:
    # Not `runner.close`, which waits for any thread that is stuck in `to_thread`.
    loop = runner.get_loop()
    loop.run_until_complete(loop.shutdown_asyncgens())
    loop.close()


_idle = _IdleLoops()
atexit.register(_idle.close)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.forget)


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` from sync code, even where a loop is already running, as in a notebook."""
    with ShortTraceback():
        return _run_on_an_idle_loop(work)


def _run_on_an_idle_loop(work: Coroutine[Any, Any, T]) -> T:
    runner = _idle.take()
    loop = runner.get_loop()

    def run() -> T:
        try:
            return runner.run(work, context=contextvars.copy_context())
        finally:
            loop.run_until_complete(_cancel_other_tasks())

    try:
        if running_loop() is None:
            return run()
        future = start_thread(run)
        try:
            return future.result()
        except KeyboardInterrupt:
            loop.call_soon_threadsafe(_cancel_task_of, work)
            future.exception()  # let the run record that it was cancelled
            raise
    finally:
        if not loop.is_running():  # a second Ctrl-C may have left it to its thread
            _idle.give_back(runner)


def _cancel_task_of(work: Coroutine[Any, Any, Any]) -> None:
    for task in asyncio.all_tasks():
        if task.get_coro() is work:
            task.cancel()


async def _cancel_other_tasks() -> None:
    """End what was left running, as `asyncio.run` does, or it would go on in the middle of the loop's next call."""
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel()
    await asyncio.gather(*others, return_exceptions=True)


async def gather_all(work: Iterable[Awaitable[T]]) -> list[T]:
    """Like `asyncio.gather`, but a failure waits for its siblings, so that what they paid for is recorded.

    That goes for `SystemExit` too, which would stop the event loop if it got out of a task.
    """
    pending = list(work)
    if len(pending) == 1:
        return [await pending[0]]
    tasks = [asyncio.ensure_future(_with_exit_held(one) if inspect.iscoroutine(one) else one) for one in pending]
    try:
        await asyncio.gather(*tasks, return_exceptions=True)
    except asyncio.CancelledError:
        for one in filter(inspect.iscoroutine, pending):
            one.close()  # or one whose task had yet to begin would warn that it was never awaited
        raise
    try:
        return [task.result() for task in tasks]
    except _HeldExit as held:
        raise held.args[0] from None


class _HeldExit(Exception):
    pass


async def _with_exit_held(work: Awaitable[T]) -> T:
    try:
        return await work
    except SystemExit as leaving:
        raise _HeldExit(leaving) from None
