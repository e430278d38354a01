"""Named memories: lists of facts that outlive runs. Each run's additions are noted, so that `delete` can undo them."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from folkmoot.store.base import REMEMBERED_BY, Store, save_record
from folkmoot.store.runs import RunInfo
from folkmoot.store.sql import Script, Sql


async def edit_facts(store: Store, run_id: str, key: str, edit: Callable[[list[str]], list[str]]) -> None:
    """Replace the facts stored under `key` with what `edit` makes of them."""
    note_key = REMEMBERED_BY + run_id
    while True:  # until no other run has written in between
        version, stored = await store.load(key)
        before = json.loads(stored or "[]")
        after = edit(before)
        records = {key: (version, json.dumps(after))}
        added = [[key, fact] for fact in after if fact not in before]
        if added:
            note_version, noted = await store.load(note_key)
            records[note_key] = note_version, json.dumps(json.loads(noted or "[]") + added)
        if await store.save(records):
            return


def take_back_facts(store: Store, run: RunInfo) -> Script[None]:
    """Remove from every memory the facts that `run` added to it."""

    def read(key: str) -> Script[tuple[int, list[Any]]]:
        rows = yield Sql(f"SELECT version, value FROM records WHERE key = ?{store.row_lock}", [(key,)])
        return (rows[0][0], json.loads(rows[0][1])) if rows else (0, [])

    _, added = yield from read(REMEMBERED_BY + run.id)
    for key, fact in added:
        version, facts = yield from read(key)
        if fact in facts:
            yield save_record(key, version, json.dumps([other for other in facts if other != fact]))
