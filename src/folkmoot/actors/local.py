"""Carrying letters within one process. A handler runs in its sender's task, so a reply costs no switch of tasks."""

from __future__ import annotations

import asyncio
import contextvars
from contextlib import suppress

from folkmoot.actors.desk import Desk, Superseded, log
from folkmoot.actors.letter import ActorError, Letter, Receipt
from folkmoot.actors.post import Post, timed_out
from folkmoot.errors import StoreError, suggest
from folkmoot.run.scope import current

_SENDS_PER_YIELD = 64


class LocalPost(Post):
    is_remote = False

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self._posted: set[asyncio.Task[None]] = set()
        self._sends = 0

    async def stop(self, drain_seconds: float) -> None:
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(drain_seconds):
                    while self._posted:  # they may post more
                        await asyncio.wait(self._posted)
            if self._posted and drain_seconds:
                log.warning("%d messages or runs were unfinished when the runtime closed.", len(self._posted))
        finally:
            self._chores |= self._posted
            await super().stop(0)

    async def serve(self, type: str) -> None:
        pass

    async def is_served(self, type: str) -> bool:
        return type in self.desk.types

    def _check(self, letter: Letter) -> None:
        if letter.to.type not in (types := self.desk.types):
            advice = suggest(letter.to.type, types) if types else "Call runtime.register first."
            raise ActorError(f'There is no actor type "{letter.to.type}". {advice}', "unknown-type")

    async def send(self, letter: Letter, timeout: float | None) -> Receipt:
        self._check(letter)
        try:
            async with asyncio.timeout(timeout) as clock, self.desk.residents.cell(letter.to) as cell:
                self._sends += 1
                if not self._sends % _SENDS_PER_YIELD:  # or a loop of sends would starve every other task
                    await asyncio.sleep(0)
                if not letter.kept:
                    return await self.desk.handle(cell, letter, clock)
                if await self.keep(letter) and (stored := await self.letters.take(letter.id)):
                    letter.attempt = stored.attempts
                    return await self.desk.handle(cell, letter, clock)
                return await self.receipt(letter.id)
        except (TimeoutError, asyncio.CancelledError) as error:
            if letter.attempt:
                await self.withdraw(letter)
            if isinstance(error, asyncio.CancelledError):
                raise
            return Receipt(error=timed_out(letter, timeout))

    async def post(self, letter: Letter, timeout: float | None) -> None:
        self._check(letter)
        if letter.kept and not await self.keep(letter):
            return
        context = contextvars.copy_context()
        context.run(current.set, None)
        self._posted.add(task := asyncio.create_task(self._deliver(letter), context=context))
        task.add_done_callback(self._posted.discard)
        await asyncio.sleep(0)  # it takes its place in line

    async def _deliver(self, letter: Letter) -> None:
        async with self.desk.residents.cell(letter.to) as cell:
            try:
                if letter.kept:
                    if not (stored := await self.letters.take(letter.id)):
                        return
                    letter = Letter.read(letter.id, stored)
                await self.desk.handle(cell, letter)
            except StoreError as error:
                if isinstance(error, Superseded) and not letter.kinds:
                    return  # the run has been resumed, and is next in line
                log.error("Nobody waits for %s, and it failed.", letter.what, exc_info=error)
                if letter.kept:
                    with suppress(StoreError):
                        receipt = Receipt(error=error).text()
                        await self.letters.answer(letter.id, letter.attempt, receipt, failed=True, lasting=True)
            self.answered(letter)
