"""How AutoGen code, on any thread or event loop, reaches the run that it is part of.

That run is the caller's own (as inside a `@step`), or else the launcher's. With neither, each model call is a small
run in memory and nothing else is recorded. A program's threads and tasks keep no fixed order, so every step is known
by what it asks and how often that was asked before, never by its position.
"""

from __future__ import annotations

import asyncio
import os
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from itertools import count
from typing import Any, Protocol, TypeVar
from weakref import WeakKeyDictionary

from folkmoot.compat.bridge import own_loop, settle, start_on
from folkmoot.errors import ConfigError, FolkmootError, ModelError
from folkmoot.events import CallStarted, Event, Token, ToolEnded
from folkmoot.gates.model import Called, call_model, is_answered
from folkmoot.gates.tool import Effect, call_tool, count_tool_calls
from folkmoot.loops import running_loop
from folkmoot.messages import Message, encodable
from folkmoot.models import Model
from folkmoot.models.checks import check_model
from folkmoot.models.prompt import Prompt
from folkmoot.result import Result
from folkmoot.run.job import Job
from folkmoot.run.launch import launch
from folkmoot.run.options import Options
from folkmoot.run.scope import Scope, current
from folkmoot.values import fingerprint

T = TypeVar("T")

# What ends or pauses the run. Code that turns exceptions into replies or log lines must let these through.
STOPS = (FolkmootError, CancelledError)
WANTS_A_PERSON = "An agent was waiting for human input."  # the note on an EOFError that only pauses the run


class Wait(Protocol):
    """How a caller waits for the run's loop: `asyncio.wrap_future`, or `block` in code that has no loop."""

    def __call__(self, future: Future[T], /) -> Awaitable[T]: ...


async def block(future: Future[T]) -> T:
    if (scope := current_scope()) and running_loop() is scope.journal.loop:
        future.cancel()
        raise ConfigError("A sync AutoGen call would block the run that it is part of. Await its a_ twin here.")
    try:
        return future.result()
    except KeyboardInterrupt:
        future.cancel()
        raise


async def ask(
    agent: str,
    models: Sequence[Model],
    prompt: Prompt,
    on_text: Callable[[str], object] | None = None,
    wait: Wait = asyncio.wrap_future,
) -> Called:
    """The reply of the first of `models` that gives one. `on_text` hears it as it streams, on the run's thread."""

    def hear(event: Event) -> None:
        if on_text and isinstance(event, Token):
            on_text(event.text)

    async def call(scope: Scope) -> Called:
        journal, step, listener = scope.journal, scope.step, (scope.step, hear)
        for model in models:  # on a replay too, so that the keys are kept out of what later code prints
            journal.hide(check_model(model, needs_price=any("usd" in account.limits for account in scope.accounts)))
        if is_answered(scope, step) and (made := journal.find(CallStarted, step)):
            answered = next((model for model in models if model.name == made.model), models[0])
            return await call_model(scope, step, agent, answered, prompt)
        journal.listeners += [listener] if on_text else []
        try:
            for model in models[:-1]:
                with suppress(ModelError):
                    return await call_model(scope, step, agent, model, prompt)
            return await call_model(scope, step, agent, models[-1], prompt)
        finally:
            if on_text:
                journal.listeners.remove(listener)

    async def enter(scope: Scope) -> Called:
        return await scope.enter(call)

    async def alone(scope: Scope, result: Result[Any]) -> None:
        result.output = await enter(scope.child())

    if scope := current_scope():
        return await wait(_step(scope, agent, prompt.fingerprint(models[0]), enter))
    job = Job(agent, "step", "", alone, output=lambda _: None)
    called: Called = (await wait(start_on(own_loop(), lambda: launch(job, Options())))).output
    return called


async def act(
    agent: str,
    name: str,
    arguments: str,
    work: Callable[[], Awaitable[tuple[bool, str]]],
    wait: Wait = asyncio.wrap_future,
) -> tuple[bool, str]:
    """Do something that has effects, once. `work` runs where the caller is, and says whether it worked and its result.

    If a crash cut it off, a person says whether to do it again.
    """

    async def journaled(scope: Scope, perform: Callable[[Scope], Awaitable[tuple[bool, str]]]) -> tuple[bool, str]:
        async def result(inner: Scope) -> ToolEnded:
            worked, text = await perform(inner)
            return ToolEnded(inner.step, inner.journal.redact(encodable(text)), "ok" if worked else "error")

        await count_tool_calls(scope, [scope.step])
        # An exception is the program's to handle, and it is raised again by running the tool again.
        effect = Effect(agent, name, encodable(arguments), lambda _: result, unwinds_on=(Exception,))
        ended = await call_tool(scope, effect)
        return ended.outcome == "ok", ended.text

    return await perform_here(name, fingerprint(agent, arguments), journaled, work, wait)


async def remember(name: str, asked: Any, work: Callable[[], Awaitable[T]], wait: Wait = asyncio.wrap_future) -> T:
    """The JSON value that `work` gave the first time, such as a person's answer or a random pick."""
    mark = fingerprint(asked)
    return await perform_here(name, mark, lambda scope, perform: scope.recorded(name, mark, perform), work, wait)


def say(speaker: str, text: str) -> None:
    """Add a message to the run's transcript."""

    if not (scope := current_scope()):
        return
    message = Message(speaker, encodable(text))
    if scope is _launched:
        _unsaid.append(message)  # nothing is stored before the next step, so the loop need not be woken for it
    else:
        scope.journal.loop.call_soon_threadsafe(_add_turn, scope, message)


def is_launched() -> bool:
    """Whether the whole process is one run."""
    return _launched is not None


@contextmanager
def as_one_run(name: str, mark: str, options: Options) -> Iterator[Future[Result[Any]]]:
    """Make all that this process does meanwhile one run. Its outcome is ready on leaving.

    An exception goes to the run, and comes back in that outcome.
    """
    global _launched, _ending
    opened, closed = Future[Scope | None](), Future[None]()

    async def body(scope: Scope, result: Result[Any]) -> None:
        await scope.journal.commit()
        opened.set_result(scope)
        try:
            await asyncio.wrap_future(closed)
        finally:
            _add_unsaid(scope)
        result.output = next((said.text for said in reversed(scope.journal.said())), None)

    job = Job(name, "program", mark, body, title=name)
    outcome = start_on(own_loop(), lambda: launch(job, options))
    outcome.add_done_callback(lambda _: settle(opened, None))
    if not (scope := opened.result()):
        outcome.result()  # it never began, and this says why
    _launched, _ending = scope, (closed, outcome)
    current.set(scope)
    try:
        yield outcome
    except Exception as error:
        settle(closed, error=error)
    except BaseException:
        closed.cancel()
        raise
    finally:
        settle(closed, None)
        with suppress(CancelledError):
            outcome.exception()


def end_the_run() -> BaseException | None:
    """End the process's run from another thread, without waiting for the program. Return what it stopped with."""
    closed, outcome = _ending
    settle(closed, None)
    return outcome.exception()


_launched: Scope | None = None
_ending: tuple[Future[None], Future[Result[Any]]]
_turns: WeakKeyDictionary[Scope, Iterator[int]] = WeakKeyDictionary()
_unsaid: deque[Message] = deque()


def _add_turn(scope: Scope, message: Message) -> None:
    turn = next(_turns.setdefault(scope, count()))
    scope.say(f"m{turn}", message, turn)


def _add_unsaid(launched: Scope) -> None:
    while _unsaid:
        _add_turn(launched, _unsaid.popleft())


def current_scope() -> Scope | None:
    """The step that the caller is part of, if any."""
    return current.get() or _launched  # a plain thread starts with no context


async def perform_here(
    name: str,
    mark: str,
    journaled: Callable[[Scope, Callable[[Scope], Awaitable[T]]], Awaitable[T]],
    work: Callable[[], Awaitable[T]],
    wait: Wait,
) -> T:
    """Run `journaled` on the run's loop and, if it calls for it, `work` in the caller's own thread and task."""
    if not (scope := current_scope()):
        return await work()
    wanted, done = Future[Scope | None](), Future[T]()

    async def perform(inner: Scope) -> T:
        settle(wanted, inner)
        return await asyncio.wrap_future(done)

    outcome = _step(scope, name, mark, lambda step: journaled(step, perform))
    outcome.add_done_callback(lambda _: settle(wanted, None))
    try:
        if inner := await wait(wanted):
            token = current.set(inner)
            try:
                settle(done, await work())
            except Exception as error:
                settle(done, error=error)
            finally:
                current.reset(token)
    except BaseException:
        outcome.cancel()
        raise
    return await wait(outcome)


def _step(parent: Scope, name: str, mark: str, body: Callable[[Scope], Awaitable[T]]) -> Future[T]:
    # Ids are taken outside any task, so the scope sees one caller, whose next step shows that it survived a failure.
    def make() -> Awaitable[T]:
        if parent is _launched:
            _add_unsaid(parent)
        return body(parent.child(name, mark))

    return start_on(parent.journal.loop, make)


def _leave_the_run() -> None:
    """A run has one writer, so a forked child of a launched program is no part of it."""
    global _launched
    if _launched is not None:  # any other run refuses its children's calls, whether or not this module is loaded
        _launched = None
        current.set(None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_the_run)
