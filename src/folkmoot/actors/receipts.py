"""Waiting for receipts that other tasks and processes write. One query serves all who wait."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from folkmoot.actors.envelope import Receipt
from folkmoot.actors.polling import Pacer
from folkmoot.errors import StoreError
from folkmoot.store.letters import Mail

_PAUSE_FOR_EACH_WAITER = 0.00005  # so that asking after many takes a small share of the time


class Waiter:
    """One caller's interest in one envelope. It can hear of the receipt before it starts to wait."""

    __slots__ = ("future", "has_heard", "id")

    def __init__(self, id: str) -> None:
        self.id, self.has_heard = id, False
        self.future: asyncio.Future[str] | None = None


class Receipts:
    """Run `keep_looking` for as long as anybody may wait."""

    def __init__(self, mail: Mail) -> None:
        self._mail, self._pacer = mail, Pacer()
        self._waiters: dict[str, list[Waiter]] = {}
        self._heard: set[str] = set()

    @contextmanager
    def expecting(self, id: str) -> Iterator[Waiter]:
        """Enter it before the envelope is stored, so that no notification is missed."""
        waiter = Waiter(id)
        self._waiters.setdefault(id, []).append(waiter)
        try:
            yield waiter
        finally:
            self._waiters[id].remove(waiter)
            if not self._waiters[id]:
                del self._waiters[id]

    async def wait(self, waiter: Waiter) -> Receipt:
        """The receipt of an envelope that had none when it was stored."""
        waiter.future = asyncio.get_running_loop().create_future()
        if waiter.has_heard:
            self._heard.add(waiter.id)
        if waiter.has_heard or not self._pacer.is_notified:
            self._pacer.wake()
        return Receipt.read(await waiter.future)

    async def of(self, id: str) -> Receipt:
        """The receipt of any envelope, which may have it already."""
        with self.expecting(id) as waiter:
            waiter.has_heard = True
            return await self.wait(waiter)

    def written(self, id: str) -> None:
        """The envelope has its receipt, so whoever waits for it here need not wait for the next look."""
        for waiter in self._waiters.get(id, ()):
            waiter.has_heard = True
            self._heard.add(id)
            self._pacer.wake()

    def notified(self, id: str | None) -> None:
        """As `written`, from the store. None says that it has begun to send notifications, and some may be lost."""
        self._pacer.is_notified = True
        for one in list(self._waiters) if id is None else (id,):
            self.written(one)

    def fail_all(self, error: Exception) -> None:
        """Raise `error` in all who wait."""
        for id in self._waiters:
            for future in self._futures(id):
                future.set_exception(error)

    async def keep_looking(self) -> None:
        """Give each waiter its receipt when it comes."""
        while True:
            if not (self._waiters or self._pacer.is_notified):
                await self._pacer.until_woken()
            is_time = await self._pacer.pause(len(self._waiters) * _PAUSE_FOR_EACH_WAITER)
            ids, self._heard = list(self._waiters if is_time else self._heard), set()
            asked = {id: futures for id in ids if (futures := self._futures(id))}  # a later waiter may have sent anew
            try:
                found = await self._mail.receipts(list(asked))
            except StoreError as error:
                self.fail_all(error)
                continue
            for id, text in found.items():
                self._pacer.found_something()
                for future in asked[id]:
                    if not future.done():
                        future.set_result(text)

    def _futures(self, id: str) -> list[asyncio.Future[str]]:
        return [one.future for one in self._waiters.get(id, ()) if one.future and not one.future.done()]
