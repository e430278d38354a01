"""The store in PostgreSQL, in a schema of its own.

A transaction whose connection breaks is tried again for a while, so a restart of the server is only a delay.

A pooler such as PgBouncer may give each transaction another session, and other applications that same session. So
behind one, settings last for a transaction only, no statement is prepared, and watchers poll.
"""

from __future__ import annotations

import asyncio
import logging
import random
import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import unquote
from weakref import WeakKeyDictionary

from folkmoot.errors import ConfigError, StoreError, needs_extra
from folkmoot.store.base import INSERT_ENTRIES, Row, Store, entry_values, spend_values
from folkmoot.store.migrations import FORMAT_VERSION
from folkmoot.store.runs import RunInfo
from folkmoot.store.sql import POSTGRES, Script, Sql, Statement, as_script, flat, rows_of_marks
from folkmoot.store.tally import INSERT_LINES, OR_REPLACE_LINES

with needs_extra("cluster"):
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
    from psycopg_pool import AsyncConnectionPool

Connection = psycopg.AsyncConnection[Any]

MAX_CONNECTIONS = 8
RECONNECT_SECONDS = 30
IDLE_SECONDS = 10  # after which a spare connection is closed, for others to have
_MOST_ROWS_AT_ONCE = 50  # a fork appends thousands, and a statement takes only so many values

# How many seconds a first connection is tried for, by the words of its error, which at that stage has no SQLSTATE.
# A server that doesn't answer may be restarting, but the URL may as well be wrong, so that wait is the shortest.
_PATIENCE = {
    "Connection refused|No such file|server closed the connection|Connection reset": 5,
    "the database system is": RECONNECT_SECONDS,
    "too many clients|too many connections|connection slots|no more connections": 600,
}

_DEFAULTS = {"client_encoding": "utf8", "connect_timeout": 10, "keepalives_idle": 10, "tcp_user_timeout": 30_000}
# Without the time-out, a process that froze within a transaction would keep its locks from whoever takes over.
_SETTINGS = "SET {scope} search_path = folkmoot; SET {scope} idle_in_transaction_session_timeout = '5s'"
_BEGIN_WITH_SETTINGS = "BEGIN; " + _SETTINGS.format(scope="LOCAL")
_PASSWORD = re.compile(r"://[^:/@]*:(.*)@|[?&]\w*password=([^&]*)")


class PostgresStore(Store):
    """The store at a `postgresql://` URL. Once it is open, `is_pooled` says whether a pooler stands in between."""

    dialect = POSTGRES
    row_lock = " FOR UPDATE"
    is_pooled = False

    def __init__(self, url: str) -> None:
        self._url = url
        self._pool: AsyncConnectionPool[Connection] | None = None
        self._listening: asyncio.Task[None] | None = None
        self._watchers: WeakKeyDictionary[Any, tuple[int, asyncio.Event]] = WeakKeyDictionary()

    def __str__(self) -> str:
        place = re.sub(r"[?&]\w*password=.*", "", self._url)  # first, since a user's name or a password may hold "@"
        return re.sub(r"(://[^:/]*):.*@", r"\1@", place).partition("?")[0]

    async def open(self, create: bool) -> None:
        if self._pool:
            return
        try:
            self._settings: dict[str, Any] = {**_DEFAULTS, **conninfo_to_dict(self._url), "autocommit": True}
            if any("@" in self._settings.get(part, "") for part in ("host", "port", "dbname")):
                raise psycopg.ProgrammingError
        except (psycopg.Error, ValueError):  # libpq would quote pieces of the password
            raise ConfigError(
                f"Can't read the store's URL, {self}. Write it as postgresql://user:password@host:port/database, "
                "with any special character percent-encoded."
            ) from None
        try:
            first = await self._connect_patiently()
            self.is_pooled = await _is_pooled(first)
        except psycopg.Error as error:
            raise self._fault(error, "Check the URL, and that the server is running.") from None
        self._pool = AsyncConnectionPool(
            connection_class=_starting_with(first),
            kwargs=self._settings,
            min_size=1,
            max_size=MAX_CONNECTIONS,
            max_idle=IDLE_SECONDS,
            configure=self._configure,
            reconnect_timeout=2,  # the pool's own back-off grows too long, so `transact` asks again instead
            open=False,
        )
        await self._pool.open()
        try:
            if not await self.is_migrated() and not self.format:
                if not create:
                    raise ConfigError(f"There is no store at {self}. Name the one that the run used.")
                await self.migrate()
        except BaseException:
            await self.close()
            raise

    async def _connect_patiently(self) -> Connection:
        began, has_warned = time.monotonic(), False
        while True:
            try:
                return await Connection.connect(**self._settings)
            except psycopg.OperationalError as error:
                patience = next((seconds for words, seconds in _PATIENCE.items() if re.search(words, str(error))), 0)
                waited = time.monotonic() - began
                if waited >= patience:
                    raise
                if waited > 10 and not has_warned:
                    logging.getLogger("folkmoot").warning("%s", self._fault(error, "Still trying."))
                    has_warned = True
            await asyncio.sleep(min(0.05 + waited / 4, 1) * random.uniform(0.5, 1))

    async def _configure(self, db: Connection) -> None:
        if self.is_pooled:
            db.prepare_threshold = None
        else:
            await db.execute(_SETTINGS.format(scope="SESSION"))

    def _read_format(self) -> Script[int]:
        tables = {name for (name,) in (yield Sql("SELECT tablename FROM pg_tables WHERE schemaname = 'folkmoot'"))}
        self._has_totals = "totals" in tables
        if tables >= {"format", "runs"}:
            [(version,)] = yield Sql("SELECT version FROM folkmoot.format")
            return int(version)
        if tables:
            raise StoreError(f'The schema "folkmoot" in {self} holds other tables. Choose another database.')
        return 0

    def _begin_migration(self) -> Script[int]:
        yield Sql("SELECT pg_advisory_xact_lock(hashtext('folkmoot'))")  # one at a time
        version = yield from self._read_format()
        if not version:
            # Even IF NOT EXISTS needs the right to create schemas, which the owner of a ready-made one may lack.
            if not (yield Sql("SELECT 1 FROM pg_namespace WHERE nspname = 'folkmoot'")):
                yield Sql("CREATE SCHEMA folkmoot")
        elif version < FORMAT_VERSION:
            yield Sql("LOCK TABLE runs")  # so that no lease is taken after we have looked for one
        return version

    def _end_migration(self) -> Script[None]:
        yield Sql("UPDATE format SET version = ?", [(FORMAT_VERSION,)])

    async def close(self) -> None:
        pool, listening, self._pool, self._listening = self._pool, self._listening, None, None
        self.format = 0
        if listening:
            listening.cancel()
            await asyncio.wait([listening])
        if pool:
            await pool.close()

    async def _transact(self, statements: Sequence[Statement], write: bool) -> list[Any] | None:
        give_up = time.monotonic() + RECONNECT_SECONDS
        unconfirmed: list[Any] | None = None  # what a transaction returned whose commit may or may not have happened
        needs_begin = self.is_pooled or (write and not _is_one_repeatable(statements))
        while pool := self._pool:
            try:
                async with pool.connection(timeout=2) as db:
                    if not needs_begin:
                        return await _execute(db, as_script(statements))
                    await db.execute(_BEGIN_WITH_SETTINGS if self.is_pooled else "BEGIN")
                    rows = await _execute(db, as_script(statements))
                    if unconfirmed is not None and (rows is None or (unconfirmed and not rows)):
                        # Either our own first try or someone else has got there, and we can't tell which.
                        raise StoreError(f"The connection to {self} broke during a commit. Run again to carry on.")
                    unconfirmed = rows if write else None
                    await (db.rollback() if rows is None else db.commit())
                    return rows
            except psycopg.Error as error:
                if not _is_passing(error) or time.monotonic() > give_up:
                    raise self._fault(error, "Check the server, then run again to carry on.") from None
            await asyncio.sleep(0.05)
        raise StoreError(f"The store {self} has been closed.")

    def _appending(self, lease: RunInfo, rows: Sequence[Row], blobs: Mapping[str, str]) -> list[Sql]:
        """The usual append is one statement, and so one round trip in place of five or six.

        One that was cut off may still run after its repeat. It then adds no entry, and so leaves the bill alone.
        """
        if blobs or not 0 < len(rows) <= _MOST_ROWS_AT_ONCE:
            return super()._appending(lease, rows, blobs)
        fence, entries, lines = self.fenced(lease), entry_values(lease, rows), spend_values(lease, rows)
        text = f"""
            WITH held AS ({fence.text}), added AS (
                {INSERT_ENTRIES} SELECT given.* FROM (VALUES {rows_of_marks(entries)}) AS given, held
                ON CONFLICT DO NOTHING RETURNING 1
            )"""
        if lines:
            text += f""", billed AS (
                {INSERT_LINES} SELECT * FROM (VALUES {rows_of_marks(lines)}) AS given WHERE EXISTS (SELECT FROM added)
                {OR_REPLACE_LINES}
            )"""
        params = flat([*fence.params, *entries, *lines])
        return [Sql(f"{text} SELECT 1 FROM held", [params], guard=True, is_repeatable=True)]

    async def wait_for_entries(self, run: RunInfo) -> None:
        if self.is_pooled:
            return await super().wait_for_entries(run)
        self._listening = self._listening or asyncio.create_task(self.listen("folkmoot", self._wake))
        # A task keeps its event between calls, so that it misses nothing while it reads.
        task = asyncio.current_task()
        if task not in self._watchers or self._watchers[task][0] != run.key:
            self._watchers[task] = run.key, asyncio.Event()
        news = self._watchers[task][1]
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                await news.wait()
        news.clear()
        return None

    async def listen(self, channel: str, heard: Callable[[str | None], None]) -> None:
        while not self.is_pooled:
            with suppress(psycopg.Error):  # meanwhile, watchers look once a second
                async with await Connection.connect(**self._settings) as db:
                    await db.execute(f"LISTEN {channel}")
                    heard(None)
                    async for notice in db.notifies():
                        heard(notice.payload)
            await asyncio.sleep(1)

    def _wake(self, run_key: str | None) -> None:
        for key, news in self._watchers.values():
            if run_key in (None, str(key)):
                news.set()

    def _fault(self, error: psycopg.Error, advice: str) -> StoreError:
        text = str(error).partition("\n")[0].rstrip(".")
        for match in _PASSWORD.finditer(self._url):
            if password := match[1] or match[2]:
                text = text.replace(password, "[password]").replace(unquote(password), "[password]")
        return StoreError(f"Can't use the store {self}: {text}. {advice}")


def _is_one_repeatable(statements: Sequence[Statement]) -> bool:
    first = statements[0]
    return len(statements) == 1 and isinstance(first, Sql) and first.is_repeatable and len(first.params) == 1


async def _is_pooled(db: Connection) -> bool:
    """A pooler greets its client with a process id of its own making, since no one server process is the client's."""
    [(pid,)] = await (await db.execute("SELECT pg_backend_pid()")).fetchall()
    return bool(pid != db.info.backend_pid)


def _starting_with(first: Connection) -> type[Connection]:
    """Gives a pool `first` as its first connection. If we closed it, a full server might give its place to another."""
    spare = [first]

    class Reusing(Connection):
        @classmethod
        async def connect(cls, *args: Any, **kwargs: Any) -> Any:
            return spare.pop() if spare else await super().connect(*args, **kwargs)

    return Reusing


async def _execute(db: Connection, script: Script[list[Any]]) -> list[Any] | None:
    async with psycopg.AsyncRawCursor(db) as cursor:  # the usual one parses each long statement anew, in Python
        try:
            statement = next(script)
            while True:
                rows = []
                query = _numbered(statement.text)
                if len(statement.params) > 1:
                    await cursor.executemany(query, statement.params[:-1])
                if statement.params:
                    await cursor.execute(query, statement.params[-1])
                    has_rows = cursor.rownumber is not None
                    rows = await cursor.fetchall() if has_rows else []
                if len(rows) < statement.guard:
                    return None
                statement = script.send(rows)
        except StopIteration as ended:
            last_rows: list[Any] = ended.value
            return last_rows


@lru_cache(maxsize=512)
def _numbered(text: str) -> str:
    """`text` with `$1`, `$2` and so on in place of its `?` marks."""
    first, *rest = text.split("?")
    return first + "".join(f"${number}{part}" for number, part in enumerate(rest, 1))


def _is_passing(error: psycopg.Error) -> bool:
    """A lost connection, a deadlock, a server that is stopping or starting, or our own idle time-out."""
    if error.sqlstate is None:
        return isinstance(error, psycopg.OperationalError)
    return error.sqlstate.startswith(("08", "40", "57P", "25P03"))
