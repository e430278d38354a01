"""Running a job between its two events, under its budget, whether it is a whole run or a step of one."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from folkmoot.budget import Account, Budget
from folkmoot.errors import (
    BudgetExceeded,
    FolkmootError,
    InputNeeded,
    RunFailed,
)
from folkmoot.events import Caught, RunEnded, RunStarted
from folkmoot.journal.faults import describe
from folkmoot.journal.log import CONVERSATIONS
from folkmoot.models.checks import check_model
from folkmoot.result import UNFINISHED, Result, Stop
from folkmoot.run.answers import record_answers
from folkmoot.run.job import Job
from folkmoot.run.options import Options
from folkmoot.run.scope import Scope
from folkmoot.usage import Usage
from folkmoot.values import plain


class Cancelled(RunFailed):
    """Someone asked the store to cancel the run."""


async def perform(
    job: Job, options: Options, scope: Scope, started: RunStarted, alarm: asyncio.Timeout, aborted: list[FolkmootError]
) -> Result[Any]:
    """Run the job between its two events. Every error leaves as one of ours, with the result so far."""
    journal, step = scope.journal, scope.step
    result: Result[Any] = Result(None, [], Stop("done"), Usage(), journal.info.id)
    if options.listener:
        journal.listeners.append((step, options.listener))
    (journal.add_once if step else journal.add)(started)
    earlier, caught = journal.find(RunEnded, step), journal.find(Caught, step)
    had_finished = earlier is not None and earlier.reason not in UNFINISHED
    if earlier and caught and caught.error:  # its body won't run, and whoever catches its error may read these
        result.output, result.agreement = earlier.output, earlier.agreement

    @asynccontextmanager
    async def limits() -> AsyncIterator[None]:
        own = _set_up(job, options, scope, Budget(**started.budget or {}))
        try:
            async with alarm:
                if own and (time.monotonic() if had_finished else 0) < own.deadline < math.inf:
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
        if failure and had_finished and job.of == "step" and earlier:
            ended = replace(earlier)  # losing its result would repeat its effects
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
        own = Account(budget, job.name, scope.step, journal.usage(scope.step), journal.seconds(scope.step))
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
    return Stop("cancelled" if isinstance(error, asyncio.CancelledError | KeyboardInterrupt | Cancelled) else "failed")
