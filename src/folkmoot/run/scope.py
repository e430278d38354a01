"""A place in a run's call tree. It hands out the ids by which a replay finds each step's record.

An id must not depend on timing. The task that owns a scope numbers its calls as it makes them. Any other task's calls
are keyed by what they ask instead: see `branches`.
"""

from __future__ import annotations

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import UnionType
from typing import Annotated, Any, Generic, TypeVar, Union, get_args, get_origin

from folkmoot import loops
from folkmoot.budget import Account
from folkmoot.errors import BudgetExceeded, InputNeeded, ReplayMismatch, RunFailed, StoreError
from folkmoot.events import Caught, Notice, Recorded, Said, within
from folkmoot.journal import tracing
from folkmoot.journal.faults import dump_error, rebuild_error
from folkmoot.messages import Message
from folkmoot.run.branches import previous
from folkmoot.run.state import Run
from folkmoot.values import fingerprint, plain

T = TypeVar("T")

_NO_LIMITS = nullcontext()

current: ContextVar[Scope | None] = ContextVar("folkmoot_scope", default=None)


@dataclass(frozen=True, slots=True)
class Context(Generic[T]):
    """What a tool or step gets for a parameter of this type. The model never sees it, and it is never stored.

    `idempotency_key` is the same each time that this call is entered, so a service can refuse to act on it twice.
    """

    deps: T = field(repr=False)
    run_id: str
    idempotency_key: str


def is_context(annotation: Any) -> bool:
    origin = get_origin(annotation)
    if origin in (Annotated, Union, UnionType):  # were `Context | None` missed, a model could fill it in
        return any(map(is_context, get_args(annotation)))
    return (origin or annotation) is Context


def _caller() -> object:
    return asyncio.current_task() if loops.running_loop() else threading.current_thread()


class Scope:
    def __init__(self, run: Run, step: str = "", parent: Scope | None = None, fingerprint: str = "") -> None:
        self.run = run
        self.journal = run.journal
        self.step = step
        self.accounts: tuple[Account, ...] = parent.accounts if parent else ()
        self.deps: Any = parent.deps if parent else None
        self.depth_left: int | None = parent.depth_left if parent else None
        self._parent = parent
        self._fingerprint = fingerprint
        self._caller = _caller()
        self._owner: object = None
        self._position = 0
        self._running: dict[asyncio.Future[None], asyncio.Task[Any]] = {}  # a child's end, and its task
        self._failures: dict[object, list[tuple[Scope, Exception]]] = {}  # by the child's caller
        self._closed = False

    def at(self, label: str | int) -> str:
        return f"{self.step}.{label}" if self.step else str(label)

    def next_step(self, name: str = "", mark: str = "") -> str:
        """Take the next id. Call it when the work is asked for, not when it is scheduled."""
        if self._closed:
            raise RunFailed(
                f'"{name}" was started by a task that outlived the step which made it. Await that task within the '
                "step or, for a run of its own, create the task with context=contextvars.Context()."
            )
        caller = _caller()
        if self._failures:
            self._carry_on(caller)
        if caller is self._owner:
            self._position += 1
            return self.at(self._position - 1)
        return self.run.branches.claim(self.at(f"k{fingerprint(name, mark)}"))

    def child(self, name: str = "", mark: str = "") -> Scope:
        return Scope(self.run, self.next_step(name, mark), self, mark)

    def labelled(self, label: str | int) -> Scope:
        """A child whose id the caller knows to be stable, such as a chat's third turn."""
        return Scope(self.run, self.at(label), self)

    async def enter(
        self, body: Callable[[Scope], Awaitable[T]], limits: AbstractAsyncContextManager[None] = _NO_LIMITS
    ) -> T:
        """Run `body` as this step, within `limits`. Whatever it starts joins the run, and ends before this returns."""
        task, parent = asyncio.current_task(), self._parent
        assert task
        self._owner = task
        token, branch, ended = current.set(self), previous.set(""), self.journal.loop.create_future()
        if parent:
            parent._running[ended] = task
        try:
            with tracing.hooks.within(self.journal, self.step):
                async with limits:
                    return await self._run(body)
        except Exception as error:
            if parent:
                parent._failures.setdefault(self._caller, []).append((self, error))
            raise
        finally:
            current.reset(token)
            previous.reset(branch)
            ended.set_result(None)
            if parent:
                del parent._running[ended]

    async def _run(self, body: Callable[[Scope], Awaitable[T]]) -> T:
        if (caught := self.journal.find(Caught, self.step)) and caught.error:
            if caught.fingerprint != self._fingerprint:
                raise self.run.mismatch(self.step, "a call that failed")
            if error := rebuild_error(caught.error):  # or else let the step raise it again
                raise error
        try:
            value = await body(self)
        except Exception:
            self._closed = True
            if self._running:  # calls in flight are paid for, so let them finish
                await asyncio.wait(self._running)
            self._raise_if_halted(self._owner)
            raise
        finally:
            self._closed = True
            for task in self._running.values():
                task.cancel()
            if self._running:
                await asyncio.wait(self._running)
        self._carry_on(self._owner)
        return value

    def _failures_seen_by(self, caller: object) -> list[tuple[Scope, Exception]]:
        groups = self._failures.values() if caller is self._owner else [self._failures.get(caller, [])]
        return [failure for group in groups for failure in group]

    def _raise_if_halted(self, caller: object) -> None:
        """Code can catch a failure, but not a pause or the end of a budget that was set above it."""
        for child, error in self._failures_seen_by(caller):
            if isinstance(error, InputNeeded | StoreError | ReplayMismatch) or (
                isinstance(error, BudgetExceeded) and not within(error.step, child.step)
            ):
                raise error

    def _carry_on(self, caller: object) -> None:
        """The caller goes on, so it has caught its children's failures. A replay must meet the same ones."""
        self._raise_if_halted(caller)
        for child, error in self._failures_seen_by(caller):
            self._failures.pop(child._caller, None)
            self.run.caught[child.step] = error
            if not ((earlier := self.journal.find(Caught, child.step)) and earlier.error):
                self.journal.add(Caught(child.step, child._fingerprint, dump_error(error, self.journal.redact)))

    def submit(self, work: Coroutine[Any, Any, T]) -> Coroutine[Any, Any, T]:
        """Make `work` awaitable from any event loop. It runs on the journal's."""

        async def hop() -> T:
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self.journal.loop))

        return work if loops.running_loop() is self.journal.loop else hop()

    async def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call a user's function as this scope's owner. A sync one runs in a thread, so it can't block the loop."""
        if inspect.iscoroutinefunction(function):
            return await function(*args, **kwargs)
        task = self._owner

        def in_thread() -> Any:
            self._owner = threading.current_thread()
            try:
                return function(*args, **kwargs)
            finally:
                self._owner = task

        return await loops.call(in_thread)

    async def recorded(self, name: str, mark: str, compute: Callable[[Scope], Awaitable[Any]]) -> Any:
        """Run `compute` as this step, once: a replay gets the JSON value that it returned."""
        if earlier := self.journal.find(Recorded, self.step):
            if (earlier.name, earlier.fingerprint) != (name, mark):
                raise self.run.mismatch(self.step, f'the input of "{name}"')
            return earlier.value
        await self.journal.commit()
        value = await self.enter(compute)
        await self.journal.commit(Recorded(self.step, name, mark, value))
        return value

    def say(self, label: str | int, message: Message, turn: int = 0) -> None:
        self.journal.add_once(
            Said(self.at(label), message.speaker, message.text, turn, plain(message.data), message.images)
        )

    def notice(self, code: str, text: str) -> None:
        self.journal.add_once(Notice(self.at(code), code, text))

    def context(self) -> Context[Any]:
        info = self.journal.info
        key = fingerprint(info.id, info.created) + fingerprint(info.id, info.created, self.step)
        return Context(self.deps, info.id, key)
