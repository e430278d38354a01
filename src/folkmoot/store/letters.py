"""Messages to actors, as stored. A letter waits until it gets its receipt, which is written once.

Whoever takes a letter raises its `attempts`, and can write the receipt only while that number stands. A sender that
gives up writes the receipt itself. So a late worker commits nothing, nor does the handler of a withdrawn letter.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import NamedTuple

from folkmoot.store.base import Sql, Store, save_record

# Each time that a failed letter is sent again, `attempts` jumps to the next multiple of this. So it never falls, and
# its remainder counts the deliveries since.
ROUND = 1000
_IDS_PER_QUERY = 500


class StoredEnvelope(NamedTuple):
    mark: str
    head: str
    body: str | None  # dropped once it has been handled
    attempts: int
    receipt: str | None


_COLUMNS = ", ".join(StoredEnvelope._fields)


class Mail:
    def __init__(self, store: Store) -> None:
        self.store = store

    async def send(
        self, id: str, actor: str, mark: str, head: str, body: str, most_waiting: int, replaces: str = ""
    ) -> tuple[str, str, bool] | None:
        """Add a letter, or reopen one that failed. Return its mark, its head and whether it waits; None if too many do.

        Given the head that it `replaces`, it is reopened only while it has that head, but even if it still waits. So
        whoever has taken it can no longer answer it.
        """
        may_reopen = "letters.failed = 1"
        if replaces:
            may_reopen = f"letters.head = ? AND ({may_reopen} OR letters.receipt IS NULL)"
        rows = await self.store.transact(
            Sql(
                "SELECT 1 WHERE (SELECT count(*) FROM letters WHERE actor = ? AND receipt IS NULL) < ? "
                "OR EXISTS (SELECT 1 FROM letters WHERE id = ?)",
                [(actor, most_waiting, id)],
                guard=True,
            ),
            Sql(
                "INSERT INTO letters VALUES (?, ?, ?, ?, ?, 0, NULL, 0, NULL) ON CONFLICT (id) DO UPDATE "
                f"SET head = excluded.head, attempts = (letters.attempts / {ROUND} + 1) * {ROUND}, "
                f"receipt = NULL, failed = 0, ended = NULL WHERE letters.mark = excluded.mark AND {may_reopen}",
                [(id, actor, mark, head, body, *filter(None, [replaces]))],
            ),
            Sql("SELECT mark, head, receipt IS NULL FROM letters WHERE id = ?", [(id,)]),
        )
        return (rows[0][0], rows[0][1], bool(rows[0][2])) if rows else None

    async def find(self, id: str) -> StoredEnvelope | None:
        rows = await self.store.transact(Sql(f"SELECT {_COLUMNS} FROM letters WHERE id = ?", [(id,)]), write=False)
        return StoredEnvelope(*rows[0]) if rows else None

    async def take(self, id: str) -> StoredEnvelope | None:
        """Become the one who may answer a letter. None if it needs no answer."""
        text = f"UPDATE letters SET attempts = attempts + 1 WHERE id = ? AND receipt IS NULL RETURNING {_COLUMNS}"
        rows = await self.store.transact(Sql(text, [(id,)]))
        return StoredEnvelope(*rows[0]) if rows else None

    async def holder(self, id: str) -> int | None:
        """The attempt that may answer a letter. None if it needs no answer."""
        text = "SELECT attempts FROM letters WHERE id = ? AND receipt IS NULL"
        rows = await self.store.transact(Sql(text, [(id,)]), write=False)
        return rows[0][0] if rows else None

    async def answer(
        self,
        id: str,
        attempt: int,
        receipt: str,
        *,
        failed: bool,
        lasting: bool,
        state: tuple[str, int, str] | None = None,
    ) -> bool:
        """Write the receipt and `state` (a record's key, old version and value) together, or neither.

        A failed letter keeps its body, to be sent again, and a `lasting` one is never forgotten.
        """
        writes = [
            Sql(
                f"UPDATE letters SET receipt = ?, failed = ?, ended = ?{'' if failed else ', body = NULL'} "
                "WHERE id = ? AND attempts = ? AND receipt IS NULL RETURNING 1",
                [(receipt, int(failed), None if lasting else time.time(), id, attempt)],
                guard=True,
            )
        ]
        if state:
            writes.append(save_record(*state))
        return await self.store.transact(*writes) is not None

    async def withdraw(self, id: str, receipt: str) -> int | None:
        """Fail a letter that still waits, and return how often it was delivered. None if it was not waiting."""
        text = (
            "UPDATE letters SET receipt = ?, failed = 1, ended = ? WHERE id = ? AND receipt IS NULL RETURNING attempts"
        )
        rows = await self.store.transact(Sql(text, [(receipt, time.time(), id)]))
        return rows[0][0] % ROUND if rows else None

    async def receipts(self, ids: Sequence[str]) -> dict[str, str]:
        found: dict[str, str] = {}
        for start in range(0, len(ids), _IDS_PER_QUERY):
            some = ids[start : start + _IDS_PER_QUERY]
            text = f"SELECT id, receipt FROM letters WHERE receipt IS NOT NULL AND id IN ({', '.join('?' * len(some))})"
            found.update(await self.store.transact(Sql(text, [some]), write=False) or ())
        return found

    async def forget(self, ended_before: float) -> None:
        await self.store.transact(Sql("DELETE FROM letters WHERE ended < ?", [(ended_before,)]))
