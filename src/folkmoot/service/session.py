"""Everything that a caller can do with runs. Each id that comes in is read as the caller's own, and none other."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractContextManager, asynccontextmanager
from dataclasses import replace
from datetime import date
from typing import Any

from folkmoot.budget import Budget
from folkmoot.errors import ConfigError, FolkmootError, InputNeeded, RunLocked
from folkmoot.events import Asked
from folkmoot.journal.log import Log
from folkmoot.messages import Attachment, Message
from folkmoot.result import UNFINISHED
from folkmoot.run import lease
from folkmoot.run.answers import changes_in, check_answers
from folkmoot.run.conversations import read_conversation, read_with_past
from folkmoot.run.deletion import delete_runs
from folkmoot.run.labels import check_labels
from folkmoot.run.manage import cancel_run, fork_run
from folkmoot.run.options import new_run_id
from folkmoot.run.reports import Group, add_up_spend
from folkmoot.service import pickup
from folkmoot.service.callers import Access, Caller, needs_review, prefix_in
from folkmoot.service.following import Follower
from folkmoot.service.listing import Listing
from folkmoot.service.refusals import WAITS_FOR_REVIEW, Refused
from folkmoot.service.service import OwnerAway, Service
from folkmoot.service.spending import Spending
from folkmoot.service.teams import job_for
from folkmoot.service.threads import Threads
from folkmoot.store import RunFilter, RunInfo
from folkmoot.teamfile import Team
from folkmoot.usage import Usage

RESUMABLE = (*UNFINISHED, "crashed", "ready")
REQUEST_LABEL = "folkmoot.request"  # names the latest request that moved the run, so that its retry can find it


class Session:
    """One caller's way to an open `Service`. What it can't do raises `Refused`, or another of our errors.

    With no `caller` it is that of whoever holds the server's token. A `RunInfo` or `Log` that it gives has the stored
    ids, which `access.shown_id` turns into the caller's own. It takes either.
    """

    def __init__(self, service: Service, caller: Caller | None) -> None:
        self.teams = service.teams
        self.access = Access(caller)
        self.listing = Listing(service.store, service.logs, self.access)
        self.threads = Threads(service, self.access)
        self.spending = Spending(service.store, self.access, caller.budget if caller else None)
        self._service = service
        self._store = service.store
        self._caller = caller

    # Reading

    def description(self, team_name: str) -> str:
        """What the team is for. That of an agent defaults to the start of its instructions, which are for staff."""
        team = self.teams.named(team_name)
        instructions = " ".join(str(getattr(team.runnable, "instructions", "")).split())
        gives_them_away = instructions.startswith(team.description)
        return "" if gives_them_away and not self.access.is_staff else team.description

    async def ceiling(self, team: Team, run: RunInfo | None = None) -> dict[str, float]:
        """The most that `run` may have, which depends on its owner, or else a new run of the caller's."""
        owner = self._caller
        if run:
            try:
                owner = await self._service.owner_of(run, self._caller)
            except FolkmootError:  # a resume will say so
                owner = None
        return self.teams.budget_for(team, owner, Budget())[0].limits()

    async def find(self, run_id: str, *, wait_for_start: bool = False) -> RunInfo | None:
        """The run, if the caller has one of that id. With `wait_for_start`, one that is starting here counts."""
        stored_id = self.access.stored_id(run_id)
        if wait_for_start:
            await self._service.runner.wait_for_start(stored_id)
        run = await self._store.find(stored_id)
        is_visible = run is not None and self.access.only_caller in (None, run.tags.caller)
        return lease.as_seen(run) if run and is_visible else None

    async def info(self, run_id: str) -> RunInfo:
        """The run's line in a listing."""
        return await self._service.logs.listed(await self._existing(run_id))

    async def runs(
        self,
        *,
        search: str = "",
        labels: Mapping[str, str] | None = None,
        conversation_id: str | None = None,
        before: int | None = None,
        limit: int = 50,
    ) -> list[RunInfo]:
        """Newest first. `before` is the key of the last run on the previous page."""
        where = replace(self._filter(labels), search=search)
        if conversation_id is not None:
            where = replace(where, conversation_id=self.access.stored_id(conversation_id, "conversation"))
        found = await self._store.runs(where, before=before, limit=limit)
        return [await self._service.logs.listed(info) for info in found]

    async def moved_by(self, request: str) -> RunInfo | None:
        """The latest run that `request` started or answered."""
        found = await self._store.runs(self._filter({REQUEST_LABEL: request}), limit=1)
        if not found or await self._clear_if_never_begun(found[0]):
            return None
        return lease.as_seen(found[0])

    async def conversation(self, conversation_id: str) -> list[Message]:
        """All of a conversation's messages."""
        if not await self.runs(conversation_id=conversation_id, limit=1):
            raise Refused("not_found", f'There is no conversation "{conversation_id}".')
        stored_id = self.access.stored_id(conversation_id, "conversation")
        return (await read_conversation(self._store, stored_id)).messages

    async def spend(self, by: Sequence[str], labels: Mapping[str, str], since: date | None) -> dict[Group, Usage]:
        """What the runs that the caller can see have used, in groups."""
        return await add_up_spend(self._store, by=by, where=self._filter(labels), since=since)

    @asynccontextmanager
    async def reading(self, run_id: str) -> AsyncIterator[Log]:
        """The run's journal, up to date. It doesn't change within the block, so another thread may read it."""
        run = await self._existing(run_id)
        await self._service.runner.settle(run.id)
        shared = self._service.logs.share(run, for_staff=self.access.is_staff)
        await shared.refresh()
        async with shared.lock:
            yield shared.log

    async def whole_record(self, run_id: str) -> Log:
        """The run's journal, with all that its models were told and its conversation's past. It is for staff only."""
        run = await self._existing(run_id)
        if not self.access.is_staff:
            raise Refused("forbidden", "Only staff can see what a model was told.")
        return await read_with_past(self._store, run)

    def drafts(self, log: Log) -> dict[str, str]:
        """The replies that are arriving, by step, if this server is doing the run."""
        active = self._service.runner.active.get(log.info.id)
        return {step: "".join(draft.pieces) for step, draft in active.drafts.items()} if active else {}

    async def follow(self, run_id: str, after: int = 0) -> Follower:
        """A place in the run, just past the event whose `seq` is `after`."""
        shared = self._service.logs.share(await self._existing(run_id), for_staff=self.access.is_staff)
        return Follower(self._service.runner, shared, after)

    def watching(self, run: RunInfo) -> AbstractContextManager[None]:
        """A block in which a client waits for the run. If the last such client hangs up, the run is cancelled."""
        return self._service.runner.watching(run.id)

    # Moving

    async def start(
        self,
        team_name: str | None,
        task: str | None,
        *,
        attachments: Sequence[Attachment] = (),
        history: Sequence[Message] = (),
        run_id: str | None = None,
        conversation_id: str | None = None,
        budget: Budget | None = None,
        labels: Mapping[str, str] | None = None,
        request: str | None = None,
    ) -> str:
        """Start a run, and return its id once it is in the store. It goes on whether or not anyone follows it."""
        team = self.teams.named(team_name)
        job = job_for(team, task, attachments, history)
        options = self._service.options_for(team, self._caller, budget or Budget())
        options.labels = self._labels(labels or {}, request)
        if conversation_id is not None:
            options.conversation_id = self.access.new_id(conversation_id, "conversation")
            await self._pick_up_within(options.conversation_id)
        stored_id = self.access.new_id(new_run_id() if run_id is None else run_id)
        if run_id is not None:
            await self._require_unused(stored_id)
        try:
            await self._service.runner.start(stored_id, job, options)
        except InputNeeded as pause:
            raise self._conversation_waits(pause) from None
        return self.access.shown_id(stored_id)

    async def resume(
        self,
        run_id: str,
        answers: Mapping[str, Any] | None = None,
        *,
        budget: Budget | None = None,
        request: str | None = None,
    ) -> None:
        """Carry on a run that stopped short, with `answers` to its questions. If that is refused, nothing changes."""
        answers = answers or {}
        async with self.reading(run_id) as log:
            self._require_standing_to_answer(log, answers)
            status = log.info.status
            if status == "running":
                raise Refused("conflict", f'The run "{run_id}" is running. Wait until it stops, or cancel it.')
            if status not in RESUMABLE:
                raise Refused("conflict", f'The run "{run_id}" has ended ({status}). Fork it to try another way.')
            new_answers = check_answers(log, answers)
            labels = {REQUEST_LABEL: request} if request else None
            try:
                await self._service.resume(log, self._caller, budget or Budget(), answers, labels)
            except OwnerAway:
                can_be_kept = status == "waiting" and new_answers and not (budget and budget.limits())
                if not can_be_kept or any(map(changes_in, new_answers.values())):
                    raise  # an edit or a new limit can be checked only by running
                await pickup.keep_answers(log, new_answers)

    async def pick_up(self, run_id: str) -> None:
        """Carry on a run whose server has died, unless another is quicker."""
        try:
            async with self.reading(run_id) as log:
                if pickup.is_left_to_go_on(log):
                    await self._service.pick_up(log, self._caller)
        except FolkmootError:
            await self.find(run_id, wait_for_start=True)
            async with self.reading(run_id) as log:
                if pickup.is_left_to_go_on(log):
                    raise

    async def cancel(self, run_id: str) -> None:
        """Stop a run, or withdraw its questions. It can be resumed. One in another process takes about a second."""
        async with self.reading(run_id) as log:
            run = log.info
            if run.status == "crashed":
                await pickup.end(log, "cancelled", "")
                return
        if run.id in self._service.runner.active:
            await self._service.runner.cancel(run.id)
        elif run.status in ("running", "waiting"):
            await cancel_run(self._store, run.id)
        else:
            raise Refused("conflict", f'The run "{run_id}" is not running or waiting. Its status is {run.status}.')

    async def fork(self, run_id: str, at: int | None, new_id: str | None = None, *, before: str | None = None) -> str:
        """Copy a run up to a turn or a step, and return the copy's id. It has the same owner, and costs nothing yet."""
        async with self.reading(run_id) as log:
            original = log.info.id
            if not self.may_fork(log):
                raise Refused("forbidden", "Only staff can fork a run that has been put to them for review.")
        copy = prefix_in(original) + (new_id or new_run_id())
        await self._require_unused(copy)
        return self.access.shown_id(await fork_run(self._store, original, at, copy, before=before))

    def may_fork(self, log: Log) -> bool:
        """The copy of a run that was reviewed could have the approval, and not yet its effect."""
        reviews = (event for event in log.events if isinstance(event, Asked) and needs_review(event.question))
        return self.access.may_approve or not any(reviews)

    async def delete(self, run_id: str) -> None:
        """Remove a run and its forks for good."""
        run = await self._existing(run_id)
        await self._service.runner.settle(run.id)
        try:
            await delete_runs(self._store, RunFilter(run_id=run.id))
        except RunLocked:
            raise Refused("conflict", f'The run "{run_id}", or a fork of it, is running. Cancel it first.') from None
        self._service.logs.forget()

    async def _pick_up_within(self, conversation_id: str) -> None:
        """A new message would carry on a crashed run before it by itself, but with its own `deps`."""
        running = RunFilter(conversation_id=conversation_id, statuses=["running"])
        for run in await self._store.runs(running):
            if not lease.is_live(run) and not await self._clear_if_never_begun(run):
                await self.pick_up(run.id)

    def _filter(self, labels: Mapping[str, str] | None) -> RunFilter:
        check_labels(labels)
        return RunFilter(caller=self.access.only_caller, labels=labels or {})

    def _labels(self, asked: Mapping[str, str], request: str | None) -> dict[str, str]:
        if REQUEST_LABEL in asked:
            raise ConfigError(f'The label "{REQUEST_LABEL}" is the server\'s own. Choose another name.')
        callers = (self._caller and self._caller.labels) or {}
        return {**asked, **callers, **({REQUEST_LABEL: request} if request else {})}

    async def _existing(self, run_id: str) -> RunInfo:
        run = await self.find(run_id)
        if not run:
            raise Refused("not_found", f'There is no run "{run_id}".')
        return run

    async def _require_unused(self, stored_id: str) -> None:
        run = await self._store.find(stored_id)
        if run and not await self._clear_if_never_begun(run):
            run_id = self.access.shown_id(stored_id)
            raise Refused("conflict", f'There is already a run "{run_id}". Resume it, or choose another id.')

    async def _clear_if_never_begun(self, run: RunInfo) -> bool:
        """A server that dies just as it takes a run leaves its id and nothing else, which must not block a retry."""
        is_empty = lease.as_seen(run).status == "crashed" and not await self._store.read(run)
        return is_empty and await self._store.delete(run)

    def _require_standing_to_answer(self, log: Log, answers: Mapping[str, Any]) -> None:
        for question_id in answers:
            asked = log.find(Asked, question_id)
            if asked and not self.access.may_answer(asked.question):
                raise Refused("forbidden", f"{WAITS_FOR_REVIEW} You can't answer it, but you can cancel the run.")

    def _conversation_waits(self, pause: InputNeeded) -> Refused:
        run_id = self.access.shown_id(pause.result.run_id)
        may_answer = any(map(self.access.may_answer, pause.result.pending))
        cause = "waits for an answer. Answer or cancel it" if may_answer else "waits for review. Wait, or cancel it"
        return Refused("conflict", f'The conversation takes no message while its run "{run_id}" {cause}.')
