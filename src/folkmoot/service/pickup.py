"""Finding the runs that a server left unfinished, and deciding what becomes of each.

A run can itself be what kills its server, as when a tool that is safe to retry exhausts the memory. So a run that has
been in several crashes without getting any further is tried on its own, and then given up.
"""

from __future__ import annotations

from collections.abc import Sequence

from folkmoot.events import CallEnded, Event, Recorded, RunEnded, RunStarted, ToolEnded
from folkmoot.journal.log import Log
from folkmoot.journal.writer import Journal
from folkmoot.run import lease
from folkmoot.service.refusals import Refused
from folkmoot.store import RunInfo, Store
from folkmoot.store.runs import RunFilter

MOST_CRASHES = 3


async def crashed_runs(store: Store) -> list[RunInfo]:
    """The runs that claim to be running and that nobody is, oldest first, less those that were asked to stop."""
    found: list[RunInfo] = []
    running = RunFilter(statuses=["running"])
    while page := await store.runs(running, before=found[-1].key if found else None, limit=500):
        found += page
    return [info for info in reversed(found) if not info.cancel and lease.as_seen(info).status == "crashed"]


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


async def give_up(log: Log) -> str:
    """End the run as failed, and return why. A person can still resume it."""
    why = (
        f"The process died {MOST_CRASHES} times while it was doing this run, which got no further, so the server has "
        "stopped picking it up. Check whether its last tool or step kills the process, then resume it."
    )
    await amend(log, [RunEnded("", "failed", error=why)], "failed")
    return why


async def amend(log: Log, events: Sequence[Event], status: str) -> None:
    """Add to a run that nobody is doing, without running it, if it is still as `log` has it."""
    store, seen = log.store, log.info
    held = await lease.acquire(store, seen.id, seen.name, seen.task)
    journal = Journal(store, held)
    await journal.refresh()
    is_as_seen = len(journal.events) == len(log.events)
    if not is_as_seen:
        await store.update(held, journal.ended.reason if journal.ended else "running", journal.usage(), 0)
        raise Refused("conflict", f'The run "{seen.id}" has just moved on. Read it again.')
    for event in events:
        journal.add(event)
    await journal.save()
    await store.update(held, status, journal.usage(), 0)
