"""When to look at the store next, for whoever waits on what other processes write."""

from __future__ import annotations

import asyncio
import time

SHORTEST_PAUSE = 0.001
LONGEST_PAUSE = 0.1
PAUSE_WHEN_NOTIFIED = 1  # a notification is lost while its connection is down


class Pacer:
    """Where the store sends no notifications, it looks less often the longer that nothing has happened."""

    def __init__(self) -> None:
        self.is_notified = False
        self._woken = asyncio.Event()
        self._busy_at = self._looked_at = time.monotonic()

    def wake(self) -> None:
        """Something has happened: end the pause, or the next one."""
        self._busy_at = time.monotonic()
        self._woken.set()

    def found_something(self) -> None:
        """More is likely to follow."""
        self._busy_at = time.monotonic()

    async def until_woken(self) -> None:
        """Wait with no time limit, for one who has nothing to look for."""
        await self._woken.wait()

    async def pause(self, at_least: float = 0) -> bool:
        """Wait until woken, or until it is time to look at everything. Return whether it is."""
        now = time.monotonic()
        pause = min(max((now - self._busy_at) / 5, SHORTEST_PAUSE), LONGEST_PAUSE)
        look_at = self._looked_at + max(PAUSE_WHEN_NOTIFIED if self.is_notified else pause, at_least)
        if not self.is_notified:
            look_at = max(look_at, min(now + SHORTEST_PAUSE, self._looked_at + LONGEST_PAUSE))
        timer = asyncio.get_running_loop().call_later(max(look_at - now, 0), self._woken.set)
        try:
            # A store in a file never makes its caller wait, so this may be the only chance that other tasks get.
            await (asyncio.sleep(0) if self._woken.is_set() else self._woken.wait())
        finally:
            timer.cancel()
        self._woken.clear()
        now = time.monotonic()
        is_time = now >= look_at - SHORTEST_PAUSE / 2
        if is_time:
            self._looked_at = now
        return is_time
