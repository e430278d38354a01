"""A place in a run's call tree. It hands out the ids by which a replay finds each step's record.

An id must not depend on timing. The task that owns a scope numbers its calls as it makes them. Any other task's calls
are keyed by what they ask instead: see `branches`.
"""

from __future__ import annotations

import asyncio
import inspect
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, nullcontext
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

from folkmoot import loops
from folkmoot.budget import Account
from folkmoot.errors import Blocked, BudgetExceeded, ConfigError, InputNeeded, ReplayMismatch, RunFailed, StoreError
from folkmoot.events import Caught, Notice, Recorded, RunStarted, Said, step_in, within
from folkmoot.journal import tracing
from folkmoot.journal.faults import dump_error, rebuild_error
from folkmoot.journal.log import BLOCKED
from folkmoot.messages import Message
from folkmoot.run import strays, threads
from folkmoot.run.arguments import Arguments
from folkmoot.run.branches import Ambiguous, Call, Caller, Fits, previous
from folkmoot.run.context import Context, is_context
from folkmoot.run.hooks import ActiveHook
from folkmoot.run.state import Run
from folkmoot.values import fingerprint as fingerprint_of, name_of, plain

__all__ = ["Context", "Scope", "current", "is_context"]

T = TypeVar("T")

_NO_LIMITS = nullcontext()

current: ContextVar[Scope | None] = ContextVar("folkmoot_scope", default=None)


def as_said(step: str, message: Message, turn: int) -> Said:
    """The journal's entry for `message`."""
    data = plain(message.data)
    return Said(step, message.speaker, message.text, turn, data, message.images, documents=message.documents)


def _caller() -> Caller:
    return asyncio.current_task() if loops.running_loop() else threading.current_thread()


class Scope:
    """One step of a run: its id, the budgets and `deps` that hold there, and the calls made within it."""

    def __init__(self, run: Run, step: str = "", parent: Scope | None = None, fingerprint: str = "") -> None:
        self.run = run
        self.journal = run.journal
        self.step = step
        self.parent = parent
        self.accounts: tuple[Account, ...] = parent.accounts if parent else ()
        self.deps: Any = parent.deps if parent else None
        self.depth_left: int | None = parent.depth_left if parent else None
        self.hooks: tuple[ActiveHook, ...] = parent.hooks if parent else ()
        self.has_branched = False  # whether other tasks than its owner have run its calls
        self._fingerprint = fingerprint
        self._caller = _caller()
        self._owner: object = None
        self._position = 0
        self._sync_calls = 0
        self._running: dict[asyncio.Future[Any], asyncio.Task[Any]] = {}  # a child's end, and its task
        self._failures: dict[object, list[tuple[Scope, Exception]]] = {}  # by the child's caller
        self._closed = False

    # Ids

    def at(self, label: str | int) -> str:
        """The id of the step `label` within this one."""
        return step_in(self.step, label)

    def labelled(self, label: str | int) -> Scope:
        """A child whose id the caller knows to be stable, such as a chat's third turn."""
        return Scope(self.run, self.at(label), self)

    def next_step(self, name: str = "", fingerprint: str = "") -> str:
        """Take the next id at once. For a call that the user's own branches may make, use `start`."""
        place = self._place(name, fingerprint)
        return place if isinstance(place, str) else self.run.branches.claim_now(place)

    def child(self, name: str = "", fingerprint: str = "") -> Scope:
        """The scope of `next_step`."""
        return Scope(self.run, self.next_step(name, fingerprint), self, fingerprint)

    def _place(
        self, name: str, fingerprint: str, arguments: Arguments | None = None, fits: Fits | None = None
    ) -> str | Call:
        """The id of the owner's next call, or a branch's call, which has yet to find its own."""
        self._raise_if_out_of_reach(name)
        caller = _caller()
        if self._failures or self.run.refusal:
            self._carry_on(caller)
        if caller is self._owner:
            self._position += 1
            return self.at(self._position - 1)
        return Call(self._key(name, fingerprint), caller, arguments, fits)

    def _key(self, name: str, fingerprint: str) -> str:
        return self.at(f"k{fingerprint_of(name, fingerprint)}")

    def has_records_of(self, name: str, fingerprint: str) -> bool:
        """Whether a branch here made such a call on an earlier attempt."""
        return self.run.branches.has_records(self._key(name, fingerprint))

    # Children

    def start(
        self,
        name: str,
        fingerprint: str,
        body: Callable[[Scope], Awaitable[T]],
        arguments: Arguments | None = None,
        fits: Fits | None = None,
    ) -> Coroutine[Any, Any, T]:
        """Call `body` with the scope of the next child, for the user's code, in whichever task or thread that is.

        Not async itself, so that the child takes its place when it is asked for, whenever it is then scheduled.
        """
        place, caller = self._place(name, fingerprint, arguments, fits), _caller()
        if isinstance(place, Call):
            self.run.branches.line_up(place, arguments)

        async def run_child() -> T:
            step = place if isinstance(place, str) else await self._claim(name, place)
            child = Scope(self.run, step, self, fingerprint)
            child._caller = caller
            return await body(child)

        async def run() -> T:
            return await (run_child() if asyncio.current_task() is self._owner else self._as_branch(run_child()))

        return self.submit(run())

    async def _claim(self, name: str, call: Call) -> str:
        try:
            step = await self.run.branches.claim(call, lambda: self._closed or self.run.refusal is not None)
        except Ambiguous as doubt:
            raise self.run.mismatch(doubt.step, f'the call to "{name}"', str(doubt)) from None
        if step is None:
            raise self.run.refusal or _outlived(name)
        return step

    async def _as_branch(self, work: Coroutine[Any, Any, T]) -> T:
        """Run `work` in a task of its own. A `TaskGroup` cancels its other tasks when one pauses, but not this one."""
        self.has_branched = True
        task = asyncio.create_task(work)
        self._running[task] = task
        task.add_done_callback(self._forget)
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            if not self._halt_seen_by(self._owner):
                task.cancel()
                await asyncio.wait([task])
            raise
        return task.result()

    def _forget(self, task: asyncio.Task[Any]) -> None:
        del self._running[task]
        if not task.cancelled():
            task.exception()  # it is among the failures, even if nobody awaits it now

    def submit(self, work: Coroutine[Any, Any, T]) -> Coroutine[Any, Any, T]:
        """Make `work` awaitable from any event loop. It runs on the journal's."""

        async def hop() -> T:
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self.journal.loop))

        return work if loops.running_loop() is self.journal.loop else hop()

    # Running

    async def enter(
        self, body: Callable[[Scope], Awaitable[T]], limits: AbstractAsyncContextManager[None] = _NO_LIMITS
    ) -> T:
        """Run `body` as this step, within `limits`. Whatever it starts joins the run, and ends before this returns."""
        task, parent = asyncio.current_task(), self.parent
        assert task
        self._owner = task
        token, branch, ended = current.set(self), previous.set(None), self.journal.loop.create_future()
        if parent:
            parent._running[ended] = task
        try:
            with tracing.probes.within(self.journal, self.step):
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
        self._raise_as_recorded()
        try:
            try:
                value = await body(self)
            except SystemExit as leaving:  # from code that is called in place, such as a validator
                raise loops.Exited.of(leaving) from leaving
        except Exception:
            self._closed = True
            if self._running:  # calls in flight are paid for, so let them finish
                await asyncio.wait(self._running)
            self._raise_if_halted(self._owner)
            raise
        finally:
            self._closed = True
            for task in set(self._running.values()):
                task.cancel()
            if self._running:
                await asyncio.wait(self._running)
        if self._failures or (self.run.refusal and not self.step):
            self._carry_on(self._owner)
        return value

    def _raise_as_recorded(self) -> None:
        """If this step failed and its caller carried on, fail in the same way."""
        caught = self.journal.find(Caught, self.step)
        if not (caught and caught.error):
            return
        if caught.fingerprint != self._fingerprint:
            raise self.run.mismatch(self.step, "a call that failed")
        if error := rebuild_error(caught.error):  # or else let the step raise it again
            raise error

    def _failures_seen_by(self, caller: object) -> list[tuple[Scope, Exception]]:
        groups = self._failures.values() if caller is self._owner else [self._failures.get(caller, [])]
        return [failure for group in groups for failure in group]

    def _halt_seen_by(self, caller: object) -> Exception | None:
        """Code can catch a failure, but not a refusal, block or pause, or the end of a budget that was set above it."""
        if self.run.refusal:
            return self.run.refusal
        for child, error in self._failures_seen_by(caller):
            is_outer_budget = isinstance(error, BudgetExceeded) and not within(error.step, child.step)
            if is_outer_budget or isinstance(error, InputNeeded | StoreError | ReplayMismatch | Blocked):
                return error
        return None

    def halt(self, error: Exception) -> Exception:
        """End this step with a pause or a budget stop, though its code may swallow it. Return it to be raised."""
        self._failures.setdefault(None, []).append((self.labelled("halt"), error))
        return error

    @property
    def is_closed(self) -> bool:
        """Whether its body has ended."""
        return self._closed

    def raise_if_over(self, name: str) -> None:
        """Refuse to start `name` if this step has ended, or if any of its branches has met what halts it."""
        self._raise_if_out_of_reach(name)
        self._raise_if_halted(self._owner)

    def _raise_if_out_of_reach(self, name: str) -> None:
        if self._closed:
            raise _outlived(name)
        if os.getpid() != self.run.pid:
            raise ConfigError(
                f'"{name}" was started in a child process of a run, whose budget and journal can\'t reach there. '
                "Run it in the parent: await it, or in a thread with contextvars.copy_context().run."
            )

    def _raise_if_halted(self, caller: object) -> None:
        if halt := self._halt_seen_by(caller):
            raise halt

    def _carry_on(self, caller: object) -> None:
        """The caller goes on, so it has caught its children's failures. A replay must meet the same ones."""
        self._raise_if_halted(caller)
        for child, error in self._failures_seen_by(caller):
            self._failures.pop(child._caller, None)
            self.run.caught[child.step] = error
            earlier = self.journal.find(Caught, child.step)
            if not (earlier and earlier.error):
                self.journal.add(Caught(child.step, child._fingerprint, dump_error(error, self.journal.redact)))

    def forget_failures(self) -> None:
        """The step has an ending of its own, whatever became of its children."""
        self._failures.clear()

    def raise_if_stopped(self) -> None:
        """Call this before anything is paid for or done: a parallel branch may have been refused or blocked."""
        self.run.raise_if_refused()
        for hook in self.hooks:
            if blocked := self.journal.find(Recorded, step_in(hook.step, BLOCKED)):
                raise Blocked(blocked.value)

    # The user's functions

    async def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call a user's function as this scope's owner. A sync one runs in a thread, so it can't block the loop."""
        with strays.watching(self._note_stray) if self.accounts else nullcontext():
            try:
                if inspect.iscoroutinefunction(function):
                    return await self._await_as_owner(partial(function, *args, **kwargs))
                return await self._call_in_thread(partial(function, *args, **kwargs))
            except (AttributeError, TypeError) as error:
                took_context = any(isinstance(given, Context) for given in (*args, *kwargs.values()))
                if took_context and self.deps is None and "'NoneType'" in str(error):
                    advice = "Give it deps= from Python, or through a server's Caller."
                    self.notice("no-deps", f"{name_of(function)} failed on None, and this run has no deps. {advice}")
                raise

    def _note_stray(self, text: str) -> None:
        self.journal.loop.call_soon_threadsafe(self.notice, "outside-run", text)

    async def _call_in_thread(self, function: Callable[[], Any]) -> Any:
        task, key = self._owner, self._next_thread_key()
        self._sync_calls += 1

        def in_thread() -> Any:
            self._owner = threading.current_thread()
            try:
                return loops.contained(function)
            finally:
                self._owner = task

        thread = threads.adopt(key) if await threads.has_outcome(key) else loops.start_thread(in_thread)
        try:
            value = await asyncio.wrap_future(thread)
        except asyncio.CancelledError:
            threads.leave(key, thread)
            raise
        return await self._await_as_owner(lambda: value) if inspect.isawaitable(value) else value

    async def _await_as_owner(self, work: Callable[[], Awaitable[T]]) -> T:
        owner = self._owner

        def start() -> Awaitable[T]:
            self._owner = asyncio.current_task()
            return work()

        def close() -> None:
            self._closed = True  # code that swallows the cancel can start nothing more

        try:
            return await loops.await_contained(start, close)
        finally:
            self._owner = owner

    async def has_left_outcome(self) -> bool:
        """Wait for any sync call that an earlier attempt left running here. If true, `call` gives its outcome."""
        return await threads.has_outcome(self._next_thread_key())

    @property
    def has_left_a_thread(self) -> bool:
        """Whether its sync call goes on, though it was cancelled."""
        return threads.is_left(self._next_thread_key(-1))

    def _next_thread_key(self, offset: int = 0) -> str:
        info = self.journal.info
        return f"{info.id} {info.created} {self.step} {self._sync_calls + offset}"

    def context(self) -> Context[Any]:
        """What a function gets for its `Context` parameter at this step."""
        info = self.journal.info
        key = fingerprint_of(info.id, info.created) + fingerprint_of(info.id, info.created, self.step)
        return Context(self.deps, info.id, key)

    def require_deps(self, needed_by: str) -> None:
        """Refuse to go on without `deps`, if the run began with some."""
        started = self.journal.find(RunStarted, "")
        if self.deps is None and started and started.has_deps:
            raise self.run.refuse(
                ConfigError(
                    f'The run "{self.journal.info.id}" began with deps, which are never stored, and "{needed_by}" '
                    "takes a Context. Resume it with deps=."
                )
            )

    # Records

    async def recorded(self, name: str, fingerprint: str, compute: Callable[[Scope], Awaitable[Any]]) -> Any:
        """Run `compute` as this step, once: a replay gets the JSON value that it returned."""
        if earlier := self.journal.find(Recorded, self.step):
            if (earlier.name, earlier.fingerprint) != (name, fingerprint):
                raise self.run.mismatch(self.step, f'the input of "{name}"')
            return earlier.value
        self.raise_if_stopped()
        await self.journal.commit()
        value = await self.enter(compute)
        await self.journal.commit(Recorded(self.step, name, fingerprint, value))
        return value

    def say(self, label: str | int, message: Message, turn: int = 0) -> None:
        """Put `message` in the transcript, as the step `label`."""
        self.journal.add_once(as_said(self.at(label), message, turn))

    def notice(self, code: str, text: str) -> None:
        """Tell the user something, once for each `code` at this step."""
        self.journal.add_once(Notice(self.at(code), code, text))


def _outlived(name: str) -> RunFailed:
    return RunFailed(
        f'"{name}" was started by a task that outlived the step which made it. Await that task within the '
        "step or, for a run of its own, create the task with context=contextvars.Context()."
    )
