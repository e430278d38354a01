"""The runs that this server is doing. Each is a task of its own, which no request owns and no client can hold up.

A run that the server's exit cuts short is left as a crash leaves it, so that the next start picks up both alike.
"""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from folkmoot.errors import ConfigError, ReplayMismatch, StoreError
from folkmoot.events import CallEnded, CallStarted, Event, Retracted, RunEnded, Token, ToolEnded, ToolStarted
from folkmoot.journal.writer import Journal
from folkmoot.result import Result
from folkmoot.run.job import Job
from folkmoot.run.launch import launch
from folkmoot.run.options import Options
from folkmoot.run.scope import Scope
from folkmoot.service.refusals import Refused, logger
from folkmoot.store import Store

_CANCEL_WAIT_SECONDS = 5
_REPLAY_WAIT_SECONDS = 2


@dataclass(slots=True)
class Draft:
    """A reply that is arriving."""

    call: CallStarted
    pieces: list[str] = field(default_factory=list)


class ActiveRun:
    """A run in this process, and what is known of it that the store doesn't have yet."""

    task: asyncio.Task[None]

    def __init__(self) -> None:
        self.journal: Journal | None = None
        self.accepted: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.drafts: dict[str, Draft] = {}
        self.seq = 0
        self.has_ended = False
        self.was_cancelled = False
        self.is_abandoned = False
        self._tools: set[str] = set()  # the steps of those that are running

    def accept(self, _: object = None) -> None:
        """Tell whoever asked for this attempt that it is going ahead."""
        if not self.accepted.done():
            self.accepted.set_result(None)

    def interrupt(self) -> None:
        """Stop the run's task, unless that would cut short the record of its ending."""
        if not (self.task.cancelling() or self.has_ended):
            self.task.cancel()

    def cancel(self) -> None:
        """Stop the run on a caller's word, so that no server picks it up again."""
        self.was_cancelled = True
        self.interrupt()

    def abandon(self) -> None:
        """Cancel the run as soon as no tool is running. One that was cut off would be left in doubt."""
        self.is_abandoned = True
        self._cancel_if_abandoned()

    def _cancel_if_abandoned(self) -> None:
        if self.is_abandoned and not self._tools:
            self.cancel()

    def hear(self, event: Event) -> None:
        """The run's listener."""
        self.seq = max(self.seq, event.seq)
        if isinstance(event, CallStarted):
            self.drafts[event.step] = Draft(event)
        elif isinstance(event, Token) and event.step in self.drafts:
            self.drafts[event.step].pieces.append(event.text)
        elif isinstance(event, CallEnded | Retracted):
            self.drafts.pop(event.step, None)
        elif isinstance(event, ToolStarted):
            self._tools.add(event.step)
        elif isinstance(event, ToolEnded):
            self._tools.discard(event.step)
            if self.is_abandoned:  # not from within the run, which might end before it next waits
                asyncio.get_running_loop().call_soon(self._cancel_if_abandoned)
        elif isinstance(event, RunEnded) and not event.step:
            self.has_ended = True


class Runner:
    """Does up to `max_runs` runs at once."""

    def __init__(self, store: Store, max_runs: int) -> None:
        self.active: dict[str, ActiveRun] = {}
        self.is_stopping = False
        self._store = store
        self._max_runs = max_runs
        self._watchers: Counter[str] = Counter()

    @property
    def is_full(self) -> bool:
        """Whether another run would be refused."""
        return len(self.active) >= self._max_runs

    async def start(self, run_id: str, job: Job, options: Options, *, after_crash: bool = False) -> None:
        """Start or resume a run. Return once it has got past its replay, or raise what refused it.

        An attempt `after_crash` is recorded from its first moment, so that it counts if it crashes too.
        """
        if self.is_stopping:
            raise Refused("unavailable", "The server is stopping. Try again when it is back.")
        if run_id in self.active:
            raise Refused("conflict", "The run is running already.")
        if self.is_full:
            raise Refused(
                "full", f"The server is at its limit of {self._max_runs:,} runs at once. Try again when one has ended."
            )
        active = self.active[run_id] = ActiveRun()
        options = replace(options, store=self._store, run_id=run_id, listener=active.hear, on_stored=active.accept)
        options.distrusts_history = True
        active.task = asyncio.create_task(self._run(active, job, options, after_crash))
        active.task.add_done_callback(lambda _: self._forget(run_id))
        await asyncio.shield(active.accepted)

    async def wait_for_start(self, run_id: str) -> None:
        """If the run is starting here, wait until it has been accepted or refused."""
        active = self.active.get(run_id)
        if active:
            await asyncio.wait([active.accepted])

    @contextmanager
    def watching(self, run_id: str) -> Iterator[None]:
        """Count a client that waits for the run. If the last is cancelled or closed, the run is abandoned."""
        self._watchers[run_id] += 1
        if run_id in self.active:
            self.active[run_id].is_abandoned = False
        try:
            yield
        except (asyncio.CancelledError, GeneratorExit):
            if self._watchers[run_id] == 1 and run_id in self.active and not self.is_stopping:
                self.active[run_id].abandon()
            raise
        finally:
            self._watchers[run_id] -= 1
            if not self._watchers[run_id]:
                del self._watchers[run_id]

    async def settle(self, run_id: str) -> None:
        """If the run has just ended here, wait until it has let go of its lease."""
        active = self.active.get(run_id)
        if active and active.has_ended:
            await asyncio.wait([active.task])

    async def cancel(self, run_id: str) -> None:
        """Stop a run that is going here."""
        active = self.active[run_id]
        active.cancel()
        await asyncio.wait([active.task], timeout=_CANCEL_WAIT_SECONDS)

    async def stop(self) -> None:
        """Take no more runs, and leave those that are going for the next start."""
        self.is_stopping = True
        for active in self.active.values():
            active.interrupt()
        if self.active:
            await asyncio.wait([active.task for active in self.active.values()])

    async def _run(self, active: ActiveRun, job: Job, options: Options, after_crash: bool) -> None:
        async def body(scope: Scope, result: Result[Any]) -> None:
            active.journal = scope.journal
            await (scope.journal.save() if after_crash else scope.journal.commit())
            if not (options.answers or active.accepted.done()):  # a resumed step may store nothing for a long time
                scope.journal.loop.call_later(_REPLAY_WAIT_SECONDS, active.accept)
            await job.body(scope, result)

        try:
            await launch(replace(job, body=body), options)
            active.accept()
        except asyncio.CancelledError:
            server_is_leaving = active.task.cancelling() and not active.was_cancelled
            if active.journal and server_is_leaving:
                with suppress(StoreError):
                    await self._store.update(active.journal.info, "running", active.journal.usage(), 0)
            raise
        except Exception as error:
            if active.has_ended and not isinstance(error, ConfigError | ReplayMismatch | StoreError):
                active.accept()  # it ran, if only to the same stop as before
            elif not active.accepted.done():
                active.accepted.set_exception(error)
            else:
                logger.error("The run %r stopped: %s", options.run_id, error)

    def _forget(self, run_id: str) -> None:
        accepted = self.active.pop(run_id).accepted
        if not accepted.done():
            accepted.set_exception(Refused("unavailable", "The run was stopped before it began."))
