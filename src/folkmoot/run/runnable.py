"""The three ways to run something. All are `launch` underneath."""

from __future__ import annotations

import asyncio
import threading
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Coroutine, Mapping, Sequence
from dataclasses import replace
from typing import Any, Generic, TypedDict, TypeVar, Unpack

from folkmoot import loops
from folkmoot.budget import Budget
from folkmoot.errors import ConfigError, suggest
from folkmoot.events import Event, Finished
from folkmoot.messages import Message
from folkmoot.result import Result
from folkmoot.run.job import Job
from folkmoot.run.launch import launch
from folkmoot.run.options import Options
from folkmoot.run.scope import current
from folkmoot.run.terminal import terminal_asker
from folkmoot.store import StoreSpec

In = TypeVar("In")
Out = TypeVar("Out")


class RunOptions(TypedDict, total=False):
    budget: Budget | None
    store: StoreSpec
    run_id: str | None
    deps: Any
    history: Sequence[Message] | None
    answers: Mapping[str, str | bool] | None


class Runnable(ABC, Generic[In, Out]):
    name: str

    @abstractmethod
    def job(self, task: In, history: Sequence[Message] = ()) -> Job:
        """Check the input and describe the work, without starting it."""

    def run(self, task: In, **options: Unpack[RunOptions]) -> Coroutine[Any, Any, Result[Out]]:
        """Run to the end. With the `store` and `run_id` of an earlier run, carry on where that one stopped."""
        return run(self.job(task, options.pop("history", None) or ()), options)

    def run_sync(self, task: In, **options: Unpack[RunOptions]) -> Result[Out]:
        """`run`, for code that is not async, or a notebook."""
        return run_sync(self.job(task, options.pop("history", None) or ()), options)

    def stream(self, task: In, **options: Unpack[RunOptions]) -> AsyncGenerator[Event, None]:
        """`run`, yielding each event. The last is `Finished`, with the result. Closing the stream cancels the run."""
        return stream(self.job(task, options.pop("history", None) or ()), options)


def _options(given: Mapping[str, Any], *, blocking: bool = False) -> Options:
    for name in given:
        if name not in RunOptions.__annotations__:
            raise TypeError(f'"{name}" is not an option of a run. {suggest(name, RunOptions.__annotations__)}')
    # A web handler must never wait on its server's terminal, so a stored run asks there only if it blocks anyway.
    may_ask = given.get("store") is None or (blocking and threading.current_thread() is threading.main_thread())
    return Options(**given, ask=terminal_asker() if may_ask else None)


def run(job: Job, options: Mapping[str, Any]) -> Coroutine[Any, Any, Result[Any]]:
    return launch(job, _options(options))


def run_sync(job: Job, options: Mapping[str, Any]) -> Result[Any]:
    if (parent := current.get()) and loops.running_loop() is parent.journal.loop:
        raise ConfigError(f'run_sync would block the run that "{job.name}" is part of. Use "await ....run(...)" here.')
    return loops.run_blocking(launch(job, _options(options, blocking=True)))


def stream(job: Job, options: Mapping[str, Any]) -> AsyncGenerator[Event, None]:
    queue: asyncio.Queue[Event | None] = asyncio.Queue()
    work = launch(job, replace(_options(options), listener=queue.put_nowait))

    async def events() -> AsyncGenerator[Event, None]:
        task = asyncio.create_task(work)
        task.add_done_callback(lambda _: queue.put_nowait(None))
        try:
            while event := await queue.get():
                yield event
            yield Finished("", task.result())
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    return events()
