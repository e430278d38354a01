"""Knowing a task again when `on_input` hooks stood between it and the journal.

Nothing is stored of what they took out, not even a digest, so such a run has no fingerprint. Its record has the task as
it passed, and the outline of the original.
"""

from __future__ import annotations

from folkmoot.events import Recorded, RunStarted, step_in
from folkmoot.journal.log import INPUT, Log
from folkmoot.run.hooks import ActiveHook, screens_input
from folkmoot.run.job import Job
from folkmoot.run.outlines import fits_outline

WITHHELD = "withheld"  # in place of a fingerprint


def is_screened(job: Job, around: tuple[ActiveHook, ...] = ()) -> bool:
    """Whether its task must pass hooks, its own or those `around` it, before anything of it is stored."""
    if job.task is None or not (job.hooks or around):
        return False
    return screens_input([*job.hooks, *(one.hooks for one in around)])


def could_be_given(log: Log, step: str, given: str | None) -> bool:
    """Whether `given` could be the task of the run `step`, as it was before its hooks or after."""
    recorded = log.find(Recorded, step_in(step, INPUT))
    if not recorded or given is None:
        return not recorded
    outline = recorded.value
    passed = outline["task"]["text"] if "task" in outline else ""  # none, if it was blocked
    return fits_outline(given, outline, passed) or given == passed


def is_same_call(log: Log, earlier: RunStarted, job: Job, fingerprint: str) -> bool:
    """Whether `job`, whose input has this fingerprint, is what `earlier` began."""
    if earlier.fingerprint == WITHHELD:
        return earlier.name == job.name and could_be_given(log, earlier.step, job.task)
    return (earlier.name, earlier.fingerprint) == (job.name, fingerprint)


def stored_fingerprint(
    earlier: RunStarted | None, job: Job, fingerprint: str, around: tuple[ActiveHook, ...] = ()
) -> str:
    """What the journal has for the input of `job`. A deploy that adds or removes hooks doesn't change it."""
    if earlier:
        return earlier.fingerprint
    return WITHHELD if is_screened(job, around) else fingerprint
