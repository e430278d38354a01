"""Running a job: as a run of its own, with a store and a lease, or as a step of the run that is already going."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from folkmoot.budget import check_budget
from folkmoot.errors import (
    ConfigError,
    FolkmootError,
    ReplayMismatch,
    RunLocked,
    StoreError,
)
from folkmoot.events import Caught, Forked, RunStarted
from folkmoot.journal.faults import causes
from folkmoot.journal.writer import Journal
from folkmoot.models.checks import check_model
from folkmoot.result import UNFINISHED, Result
from folkmoot.run import lease
from folkmoot.run.job import Job
from folkmoot.run.options import Options, check_run_id, new_run_id
from folkmoot.run.perform import Cancelled, perform
from folkmoot.run.scope import Scope, current
from folkmoot.run.state import Run
from folkmoot.store import memory_store, open_store
from folkmoot.usage import Usage

RUNS_KEPT_IN_MEMORY = 1000


def launch(job: Job, options: Options) -> Coroutine[Any, Any, Result[Any]]:
    """Not async itself, so that a nested job takes its id when it is called, whenever it is then scheduled."""
    check_budget(options.budget)
    if options.run_id is not None:
        check_run_id(options.run_id)
    if parent := current.get():
        return parent.submit(_join(job, options, parent.child(job.name, job.fingerprint)))
    return _start(job, options)


async def _join(job: Job, options: Options, scope: Scope) -> Result[Any]:
    journal = scope.journal
    if (earlier := journal.find(RunStarted, scope.step)) and _differs(earlier, job):
        mismatch = scope.run.mismatch(scope.step, f'the call to "{job.name}"')
        await scope.enter(lambda _: _raise(mismatch))  # through the scope, so that no caller can swallow it
    limits = options.budget.limits() if options.budget else {}
    started = RunStarted(scope.step, job.name, job.of, job.fingerprint, limits or None, edges=job.edges)
    known = len(journal.events)
    result = await perform(job, options, scope, started, asyncio.timeout(None), [])
    if len(journal.events) > known:
        await journal.commit()
    return result


async def _raise(error: Exception) -> None:
    raise error


def _differs(earlier: RunStarted, job: Job) -> bool:
    return (earlier.name, earlier.fingerprint) != (job.name, job.fingerprint)


async def _start(job: Job, options: Options) -> Result[Any]:
    for model in job.models:
        check_model(model, needs_price=bool(options.budget and options.budget.usd is not None))
    async with open_store(options.store) as store:
        if options.answers and not (options.run_id and await store.find(options.run_id)):
            raise ConfigError("answers= needs the store and run_id of the run that is waiting for them.")
        run_id = options.run_id or new_run_id()
        info = await lease.acquire(store, run_id, job.label or job.name, job.title, options.attempt)
        journal = Journal(store, info)
        status = "failed"
        try:
            if info.fence > 1:  # or else it is new
                await journal.refresh()
            if journal.ended:  # what it stays, should this attempt be refused
                status = journal.ended.reason
            elif journal.events and isinstance(journal.events[-1], Forked):
                status = "ready"
            return await _attempt(job, options, journal)
        finally:
            if journal.is_saved and journal.ended:
                status = journal.ended.reason
            elif journal.has_written:
                status = "failed"
            with suppress(StoreError):  # the lease then simply runs out
                await _release(journal, status, named=options.run_id is not None)


async def _attempt(job: Job, options: Options, journal: Journal) -> Result[Any]:
    earlier, ended_before = journal.find(RunStarted, ""), journal.ended
    if earlier and _differs(earlier, job):
        raise ReplayMismatch(
            f'The run "{journal.info.id}" was started by "{earlier.name}" with other input. '
            "Give the same task to resume it, or use a new run id."
        )
    limits = ((earlier and earlier.budget) or {}) | (options.budget.limits() if options.budget else {})
    given, source = job.input or (earlier and earlier.input), options.source or (earlier and earlier.source)
    started = RunStarted(
        "", job.name, job.of, job.fingerprint, limits or None, given or None, source or None, job.edges
    )
    run, known = Run(journal, options), len(journal.events)
    alarm, aborted = asyncio.timeout(None), list[FolkmootError]()
    renewal = asyncio.create_task(_keep_lease(journal, alarm, aborted))
    failure: BaseException | None = None
    try:
        async with run.cleanup:
            return await perform(job, options, Scope(run), started, alarm, aborted)
    except BaseException as error:
        failure = error
        raise
    finally:
        renewal.cancel()
        escaped = set(causes(failure))
        for step in [step for step, error in run.caught.items() if error in escaped]:
            journal.add(Caught(step, ""))  # it was not handled after all, so a resume tries it again
        # Replaying to the same end, or being refused, leaves the journal as it was.
        same = len(journal.events) <= known + 2 and started == earlier and journal.ended == ended_before
        if journal.has_written or not (same or isinstance(failure, ConfigError | ReplayMismatch)):
            try:
                await journal.commit()
            except StoreError as error:
                if not isinstance(failure, StoreError):
                    error.result = journal.result()
                    raise


async def _keep_lease(journal: Journal, alarm: asyncio.Timeout, aborted: list[FolkmootError]) -> None:
    counted, usage = 0, Usage()
    while not aborted:
        await asyncio.sleep(lease.RENEW_SECONDS)
        if len(journal.events) > counted * 1.02:  # adding up a long run every second would cost more than running it
            counted, usage = len(journal.events), journal.usage(in_flight=False)
        try:
            if await journal.store.update(journal.info, "running", usage, lease.expiry()):
                aborted.append(Cancelled(f'The run "{journal.info.id}" was cancelled. Resume it to go on.'))
        except RunLocked as error:
            aborted.append(error)
        except StoreError:
            pass  # if it lasts, the next append reports it
    with suppress(RuntimeError):  # the run was ending anyway
        alarm.reschedule(0)


async def _release(journal: Journal, status: str, *, named: bool) -> None:
    store, info = journal.store, journal.info
    in_memory = store is memory_store()
    never_began = info.fence == 1 and not journal.has_written
    if never_began or (in_memory and not named and status not in UNFINISHED):
        await store.delete(info)
        return
    await store.update(info, status, journal.usage(), 0)
    if in_memory:
        for old in await store.runs(before=info.key - RUNS_KEPT_IN_MEMORY):
            if not lease.is_live(old):
                await store.delete(old)
