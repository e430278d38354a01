"""Batches as the store knows them: by the runs that name them, and by how many tasks each was given."""

from __future__ import annotations

from dataclasses import dataclass

from folkmoot.store.base import Store
from folkmoot.store.sql import SPAN

_SIZE = "batch-size:"  # and a batch's id: the record of how many tasks its latest attempt had

# Steps from each id to the next in the index, so that a batch costs the same however many runs it has.
_LATEST_RUNS = """SELECT id, latest FROM (WITH RECURSIVE batches (id) AS (
    SELECT min(batch_id) FROM runs WHERE batch_id IS NOT NULL
    UNION ALL SELECT (SELECT min(batch_id) FROM runs WHERE batch_id > batches.id) FROM batches WHERE id IS NOT NULL
) SELECT id, (SELECT max(key) FROM runs WHERE batch_id = batches.id) AS latest FROM batches) found
WHERE latest < ? ORDER BY latest DESC LIMIT ?"""


@dataclass(frozen=True, slots=True)
class Progress:
    """How far a batch has got.

    Attributes:
        id: The batch's.
        name: That of the team of its latest run.
        created: When that run began.
        size: How many tasks it has, begun or not.
        statuses: How many of its runs have each status, as stored.
    """

    id: str
    name: str
    created: float
    size: int
    statuses: dict[str, int]


async def save_size(store: Store, batch_id: str, size: int) -> None:
    """Record how many tasks the batch has. If two attempts do so at once, either may stand."""
    version, stored = await store.load(_SIZE + batch_id)
    if stored != str(size):
        await store.save({_SIZE + batch_id: (version, str(size))})


async def latest_batches(store: Store, *, before: int | None = None, limit: int = 50) -> dict[str, int]:
    """The key of each batch's latest run, by the batch's id, newest first. `before` is such a key."""
    return dict(await store.select(_LATEST_RUNS, SPAN if before is None else before, limit))


async def progress(store: Store, batch_id: str) -> Progress | None:
    """None if the batch has no runs."""
    latest = await store.select("SELECT name, created FROM runs WHERE batch_id = ? ORDER BY key DESC LIMIT 1", batch_id)
    if not latest:
        return None
    [(name, created)] = latest
    statuses = dict(
        await store.select("SELECT status, count(*) FROM runs WHERE batch_id = ? GROUP BY status", batch_id)
    )
    _, size = await store.load(_SIZE + batch_id)
    return Progress(batch_id, name, created, max(int(size or 0), sum(statuses.values())), statuses)
