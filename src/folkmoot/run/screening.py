"""Knowing a task again when `on_input` hooks stood between it and the journal.

Nothing is stored of what they took out, not even a digest, so such a run has no fingerprint. Its record has the task as
it passed, the length of the original, and how much of its start and end were left as they were.
"""

from __future__ import annotations

from typing import Any

from folkmoot.events import Recorded, RunStarted, step_in
from folkmoot.journal.log import INPUT, Log
from folkmoot.run.hooks import ActiveHook, has
from folkmoot.run.job import Job

WITHHELD = "withheld"  # in place of a fingerprint


def is_screened(job: Job, around: tuple[ActiveHook, ...] = ()) -> bool:
    """Whether its task must pass hooks, its own or those `around` it, before anything of it is stored."""
    if job.task is None or not (job.hooks or around):
        return False
    return any(has(hooks, "on_input") for hooks in (*job.hooks, *(one.hooks for one in around)))


def outline_of(given: str, passed: str) -> dict[str, Any]:
    """What may be stored to tell `given` from other tasks."""
    start = _alike_at_start(given, passed)
    end = _alike_at_start(given[start:][::-1], passed[start:][::-1])
    return {"length": len(given), "start": start, "end": end}


def _alike_at_start(one: str, other: str) -> int:
    differences = (place for place, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))


def could_be_given(log: Log, step: str, given: str | None) -> bool:
    """Whether `given` could be the task of the run `step`, as it was before its hooks or after."""
    recorded = log.find(Recorded, step_in(step, INPUT))
    if not recorded or given is None:
        return not recorded
    outline = recorded.value
    passed = outline["task"]["text"] if "task" in outline else ""  # none, if it was blocked
    start, end = passed[: outline["start"]], passed[len(passed) - outline["end"] :]
    has_that_outline = len(given) == outline["length"] and given.startswith(start) and given.endswith(end)
    return has_that_outline or given == passed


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
