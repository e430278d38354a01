"""Which workers serve each actor type, and which of them owns which of its lines.

A type's lines are cut into one shard for each worker. When workers come or go, they are cut again. The old shards are
then retired: they claim nothing more, but last until their handlers have ended, so that a slow one holds up no other
key. Taking a shard raises its epoch, and frees whatever its last owner held.

Times are the database's, so workers' clocks need not agree.
"""

from __future__ import annotations

import secrets
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from folkmoot.store.base import Store, save_record
from folkmoot.store.letters import FREED, MAIL_CHANNEL, UNSORTED
from folkmoot.store.lines import HELD, IN_LINE, LINES
from folkmoot.store.sql import POSTGRES, Script, Sql, marks

SILENT_SECONDS = 6  # a worker that has not been heard from for this long is not counted
_FORGOTTEN_SECONDS = 3600


class Shard(NamedTuple):
    """`worker` is None until one takes it. `age` and `silence` are seconds since it was cut, and last vouched for."""

    id: str
    type: str
    low: int
    high: int
    epoch: int
    worker: str | None
    retired: int
    age: float
    silence: float


class TypeStatus(NamedTuple):
    """How an actor type is doing. `backlog` counts every message with no receipt, so also those `in_hand`."""

    type: str
    workers: list[str]
    shards: int
    owned_shards: int
    backlog: int
    in_hand: int
    oldest_seconds: float | None


class Shards:
    """The tables `shards` and `workers` of one store."""

    def __init__(self, store: Store) -> None:
        self.store, self._now = store, store.dialect.now
        self._columns = f"id, type, low, high, epoch, worker, retired, {self._now} - created, {self._now} - seen"

    async def version(self, type: str) -> int:
        """It rises with each cut, and is 0 for a type that no worker has ever registered."""
        return (await self.store.load(_type_record(type)))[0]

    async def join(self, worker: str, type: str) -> None:
        """Count `worker` among those of `type`."""
        await self.store.transact(
            Sql(
                f"INSERT INTO workers (type, name, seen) VALUES (?, ?, {self._now}) "
                "ON CONFLICT (type, name) DO UPDATE SET seen = excluded.seen",
                [(type, worker)],
            ),
            Sql(
                "INSERT INTO records (key, version, value) VALUES (?, 1, '0') ON CONFLICT DO NOTHING",
                [(_type_record(type),)],
            ),
        )

    async def renew(self, worker: str, shards: Sequence[str]) -> None:
        """Note that `worker` is alive, and that Temporal is watching over these shards of its."""
        alive = f"UPDATE workers SET seen = {self._now} WHERE name = ?"
        await self.store.transact(Sql(alive, [(worker,)], is_repeatable=True))
        if shards:
            watched = f"UPDATE shards SET seen = {self._now} WHERE id IN ({marks(shards)})"
            await self.store.transact(Sql(watched, [shards], is_repeatable=True))

    async def leave(self, worker: str, types: Sequence[str]) -> None:
        """Stop counting `worker`, and retire its shards."""
        await self.store.transact(
            Sql("UPDATE shards SET retired = 1 WHERE worker = ?", [(worker,)]),
            Sql("DELETE FROM workers WHERE name = ?", [(worker,)]),
            self._tell_workers(types),
        )

    async def workers(self, types: Sequence[str]) -> dict[str, list[str]]:
        """The live workers of each type."""
        found: dict[str, list[str]] = {type: [] for type in types}
        if await self.store.is_migrated():
            text = f"SELECT type, name FROM workers WHERE type IN ({marks(types)}) AND seen > {self._now} - ?"
            for type, name in await self.store.select(text, *types, SILENT_SECONDS):
                found[type].append(name)
        return found

    async def of(self, types: Sequence[str]) -> list[Shard]:
        """The shards of these types, retired ones too."""
        rows = await self.store.select(f"SELECT {self._columns} FROM shards WHERE type IN ({marks(types)})", *types)
        return [Shard(*row) for row in rows]

    async def with_mail(self, worker: str) -> list[str]:
        """The ids of the worker's shards in whose lines anything waits."""
        rows = await self.store.select(
            "SELECT id FROM shards WHERE worker = ? AND retired = 0 AND (SELECT line FROM letters "
            f"WHERE type = shards.type AND line >= low AND {IN_LINE} ORDER BY line LIMIT 1) < high",
            worker,
        )
        return [id for (id,) in rows]

    async def cut(self, type: str, version: int, count: int) -> list[str]:
        """Retire the type's shards for `count` new ones, and return their ids. None are made if `version` is old."""
        ids = [secrets.token_hex(8) for _ in range(count)]
        bounds = [LINES * number // count for number in range(count + 1)]
        done = await self.store.transact(
            save_record(_type_record(type), version, str(time.time())),  # format 1 reads this as when it was served
            Sql("DELETE FROM shards WHERE type = ? AND worker IS NULL", [(type,)]),
            Sql("UPDATE shards SET retired = 1 WHERE type = ?", [(type,)]),
            Sql(
                "INSERT INTO shards (id, type, low, high, epoch, retired, created, seen) "
                f"VALUES (?, ?, ?, ?, 0, 0, {self._now}, {self._now})",
                [(id, type, low, high) for id, low, high in zip(ids, bounds, bounds[1:], strict=False)],
            ),
            Sql(f"DELETE FROM workers WHERE type = ? AND seen < {self._now} - ?", [(type, _FORGOTTEN_SECONDS)]),
        )
        return [] if done is None else ids

    async def take(self, id: str, worker: str) -> Shard | None:
        """Own a shard under its next epoch. Another worker that had it is taken for dead. None if it has ended."""

        def script() -> Script[list[Any]]:
            found = yield Sql(f"SELECT type, worker FROM shards WHERE id = ?{self.store.row_lock}", [(id,)])
            for type, last_owner in found:
                if last_owner not in (None, worker):
                    yield _free_all(type, id)
                    yield Sql("DELETE FROM workers WHERE type = ? AND name = ?", [(type, last_owner)])
                    yield self._tell_workers([type])
            text = f"UPDATE shards SET epoch = epoch + 1, worker = ?, seen = {self._now} WHERE id = ?"
            return (yield Sql(f"{text} RETURNING {self._columns}", [(worker, id)]))

        rows = await self.store.transact(script)
        return Shard(*rows[0]) if rows else None

    async def end(self, id: str, epoch: int) -> None:
        """Remove a shard, if it is still at this epoch, and free whatever it holds."""

        def script() -> Script[list[Any]]:
            for (type,) in (yield Sql("DELETE FROM shards WHERE id = ? AND epoch = ? RETURNING type", [(id, epoch)])):
                yield _free_all(type, id)
                yield self._tell_workers([type])
            return []

        await self.store.transact(script)

    async def status(self) -> list[TypeStatus]:
        """A line for each type that a worker has ever registered."""
        prefix = _type_record("")
        records = await self.store.select("SELECT key FROM records WHERE key LIKE ?", f"{prefix}%")
        types = sorted(key.removeprefix(prefix) for (key,) in records)
        if not types:
            return []
        is_migrated = await self.store.is_migrated()
        workers, shards = await self.workers(types), await self.of(types) if is_migrated else []
        backlog, in_hand, oldest = dict.fromkeys(types, 0), dict.fromkeys(types, 0), {}
        if is_migrated:
            for type, count, held, age in await self.store.select(
                f"SELECT type, count(*), count(nullif(holder, ?)), {self._now} - min(since) FROM letters "
                f"WHERE {IN_LINE} GROUP BY type",
                FREED,
            ):
                backlog[type], in_hand[type], oldest[type] = count, held, age
        unsorted = UNSORTED if is_migrated else "receipt IS NULL"
        for actor, count in await self.store.select(f"SELECT actor, count(*) FROM letters WHERE {unsorted} GROUP BY 1"):
            type = actor.partition("/")[0]
            backlog[type] = backlog.get(type, 0) + count

        def status_of(type: str) -> TypeStatus:
            owners = [shard.worker for shard in shards if shard.type == type and not shard.retired]
            live = sorted(workers[type])
            owned = sum(owner in live for owner in owners)
            return TypeStatus(type, live, len(owners), owned, backlog[type], in_hand[type], oldest.get(type))

        return [status_of(type) for type in types]

    def _tell_workers(self, types: Sequence[str]) -> Sql:
        """A notice with no line says that the type's shards have changed."""
        notifies = self.store.dialect is POSTGRES
        return Sql(f"SELECT pg_notify('{MAIL_CHANNEL}', ?)", [(type,) for type in types if notifies])


def _free_all(type: str, shard: str) -> Sql:
    return Sql(f"UPDATE letters SET holder = ? WHERE type = ? AND {HELD} AND holder = ?", [(FREED, type, shard)])


def _type_record(type: str) -> str:
    return f"actor-type:{type}"
