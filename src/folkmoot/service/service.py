"""What all of a server's callers share: its teams, its store, and the runs that it does or picks up."""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Mapping
from contextlib import AsyncExitStack
from typing import Any

from folkmoot.budget import Budget
from folkmoot.errors import FolkmootError, RunLocked, StoreError
from folkmoot.events import RunStarted
from folkmoot.journal.log import Log
from folkmoot.run.manage import read_run
from folkmoot.run.options import OnChange, Options
from folkmoot.service import pickup
from folkmoot.service.logs import Logs
from folkmoot.service.refusals import Refused
from folkmoot.service.runner import Runner, logger
from folkmoot.service.teams import SERVED, Teams, budget_for
from folkmoot.store import RunInfo, Store, StoreSpec, open_store

HEALTH_SECONDS = 5
SEARCH_SECONDS = 10  # a lease held on another host takes a while to run out, so one search at the start is not enough


class Service:
    """Runs `teams` on `store`. A `Session` is one caller's way to it."""

    store: Store
    logs: Logs
    runner: Runner

    def __init__(self, teams: Teams, store: StoreSpec, *, deps: Any, max_runs: int, on_change: OnChange) -> None:
        self.teams = teams
        self.deps = deps
        self.on_change = on_change
        self._store_spec = store
        self._max_runs = max_runs
        self._cleanup = AsyncExitStack()
        self._opening = asyncio.Lock()
        self._search: asyncio.Task[None] | None = None
        self._passed_over: set[tuple[str, int]] = set()  # crashed runs that aren't ours, by id and fencing number

    async def open(self) -> None:
        """Open the store and start picking up runs. Safe to repeat: a mounted app may never hear of its lifespan."""
        async with self._opening:
            if not self._search:
                self.store = await self._cleanup.enter_async_context(open_store(self._store_spec))
                self.logs = Logs(self.store)
                self.runner = Runner(self.store, self._max_runs)
                self._search = asyncio.create_task(self._pick_up_forever(), context=contextvars.Context())

    async def stop(self) -> None:
        """Leave the runs for the next start, and end the streams that follow them."""
        if self._search:
            self._search.cancel()
            await self.runner.stop()
            await asyncio.wait([self._search])

    async def close(self) -> None:
        """`stop`, and let go of the store."""
        await self.stop()
        await self._cleanup.aclose()
        self._search = None

    async def is_healthy(self) -> bool:
        """Whether the store answers in good time, and the service is not stopping."""
        try:
            async with asyncio.timeout(HEALTH_SECONDS):
                await self.open()
                await self.store.runs(limit=1)
        except (StoreError, TimeoutError):
            return False
        return not self.runner.is_stopping

    async def resume(self, log: Log, asked: Budget, answers: Mapping[str, Any]) -> None:
        """Carry on a stopped run with the team that it began with, as that team is now."""
        started = log.find(RunStarted, "")
        team = self.teams.of(started)
        if not started or not team:
            raise Refused("conflict", f'This server was not given the team of the run "{log.info.id}".')
        options = Options(
            budget=budget_for(team, asked, started.budget),
            deps=self.deps,
            answers=answers,
            on_change=self.on_change,
            source=team.source,
        )
        await self.runner.start(
            log.info.id, team.job_to_resume(started), options, after_crash=log.info.status == "crashed"
        )

    async def _pick_up_forever(self) -> None:
        while self.teams.by_name:
            try:
                crashed = {(info.id, info.fence): info for info in await pickup.crashed_runs(self.store)}
                self._passed_over &= crashed.keys()
                for key, info in crashed.items():
                    if key not in self._passed_over and not self.runner.is_full:
                        await self._pick_up(info)
            except StoreError as error:
                logger.warning("Can't look for runs to pick up: %s", error)
            await asyncio.sleep(SEARCH_SECONDS)

    async def _pick_up(self, info: RunInfo) -> None:
        try:
            log = await read_run(self.store, info.id)
            started = log.find(RunStarted, "")
            is_ours = started and SERVED in (started.source or {}) and self.teams.of(started)
            if is_ours and log.info.status == "crashed":
                await self._resume_or_give_up(log)
        except RunLocked:
            pass  # another server was quicker
        except FolkmootError as error:
            logger.warning("Can't pick up the run %r: %s", info.id, error)
            if isinstance(error, StoreError):
                return  # the next search tries it again
        self._passed_over.add((info.id, info.fence))

    async def _resume_or_give_up(self, log: Log) -> None:
        crashes = pickup.crashes_in_a_row(log)
        if crashes >= pickup.MOST_CRASHES:
            logger.error("The run %r has failed. %s", log.info.id, await pickup.give_up(log))
            return
        await self.resume(log, Budget(), {})
        active = self.runner.active.get(log.info.id)
        if active and crashes > 1:  # on its own for a while, so that the others aren't blamed if it kills us again
            await asyncio.wait([active.task], timeout=SEARCH_SECONDS)
