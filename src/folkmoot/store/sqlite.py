"""The store in a SQLite file, or in memory.

A transaction takes microseconds, so it runs on the event loop. Waiting for a lock does not: we sleep and try again.

Most of that time goes on the commit, so when many runs are writing, those that write in the same round of the event
loop share one. Each still waits for it, so no call is sent before it is recorded.
"""

from __future__ import annotations

import asyncio
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

from folkmoot.errors import ConfigError, StoreError
from folkmoot.store.base import Store
from folkmoot.store.migrations import FORMAT_VERSION
from folkmoot.store.sql import SQLITE, Script, Sql, Statement, as_script

T = TypeVar("T")

APPLICATION_ID = int.from_bytes(b"moot")
LOCK_WAIT_SECONDS = 10
MIGRATION_WAIT_SECONDS = 600  # on a store of an older format, whoever has the lock may be migrating it
CROWD = 6  # writes wait for company if the last few came from this many runs. A run on its own never waits

_Waiting = tuple[Sequence[Statement], "asyncio.Future[list[Any] | None]"]

_ADVICE = {
    sqlite3.SQLITE_BUSY: "Another program holds its write lock. Close that program, then run again.",
    sqlite3.SQLITE_FULL: "Free some disk space, then run again to carry on.",
    sqlite3.SQLITE_IOERR: "Check the disk and its free space, then run again to carry on.",
    sqlite3.SQLITE_NOTADB: "It is not a folkmoot store, and was left as it is. Choose another path.",
    sqlite3.SQLITE_CORRUPT: "Restore it from a backup, or choose another path.",
}


class SQLiteStore(Store):
    """The store in the file at `path`, or in memory if that is None."""

    dialect = SQLITE

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._db: sqlite3.Connection | None = None
        self._lock = threading.Lock()  # every thread shares the store in memory
        self._last_writers: deque[str] = deque(maxlen=CROWD + 2)
        self._groups: dict[asyncio.AbstractEventLoop, list[_Waiting]] = {}

    def __str__(self) -> str:
        return str(self.path or "in memory")

    async def open(self, create: bool) -> None:
        if self._db is None:
            if self.path and not create and not self.path.exists():
                raise ConfigError(f"There is no store at {self.path}. Name the one that the run used.")
            await self._patiently(self._connect)
        try:
            if not await self.is_migrated() and not self.format:
                await self._patiently(self._set_up_file)
                await self.migrate()
        except StoreError:
            await self.close()
            raise

    async def close(self) -> None:
        if self._db:
            self._db.close()
            self._db, self.format = None, 0

    async def _transact(self, statements: Sequence[Statement], write: bool) -> list[Any] | None:
        return await self._patiently(lambda: self._run(as_script(statements), write))

    async def _write_for(self, run_id: str, *statements: Statement) -> list[Any] | None:
        self._last_writers.append(run_id)
        is_crowded = self.path is not None and len(set(self._last_writers)) >= CROWD
        if is_crowded and self.format == FORMAT_VERSION:
            rows = await self._join_group(statements)
            if rows is not None:
                return rows
        return await self.transact(*statements)

    def _join_group(self, statements: Sequence[Statement]) -> asyncio.Future[list[Any] | None]:
        """Commit with all that join in this round of the event loop. The rows are None if the group failed."""
        loop = asyncio.get_running_loop()
        if loop not in self._groups:
            self._groups[loop] = []
            loop.call_soon(self._commit_group, loop)
        committed: asyncio.Future[list[Any] | None] = loop.create_future()
        self._groups[loop].append((statements, committed))
        return committed

    def _commit_group(self, loop: asyncio.AbstractEventLoop) -> None:
        group = [(statements, committed) for statements, committed in self._groups.pop(loop) if not committed.done()]

        def script() -> Script[list[Any]]:
            rows_of_each = []
            for statements, _ in group:
                rows_of_each.append((yield from as_script(statements)))
            return rows_of_each

        try:
            with self._lock:
                rows_of_each = self._run(script(), write=True)
        except Exception:  # each then tries alone, and so waits for a lock, or gets its own error
            rows_of_each = None
        for place, (_, committed) in enumerate(group):
            committed.set_result(rows_of_each[place] if rows_of_each else None)

    async def scrub(self) -> None:
        if self.path:
            await asyncio.to_thread(self._rewrite, self.path)

    def _rewrite(self, path: Path) -> None:
        """Only a rewrite is sure: even with `secure_delete`, a page that was split keeps stale copies of its rows."""
        try:
            with closing(sqlite3.connect(path, timeout=LOCK_WAIT_SECONDS, isolation_level=None)) as db:
                db.execute("VACUUM")
                is_busy, *_ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
                if is_busy:
                    raise sqlite3.OperationalError("another program is reading it")
        except sqlite3.Error as error:
            raise StoreError(
                f"The runs are deleted, but their text may remain in the unused space of {self}: {error}. "
                "Run the same delete again to wipe it."
            ) from error

    def _connect(self) -> None:
        if self._db:
            return
        if self.path:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        db = sqlite3.connect(self.path or ":memory:", timeout=0, isolation_level=None, check_same_thread=False)
        try:
            # In WAL mode, NORMAL loses nothing to a killed process. Power loss can cost the last commits.
            db.execute("PRAGMA synchronous = NORMAL")
        except BaseException:
            db.close()
            raise
        self._db = db

    def _set_up_file(self) -> None:
        db = self._connection()
        db.execute("PRAGMA page_size = 2048")  # entries are small: less slack, and less to write per commit
        db.execute("PRAGMA journal_mode = WAL")

    def _connection(self) -> sqlite3.Connection:
        if self._db is None:
            raise StoreError(f"The store {self} has been closed.")
        return self._db

    def _read_format(self) -> Script[int]:
        [(application, version, tables, self._has_totals)] = yield Sql(
            "SELECT *, (SELECT count(*) FROM sqlite_schema), 'totals' IN (SELECT name FROM sqlite_schema) "
            "FROM pragma_application_id, pragma_user_version"
        )
        if application == APPLICATION_ID:
            return int(version)
        if application or tables:
            raise StoreError(f"{self} is another program's database, and was left as it is. Choose another path.")
        return 0

    def _begin_migration(self) -> Script[int]:
        return self._read_format()  # any write shuts out the others

    def _end_migration(self) -> Script[None]:
        yield Sql(f"PRAGMA application_id = {APPLICATION_ID}")
        yield Sql(f"PRAGMA user_version = {FORMAT_VERSION}")

    def _run(self, script: Script[list[Any]], write: bool) -> list[Any] | None:
        db = self._connection()
        db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        try:
            statement = next(script)
            while True:
                rows = []
                for params in statement.params:
                    rows = db.execute(statement.text, params).fetchall()
                if len(rows) < statement.guard:
                    return None
                statement = script.send(rows)
        except StopIteration as ended:
            db.execute("COMMIT")
            last_rows: list[Any] = ended.value
            return last_rows
        finally:
            if db.in_transaction:
                db.execute("ROLLBACK")

    async def _patiently(self, work: Callable[[], T]) -> T:
        patience = MIGRATION_WAIT_SECONDS if 0 < self.format < FORMAT_VERSION else LOCK_WAIT_SECONDS
        give_up, pause = time.monotonic() + patience, 0.001
        while True:
            try:
                with self._lock:
                    return work()
            except (sqlite3.Error, OSError) as error:
                code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                if code != sqlite3.SQLITE_BUSY or time.monotonic() > give_up:
                    advice = _ADVICE.get(code, "Check that the path is a file that you may write.")
                    raise StoreError(f"Can't use the store {self}: {error}. {advice}") from error
            await asyncio.sleep(pause)
            pause = min(pause * 2, 0.05)
