"""The store's operations, in SQL that both SQLite and PostgreSQL read. A backend adds only how to run a transaction.

An entry's id is its run's key times 2**32 plus its place in the run, so the primary key is the only index it needs.
"""

from __future__ import annotations

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from folkmoot.errors import RunLocked, StoreError
from folkmoot.messages import encodable
from folkmoot.usage import Usage

FORMAT_VERSION = 1
_SPAN = 2**32

# {key} is the backend's type for a generated integer key.
SCHEMA = (
    """CREATE TABLE runs (key {key}, id TEXT NOT NULL UNIQUE, name TEXT, task TEXT, status TEXT,
    created DOUBLE PRECISION, updated DOUBLE PRECISION, requests BIGINT, tokens BIGINT, usd DOUBLE PRECISION,
    owner TEXT, fence BIGINT, expires DOUBLE PRECISION, cancel INTEGER)""",
    "CREATE TABLE entries (id {key}, kind TEXT, step TEXT, at DOUBLE PRECISION, data TEXT)",
    "CREATE TABLE blobs (run BIGINT, hash TEXT, data TEXT, PRIMARY KEY (run, hash))",
    "CREATE TABLE records (key TEXT PRIMARY KEY, version BIGINT, value TEXT)",
    """CREATE TABLE letters (id TEXT PRIMARY KEY, actor TEXT, mark TEXT, head TEXT, body TEXT, attempts BIGINT,
    receipt TEXT, failed INTEGER, ended DOUBLE PRECISION)""",
    "CREATE INDEX letters_waiting ON letters (actor) WHERE receipt IS NULL",
    "CREATE INDEX letters_ended ON letters (ended)",
)


class Row(NamedTuple):
    seq: int
    kind: str
    step: str
    at: float
    data: str


class Sql(NamedTuple):
    """A statement with `?` marks, run once for each of `params`. If a `guard` finds no row, nothing is committed."""

    text: str
    params: Sequence[Sequence[Any]] = ((),)
    guard: bool = False


@dataclass(frozen=True, slots=True)
class RunInfo:
    """A run's line in a listing. `status` is its stop reason, or `running`, or `ready` for a fork not yet run."""

    key: int
    id: str
    name: str
    task: str
    status: str
    created: float
    updated: float
    requests: int
    tokens: int
    usd: float | None
    owner: str
    fence: int
    expires: float
    cancel: int


_INFO = ", ".join(field.name for field in fields(RunInfo))


class Store(ABC):
    row_lock = ""  # what makes a SELECT hold its row until the commit

    @abstractmethod
    async def open(self, create: bool) -> None:
        """Connect if not yet connected, and check the format before writing anything."""

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def transact(self, *statements: Sql, write: bool = True) -> list[Any] | None:
        """Run all or nothing. Return the last statement's rows, or None if a guard failed. Faults are `StoreError`."""

    async def wait_for_entries(self, run: RunInfo) -> None:
        """Return when the run may have more entries, and within a second or so in any case."""
        await asyncio.sleep(0.1)

    def check_format(self, version: int) -> None:
        if version > FORMAT_VERSION:
            raise StoreError(
                f"The store {self} has format {version}, and this folkmoot reads up to {FORMAT_VERSION}. "
                "Upgrade folkmoot, or use another store."
            )

    async def _select(self, text: str, *params: Any) -> list[Any]:
        return await self.transact(Sql(text, [params]), write=False) or []

    async def find(self, run_id: str) -> RunInfo | None:
        rows = await self._select(f"SELECT {_INFO} FROM runs WHERE id = ?", run_id)
        return RunInfo(*rows[0]) if rows else None

    async def runs(self, *, search: str = "", before: int | None = None, limit: int = 50) -> list[RunInfo]:
        """Newest first. `before` is the key of the last run on the previous page."""
        like = "%" + _column(search).replace("!", "!!").replace("%", "!%").replace("_", "!_") + "%"
        rows = await self._select(
            f"SELECT {_INFO} FROM runs WHERE key < ? AND "
            "lower(id || ' ' || name || ' ' || status || ' ' || task) LIKE lower(?) ESCAPE '!' "
            "ORDER BY key DESC LIMIT ?",
            _SPAN if before is None else before,
            like,
            limit,
        )
        return [RunInfo(*row) for row in rows]

    async def create(self, run_id: str, name: str, task: str, owner: str, expires: float) -> RunInfo | None:
        """Add a run and hold its lease. None if the id is taken."""
        now = time.time()
        rows = await self.transact(
            Sql(
                f"INSERT INTO runs ({_INFO.removeprefix('key, ')}) "
                f"VALUES (?, ?, ?, 'running', ?, ?, 0, 0, 0, ?, 1, ?, 0) ON CONFLICT DO NOTHING RETURNING {_INFO}",
                [(run_id, _column(name), _column(task), now, now, owner, expires)],
            )
        )
        return RunInfo(*rows[0]) if rows else None

    async def claim(self, run: RunInfo, owner: str, expires: float) -> RunInfo | None:
        """Take the lease under the next fencing number. None if someone has done so since `run` was read."""
        rows = await self.transact(
            Sql(
                "UPDATE runs SET status = 'running', owner = ?, expires = ?, fence = fence + 1, cancel = 0 "
                f"WHERE id = ? AND fence = ? RETURNING {_INFO}",
                [(owner, expires, run.id, run.fence)],
            )
        )
        return RunInfo(*rows[0]) if rows else None

    async def update(self, lease: RunInfo, status: str, usage: Usage, expires: float) -> bool:
        """Renew the lease, or release it with `expires=0`. Return whether someone has asked to cancel the run."""
        rows = await self.transact(
            Sql(
                "UPDATE runs SET status = ?, updated = ?, requests = ?, tokens = ?, usd = ?, expires = ? "
                "WHERE id = ? AND fence = ? RETURNING cancel",
                [(status, time.time(), usage.requests, usage.tokens, usage.usd, expires, lease.id, lease.fence)],
            )
        )
        if not rows:
            raise _lost(lease)
        return bool(rows[0][0])

    async def ask_to_cancel(self, run_id: str) -> None:
        await self.transact(Sql("UPDATE runs SET cancel = 1 WHERE id = ?", [(run_id,)]))

    async def append(self, lease: RunInfo, rows: Sequence[Row], blobs: Mapping[str, str]) -> None:
        """Add entries if the lease still holds. Sending the same ones again is harmless."""
        start = lease.key * _SPAN
        done = await self.transact(
            self._fenced(lease),
            Sql("INSERT INTO blobs VALUES (?, ?, ?) ON CONFLICT DO NOTHING", [(lease.key, *b) for b in blobs.items()]),
            Sql(
                "INSERT INTO entries VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
                [(start + row.seq, *row[1:]) for row in rows],
            ),
        )
        if done is None:
            raise _lost(lease)

    async def read(self, run: RunInfo, after: int = 0) -> list[Row]:
        start = run.key * _SPAN
        rows = await self._select(
            "SELECT id - ?, kind, step, at, data FROM entries WHERE id > ? AND id < ? ORDER BY id",
            start,
            start + after,
            start + _SPAN,
        )
        return [Row(*row) for row in rows]

    async def blob(self, run: RunInfo, digest: str) -> str:
        rows = await self._select("SELECT data FROM blobs WHERE run = ? AND hash = ?", run.key, digest)
        if not rows:
            raise StoreError(f'The run "{run.id}" in {self} refers to a value that is missing. Restore a backup.')
        return str(rows[0][0])

    async def delete(self, run: RunInfo) -> bool:
        """Remove a run, unless someone has claimed it since `run` was read."""
        done = await self.transact(
            self._fenced(run),
            Sql("DELETE FROM entries WHERE id > ? AND id < ?", [(run.key * _SPAN, (run.key + 1) * _SPAN)]),
            Sql("DELETE FROM blobs WHERE run = ?", [(run.key,)]),
            Sql("DELETE FROM runs WHERE key = ?", [(run.key,)]),
        )
        return done is not None

    async def load(self, key: str) -> tuple[int, str | None]:
        """A record that outlives runs, such as a memory or an actor's state, and its version: 0 if there is none."""
        rows = await self._select("SELECT version, value FROM records WHERE key = ?", key)
        return (rows[0][0], rows[0][1]) if rows else (0, None)

    async def save(self, records: Mapping[str, tuple[int, str]]) -> bool:
        """Write all of the records, or none if any is no longer at the version given with it."""
        writes = [save_record(key, *record) for key, record in sorted(records.items())]
        return await self.transact(*writes) is not None

    def _fenced(self, run: RunInfo) -> Sql:
        return Sql(f"SELECT 1 FROM runs WHERE id = ? AND fence = ?{self.row_lock}", [(run.id, run.fence)], guard=True)


def save_record(key: str, version: int, value: str) -> Sql:
    """A write that fails its transaction unless the record is still at `version`."""
    upsert = (
        "INSERT INTO records VALUES (?, ?, ?) ON CONFLICT (key) DO UPDATE "
        "SET version = excluded.version, value = excluded.value WHERE records.version = ? RETURNING 1"
    )
    return Sql(upsert, [(key, version + 1, value, version)], guard=True)


def _column(text: str) -> str:
    """Text for a listing: short, and without the NUL that PostgreSQL refuses."""
    return encodable(text[:200]).replace("\0", " ")


def _lost(lease: RunInfo) -> RunLocked:
    return RunLocked(f'Another process has taken over the run "{lease.id}", so this one has stopped writing to it.')
