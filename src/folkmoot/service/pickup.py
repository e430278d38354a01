"""Finding the runs that a server left unfinished, and deciding what becomes of each.

A run can itself be what kills its server, as when a tool that is safe to retry exhausts the memory. So a run that has
been in several crashes without getting any further is tried on its own, and then given up.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from folkmoot.events import Answered, CallEnded, Event, Recorded, RunEnded, RunStarted, ToolEnded
from folkmoot.journal.log import Log
from folkmoot.journal.writer import Journal
from folkmoot.result import Reason
from folkmoot.run import lease
from folkmoot.service.refusals import Refused
from folkmoot.store import RunFilter, RunInfo, Store

MOST_CRASHES = 3
MOST_REMEMBERED = 10_000
GIVEN_UP = (
    f"The process died {MOST_CRASHES} times while it was doing this run, which got no further, so the server has "
    "stopped picking it up. Check whether its last tool or step kills the process, then resume it."
)


class Seen:
    """Runs that need no second look until someone takes their lease again. Only the latest so many are remembered."""

    def __init__(self) -> None:
        self._runs: dict[tuple[int, float, int], None] = {}

    def __contains__(self, run: RunInfo) -> bool:
        return (run.key, run.created, run.fence) in self._runs

    def add(self, run: RunInfo) -> None:
        """Remember the run as it is now."""
        self._runs[run.key, run.created, run.fence] = None
        if len(self._runs) > MOST_REMEMBERED:
            del self._runs[next(iter(self._runs))]


async def stopped_runs(store: Store, statuses: Sequence[str], caller: str | None = None) -> list[RunInfo]:
    """The runs that are stored with one of `statuses` and that nobody is doing, oldest first."""
    found: list[RunInfo] = []
    where, size = RunFilter(statuses=statuses, caller=caller), 500
    while True:
        page = await store.runs(where, before=found[-1].key if found else None, limit=size)
        found += page
        if len(page) < size:
            return [info for info in reversed(found) if not lease.is_live(info)]


def is_left_to_go_on(log: Log) -> bool:
    """Whether the run needs nothing but a server: it crashed, or has been answered and not yet resumed."""
    has_kept_answers = log.info.status == "waiting" and isinstance(log.events[-1], Answered)
    return log.info.status == "crashed" or has_kept_answers


def crashes_in_a_row(log: Log) -> int:
    """How many attempts have died since the run last finished anything. A server that is stopped writes an ending."""
    crashes = 0
    for event in reversed(log.events):
        if isinstance(event, RunEnded) and not event.step:
            return crashes
        if isinstance(event, CallEnded | ToolEnded | Recorded | RunEnded):
            return crashes + 1  # the attempt that got this far died too
        if isinstance(event, RunStarted) and not event.step:
            crashes += 1
    return crashes


async def end(log: Log, reason: Reason, why: str) -> None:
    """Give a crashed run an ending, so that no server picks it up. A person can still resume it."""
    has_begun = log.find(RunStarted, "") is not None
    await _amend(log, [RunEnded("", reason, error=why)] if has_begun else [], reason)


async def keep_answers(log: Log, answers: Mapping[str, str]) -> None:
    """Record the answers to a run that can't go on yet."""
    await _amend(log, [Answered(question_id, answer) for question_id, answer in answers.items()], "waiting")


async def _amend(log: Log, events: Sequence[Event], status: str) -> None:
    """Add to a run that nobody is doing, without running it, if it is still as `log` has it."""
    store, seen = log.store, log.info
    held = await lease.acquire(store, seen.id, seen.name, seen.task)
    journal = Journal(store, held, is_observed=False)
    await journal.refresh()
    is_as_seen = len(journal.events) == len(log.events)
    if not is_as_seen:
        await store.update(held, journal.ended.reason if journal.ended else "running", journal.usage(), 0)
        raise Refused("conflict", "The run has just moved on. Read it again.")
    for event in events:
        journal.add(event)
    await journal.save()
    await store.update(held, status, journal.usage(), 0)
