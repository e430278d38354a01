"""`Runnable`: the ways to run something. All are `launch` underneath."""

from __future__ import annotations

import asyncio
import threading
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Collection, Coroutine, Mapping, Sequence
from dataclasses import replace
from typing import Any, Generic, TypeVar, Unpack

from folkmoot import loops
from folkmoot.errors import ConfigError, suggest
from folkmoot.events import Event, Finished, RunStarted
from folkmoot.journal.stored import load_message
from folkmoot.messages import Message
from folkmoot.result import Result
from folkmoot.run.batches import Batch
from folkmoot.run.job import Job
from folkmoot.run.launch import launch
from folkmoot.run.manage import read_run
from folkmoot.run.options import BatchOptions, Options, ResumeOptions, RunOptions
from folkmoot.run.scope import current
from folkmoot.run.terminal import terminal_asker
from folkmoot.store import open_store

In = TypeVar("In")
Out = TypeVar("Out")
Key = TypeVar("Key", bound=str | int)


class Runnable(ABC, Generic[In, Out]):
    """Something that takes a task and gives a `Result`: an agent, a chat or a graph."""

    name: str

    @abstractmethod
    def job(self, task: In, history: Sequence[Message] = ()) -> Job:
        """Check the input and describe the work, without starting it."""

    def run(self, task: In, **options: Unpack[RunOptions]) -> Coroutine[Any, Any, Result[Out]]:
        """Run to the end. Within another run, it joins that run's journal and budget.

        Args:
            task: Text, or a list of text and attachments. For a graph, its first state.
            budget: The most that the run may use, with everything nested in it. A list of budgets must all be kept.
            store: Where the journal goes: a SQLite file or a `postgresql://` URL. By default, in memory.
            run_id: The run's name in the store. Given an earlier run's, it carries on where that one stopped.
            deps: Any object, for tools and steps to read from their `Context`. It is never stored.
            conversation_id: Makes the task the next message of that conversation in the store.
            history: Earlier messages to continue from.
            answers: Each pending question's id, with its answer.
            on_change: What to do if instructions, tools, output types, models or members differ from those that were
                recorded: "stop", the default here, or "continue", which keeps all that was recorded.
            labels: Text by name, such as `{"customer": "7"}`, to list, bill and delete runs by.

        Raises:
            BudgetExceeded: The next call doesn't fit the budget.
            InputNeeded: The run waits for a person.
            RunFailed: It could not go on. Like the others, this error has the `result` so far.
        """
        return run(self.job(task, options.pop("history", None) or ()), options)

    def run_sync(self, task: In, **options: Unpack[RunOptions]) -> Result[Out]:
        """`run`, for code that is not async, or a notebook. It takes the same options."""
        return run_sync(self.job(task, options.pop("history", None) or ()), options)

    def stream(self, task: In, **options: Unpack[RunOptions]) -> AsyncGenerator[Event, None]:
        """`run`, yielding each event. The last is `Finished`, with the result. Closing the stream cancels the run."""
        return stream(self.job(task, options.pop("history", None) or ()), options)

    def resume(self, run_id: str, **options: Unpack[ResumeOptions]) -> Coroutine[Any, Any, Result[Out]]:
        """Carry on a stored run, with the task from its journal. Nothing that it finished is done again.

        Args:
            run_id: The run's name in the store.
            store: Where its journal is.
            answers: Each pending question's id, with its answer.
            deps: As it was first given, since it is never stored.
            budget: Limits that replace the stored ones. They count what the run has already used.
            on_change: "continue", the default here, applies changed instructions, tools, output types, models and
                members from the first new call. "stop" raises `ReplayMismatch` instead.
            labels: More labels, or new values for some. It keeps the rest.
        """
        return self._resume(run_id, _options(options, ResumeOptions.__annotations__))

    def resume_sync(self, run_id: str, **options: Unpack[ResumeOptions]) -> Result[Out]:
        """`resume`, for code that is not async, or a notebook. It takes the same options."""
        given = _options(options, ResumeOptions.__annotations__, blocking=True)
        return loops.run_blocking(self._resume(run_id, given))

    def map(
        self, tasks: Mapping[Key, In], *, batch_id: str, concurrency: int = 8, **options: Unpack[BatchOptions]
    ) -> AsyncGenerator[tuple[Key, Result[Out]], None]:
        """Run each task as a run of its own, and yield its key and result as it ends, failed ones too.

        Run it again with the same `batch_id` and `store` to carry on: it yields the finished from the store, resumes
        the rest, and takes up new keys.

        Args:
            tasks: Each task, by a key that is text or a whole number.
            batch_id: The batch's name in the store.
            concurrency: How many run at once.
            budget: Covers all the items, in every attempt at this batch. Only `seconds` is for each item.
            store: Where the journals go. `deps`, `labels` and `on_change` are as for `resume`.

        Raises:
            BudgetExceeded: The budget ran out. The items in flight are yielded first.
            ReplayMismatch: A key that the batch knows has another task. Nothing was run.
        """
        unattended = replace(_options(options, BatchOptions.__annotations__), ask=None)
        return Batch(batch_id, tasks, self.job, unattended, concurrency).results()

    async def _resume(self, run_id: str, options: Options) -> Result[Out]:
        if current.get():
            raise ConfigError(f'"{run_id}" is a run of its own, so it can\'t be resumed inside another. Call "run".')
        async with open_store(options.store, create=False) as store:
            started = (await read_run(store, run_id)).find(RunStarted, "")
            options = replace(options, run_id=run_id, on_change=options.on_change or "continue")
            return await launch(self.job_as_stored(run_id, started), options)

    def job_as_stored(self, run_id: str, started: RunStarted | None) -> Job:
        """The work that the run `run_id` was given, as this would do it today."""
        if not started:
            raise ConfigError(f'The run "{run_id}" stopped before its task was stored. Call "run" with that task.')
        given = started.input or {}
        if started.name != self.name:
            raise ConfigError(
                f'The run "{run_id}" was started by "{started.name}". Resume it on that, not "{self.name}".'
            )
        if "state" in given:
            return self.job(given["state"])
        if "task" not in given:
            raise ConfigError(f'The run "{run_id}" has no stored task. Call "run" with its arguments and that run_id.')
        asked = load_message(given["task"])
        task: Any = [asked.text, *asked.images, *asked.documents]
        return self.job(task, [load_message(message) for message in given["history"]])


def _options(
    given: Mapping[str, Any], known: Collection[str] = RunOptions.__annotations__, *, blocking: bool = False
) -> Options:
    for name in given:
        if name not in known:
            raise TypeError(f'"{name}" is not an option of a run. {suggest(name, known)}')
    # A web handler must never wait on its server's terminal, so a stored run asks there only if it blocks anyway.
    blocks_the_program = blocking and threading.current_thread() is threading.main_thread()
    may_ask = given.get("store") is None or blocks_the_program
    return Options(**given, ask=terminal_asker() if may_ask else None)


def run(job: Job, options: Mapping[str, Any]) -> Coroutine[Any, Any, Result[Any]]:
    """Run `job` with options as a user gives them."""
    return launch(job, _options(options))


def run_sync(job: Job, options: Mapping[str, Any]) -> Result[Any]:
    """`run`, from sync code."""
    parent = current.get()
    if parent and loops.running_loop() is parent.journal.loop:
        raise ConfigError(f'run_sync would block the run that "{job.name}" is part of. Use "await ....run(...)" here.')
    return loops.run_blocking(launch(job, _options(options, blocking=True)))


def stream(job: Job, options: Mapping[str, Any]) -> AsyncGenerator[Event, None]:
    """`run`, yielding each event."""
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
            await loops.to_its_end(asyncio.gather(task, return_exceptions=True))

    return events()
