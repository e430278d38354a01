"""Running a job: as a run of its own, with a store and a lease, or as a step of the run that is already going."""

from __future__ import annotations

import asyncio
import math
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

from folkmoot.budget import Account, Budget
from folkmoot.errors import (
    BudgetExceeded,
    ConfigError,
    FolkmootError,
    InputNeeded,
    ReplayMismatch,
    RunFailed,
    RunLocked,
    StoreError,
)
from folkmoot.events import Caught, RunEnded, RunStarted
from folkmoot.journal import lease
from folkmoot.journal.faults import causes, describe
from folkmoot.journal.gate import check_model
from folkmoot.journal.log import CONVERSATIONS
from folkmoot.journal.questions import record_answers
from folkmoot.journal.scope import Scope, current
from folkmoot.journal.writer import Asker, Journal, Listener
from folkmoot.models import Model
from folkmoot.result import Result, Stop
from folkmoot.store import StoreSpec, memory_store, open_store
from folkmoot.usage import Usage
from folkmoot.values import plain

MAX_DEPTH = 10
RUNS_KEPT_IN_MEMORY = 1000
UNFINISHED = ("budget", "waiting", "cancelled", "failed")


@dataclass(slots=True)
class Job:
    """Something to run. `body` fills in the result as it goes, so that a failure still has what came before.

    `fingerprint` covers its arguments. `input` is stored, to resume from. `models` are checked before anything starts.
    `output` turns the result's output into the JSON that is stored.
    """

    name: str
    of: str
    fingerprint: str
    body: Callable[[Scope, Result[Any]], Awaitable[None]]
    title: str = ""
    input: dict[str, Any] | None = None
    models: Sequence[Model] = ()
    edges: dict[str, list[str]] | None = None
    max_depth: int = MAX_DEPTH
    output: Callable[[Any], Any] = plain


@dataclass(slots=True)
class Options:
    """How to run it: the options of `run`, then those for the CLI, server and workers."""

    budget: Budget | None = None
    store: StoreSpec = None
    run_id: str | None = None
    deps: Any = None
    answers: Mapping[str, str | bool] | None = None
    listener: Listener | None = None  # called with every event; replies are streamed when there is one
    ask: Asker | None = None  # gets an answer on the spot, or None to pause
    source: dict[str, Any] | None = None  # how to load the job again
    attempt: int = 0


def new_run_id() -> str:
    return secrets.token_hex(6)


def check_run_id(run_id: object) -> None:
    if not (isinstance(run_id, str) and run_id.strip() and run_id.isprintable() and len(run_id) <= 200):
        raise ConfigError(f"A run id is 1 to 200 printable characters, not {run_id!r}.")


def launch(job: Job, options: Options) -> Coroutine[Any, Any, Result[Any]]:
    """Not async itself, so that a nested job takes its id when it is called, whenever it is then scheduled."""
    if options.budget is not None and not isinstance(options.budget, Budget):
        raise ConfigError(f"budget must be a Budget, such as Budget(usd=0.05), not {options.budget!r}.")
    if options.run_id is not None:
        check_run_id(options.run_id)
    if parent := current.get():
        return parent.submit(_join(job, options, parent.child(job.name, job.fingerprint)))
    return _start(job, options)


async def _join(job: Job, options: Options, scope: Scope) -> Result[Any]:
    journal = scope.journal
    if (earlier := journal.find(RunStarted, scope.step)) and _differs(earlier, job):
        mismatch = journal.mismatch(scope.step, f'the call to "{job.name}"')
        await scope.enter(lambda _: _raise(mismatch))  # through the scope, so that no caller can swallow it
    limits = options.budget.limits() if options.budget else {}
    started = RunStarted(scope.step, job.name, job.of, job.fingerprint, limits or None, edges=job.edges)
    result = await _perform(job, options, scope, started, asyncio.timeout(None), [])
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
        info = await lease.acquire(store, options.run_id or new_run_id(), job.name, job.title, options.attempt)
        journal = Journal(store, info, options.ask)
        status = "failed"
        try:
            await journal.refresh()
            status = journal.ended.reason if journal.ended else "ready"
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
    source = options.source or (earlier.source if earlier else None)
    started = RunStarted("", job.name, job.of, job.fingerprint, limits or None, job.input, source, job.edges)
    known = len(journal.events)
    alarm, aborted = asyncio.timeout(None), list[FolkmootError]()
    renewal = asyncio.create_task(_keep_lease(journal, alarm, aborted))
    failure: BaseException | None = None
    try:
        async with journal.cleanup:
            return await _perform(job, options, Scope(journal), started, alarm, aborted)
    except BaseException as error:
        failure = error
        raise
    finally:
        renewal.cancel()
        escaped = set(causes(failure))
        for step in [step for step, error in journal.caught.items() if error in escaped]:
            journal.add(Caught(step, ""))  # it was not handled after all, so a resume tries it again
        # Replaying to the same end, or being refused, leaves the journal as it was.
        only_bookends = not journal.has_written and len(journal.events) <= known + 2
        same = started == earlier and journal.ended == ended_before
        if not (only_bookends and (same or isinstance(failure, ConfigError | ReplayMismatch))):
            try:
                await journal.commit()
            except StoreError as error:
                if not isinstance(failure, StoreError):
                    error.result = journal.result()
                    raise


async def _keep_lease(journal: Journal, alarm: asyncio.Timeout, aborted: list[FolkmootError]) -> None:
    while not aborted:
        await asyncio.sleep(lease.RENEW_SECONDS)
        try:
            if await journal.store.update(journal.info, "running", journal.usage(in_flight=False), lease.expiry()):
                aborted.append(_Cancelled(f'The run "{journal.info.id}" was cancelled. Resume it to go on.'))
        except RunLocked as error:
            aborted.append(error)
        except StoreError:
            pass  # if it lasts, the next append reports it
    with suppress(RuntimeError):  # the run was ending anyway
        alarm.reschedule(0)


class _Cancelled(RunFailed):
    pass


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


async def _perform(
    job: Job, options: Options, scope: Scope, started: RunStarted, alarm: asyncio.Timeout, aborted: list[FolkmootError]
) -> Result[Any]:
    """Run the job between its two events. Every error leaves as one of ours, with the result so far."""
    journal, step = scope.journal, scope.step
    result: Result[Any] = Result(None, [], Stop("done"), Usage(), journal.info.id)
    if options.listener:
        journal.listeners.append((step, options.listener))
    (journal.add_once if step else journal.add)(started)

    @asynccontextmanager
    async def limits() -> AsyncIterator[None]:
        own = _set_up(job, options, scope, Budget(**started.budget or {}))
        try:
            async with alarm:
                if own and own.deadline < math.inf:
                    alarm.reschedule(journal.loop.time() + own.deadline - time.monotonic())
                yield
        except TimeoutError:
            if not alarm.expired():
                raise
            raise (aborted[0] if aborted or not own else own.exceeded("seconds")) from None

    failure: BaseException | None = None
    try:
        await scope.enter(lambda _: job.body(scope, result), limits())
        return result
    except BaseException as error:
        failure = error
        result.stop = _stop_for(error)
        if not isinstance(error, Exception):
            raise
        if isinstance(error, FolkmootError):
            error.result = result
            raise
        wrapped = RunFailed(journal.redact(f'"{job.name}" failed with {describe(error)}'))
        wrapped.result = result
        raise wrapped from error
    finally:
        result.usage = journal.usage(step)
        result.messages = result.messages or journal.messages(step)
        result.pending = journal.pending(step) if failure else []
        reason = "" if not failure else str(failure) if isinstance(failure, FolkmootError) else describe(failure)
        output = plain(result.output) if failure else job.output(result.output)
        agreement = result.agreement and result.agreement.stored()
        ended = RunEnded(step, result.stop.reason, result.stop.by, output, agreement, journal.redact(reason))
        (journal.add_once if step else journal.add)(ended)
        if options.listener:
            journal.listeners.remove((step, options.listener))


def _set_up(job: Job, options: Options, scope: Scope, budget: Budget) -> Account | None:
    journal, own = scope.journal, None
    if options.deps is not None:
        scope.deps = options.deps
    if job.of in CONVERSATIONS:
        scope.depth_left = job.max_depth if scope.depth_left is None else scope.depth_left - 1
        if scope.depth_left < 0:
            raise RunFailed(
                f"Delegation went too deep: {' > '.join(journal.origin(scope.step))}. "
                "If that is meant, raise max_depth on the outermost agent or chat."
            )
    if budget.limits():
        own = Account(budget, scope.step, journal.usage(scope.step), journal.seconds(scope.step))
        scope.accounts = (*scope.accounts, own)
    for model in job.models:
        journal.hide(check_model(model, needs_price=any("usd" in account.limits for account in scope.accounts)))
    if scope.step and (options.store or options.run_id):
        scope.notice("joined", f'"{job.name}" runs inside another run, so it uses that store and run id, not its own.')
    record_answers(journal, options.answers or {})
    return own


def _stop_for(error: BaseException) -> Stop:
    if isinstance(error, BudgetExceeded):
        return Stop("budget", error.limit)
    if isinstance(error, InputNeeded):
        return Stop("waiting")
    return Stop("cancelled" if isinstance(error, asyncio.CancelledError | KeyboardInterrupt | _Cancelled) else "failed")
