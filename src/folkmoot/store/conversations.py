"""Conversations, as stored: a row for each run, with what that run added.

Adding a row is how a run takes its turn, so the last one names the only run that may go on.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from folkmoot.store.base import Store, lost
from folkmoot.store.runs import COLUMNS, RunFilter, RunInfo
from folkmoot.store.sql import Sql, marks

_INSERT = "INSERT INTO conversations (id, place, run_id, data) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"


class StoredPart(NamedTuple):
    """`data` is None until the run's first attempt has ended."""

    place: int
    run_id: str
    data: str | None


class Overview(NamedTuple):
    """What a conversation's runs come to. `title` is the start of its first text, and `usd` None without prices."""

    title: str
    run_count: int
    tokens: int
    usd: float | None


async def latest_runs(store: Store, caller: str | None, limit: int) -> list[RunInfo]:
    """The latest run of each of everyone's conversations, or of one caller's, newest first."""
    test, params = RunFilter(caller=caller).as_sql()
    rows = await store.select(
        f"SELECT {COLUMNS} FROM runs WHERE conversation_id IS NOT NULL AND {test} AND key = "
        "(SELECT max(key) FROM runs same WHERE same.conversation_id = runs.conversation_id) ORDER BY key DESC LIMIT ?",
        *params,
        limit,
    )
    return [RunInfo.from_row(row) for row in rows]


async def overviews(store: Store, ids: Sequence[str]) -> dict[str, Overview]:
    """That of each of these conversations that has a run."""
    if not ids:
        return {}
    rows = await store.select(
        "SELECT summed.id, (SELECT task FROM runs WHERE key = earliest), run_count, tokens, usd, priced FROM ("
        "SELECT conversation_id AS id, min(CASE WHEN task <> '' THEN key END) AS earliest, count(*) AS run_count, "
        "CAST(sum(tokens) AS BIGINT) AS tokens, sum(usd) AS usd, count(usd) AS priced "
        f"FROM runs WHERE conversation_id IN ({marks(ids)}) GROUP BY conversation_id) summed",
        *ids,
    )
    return {
        id: Overview(title or "", runs, tokens, round(usd, 12) if priced == runs else None)
        for id, title, runs, tokens, usd, priced in rows
    }


class StoredConversation:
    """One conversation's rows. An actor's can't be named by any `conversation_id`."""

    def __init__(self, store: Store, id: str, *, of_actor: bool = False) -> None:
        self.store = store
        self.key = f"{'actor' if of_actor else 'user'}:{id}"

    async def parts(self) -> list[StoredPart]:
        """All of them, oldest first."""
        if not await self.store.is_migrated():
            return []
        return [StoredPart(*row) for row in await self.store.transact(self.reading(), write=False) or ()]

    async def parts_of(self, run_ids: Sequence[str]) -> list[StoredPart]:
        """Those of these runs. It looks from the end, and no further than it must."""
        if not run_ids:
            return []
        text = f"SELECT place, run_id, data FROM conversations WHERE id = ? AND run_id IN ({marks(run_ids)})"
        rows = await self.store.select(f"{text} ORDER BY place DESC LIMIT ?", self.key, *run_ids, len(run_ids))
        return [StoredPart(*row) for row in rows]

    async def take_turn(self, place: int, run: RunInfo, before: RunInfo | None) -> bool:
        """Add a row for `run`. False if another has that place, or the run `before` has been resumed meanwhile."""
        guards = [self.store.fenced(one) for one in (before, run) if one]
        insert = Sql(f"{_INSERT} RETURNING 1", [(self.key, place, run.id, None)], guard=True)
        return await self.store.transact(*guards, insert) is not None

    async def fill_in(self, place: int, run: RunInfo, data: str) -> None:
        """Say what `run` has added, if its lease still holds."""
        if await self.store.transact(self.store.fenced(run), self.filling(place, data)) is None:
            raise lost(run)

    async def add(self, part: StoredPart) -> None:
        """Add a whole row. Adding it twice is harmless."""
        await self.store.transact(self.adding(part))

    def adding(self, part: StoredPart) -> Sql:
        """The statement that does that."""
        return Sql(_INSERT, [(self.key, *part)])

    def reading(self) -> Sql:
        """The statement that gives every row, oldest first."""
        return Sql("SELECT place, run_id, data FROM conversations WHERE id = ? ORDER BY place", [(self.key,)])

    def filling(self, place: int, data: str) -> Sql:
        """The statement that sets a row's data."""
        return Sql("UPDATE conversations SET data = ? WHERE id = ? AND place = ?", [(data, self.key, place)])

    def removal(self, places: list[int] | None = None) -> Sql:
        """The statement that removes these rows, or all."""
        if places is None:
            return Sql("DELETE FROM conversations WHERE id = ?", [(self.key,)])
        return Sql("DELETE FROM conversations WHERE id = ? AND place = ?", [(self.key, place) for place in places])
