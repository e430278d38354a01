"""The journal of a run in progress: what it writes, and who hears of it.

`add` only queues an entry. `commit` must come before anything paid or effectful, and takes the queue with it in one
transaction, so the store always holds a prefix of the events.
"""

from __future__ import annotations

import asyncio
import shlex
import time
from collections.abc import Awaitable, Callable, Hashable, Iterable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

from folkmoot.errors import ReplayMismatch
from folkmoot.events import Answered, Event, Recorded, RunEnded, RunStarted, ToolEnded, within
from folkmoot.journal.branches import Branches
from folkmoot.journal.log import Log
from folkmoot.result import Question
from folkmoot.store import Row, RunInfo, Store

T = TypeVar("T")

Listener = Callable[[Event], None]
Asker = Callable[[Question], Awaitable[str | None]]

# Each is given every new run's journal, and returns a listener for its stored events. Tracing hooks in here.
observers: list[Callable[[Journal], Listener]] = []


class Journal(Log):
    def __init__(self, store: Store, lease: RunInfo, ask: Asker | None = None) -> None:
        super().__init__(store, lease)
        self.loop = asyncio.get_running_loop()
        self.ask = ask
        self.listeners: list[tuple[str, Listener]] = []  # each hears one step and all within it, tokens too
        self.token_counts: dict[tuple[str, bytes, bytes], int] = {}
        self.caught: dict[str, Exception] = {}
        self.secrets: set[str] = set()
        self.cleanup = AsyncExitStack()
        self.has_written = False
        self._observers = [observe(self) for observe in observers]
        self._queue: list[Row] = []
        self._writing = asyncio.Lock()
        self._resources: dict[Hashable, Any] = {}
        self._opening = asyncio.Lock()

    @cached_property
    def branches(self) -> Branches:
        return Branches(list(self._under))

    def add(self, event: Event) -> None:
        event.at, event.seq = round(time.time(), 4), len(self.events) + 1
        self._queue.append(self._codec.encode(event))
        self._index(event)
        self._announce(event)

    def add_once(self, event: Event) -> None:
        """Add an event that a replay makes again. If it is already there, listeners hear it as replayed."""
        if (earlier := self.find(type(event), event.step)) and earlier == event:
            self._announce(replace(earlier, replayed=True))
        else:
            self.add(event)

    async def commit(self, event: Event | None = None) -> None:
        if event:
            self.add(event)
        async with self._writing:
            if rows := self._queue[:]:
                blobs = dict(self._codec.blobs)
                await self.store.append(self.info, rows, blobs)
                self.has_written = True
                del self._queue[: len(rows)]  # only now, so that a write that was cut off is tried again
                for digest in blobs:
                    del self._codec.blobs[digest]

    @property
    def is_saved(self) -> bool:
        return not self._queue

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

    async def resource(self, key: Hashable, open_it: Callable[[], AbstractAsyncContextManager[T]]) -> T:
        """The run's one object for `key`, such as a connection. It is closed, by another task, when the run ends."""
        async with self._opening:
            if key not in self._resources:
                self._resources[key] = await self.cleanup.enter_async_context(open_it())
        found: T = self._resources[key]
        return found

    def mismatch(self, step: str, what: str) -> ReplayMismatch:
        run_id, first = self.info.id, self.under(step)[0].seq
        turns = [said.seq for said in self.said() if said.turn and said.seq < first]
        # A fork at the last turn would lose any call that finished after it, and repeat that call's effects.
        since = self.events[turns[-1] if turns else 0 : first - 1]
        loses_work = any(isinstance(event, RunEnded | ToolEnded | Recorded | Answered) for event in since)
        option, value = ("before", step) if loses_work else ("at", len(turns))
        if (started := self.find(RunStarted, "")) and started.source:
            fork = f"folkmoot fork {shlex.quote(run_id)} --{option} {value}"
        else:
            fork = f"folkmoot.fork({run_id!r}, {option}={value!r}, store=...)"
        return ReplayMismatch(
            f'The run "{run_id}" can\'t resume: {what} (step {step}) is not what its journal recorded, so a prompt, '
            f"model or tool, or the code, has changed. Undo the change, or keep what came before it with: {fork}"
        )
