"""The one way in: a job becomes a run of its own, or a step of the run that is already going."""

from __future__ import annotations

from collections.abc import Coroutine
from functools import partial
from typing import Any

from folkmoot.budget import own_limits
from folkmoot.errors import ConfigError
from folkmoot.events import RunStarted
from folkmoot.result import Result
from folkmoot.run.attempt import run_alone
from folkmoot.run.job import Job
from folkmoot.run.options import Options
from folkmoot.run.perform import Alarm, perform
from folkmoot.run.scope import Scope, current
from folkmoot.run.screening import WITHHELD, could_be_given, is_same_call, is_screened, stored_fingerprint
from folkmoot.run.strays import warn_if_stray

_RACE = (
    "Either its input has changed, or the order of calls here depends on a race, as under asyncio.as_completed, wait "
    "or wait_for. Undo the change, or put the race in a @step of its own."
)


def launch(job: Job, options: Options) -> Coroutine[Any, Any, Result[Any]]:
    """Run `job`. Not async itself, so that a nested job takes its place when it is called, not when it is awaited."""
    options.check()
    parent = current.get()
    if options.conversation_id is not None:
        _check_conversation(job, is_nested=parent is not None)
    if not parent:
        if options.store is None:  # one with a store is surely meant as a run of its own
            warn_if_stray(job.name)
        return run_alone(job, options)
    fingerprint = job.fingerprint_in(parent.run.format)
    body = partial(_run_nested, job, fingerprint, options)
    if _is_found_without_fingerprint(job, fingerprint, parent):
        return parent.start(job.name, WITHHELD, body, fits=partial(could_be_given, parent.journal, given=job.task))
    return parent.start(job.name, fingerprint, body, job.arguments if parent.run.format > 1 else None)


def _check_conversation(job: Job, *, is_nested: bool) -> None:
    if not job.as_stored:
        raise ConfigError(f'"{job.name}" takes no conversation_id. Only an agent or a chat holds a conversation.')
    if is_nested:
        raise ConfigError(
            f'"{job.name}" is inside another run, and each message of a conversation is a run of its own. '
            "Send it from outside, or use history=."
        )


def _is_found_without_fingerprint(job: Job, fingerprint: str, parent: Scope) -> bool:
    """A branch's id holds a digest of its task, unless hooks must see that first: now, or when it was recorded."""
    if job.task is None or parent.has_records_of(job.name, fingerprint):
        return False
    return is_screened(job, parent.hooks) or parent.has_records_of(job.name, WITHHELD)


async def _run_nested(job: Job, fingerprint: str, options: Options, scope: Scope) -> Result[Any]:
    journal = scope.journal
    earlier = journal.find(RunStarted, scope.step)
    if earlier and not is_same_call(journal, earlier, job, fingerprint):
        could_race = scope.parent and scope.parent.has_branched
        raise scope.run.mismatch(scope.step, f'the call to "{job.name}"', _RACE if could_race else "")
    fingerprint = stored_fingerprint(earlier, job, fingerprint, scope.hooks)
    limits = own_limits(options.budget)
    started = RunStarted(scope.step, job.name, job.of, fingerprint, limits or None, edges=job.edges)
    known = len(journal.events)
    result = await perform(job, options, scope, started, Alarm())
    if len(journal.events) > known:
        await journal.commit()
    return result
