"""One writer per run.

Whoever holds the lease renews it. Taking it raises the run's fencing number, which every append checks, so a wrong
guess that the old owner is dead costs that owner its run but never corrupts the journal.
"""

from __future__ import annotations

import asyncio
import json
import time
from dataclasses import replace

from folkmoot.errors import RunLocked
from folkmoot.store import RunInfo, Store, Tags, owners

LEASE_SECONDS = 30
RENEW_SECONDS = 1
_NO_TAGS = Tags()


def expiry() -> float:
    """When a lease that is taken or renewed now runs out."""
    return time.time() + LEASE_SECONDS


async def create(
    store: Store, run_id: str, name: str, task: str, attempt: int = 0, tags: Tags = _NO_TAGS
) -> RunInfo | None:
    """Add a run and hold its lease. None if the id is taken."""
    return await store.create(run_id, name, task, owners.this_process(attempt), expiry(), tags)


def provisional(run_id: str, name: str, task: str, tags: Tags) -> RunInfo:
    """The line of a run that has begun, and is not in the store until it is confirmed."""
    now = time.time()
    return RunInfo(
        key=0,
        id=run_id,
        name=name,
        task=task,
        status="running",
        created=now,
        updated=now,
        requests=0,
        tokens=0,
        usd=0,
        owner="",
        fence=1,
        expires=0,
        cancel=0,
        tags=tags,
    )


async def confirm(store: Store, run: RunInfo, attempt: int) -> RunInfo:
    """Add a provisional run and hold its lease."""
    owner = owners.this_process(attempt)
    created = await store.create(run.id, run.name, run.task, owner, expiry(), run.tags, at=run.created)
    if not created:
        raise RunLocked(f'Another process has begun the run "{run.id}", so this one has stopped.')
    return created


async def acquire(store: Store, run_id: str, name: str, task: str, attempt: int = 0, tags: Tags = _NO_TAGS) -> RunInfo:
    """Create the run, with `tags`, or take it over. A later `attempt` of a job takes it even from a live owner."""
    tries_left = 10
    while True:
        created = await create(store, run_id, name, task, attempt, tags)
        if created:
            return created
        run = await store.find(run_id)
        if not run:
            continue  # pruned just now
        is_an_earlier_attempt = 0 < json.loads(run.owner)["attempt"] < attempt
        if is_live(run) and not is_an_earlier_attempt:
            tries_left -= 1
            if owners.is_ours(run.owner) and tries_left:  # a stream that was just abandoned takes a moment to close
                await asyncio.sleep(0.05)
                continue
            raise RunLocked(
                f'The run "{run_id}" is being written by {owners.describe(run.owner)}. '
                "Wait for it to finish, cancel it, or use another run id."
            )
        claimed = await store.claim(run, owners.this_process(attempt), expiry())
        if claimed:
            return claimed


def is_live(run: RunInfo) -> bool:
    """Whether some process is writing the run."""
    return owners.is_live(run.owner, run.expires)


def as_seen(run: RunInfo) -> RunInfo:
    """`run`, with the status `crashed` if it claims to be running and nobody is."""
    return replace(run, status="crashed") if run.status == "running" and not is_live(run) else run
