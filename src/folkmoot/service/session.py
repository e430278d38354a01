"""Everything that a caller can do with runs."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

from folkmoot.budget import Budget
from folkmoot.journal.log import Log
from folkmoot.messages import Image
from folkmoot.result import UNFINISHED
from folkmoot.run.answers import check_answers
from folkmoot.run.manage import fork_run
from folkmoot.run.options import Options, check_run_id, new_run_id
from folkmoot.service.following import Follower
from folkmoot.service.refusals import Refused
from folkmoot.service.service import Service
from folkmoot.service.teams import budget_for
from folkmoot.store import RunInfo

RESUMABLE = (*UNFINISHED, "crashed", "ready")


class Session:
    """One caller's way to an open `Service`. What it can't do raises `Refused`, or another of our errors."""

    def __init__(self, service: Service) -> None:
        self.teams = service.teams
        self._service = service

    async def info(self, run_id: str) -> RunInfo:
        """The run's line in a listing."""
        return await self._service.logs.listed(await self._find(run_id))

    async def runs(self, *, search: str = "", before: int | None = None, limit: int = 50) -> list[RunInfo]:
        """Newest first. `before` is the key of the last run on the previous page."""
        found = await self._service.store.runs(search=search, before=before, limit=limit)
        return [await self._service.logs.listed(info) for info in found]

    @asynccontextmanager
    async def reading(self, run_id: str) -> AsyncIterator[Log]:
        """The run's journal, up to date. It doesn't change within the block, so another thread may read it."""
        info = await self._find(run_id)
        await self._service.runner.settle(info.id)
        shared = self._service.logs.share(info)
        await shared.refresh()
        async with shared.lock:
            yield shared.log

    def drafts(self, log: Log) -> dict[str, str]:
        """The replies that are arriving, by step, if this server is doing the run."""
        active = self._service.runner.active.get(log.info.id)
        return {step: "".join(draft.pieces) for step, draft in active.drafts.items()} if active else {}

    async def follow(self, run_id: str, after: int = 0) -> Follower:
        """A place in the run, just past the event whose `seq` is `after`."""
        return Follower(self._service.runner, self._service.logs.share(await self._find(run_id)), after)

    async def start(
        self,
        team_name: str | None,
        task: str | None,
        *,
        images: Sequence[Image] = (),
        run_id: str | None = None,
        budget: Budget | None = None,
    ) -> str:
        """Start a run, and return its id once it is in the store. It goes on whether or not anyone follows it."""
        team = self.teams.named(team_name)
        run_id = await self._unused(run_id)
        options = Options(
            budget=budget_for(team, budget or Budget()),
            deps=self._service.deps,
            on_change=self._service.on_change,
            source=team.source,
        )
        await self._service.runner.start(run_id, team.job(task, images), options)
        return run_id

    async def resume(
        self, run_id: str, answers: Mapping[str, Any] | None = None, *, budget: Budget | None = None
    ) -> None:
        """Carry on a run that stopped short, with `answers` to its questions. If that is refused, nothing changes."""
        async with self.reading(run_id) as log:
            status = log.info.status
            if status == "running":
                raise Refused("conflict", f'The run "{run_id}" is running. Wait until it stops, or cancel it.')
            if status not in RESUMABLE:
                raise Refused("conflict", f'The run "{run_id}" has ended ({status}). Fork it to try another way.')
            check_answers(log, answers or {})
            await self._service.resume(log, budget or Budget(), answers or {})

    async def cancel(self, run_id: str) -> None:
        """Stop a run, so that it can be resumed. One in another process stops within about a second."""
        info = await self.info(run_id)
        if info.status != "running":
            raise Refused("conflict", f'The run "{run_id}" is not running. Its status is {info.status}.')
        await self._service.runner.cancel(info.id)

    async def fork(self, run_id: str, at: int, new_id: str | None = None) -> str:
        """Copy a run up to a turn, and return the copy's id. This costs nothing: resume the copy to run it."""
        info = await self._find(run_id)
        return await fork_run(self._service.store, info.id, at, await self._unused(new_id))

    async def _find(self, run_id: str) -> RunInfo:
        check_run_id(run_id)
        info = await self._service.store.find(run_id)
        if not info:
            raise Refused("not_found", f'There is no run "{run_id}".')
        return info

    async def _unused(self, run_id: str | None) -> str:
        if run_id and await self._service.store.find(run_id):
            raise Refused("conflict", f'There is already a run "{run_id}". Resume it, or choose another id.')
        return run_id or new_run_id()
