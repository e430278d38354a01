"""What all of a server's callers share: its teams, its store, and the runs that it does or picks up.

A run always goes on as its owner's, whoever moves it. Its owner's `deps` are never stored, so they come from the
owner's own request, or from `caller_by_id`. With neither, the run is left until the owner's next request.
"""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import AsyncExitStack
from typing import Any

from folkmoot import loops
from folkmoot.budget import Budget
from folkmoot.errors import ConfigError, FolkmootError, StoreError
from folkmoot.events import RunStarted
from folkmoot.journal.log import Log
from folkmoot.run.manage import read_run
from folkmoot.run.options import OnChange, Options
from folkmoot.service import pickup
from folkmoot.service.callers import Caller
from folkmoot.service.logs import Logs
from folkmoot.service.refusals import Refused, logger, refusal_for
from folkmoot.service.runner import Runner
from folkmoot.service.teams import SERVED, Teams
from folkmoot.store import RunInfo, Store, StoreSpec, open_store
from folkmoot.teamfile import Team

CallerById = Callable[[str], Caller | Awaitable[Caller | None] | None]

HEALTH_SECONDS = 5
SEARCH_SECONDS = 10  # a lease held on another host takes a while to run out, so one search at the start is not enough
OWNER_DEPS = "owner_deps"  # in a run's source: it was given its caller's deps, and not the server's


class OwnerAway(Refused):
    """The run needs its owner's `deps`, and nobody here has them."""

    def __init__(self) -> None:
        super().__init__(
            "conflict",
            "This run needs its owner's deps, so it waits for its owner's next request. "
            "To move it sooner, give the server caller_by_id=.",
        )


class Service:
    """Runs `teams` on `store`. A `Session` is one caller's way to it."""

    store: Store
    logs: Logs
    runner: Runner

    def __init__(
        self,
        teams: Teams,
        store: StoreSpec,
        *,
        deps: Any,
        max_runs: int,
        on_change: OnChange,
        caller_by_id: CallerById | None,
    ) -> None:
        self.teams = teams
        self._deps = deps
        self._on_change = on_change
        self._caller_by_id = caller_by_id
        self._store_spec = store
        self._max_runs = max_runs
        self._cleanup = AsyncExitStack()
        self._opening = asyncio.Lock()
        self._is_open = False
        self._tasks: set[asyncio.Task[None]] = set()
        self._not_ours = pickup.Seen()  # crashed runs that this server can't pick up
        self._not_parked = pickup.Seen()  # stopped runs that don't wait for their owner

    async def open(self) -> None:
        """Open the store and start picking up runs. Safe to repeat: a mounted app may never hear of its lifespan."""
        async with self._opening:
            if not self._is_open:
                self.store = await self._cleanup.enter_async_context(open_store(self._store_spec))
                self.logs = Logs(self.store)
                self.runner = Runner(self.store, self._max_runs)
                self._is_open = True
                self.keep(self._pick_up_forever())

    def keep(self, work: Coroutine[Any, Any, None]) -> None:
        """Run `work`, which belongs to no request, until the service stops."""
        task = asyncio.create_task(work, context=contextvars.Context())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def stop(self) -> None:
        """Leave the runs for the next start, and end the streams that follow them."""
        if not self._is_open:
            return
        await self.runner.stop()
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)

    async def close(self) -> None:
        """`stop`, and let go of the store."""
        await self.stop()
        await self._cleanup.aclose()
        self._is_open = False

    async def is_healthy(self) -> bool:
        """Whether the store answers in good time, and the service is not stopping."""
        try:
            async with asyncio.timeout(HEALTH_SECONDS):
                await self.open()
                await self.store.runs(limit=1)
        except (StoreError, TimeoutError):
            return False
        return not self.runner.is_stopping

    def options_for(self, team: Team, owner: Caller | None, asked: Budget) -> Options:
        """How a new run of `team` is done for `owner`."""
        has_own_deps = owner is not None and owner.deps is not None
        return Options(
            budget=self.teams.budget_for(team, owner, asked),
            deps=owner.deps if owner and has_own_deps else self._deps,
            on_change=self._on_change,
            source=team.source | ({OWNER_DEPS: True} if has_own_deps else {}),
            caller=owner.id if owner else None,
        )

    async def resume(
        self,
        log: Log,
        by: Caller | None,
        asked: Budget,
        answers: Mapping[str, Any],
        labels: Mapping[str, str] | None = None,
    ) -> None:
        """Carry on a stopped run with the team that it began with, as that team is now."""
        started = log.find(RunStarted, "")
        team = self.teams.of(started)
        if not started or not team:
            raise Refused("conflict", "This server was not given the team of that run.")
        owner, deps, source = await self.owner_of(log.info, by), self._deps, team.source
        if OWNER_DEPS in (started.source or {}):
            if not owner or owner.deps is None:
                raise OwnerAway
            deps, source = owner.deps, source | {OWNER_DEPS: True}
        options = Options(
            budget=self.teams.budget_for(team, owner, asked, started.budget),
            deps=deps,
            answers=answers,
            on_change=self._on_change,
            labels=labels,
            source=source,
        )
        after_crash = log.info.status == "crashed"
        await self.runner.start(log.info.id, team.job_to_resume(started), options, after_crash=after_crash)

    async def pick_up(self, log: Log, by: Caller | None) -> None:
        """Carry on a run that was left to go on, unless it seems to be what kills its servers."""
        crashes = pickup.crashes_in_a_row(log)
        if log.info.status == "crashed" and log.info.cancel:
            await pickup.end(log, "cancelled", "")
        elif crashes >= pickup.MOST_CRASHES:
            await pickup.end(log, "failed", pickup.GIVEN_UP)
            logger.error("The run %r has failed. %s", log.info.id, pickup.GIVEN_UP)
        else:
            await self.resume(log, by, Budget(), {})

    async def attend(self, caller: Caller) -> None:
        """Carry on the runs that were left for this caller's next request."""
        if self._caller_by_id or caller.deps is None:
            return
        for info in await pickup.stopped_runs(self.store, ["running", "waiting"], caller.id):
            if info not in self._not_parked and await self._try_to_pick_up(info, caller):
                self._not_parked.add(info)

    async def owner_of(self, run: RunInfo, by: Caller | None) -> Caller | None:
        """The caller for whom the run goes on when `by` moves it, if that is known."""
        owner_id = run.tags.caller
        if by and by.id == owner_id:
            return by
        if owner_id is None or not self._caller_by_id:
            return None
        try:
            owner = await loops.call(self._caller_by_id, owner_id)
        except Exception:
            logger.exception("caller_by_id failed for %r.", owner_id)
            raise Refused("unavailable", "The run's owner can't be looked up just now. Try again.") from None
        if not (isinstance(owner, Caller) and owner.id == owner_id):
            raise ConfigError(f'caller_by_id gave no Caller with the id "{owner_id}", so their run can\'t go on.')
        return owner

    async def _pick_up_forever(self) -> None:
        while self.teams.by_name:
            try:
                for info in await pickup.stopped_runs(self.store, ["running"]):
                    if info not in self._not_ours and await self._try_to_pick_up(info, None):
                        self._not_ours.add(info)
            except StoreError as error:
                logger.warning("Can't look for runs to pick up: %s", error)
            await asyncio.sleep(SEARCH_SECONDS)

    async def _try_to_pick_up(self, info: RunInfo, by: Caller | None) -> bool:
        """False if it is worth trying again."""
        if self.runner.is_full:
            return False
        try:
            log = await read_run(self.store, info.id)
            started = log.find(RunStarted, "")
            is_ours = started and SERVED in (started.source or {}) and self.teams.of(started)
            if not (is_ours and pickup.is_left_to_go_on(log)):
                return True
            is_suspect = pickup.crashes_in_a_row(log) > 1
            await self.pick_up(log, by)
        except FolkmootError as error:
            code = refusal_for(error).code
            if code != "conflict":  # or else it waits for its owner, or another server was quicker
                logger.warning("Can't pick up the run %r: %s", info.id, error)
            return code not in ("unavailable", "full")
        active = self.runner.active.get(info.id)
        if active and is_suspect and not by:  # on its own for a while, so that no other is blamed if it kills us again
            await asyncio.wait([active.task], timeout=SEARCH_SECONDS)
        return True
