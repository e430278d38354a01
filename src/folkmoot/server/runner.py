"""The runs that this server is doing. Each is a task of its own, which no request owns and no client can hold up.

A run that the server's exit cuts short is left as a crash leaves it, so that the next start picks up both alike.
"""

from __future__ import annotations

import asyncio
import contextvars
import logging
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from fastapi import HTTPException

from folkmoot.budget import Budget
from folkmoot.errors import FolkmootError, RunLocked, StoreError
from folkmoot.events import CallEnded, CallStarted, Event, RunEnded, RunStarted, Token
from folkmoot.journal.log import Log
from folkmoot.journal.writer import Journal
from folkmoot.result import Result
from folkmoot.run import lease
from folkmoot.run.job import Job
from folkmoot.run.launch import launch
from folkmoot.run.manage import read_run
from folkmoot.run.options import Options
from folkmoot.run.scope import Scope
from folkmoot.server.logs import Logs
from folkmoot.server.teams import SERVED, Teams, budget_for
from folkmoot.store import RunInfo, Store, StoreSpec, open_store
from folkmoot.teamfile import Team

SEARCH_SECONDS = 10  # a lease held on another host takes a while to run out, so one search at the start is not enough

_log = logging.getLogger("folkmoot.server")


@dataclass(slots=True)
class Draft:
    """A reply that is arriving."""

    call: CallStarted
    pieces: list[str] = field(default_factory=list)


class Active:
    task: asyncio.Task[None]

    def __init__(self) -> None:
        self.journal: Journal | None = None
        self.begun: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.drafts: dict[str, Draft] = {}
        self.seq = 0
        self.has_ended = False
        self.was_cancelled = False

    def interrupt(self) -> None:
        if not (self.task.cancelling() or self.has_ended):  # that would cut short the record of its ending
            self.task.cancel()

    def hear(self, event: Event) -> None:
        self.seq = max(self.seq, event.seq)
        if isinstance(event, CallStarted):
            self.drafts[event.step] = Draft(event)
        elif isinstance(event, Token) and (draft := self.drafts.get(event.step)):
            draft.pieces.append(event.text)
        elif isinstance(event, CallEnded):
            self.drafts.pop(event.step, None)
        elif isinstance(event, RunEnded) and not event.step:
            self.has_ended = True


class Runner:
    store: Store
    logs: Logs

    def __init__(self, teams: Teams, store: StoreSpec, deps: Any, max_runs: int) -> None:
        self.teams, self.active, self.is_open = teams, dict[str, Active](), False
        self._place, self._deps, self._max_runs = store, deps, max_runs
        self._cleanup, self._opening = AsyncExitStack(), asyncio.Lock()
        self._search: asyncio.Task[None] | None = None

    async def open(self) -> None:
        """A mounted app may never hear of its lifespan, so each request calls this too."""
        async with self._opening:
            if not self._search:
                self.store = await self._cleanup.enter_async_context(open_store(self._place))
                self.logs, self.is_open = Logs(self.store), True
                self._search = asyncio.create_task(self._pick_up_forever(), context=contextvars.Context())

    async def stop(self) -> None:
        """Leave the runs for the next start, and end the event streams."""
        self.is_open = False
        for active in self.active.values():
            active.interrupt()
        if self._search:
            self._search.cancel()
            await asyncio.wait([self._search, *(active.task for active in self.active.values())])

    async def close(self) -> None:
        await self.stop()
        await self._cleanup.aclose()
        self._search = None

    async def start(self, team: Team, job: Job, run_id: str, budget: Budget, answers: Mapping[str, str]) -> None:
        """Return once the run is in the store, or raise what kept it from starting."""
        if not self.is_open:
            raise HTTPException(503, "The server is stopping. Try again when it is back.")
        if run_id in self.active:
            raise RunLocked(f'The run "{run_id}" is running already.')
        if len(self.active) >= self._max_runs:
            detail = f"The server is at its limit of {self._max_runs:,} runs at once. Try again when one has ended."
            raise HTTPException(429, detail, {"Retry-After": "5"})
        active = self.active[run_id] = Active()
        options = Options(budget, self.store, run_id, self._deps, answers, listener=active.hear, source=team.source)
        active.task = asyncio.create_task(self._run(active, job, options))
        active.task.add_done_callback(lambda _: self._forget(run_id))
        await asyncio.shield(active.begun)

    async def resume(self, log: Log, budget: Budget, answers: Mapping[str, str]) -> None:
        started = log.find(RunStarted, "")
        if not started or not (team := self.teams.of(started)):
            raise HTTPException(409, f'This server was not given the team of the run "{log.info.id}".')
        budget = budget_for(team, budget, started.budget)
        await self.start(team, team.job_to_resume(started), log.info.id, budget, answers)

    async def settle(self, run_id: str) -> None:
        """If the run has just ended here, wait until it has let go of its lease."""
        if (active := self.active.get(run_id)) and active.has_ended:
            await asyncio.wait([active.task])

    async def cancel(self, run_id: str) -> None:
        if not (active := self.active.get(run_id)):
            await self.store.ask_to_cancel(run_id)
            return
        active.was_cancelled = True
        active.interrupt()
        await asyncio.wait([active.task], timeout=5)

    async def _run(self, active: Active, job: Job, options: Options) -> None:
        async def body(scope: Scope, result: Result[Any]) -> None:
            active.journal = scope.journal
            await scope.journal.commit()
            active.begun.set_result(None)
            await job.body(scope, result)

        try:
            await launch(replace(job, body=body), options)
        except asyncio.CancelledError:
            if (journal := active.journal) and active.task.cancelling() and not active.was_cancelled:
                with suppress(StoreError):
                    await self.store.update(journal.info, "running", journal.usage(), 0)
            raise
        except Exception as error:
            if not active.begun.done():
                active.begun.set_exception(error)
            elif isinstance(error, StoreError) or not isinstance(error, FolkmootError):  # the journal has the others
                _log.error("The run %r stopped: %s", options.run_id, error)

    def _forget(self, run_id: str) -> None:
        if not (begun := self.active.pop(run_id).begun).done():
            begun.set_exception(HTTPException(503, f'The run "{run_id}" was stopped before it began.'))

    async def _pick_up_forever(self) -> None:
        passed_over: set[tuple[str, int]] = set()
        while self.teams.by_name:
            try:
                for info in await self._crashed():
                    if (info.id, info.fence) not in passed_over and len(self.active) < self._max_runs:
                        await self._pick_up(info, passed_over)
            except StoreError as error:
                _log.warning("Can't look for runs to pick up: %s", error)
            await asyncio.sleep(SEARCH_SECONDS)

    async def _crashed(self) -> list[RunInfo]:
        found: list[RunInfo] = []
        while page := await self.store.runs(search=" running ", before=found[-1].key if found else None, limit=500):
            found += page
        return [info for info in reversed(found) if not info.cancel and lease.as_seen(info).status == "crashed"]

    async def _pick_up(self, info: RunInfo, passed_over: set[tuple[str, int]]) -> None:
        try:
            log = await read_run(self.store, info.id)
            started = log.find(RunStarted, "")
            if started and SERVED in (started.source or {}) and self.teams.of(started) and log.info.status == "crashed":
                await self.resume(log, Budget(), {})
        except RunLocked:
            pass  # another server was quicker
        except (FolkmootError, HTTPException) as error:
            _log.warning("Can't pick up the run %r: %s", info.id, error)
            if isinstance(error, StoreError):
                return  # the next search tries it again
        passed_over.add((info.id, info.fence))
