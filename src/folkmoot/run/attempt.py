"""One attempt at a run of its own: take its lease, read its journal, perform it, save what is new, and let go."""

from __future__ import annotations

import asyncio
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any

from folkmoot.budget import as_list, keyed_over, own_limits
from folkmoot.errors import BudgetExceeded, ConfigError, FolkmootError, ReplayMismatch, RunFailed, RunLocked, StoreError
from folkmoot.events import FORMAT, Caught, Forked, RunStarted
from folkmoot.journal.faults import causes
from folkmoot.journal.log import Log
from folkmoot.journal.writer import Journal
from folkmoot.loops import to_its_end
from folkmoot.models.checks import check_model
from folkmoot.result import UNFINISHED, Result
from folkmoot.run import lease
from folkmoot.run.conversations import ConversationTurn, door
from folkmoot.run.job import Job
from folkmoot.run.options import Options, new_run_id
from folkmoot.run.perform import Alarm, Cancelled, perform
from folkmoot.run.scope import Scope
from folkmoot.run.screening import WITHHELD, is_same_call, is_screened, stored_fingerprint
from folkmoot.run.state import Run
from folkmoot.store import RunInfo, Store, memory_store, open_store
from folkmoot.tracebacks import ShortTraceback
from folkmoot.usage import Usage

RUNS_KEPT_IN_MEMORY = 1000


async def run_alone(job: Job, options: Options) -> Result[Any]:
    """Start the run that `options` name, or carry it on."""
    with ShortTraceback():
        return await _run_alone(job, options)


async def _run_alone(job: Job, options: Options) -> Result[Any]:
    limits_dollars = any(budget.usd is not None for budget in as_list(options.budget))
    for model in job.models:
        check_model(model, needs_price=limits_dollars)
    async with open_store(options.store) as store:
        if options.answers and not (options.run_id and await store.find(options.run_id)):
            raise ConfigError("answers= needs the store and run_id of the run that is waiting for them.")
        run_id = options.run_id or new_run_id()
        title = "" if is_screened(job) else job.title
        async with door(options.conversation_id) if options.conversation_id else nullcontext():
            info = await _acquire(store, run_id, job.label or job.name, title, options)
        return await _Attempt(job, options, Journal(store, info, options.on_stored)).make()


async def run_lazily(job: Job, options: Options, store: Store, run_id: str) -> Result[Any]:
    """Start a new run that may well take no step. Until its first, it has no lease and is not in `store`."""
    info = lease.provisional(run_id, job.name, "" if is_screened(job) else job.title, options.tags())
    attempt = _Attempt(job, options, Journal(store, info))
    return await attempt.make_lazily()


async def _acquire(store: Store, run_id: str, name: str, title: str, options: Options) -> RunInfo:
    """Take the run's lease. If this is cancelled once the store has given it, give it back."""
    taking = asyncio.ensure_future(lease.acquire(store, run_id, name, title, options.attempt, options.tags()))
    try:
        return await to_its_end(taking)
    except asyncio.CancelledError:
        if not (taking.cancelled() or taking.exception()):
            with suppress(StoreError):
                await to_its_end(_give_back(store, taking.result()))
        raise


async def _give_back(store: Store, info: RunInfo) -> None:
    if info.fence == 1:
        await store.delete(info)
    else:
        journal = Journal(store, info)
        await journal.refresh()
        await store.update(info, _stored_status(journal), journal.usage(), 0)


async def _too_late() -> RunInfo:
    raise RunFailed("The run ended before it took a step, so nothing more can be recorded in it.")


def _stored_status(journal: Journal) -> str:
    if journal.is_saved and journal.ended:
        return journal.ended.reason
    return "ready" if journal.events and isinstance(journal.events[-1], Forked) else "failed"


class _Attempt:
    def __init__(self, job: Job, options: Options, journal: Journal) -> None:
        self.job, self.options, self.journal = job, options, journal
        self.is_first = journal.info.fence == 1
        self.alarm = Alarm()
        self._renewal: asyncio.Task[None] | None = None
        conversation_id = journal.info.tags.conversation_id
        self.turn = None if conversation_id is None else ConversationTurn(journal, conversation_id)

    async def make(self) -> Result[Any]:
        status_before = "failed"
        self._renewal = asyncio.create_task(self._keep_lease())
        try:
            try:
                if not self.is_first:
                    await to_its_end(self.journal.refresh())  # or its bill and status would be lost on release
            finally:
                status_before = _stored_status(self.journal)
            await self._enter_conversation()
            return await self._perform()
        finally:
            await self._let_go(status_before)

    async def make_lazily(self) -> Result[Any]:
        self.journal.create = self._confirm
        try:
            return await self._perform()
        finally:
            if self._renewal:
                await self._let_go("failed")
            else:
                self.journal.create = _too_late  # which also spares the garbage collector a cycle

    async def _confirm(self) -> RunInfo:
        info = await lease.confirm(self.journal.store, self.journal.info, self.options.attempt)
        self._renewal = asyncio.create_task(self._keep_lease())
        return info

    async def _let_go(self, status_before: str) -> None:
        assert self._renewal
        self._renewal.cancel()
        self._renewal = None  # its traceback leads back here, so the run would wait for the garbage collector
        with suppress(StoreError):  # the lease then simply runs out
            status = _stored_status(self.journal) if self.journal.has_written else status_before
            await to_its_end(self._release(status))

    async def _enter_conversation(self) -> None:
        journal, asked_for = self.journal, self.options.conversation_id
        if asked_for is not None and asked_for != journal.info.tags.conversation_id:
            raise ConfigError(
                f'The run "{journal.info.id}" is not part of the conversation "{asked_for}". Use a new run id.'
            )
        if not self.turn:
            return
        await self.turn.take(self._carry_on, self.alarm.raise_if_rung)
        if journal.past and journal.past.messages and (self.job.input or {}).get("history"):
            raise ConfigError(f'The conversation "{self.turn.id}" already has messages, so it takes no history.')
        inherited = self.turn.before.tags.labels if self.turn.before else {}
        labels = {**inherited, **(self.options.labels or {})}
        self.options = replace(self.options, labels=labels, on_change=self.options.on_change or "continue")

    async def _carry_on(self, crashed: Log) -> None:
        """Finish the conversation's last run, under its own budget. Its journal says how that went."""
        assert self.job.as_stored
        run_id, own = crashed.info.id, self.options
        options = Options(store=crashed.store, run_id=run_id, deps=own.deps, on_change=own.on_change, ask=own.ask)
        with suppress(FolkmootError):
            await run_alone(self.job.as_stored(run_id, crashed.find(RunStarted, "")), options)

    def _opening(self, earlier: RunStarted | None) -> RunStarted:
        """This attempt's first entry. What it isn't given again, it keeps from the attempt before."""
        job, options = self.job, self.options
        fingerprint = job.fingerprint_in(self.journal.first_format)
        if earlier and not is_same_call(self.journal, earlier, job, fingerprint):
            raise ReplayMismatch(
                f'The run "{self.journal.info.id}" was started by "{earlier.name}" with other input. '
                "Give the same task to resume it, or use a new run id."
            )
        fingerprint = stored_fingerprint(earlier, job, fingerprint)
        started = RunStarted("", job.name, job.of, fingerprint, edges=job.edges, format=FORMAT)
        earlier = earlier or started
        started.budget = (earlier.budget or {}) | own_limits(options.budget) or None
        started.input = earlier.input if fingerprint == WITHHELD else job.input or earlier.input
        started.source = options.source or earlier.source
        started.has_deps = options.deps is not None or earlier.has_deps
        return started

    async def _perform(self) -> Result[Any]:
        journal = self.journal
        started_before, ended_before, known = journal.find(RunStarted, ""), journal.ended, len(journal.events)
        started, run = self._opening(started_before), Run(journal, self.options)
        await self._update_tags()
        failure: BaseException | None = None
        try:
            async with run.cleanup:
                return await perform(self.job, self.options, Scope(run), started, self.alarm)
        except BaseException as error:
            failure = error
            raise
        finally:
            escaped = set(causes(failure)) if run.caught else ()
            for step in [step for step, error in run.caught.items() if error in escaped]:
                journal.add(Caught(step, ""))  # it was not handled after all, so a resume tries it again
            has_only_its_ends = len(journal.events) <= known + 2
            only_replayed = has_only_its_ends and (started, journal.ended) == (started_before, ended_before)
            was_refused = isinstance(failure, ConfigError | ReplayMismatch)
            never_began = journal.create and has_only_its_ends and not isinstance(failure, BudgetExceeded)
            if journal.has_written or not (only_replayed or was_refused or never_began):  # or else it stays as it was
                await to_its_end(self._save(failure))

    async def _update_tags(self) -> None:
        """Add the labels and keyed budgets that a resume is given to those that the run has."""
        if not (self.options.labels or self.options.budget):
            return
        journal, tags = self.journal, self.journal.info.tags
        labels = {**tags.labels, **(self.options.labels or {})}
        updated = replace(tags, labels=labels, budgets=keyed_over(tags.budgets, self.options.budget))
        if updated != tags:
            journal.info = await journal.store.retag(journal.info, updated)

    async def _save(self, failure: BaseException | None) -> None:
        try:
            await self.journal.save()
        except StoreError as error:
            if not isinstance(failure, StoreError):
                error.result = self.journal.result()
                raise

    async def _keep_lease(self) -> None:
        journal, counted, usage = self.journal, 0, Usage()
        while not self.alarm.reason:
            await asyncio.sleep(lease.RENEW_SECONDS)
            if len(journal.events) > counted * 1.02:  # adding up a long run each second would cost more than the run
                counted, usage = len(journal.events), journal.usage(in_flight=False)
            try:
                if await journal.store.update(journal.info, "running", usage, lease.expiry()):
                    self.alarm.ring(Cancelled(f'The run "{journal.info.id}" was cancelled. Resume it to go on.'))
            except RunLocked as error:
                self.alarm.ring(error)
            except StoreError:
                pass  # if it lasts, the next append reports it

    async def _release(self, status: str) -> None:
        store, info = self.journal.store, self.journal.info
        in_memory = store is memory_store()
        never_began = self.is_first and not self.journal.has_written
        can_be_named = self.options.run_id is not None or self.turn is not None
        is_of_no_more_use = in_memory and not can_be_named and status not in UNFINISHED
        if self.turn:
            has_written = self.journal.has_written
            await (self.turn.give_up() if never_began else self.turn.leave(self.job.added, has_written=has_written))
        if never_began or is_of_no_more_use:
            await store.delete(info)
            return
        await store.update(info, status, self.journal.usage(), 0)
        if in_memory:
            for old in await store.runs(before=info.key - RUNS_KEPT_IN_MEMORY):
                if not lease.is_live(old):
                    await store.delete(old)
