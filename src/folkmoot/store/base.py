"""The store's operations, in SQL that both SQLite and PostgreSQL read. A back end adds how to run a transaction.

A store of an older format is read as it is, and migrated by the first write.
"""

from __future__ import annotations

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from folkmoot.errors import RunLocked, StoreError
from folkmoot.store import owners, totals
from folkmoot.store.indexes import FOR_MANY_RUNS, MANY_RUNS
from folkmoot.store.migrations import FORMAT_VERSION as FORMAT_VERSION, MIGRATIONS
from folkmoot.store.migrations.format_2 import AS_IF_MIGRATED
from folkmoot.store.migrations.totals import add_totals
from folkmoot.store.runs import COLUMNS, TAG_COLUMNS, RunFilter, RunInfo as RunInfo, Tags
from folkmoot.store.search import INSERT_WORDS, words
from folkmoot.store.sql import SPAN, SQLITE, Dialect, Script, Sql as Sql, Statement, as_script, marks, short
from folkmoot.store.tally import SAVE_LINE, Line
from folkmoot.usage import Usage

REMEMBERED_BY = "remembered-by/"  # and a run's id: the record of what it added to named memories
INSERT_ENTRIES = "INSERT INTO entries (id, kind, step, at, data)"

_NO_TAGS = Tags()
_ALL_RUNS = RunFilter()
_BY_LABEL = (
    "(SELECT run FROM labels WHERE name = ? AND value = ?) labelled CROSS JOIN runs WHERE runs.key = labelled.run AND"
)


class Row(NamedTuple):
    """An entry of a journal. If it changes the run's bill, it is appended with the `spend` line as it then stands."""

    seq: int
    kind: str
    step: str
    at: float
    data: str
    spend: Line | None = None


class Migrated(NamedTuple):
    """The format that a store had, and what was done to it, in sentences."""

    old_format: int
    done: list[str]


class Store(ABC):
    """Runs and their journals, and records that outlive runs."""

    dialect: Dialect
    row_lock = ""  # what makes a SELECT hold its row until the commit
    format = 0  # as last seen. An empty database has format 0
    _has_totals = False  # as last seen by `_read_format`

    @abstractmethod
    async def open(self, create: bool) -> None:
        """Connect if not yet connected, and check the format before writing anything."""

    @abstractmethod
    async def close(self) -> None:
        """Disconnect."""

    @abstractmethod
    async def _transact(self, statements: Sequence[Statement], write: bool) -> list[Any] | None:
        """As `transact`, whatever the format."""

    @abstractmethod
    def _read_format(self) -> Script[int]: ...

    @abstractmethod
    def _begin_migration(self) -> Script[int]:
        """Shut out every other writer until the commit, and then return the format."""

    @abstractmethod
    def _end_migration(self) -> Script[None]:
        """Record that the store has the latest format."""

    async def transact(self, *statements: Statement, write: bool = True) -> list[Any] | None:
        """Run all or nothing. Return the last statement's rows, or None if a guard failed. Faults are `StoreError`."""
        if write and self.format < FORMAT_VERSION:
            await self.migrate()
        return await self._transact(statements, write)

    async def _write_for(self, run_id: str, *statements: Statement) -> list[Any] | None:
        """As `transact`, for the writes that every run makes. A back end may commit those of many runs together."""
        return await self.transact(*statements)

    async def select(self, text: str, *params: Any) -> list[Any]:
        """The rows of one query. Of the tables that an older format lacks, it may name only `labels` and `words`."""
        if not await self.is_migrated():
            as_if_migrated = AS_IF_MIGRATED.format(schema=self.dialect.schema)
            try:
                return await self.transact(Sql(as_if_migrated + text, [params]), write=False) or []
            except StoreError:
                if not await self.is_migrated():  # or else another process did that just now
                    raise
        return await self.transact(Sql(text, [params]), write=False) or []

    async def wait_for_entries(self, run: RunInfo) -> None:
        """Return when the run may have more entries, and within a second or so in any case."""
        await asyncio.sleep(0.1)

    async def listen(self, channel: str, heard: Callable[[str | None], None]) -> None:  # noqa: B027
        """Pass on each payload notified on `channel` until cancelled, and None whenever some may have been missed.

        Where the store can't notify, as on SQLite or behind a pooler, it returns at once, and the caller must poll.
        """

    async def is_migrated(self) -> bool:
        """Whether the store has the latest format. Until it does, the tables of that format can't be read."""

        def look() -> Script[list[Any]]:
            self.format = self._checked((yield from self._read_format()))
            return []

        if self.format < FORMAT_VERSION:
            await self._transact([look], write=False)
            if self.format == FORMAT_VERSION and not self._has_totals:
                await self._transact([self._add_totals], write=True)
        return self.format == FORMAT_VERSION

    def _add_totals(self) -> Script[list[Any]]:
        yield from self._begin_migration()
        if not self._has_totals:  # or else another process got there first
            yield from add_totals(self.dialect)
        return []

    async def migrate(self) -> Migrated:
        """Bring the store to the latest format in one transaction, unless an older folkmoot is running a run in it."""
        migrated = Migrated(FORMAT_VERSION, [])

        def script() -> Script[list[Any]]:
            nonlocal migrated
            migrated = Migrated(self._checked((yield from self._begin_migration())), [])
            if migrated.old_format == FORMAT_VERSION:  # another process got there first
                return []
            if migrated.old_format:
                yield from self._refuse_if_in_use(migrated.old_format)
            for migration in MIGRATIONS[migrated.old_format :]:
                migrated.done.extend((yield from migration(self.dialect)))
            yield from self._end_migration()
            return []

        if self.format < FORMAT_VERSION:
            await self._transact([script], write=True)
            self.format = FORMAT_VERSION
        return migrated

    def _refuse_if_in_use(self, old_format: int) -> Script[None]:
        leases = yield Sql("SELECT id, owner, expires FROM runs WHERE expires > ?", [(time.time(),)])
        for run_id, owner, expires in leases:
            if owners.is_live(owner, expires):
                raise StoreError(
                    f"The store {self} must be migrated from format {old_format} before this folkmoot can write to "
                    f'it, but an older folkmoot, {owners.describe(owner)}, is still running "{run_id}" in it. '
                    "Let that finish, or stop it, and then try again. The store was left as it is."
                )

    def _checked(self, version: int) -> int:
        if version > FORMAT_VERSION:
            raise StoreError(
                f"The store {self} has format {version}, so it was written by a newer folkmoot: this one reads up to "
                f"{FORMAT_VERSION}. Upgrade folkmoot, or use another store."
            )
        return version

    async def find(self, run_id: str) -> RunInfo | None:
        """The run with this id, if there is one."""
        rows = await self.select(f"SELECT {COLUMNS} FROM runs WHERE id = ?", run_id)
        return RunInfo.from_row(rows[0]) if rows else None

    async def runs(
        self, where: RunFilter = _ALL_RUNS, *, search: str = "", before: int | None = None, limit: int = 50
    ) -> list[RunInfo]:
        """Newest first. `before` is the key of the last run on the previous page."""
        where = replace(where, search=search) if search else where
        source, order = "runs WHERE", "key"
        label: Sequence[str] = ()
        if where.labels:  # walk one label's index as far as the page goes, and don't gather all of its runs
            label, *others = where.labels.items()
            where = replace(where, labels=dict(others))
            source, order = _BY_LABEL, "labelled.run"
        test, params = where.as_sql()
        rows = await self.select(
            f"SELECT {COLUMNS} FROM {source} {order} < ? AND {test} ORDER BY {order} DESC LIMIT ?",
            *label,
            SPAN if before is None else before,
            *params,
            limit,
        )
        return [RunInfo.from_row(row) for row in rows]

    async def waiting(self, caller: str | None, limit: int) -> list[RunInfo]:
        """The runs that have waited longest for a person: everyone's, or one caller's."""
        test, params = RunFilter(caller=caller).as_sql()
        rows = await self.select(
            f"SELECT {COLUMNS} FROM runs WHERE status = 'waiting' AND {test} ORDER BY updated LIMIT ?", *params, limit
        )
        return [RunInfo.from_row(row) for row in rows]

    async def create(
        self, run_id: str, name: str, task: str, owner: str, expires: float, tags: Tags = _NO_TAGS, at: float = 0
    ) -> RunInfo | None:
        """Add a run that began `at` that time, or now, and hold its lease. None if the id is taken."""
        now = at or time.time()
        filed = tags.as_row()
        searchable = " ".join(words(run_id, name, task))

        def script() -> Script[list[Any]]:
            made = yield Sql(
                "INSERT INTO runs (id, name, task, created, updated, owner, expires, "
                f"status, requests, tokens, usd, fencing_token, cancel, {TAG_COLUMNS}) "
                f"VALUES (?, ?, ?, ?, ?, ?, ?, 'running', 0, 0, 0, 1, 0, {marks(filed)}) "
                f"ON CONFLICT DO NOTHING RETURNING {COLUMNS}",
                [(run_id, short(name), short(task), now, now, owner, expires, *filed)],
                guard=True,
            )
            key = made[0][0]
            yield Sql(INSERT_WORDS, [(key, searchable)])
            yield _save_labels(key, tags.labels)
            if self.dialect is SQLITE and key % MANY_RUNS == 0:
                yield from as_script(FOR_MANY_RUNS)
            if key % totals.EVERY_RUNS == 0:
                yield from totals.add_stopped_runs(self.dialect)
            return made

        rows = await self._write_for(run_id, script)
        return RunInfo.from_row(rows[0]) if rows else None

    async def retag(self, lease: RunInfo, tags: Tags) -> RunInfo:
        """File a run under `tags`, which may add labels or change them, but take none away."""
        filed = tags.as_row()
        done = await self.transact(
            self.fenced(lease),
            Sql(f"UPDATE runs SET ({TAG_COLUMNS}) = ({marks(filed)}) WHERE key = ?", [(*filed, lease.key)]),
            _save_labels(lease.key, tags.labels),
        )
        if done is None:
            raise lost(lease)
        return replace(lease, tags=tags)

    async def claim(self, run: RunInfo, owner: str, expires: float) -> RunInfo | None:
        """Take the lease under the next fencing number. None if someone has done so since `run` was read."""

        def script() -> Script[list[Any]]:
            claimed = yield Sql(
                "UPDATE runs SET status = 'running', owner = ?, expires = ?, fencing_token = fencing_token + 1, "
                f"cancel = 0 WHERE id = ? AND fencing_token = ? RETURNING totalled, {COLUMNS}",
                [(owner, expires, run.id, run.fence)],
            )
            for is_totalled, key, *_ in claimed:
                if is_totalled:
                    yield from totals.take_out(key)
            return [row[1:] for row in claimed]

        rows = await self.transact(script)
        return RunInfo.from_row(rows[0]) if rows else None

    async def update(self, lease: RunInfo, status: str, usage: Usage, expires: float) -> bool:
        """Renew the lease, or release it with `expires=0`. Return whether someone has asked to cancel the run."""
        rows = await self._write_for(
            lease.id,
            Sql(
                "UPDATE runs SET status = ?, updated = ?, requests = ?, tokens = ?, usd = ?, expires = ? "
                "WHERE id = ? AND fencing_token = ? RETURNING cancel",
                [(status, time.time(), usage.requests, usage.tokens, usage.usd, expires, lease.id, lease.fence)],
            ),
        )
        if not rows:
            raise lost(lease)
        return bool(rows[0][0])

    async def ask_to_cancel(self, run_id: str) -> None:
        """Tell the run's writer to stop. It migrates nothing, so it also reaches an older folkmoot."""
        await self._transact([Sql("UPDATE runs SET cancel = 1 WHERE id = ?", [(run_id,)])], write=True)

    async def append(self, lease: RunInfo, rows: Sequence[Row], blobs: Mapping[str, str], *also: Statement) -> None:
        """Add entries, with `also` in the same transaction, if the lease still holds. Repeating entries is harmless."""
        if await self._write_for(lease.id, *self._appending(lease, rows, blobs), *also) is None:
            raise lost(lease)

    def _appending(self, lease: RunInfo, rows: Sequence[Row], blobs: Mapping[str, str]) -> list[Sql]:
        return [self.fenced(lease), *entries(lease, rows, blobs)]

    async def read(self, run: RunInfo, after: int = 0) -> list[Row]:
        """The run's entries, from the one that follows number `after`."""
        start = run.key * SPAN
        rows = await self.select(
            "SELECT id - ?, kind, step, at, data FROM entries WHERE id > ? AND id < ? ORDER BY id",
            start,
            start + after,
            start + SPAN,
        )
        return [Row(*row) for row in rows]

    async def blob(self, run: RunInfo, digest: str) -> str:
        """A long text that the run's entries refer to."""
        rows = await self.select("SELECT data FROM blobs WHERE run = ? AND hash = ?", run.key, digest)
        if not rows:
            raise StoreError(f'The run "{run.id}" in {self} refers to a value that is missing. Restore a backup.')
        return str(rows[0][0])

    async def delete(self, run: RunInfo) -> bool:
        """Remove a run, unless someone has claimed it since `run` was read."""
        return await self.transact(self.fenced(run), *removal(run)) is not None

    async def scrub(self) -> None:  # noqa: B027
        """Wipe what has been deleted from the store's files, where they are ours to wipe."""

    async def load(self, key: str) -> tuple[int, str | None]:
        """A record that outlives runs, such as a memory or an actor's state, and its version: 0 if there is none."""
        rows = await self.select("SELECT version, value FROM records WHERE key = ?", key)
        return (rows[0][0], rows[0][1]) if rows else (0, None)

    async def save(self, records: Mapping[str, tuple[int, str]]) -> bool:
        """Write all of the records, or none if any is no longer at the version given with it."""
        writes = [save_record(key, *record) for key, record in sorted(records.items())]
        return await self.transact(*writes) is not None

    def fenced(self, run: RunInfo) -> Sql:
        """A guard that fails its transaction if someone has claimed the run since `run` was read."""
        text = f"SELECT 1 FROM runs WHERE id = ? AND fencing_token = ?{self.row_lock}"
        return Sql(text, [(run.id, run.fence)], guard=True)


def entries(run: RunInfo, rows: Sequence[Row], blobs: Mapping[str, str]) -> list[Sql]:
    """The statements that add to a run's journal, and to its bill."""
    return [
        Sql(
            "INSERT INTO blobs (run, hash, data) VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
            [(run.key, *blob) for blob in blobs.items()],
        ),
        Sql(f"{INSERT_ENTRIES} VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", entry_values(run, rows)),
        Sql(SAVE_LINE, spend_values(run, rows)),
    ]


def entry_values(run: RunInfo, rows: Sequence[Row]) -> list[tuple[object, ...]]:
    """`rows`, as the table `entries` has them."""
    return [(run.key * SPAN + row.seq, row.kind, row.step, row.at, row.data) for row in rows]


def spend_values(run: RunInfo, rows: Sequence[Row]) -> list[tuple[object, ...]]:
    """The latest form of each line of the bill that `rows` change, as the table `spend` has it."""
    latest_lines = {row.spend[:3]: row.spend for row in rows if row.spend}
    return [(run.key, *line) for line in latest_lines.values()]


def has_entry(run: RunInfo, seq: int) -> Sql:
    """A query that finds a row if the run has this entry."""
    return Sql("SELECT 1 FROM entries WHERE id = ?", [(run.key * SPAN + seq,)])


def removal(run: RunInfo) -> list[Statement]:
    """The statements that remove a run from every table. Its forks become forks of its own parent, if it has one."""
    parent = run.tags.forked_from
    return [
        partial(totals.take_out, run.key),
        Sql("DELETE FROM entries WHERE id > ? AND id < ?", [(run.key * SPAN, (run.key + 1) * SPAN)]),
        *(Sql(f"DELETE FROM {table} WHERE run = ?", [(run.key,)]) for table in _BY_RUN),
        Sql("UPDATE runs SET forked_from = ? WHERE forked_from = ?", [(parent, run.id)] if parent else []),
        Sql("DELETE FROM records WHERE key = ?", [(REMEMBERED_BY + run.id,)]),
        Sql("DELETE FROM runs WHERE key = ?", [(run.key,)]),
    ]


_BY_RUN = ("blobs", "labels", "words", "spend", "holds")


def save_record(key: str, version: int, value: str) -> Sql:
    """A write that fails its transaction unless the record is still at `version`."""
    upsert = (
        "INSERT INTO records (key, version, value) VALUES (?, ?, ?) ON CONFLICT (key) DO UPDATE "
        "SET version = excluded.version, value = excluded.value WHERE records.version = ? RETURNING 1"
    )
    return Sql(upsert, [(key, version + 1, value, version)], guard=True)


def _save_labels(key: int, labels: Mapping[str, str]) -> Sql:
    return Sql(
        "INSERT INTO labels (run, name, value) VALUES (?, ?, ?) "
        "ON CONFLICT (run, name) DO UPDATE SET value = excluded.value",
        [(key, *label) for label in labels.items()],
    )


def lost(lease: RunInfo) -> RunLocked:
    """The error for a writer whose fencing number is no longer the run's."""
    return RunLocked(f'Another process has taken over the run "{lease.id}", so this one has stopped writing to it.')
