"""The journal of a run in progress: what it writes, and who hears of it.

`add` only queues an entry. `commit` must come before anything paid or effectful, and takes the queue with it in one
transaction, so the store always holds a prefix of the events.

A resumed run writes nothing while it only retraces its steps, so one that is refused stays just as it was.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from folkmoot.errors import StoreError
from folkmoot.events import (
    Asked,
    Caught,
    Event,
    Notice,
    RunEnded,
    RunStarted,
    Said,
    Setup,
    ToolEnded,
    TurnStarted,
    within,
)
from folkmoot.journal.log import Log
from folkmoot.loops import to_its_end
from folkmoot.result import UNFINISHED
from folkmoot.store import Row, RunInfo, Store
from folkmoot.store.base import entries, has_entry, lost
from folkmoot.store.sql import Script, Statement, as_script

Listener = Callable[[Event], None]

# Each is given every new run's journal, and returns a listener for its stored events. Tracing hooks in here.
observers: list[Callable[[Journal], Listener]] = []


class _Unsaved(NamedTuple):
    rows: list[Row]
    blobs: dict[str, str]
    attached: list[Statement]


class Journal(Log):
    def __init__(
        self,
        store: Store,
        lease: RunInfo,
        on_stored: Callable[[Journal], None] | None = None,
        *,
        is_observed: bool = True,
    ) -> None:
        super().__init__(store, lease)
        self.loop = asyncio.get_running_loop()
        self.listeners: list[tuple[str, Listener]] = []  # each hears one step and all within it, tokens too
        self.secrets: set[str] = set()
        self.has_written = False
        self.create: Callable[[], Awaitable[RunInfo]] | None = None  # set until a lazy run is in the store
        self._on_stored = on_stored
        self._has_news = False
        self._observers = [observe(self) for observe in observers if is_observed]
        self._queue: list[Row] = []
        self._unencoded: list[Event] = []  # the two ends of a lazy run, which most often is never stored
        self._attached: list[Statement] = []
        self._writing = asyncio.Lock()

    def add(self, event: Event) -> None:
        """Queue an entry, and tell the listeners."""
        self._has_news = self._has_news or self._is_news(event)
        event.at, event.seq = round(time.time(), 4), len(self.events) + 1
        self._unencoded.append(event)
        if event.step or not self.create:
            self._encode()
        self._index(event)
        self._announce(event)

    def _encode(self) -> None:
        while self._unencoded:
            self._queue.append(self._codec.encode(self._unencoded.pop(0)))

    def add_once(self, event: Event) -> None:
        """Add an event that a replay makes again. If it is already there, listeners hear it as replayed."""
        if (earlier := self.find(type(event), event.step)) and earlier == event:
            self._announce(replace(earlier, replayed=True))
        else:
            self.add(event)

    def _is_news(self, event: Event) -> bool:
        """False for what a replay adds on its way: remarks, halts, and things said again in other words."""
        if isinstance(event, Notice | Setup | Caught):
            return False
        if isinstance(event, RunEnded) and event.reason in UNFINISHED:
            return False
        if isinstance(event, ToolEnded) and event.outcome == "unwound":
            return False
        is_restated = isinstance(event, RunStarted | RunEnded | TurnStarted | Said | Asked)
        return not (is_restated and self.find(type(event), event.step))

    async def commit(self, event: Event | None = None) -> None:
        """Add `event`, and store all that is queued, unless this attempt has so far only replayed."""
        if event:
            self.add(event)
        if self._has_news:
            await self.save()

    async def commit_if(self, event: Event, condition: Statement) -> bool:
        """Run `condition`, add `event` and store all that is queued, in one transaction.

        If one of its guards fails, nothing is added or stored, and the answer is False.
        """
        is_refused, stored = False, None

        def script() -> Script[list[Any]]:
            nonlocal is_refused, stored
            # When a transaction is tried again, the first try may have been committed.
            is_stored = event.seq > 0 and (yield has_entry(self.info, event.seq))
            if not is_stored:
                is_refused = True  # unless the script gets past it
                attached = self._attached[:]
                yield from as_script([*attached, condition])
                is_refused = False
                if not event.seq:
                    self.add(event)
                stored = _Unsaved(self._queue[:], dict(self._codec.blobs), attached)
                yield from as_script(entries(self.info, stored.rows, stored.blobs))
            return []

        async with self._writing:
            await self._ensure_created()
            if await self.store.transact(self.store.fenced(self.info), script) is None:
                if not is_refused:
                    raise lost(self.info)
                if event.seq:
                    raise StoreError(f"The connection to {self.store} broke during a commit. Run again to carry on.")
                return False
            assert stored
            self._saved(stored)
            return True

    def attach(self, statement: Statement) -> None:
        """Have the next commit run `statement` too. It must be harmless to run twice."""
        self._attached.append(statement)

    async def save(self) -> None:
        """Store all that is queued."""
        async with self._writing:
            self._encode()
            if self._queue:
                await self._ensure_created()
                unsaved = _Unsaved(self._queue[:], dict(self._codec.blobs), self._attached[:])
                await self.store.append(self.info, unsaved.rows, unsaved.blobs, *unsaved.attached)
                self._saved(unsaved)

    async def _ensure_created(self) -> None:
        if self.create:
            await to_its_end(self._adopt(self.create()))  # or a cancel could leave a lease that nobody gives back

    async def _adopt(self, created: Awaitable[RunInfo]) -> None:
        self.info, self.create = await created, None

    def _saved(self, saved: _Unsaved) -> None:
        """Take things off the queue only now, so that a write that was cut off is tried again."""
        is_first, self.has_written = not self.has_written, True
        del self._queue[: len(saved.rows)]
        del self._attached[: len(saved.attached)]
        for digest in saved.blobs:
            del self._codec.blobs[digest]
        if is_first and self._on_stored:
            self._on_stored(self)

    @property
    def is_saved(self) -> bool:
        return not (self._queue or self._unencoded)

    def _announce(self, event: Event) -> None:
        for observer in self._observers:
            observer(event)
        self.tell(event)

    def tell(self, event: Event) -> None:
        for step, listener in self.listeners:
            if within(event.step, step):
                listener(event)

    def hide(self, secrets: Iterable[str | None]) -> None:
        self.secrets.update(secret for secret in secrets if secret and len(secret) >= 8)  # not "none" or "ollama"

    def redact(self, text: str) -> str:
        for secret in sorted(self.secrets, key=len, reverse=True):
            text = text.replace(secret, "[key]")
        return text
