"""Running a job between its two events, under its budget, whether it is a whole run or a step of one."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any

from folkmoot.budget import Account, Budget, keyed
from folkmoot.errors import Blocked, BudgetExceeded, ConfigError, FolkmootError, InputNeeded, RunFailed
from folkmoot.events import Caught, RunEnded, RunStarted
from folkmoot.journal.faults import describe
from folkmoot.journal.log import CONVERSATIONS
from folkmoot.models.checks import check_model
from folkmoot.result import UNFINISHED, Result, Stop
from folkmoot.run.accounts import KeyedAccount
from folkmoot.run.job import Job
from folkmoot.run.options import Options
from folkmoot.run.scope import Scope
from folkmoot.usage import Usage
from folkmoot.values import plain


class Cancelled(RunFailed):
    """Someone asked the store to cancel the run."""


class Alarm:
    """Interrupts a job from outside: when its time is up, or for a `reason` such as a cancel."""

    def __init__(self) -> None:
        self.timeout = asyncio.timeout(None)
        self.reason: FolkmootError | None = None

    def ring(self, reason: FolkmootError) -> None:
        """End the job now, with `reason` as its error."""
        self.reason = reason
        with suppress(RuntimeError):  # it was ending anyway
            self.timeout.reschedule(0)

    def raise_if_rung(self) -> None:
        """For a job that has yet to begin."""
        if self.reason:
            raise self.reason


async def perform(job: Job, options: Options, scope: Scope, started: RunStarted, alarm: Alarm) -> Result[Any]:
    """Run the job between its two events. Every error leaves as one of ours, with the result so far."""
    return await _Performance(job, options, scope, started, alarm).run()


class _Performance:
    def __init__(self, job: Job, options: Options, scope: Scope, started: RunStarted, alarm: Alarm) -> None:
        self.job, self.options, self.scope, self.started, self.alarm = job, options, scope, started, alarm
        self.journal = scope.journal
        self.result: Result[Any] = Result(None, [], Stop("done"), Usage(), self.journal.info.id)
        self.ended_before = self.journal.find(RunEnded, scope.step)
        self.had_finished = self.ended_before is not None and self.ended_before.reason not in UNFINISHED

    async def run(self) -> Result[Any]:
        failure: BaseException | None = None
        self._begin()
        try:
            await self.scope.enter(lambda scope: self.job.body(scope, self.result), self._limits())
            return self.result
        except BaseException as error:
            failure = error
            self.result.stop = self._stop_for(error)
            if isinstance(error, FolkmootError):
                error.result = self.result
            elif isinstance(error, Exception):
                wrapped = RunFailed(self.journal.redact(f'"{self.job.name}" failed with {describe(error)}'))
                wrapped.result = self.result
                raise wrapped from error
            raise
        finally:
            self._end(failure)

    def _record(self, event: RunStarted | RunEnded) -> None:
        if self.scope.step:
            self.journal.add_once(event)
        else:  # each attempt has its own two ends
            self.journal.add(event)

    def _begin(self) -> None:
        if self.options.listener:
            self.journal.listeners.append((self.scope.step, self.options.listener))
        self._record(self.started)
        caught = self.journal.find(Caught, self.scope.step)
        if self.ended_before and caught and caught.error:  # its body won't run, and whoever catches may read these
            self.result.output, self.result.agreement = self.ended_before.output, self.ended_before.agreement

    @asynccontextmanager
    async def _limits(self) -> AsyncIterator[None]:
        account, timeout = self._apply_options(), self.alarm.timeout
        seconds_left = account.deadline - time.monotonic() if account else math.inf
        is_a_free_replay = self.had_finished and seconds_left <= 0
        try:
            async with timeout:
                if seconds_left < math.inf and not is_a_free_replay:
                    timeout.reschedule(self.journal.loop.time() + seconds_left)
                yield
        except TimeoutError:
            if not timeout.expired():
                raise
            if self.alarm.reason:
                raise self.alarm.reason from None
            assert account
            raise account.exceeded("seconds") from None

    def _apply_options(self) -> Account | None:
        """Put the options into effect for all that is within the job. Return the account of its own budget."""
        job, options, scope, journal = self.job, self.options, self.scope, self.journal
        if options.deps is not None:
            scope.deps = options.deps
        if options.on_change:
            scope.run.on_change[scope.step] = options.on_change
        if job.of in CONVERSATIONS:
            self._count_depth()
        account = None
        if self.started.budget:
            budget = Budget(**self.started.budget)
            account = Account(budget, job.name, scope.step, journal.usage(scope.step), journal.seconds(scope.step))
            scope.accounts = (*scope.accounts, account)
        scope.accounts = (*scope.accounts, *self._keyed_accounts())
        for model in job.models:
            journal.hide(check_model(model, needs_price=any("usd" in one.limits for one in scope.accounts)))
        if scope.step and (options.store or options.run_id):
            scope.notice(
                "joined", f'"{job.name}" runs inside another run, so it uses that store and run id, not its own.'
            )
        if scope.step and not (options.labels or {}).items() <= journal.info.tags.labels.items():
            scope.notice("joined", f'"{job.name}" runs inside another run, so it has that run\'s labels, not its own.')
        if options.answers:
            scope.run.answers.give(options.answers)
        return account

    def _keyed_accounts(self) -> list[KeyedAccount]:
        """A run's are stored with it. Those of a nested run are given again by the code that replays it."""
        scope, journal, given = self.scope, self.journal, keyed(self.options.budget)
        if given and scope.run.options.store is None:
            raise ConfigError(
                f'The budget with the key "{given[0].key}" is counted in a store, and this run has none. '
                'Give one to the outermost run, such as store="runs.db".'
            )
        budgets = given if scope.step else [Budget(**one) for one in journal.info.tags.budgets]
        return [KeyedAccount(budget, self.job.name, scope.step, journal) for budget in budgets]

    def _count_depth(self) -> None:
        scope = self.scope
        scope.depth_left = self.job.max_depth if scope.depth_left is None else scope.depth_left - 1
        if scope.depth_left < 0:
            raise RunFailed(
                f"Delegation went too deep: {' > '.join(self.journal.origin(scope.step))}. "
                "If that is meant, raise max_depth on the outermost agent or chat."
            )

    def _stop_for(self, error: BaseException) -> Stop:
        if isinstance(error, BudgetExceeded):
            return Stop("budget", error.limit)
        still_waits = error is self.scope.run.refusal and self.journal.pending(self.scope.step)
        if isinstance(error, InputNeeded) or still_waits:
            return Stop("waiting")
        if isinstance(error, Blocked) and self.scope.hooks:  # on its way to the run that it ends
            return Stop("blocked", detail=str(error))
        was_cancelled = isinstance(error, asyncio.CancelledError | KeyboardInterrupt | Cancelled)
        return Stop("cancelled" if was_cancelled else "failed")

    def _end(self, failure: BaseException | None) -> None:
        journal, step, result = self.journal, self.scope.step, self.result
        if not step and isinstance(failure, InputNeeded | BudgetExceeded):
            self.scope.run.answers.record_the_rest()
        result.usage = journal.usage(step)
        result.messages = result.messages or journal.messages(step)
        result.pending = journal.pending(step) if failure else []
        self._record(self._ending(failure))
        if self.options.listener:
            journal.listeners.remove((step, self.options.listener))

    def _ending(self, failure: BaseException | None) -> RunEnded:
        result = self.result
        if failure and self.ended_before and self.had_finished and self.job.of == "step":
            return replace(self.ended_before)  # losing its result would repeat its effects
        ended = RunEnded(self.scope.step, result.stop.reason, result.stop.by, detail=result.stop.detail)
        ended.agreement = result.agreement and result.agreement.stored()
        if failure:
            ended.output = plain(result.output)
            ended.error = self.journal.redact(str(failure) if isinstance(failure, FolkmootError) else describe(failure))
        else:
            ended.output = self.job.output(result.output)
        return ended
