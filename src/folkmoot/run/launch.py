"""The one way in: a job becomes a run of its own, or a step of the run that is already going."""

from __future__ import annotations

from collections.abc import Coroutine
from functools import partial
from typing import Any

from folkmoot.budget import own_limits
from folkmoot.events import RunStarted
from folkmoot.result import Result
from folkmoot.run.attempt import run_alone
from folkmoot.run.job import Job
from folkmoot.run.options import Options
from folkmoot.run.perform import Alarm, perform
from folkmoot.run.scope import Scope, current

_RACE = (
    "Either its input has changed, or the order of calls here depends on a race, as under asyncio.as_completed, wait "
    "or wait_for. Undo the change, or put the race in a @step of its own."
)


def launch(job: Job, options: Options) -> Coroutine[Any, Any, Result[Any]]:
    """Run `job`. Not async itself, so that a nested job takes its place when it is called, not when it is awaited."""
    options.check()
    parent = current.get()
    if not parent:
        return run_alone(job, options)
    fingerprint = job.fingerprint_in(parent.run.format)
    arguments = job.arguments if parent.run.format > 1 else None
    return parent.start(job.name, fingerprint, partial(_run_nested, job, fingerprint, options), arguments)


async def _run_nested(job: Job, fingerprint: str, options: Options, scope: Scope) -> Result[Any]:
    journal = scope.journal
    earlier = journal.find(RunStarted, scope.step)
    if earlier and (earlier.name, earlier.fingerprint) != (job.name, fingerprint):
        could_race = scope.parent and scope.parent.has_branched
        raise scope.run.mismatch(scope.step, f'the call to "{job.name}"', _RACE if could_race else "")
    limits = own_limits(options.budget)
    started = RunStarted(scope.step, job.name, job.of, fingerprint, limits or None, edges=job.edges)
    known = len(journal.events)
    result = await perform(job, options, scope, started, Alarm())
    if len(journal.events) > known:
        await journal.commit()
    return result
