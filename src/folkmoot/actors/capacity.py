"""The cap on a process's handlers in flight."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager


class Capacity:
    """Counts the handlers that are running, each by a key. `on_room` is called when one stops counting.

    A handler that waits for another actor's reply is not counted meanwhile, or a full process would deadlock. It goes
    on as soon as the reply comes, and then nothing new starts until the count is below the limit again.
    """

    def __init__(self, limit: int | None) -> None:
        self.is_limited = limit is not None
        self.limit = math.inf if limit is None else limit
        self.on_room: Callable[[], None] = lambda: None
        self._running: set[Hashable] = set()
        self._replies_awaited: dict[Hashable, int] = {}
        self._changed, self._queue = asyncio.Event(), asyncio.Lock()

    @property
    def room(self) -> float:
        """How many more may start."""
        return self.limit - len(self._running)

    async def until_room(self) -> None:
        """Wait in line. Call `add` next, with no `await` in between."""
        async with self._queue:
            while self.room < 1:
                self._changed.clear()
                await self._changed.wait()

    def add(self, key: Hashable) -> None:
        """Count a handler."""
        self._running.add(key)

    def remove(self, key: Hashable) -> None:
        """The handler has ended."""
        self._replies_awaited.pop(key, None)
        self._stop_counting(key)

    @contextmanager
    def awaiting_reply(self, key: Hashable) -> Iterator[None]:
        """Leave a handler out of the count meanwhile, if it is one of ours."""
        if key in self._running or key in self._replies_awaited:
            self._replies_awaited[key] = self._replies_awaited.get(key, 0) + 1
            self._stop_counting(key)
        try:
            yield
        finally:
            if key in self._replies_awaited:
                self._replies_awaited[key] -= 1
                if not self._replies_awaited[key]:
                    del self._replies_awaited[key]
                    self._running.add(key)

    def _stop_counting(self, key: Hashable) -> None:
        self._running.discard(key)
        self._changed.set()
        self.on_room()
