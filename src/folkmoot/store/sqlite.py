"""The store in a SQLite file, or in memory.

A transaction takes microseconds, so it runs on the event loop. Waiting for a lock does not: we sleep and try again.
"""

from __future__ import annotations

import asyncio
import sqlite3
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from folkmoot.errors import ConfigError, StoreError
from folkmoot.store.base import FORMAT_VERSION, SCHEMA, Sql, Store

T = TypeVar("T")

APPLICATION_ID = int.from_bytes(b"moot")
LOCK_WAIT_SECONDS = 10

_ADVICE = {
    sqlite3.SQLITE_BUSY: "Another program holds its write lock. Close that program, then run again.",
    sqlite3.SQLITE_FULL: "Free some disk space, then run again to carry on.",
    sqlite3.SQLITE_IOERR: "Check the disk and its free space, then run again to carry on.",
    sqlite3.SQLITE_NOTADB: "It is not a folkmoot store, and was left as it is. Choose another path.",
    sqlite3.SQLITE_CORRUPT: "Restore it from a backup, or choose another path.",
}


class SQLiteStore(Store):
    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._db: sqlite3.Connection | None = None
        self._lock = threading.Lock()  # every thread shares the store in memory

    def __str__(self) -> str:
        return str(self.path or "in memory")

    async def open(self, create: bool) -> None:
        if self._db is None:
            if self.path and not create and not self.path.exists():
                raise ConfigError(f"There is no store at {self.path}. Name the one that the run used.")
            await self._patiently(self._connect)

    async def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    async def transact(self, *statements: Sql, write: bool = True) -> list[Any] | None:
        return await self._patiently(lambda: self._transact(statements, write))

    def _connect(self) -> None:
        if self._db:
            return
        if self.path:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        db = sqlite3.connect(self.path or ":memory:", timeout=0, isolation_level=None, check_same_thread=False)
        try:
            is_new = self._is_new(db)
            # In WAL mode, NORMAL loses nothing to a killed process. Power loss can cost the last commits.
            db.execute("PRAGMA synchronous = NORMAL")
            if is_new:
                db.execute("PRAGMA page_size = 2048")  # entries are small: less slack, and less to write per commit
                db.execute("PRAGMA journal_mode = WAL")
                db.execute("BEGIN IMMEDIATE")
                if self._is_new(db):  # another process may have got there first
                    for table in SCHEMA:
                        db.execute(table.format(key="INTEGER PRIMARY KEY"))
                    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                    db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
                db.execute("COMMIT")
        except BaseException:
            db.close()
            raise
        self._db = db

    def _is_new(self, db: sqlite3.Connection) -> bool:
        application, version, tables = db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if application == APPLICATION_ID:
            self.check_format(version)
            return False
        if application or tables:
            raise StoreError(f"{self} is another program's database, and was left as it is. Choose another path.")
        return True

    def _transact(self, statements: tuple[Sql, ...], write: bool) -> list[Any] | None:
        if (db := self._db) is None:
            raise StoreError(f"The store {self} has been closed.")
        rows: list[Any] = []
        db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        try:
            for text, all_params, guard in statements:
                for params in all_params:
                    rows = db.execute(text, params).fetchall()
                if guard and not rows:
                    return None
            db.execute("COMMIT")
            return rows
        finally:
            if db.in_transaction:
                db.execute("ROLLBACK")

    async def _patiently(self, work: Callable[[], T]) -> T:
        give_up, pause = time.monotonic() + LOCK_WAIT_SECONDS, 0.001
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
