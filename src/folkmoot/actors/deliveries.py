"""Delivering the envelopes of the shards that this worker owns, each in a task of its own.

One loop makes every claim, so that what it reads of the store is never at odds with what it has in hand.
"""

from __future__ import annotations

import asyncio
import contextvars
import random
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from folkmoot.actors.dispatcher import Dispatcher, log
from folkmoot.actors.envelope import Envelope, Receipt
from folkmoot.actors.errors import ActorError, Superseded
from folkmoot.actors.polling import Pacer
from folkmoot.actors.receipts import Receipts
from folkmoot.errors import RunLocked, StoreError
from folkmoot.journal import tracing
from folkmoot.store.letters import FREED, Answer, Held, StoredEnvelope
from folkmoot.store.lines import line_of
from folkmoot.store.shards import Shard, Shards

MAX_IN_HAND = 1000  # of one type, counting those that wait for a reply
_MOST_IN_ONE_CLAIM = 25  # so that the store and the senders work on one batch while we handle the next
_REVIEW_SECONDS = 1
_SUSPECT_SECONDS = 2  # how long a suspect runs before the next may start


@dataclass(slots=True, eq=False)
class Owned:
    """A shard of ours. Claims go on from the line `cursor`, so that under a cap every key gets its turn."""

    shard: Shard
    cursor: int
    work: int = 0  # its handlers, and any claim that is under way

    def covers(self, type: str, line: int) -> bool:
        """Whether that line's envelopes are this shard's to claim."""
        return not self.shard.retired and type == self.shard.type and self.shard.low <= line < self.shard.high

    @contextmanager
    def claiming(self) -> Iterator[None]:
        """Keep the shard from being ended meanwhile."""
        self.work += 1
        try:
            yield
        finally:
            self.work -= 1


@dataclass(slots=True)
class _Delivery:
    envelope: Envelope
    owned: Owned
    line: int


class Deliveries:
    """Run `keep_claiming` for as long as it has shards. It sets `changed` when their rows are worth a fresh look."""

    def __init__(self, dispatcher: Dispatcher, receipts: Receipts, worker: str) -> None:
        self._dispatcher, self._receipts, self._worker = dispatcher, receipts, worker
        self._mail, self._shards, self._capacity = dispatcher.mail, Shards(dispatcher.store), dispatcher.capacity
        self.owned: dict[str, Owned] = {}
        self.changed = asyncio.Event()
        self.is_draining = False
        self._in_hand: dict[asyncio.Task[None], _Delivery] = {}
        self._latest_of_line: dict[int, asyncio.Task[None]] = {}
        self._count_by_type = Counter[str]()
        self._due: dict[Owned, None] = {}  # the shards that may have something to claim, in turn
        self._freed: list[Held] = []
        self._suspect: asyncio.Task[None] | None = None
        self._next_suspect_at = self._review_at = 0.0
        self._claiming = asyncio.Lock()
        self._pacer = Pacer()
        self._capacity.on_room = self._pacer.wake

    def own(self, shard: Shard) -> None:
        """Serve a shard that we have just taken, perhaps for the second time."""
        self.owned.setdefault(shard.id, Owned(shard, shard.low)).shard = shard
        self._review_now()

    def disown(self, owned: Owned) -> None:
        """Stop serving a shard, and cancel the handlers that it still has."""
        del self.owned[owned.shard.id]
        self._due.pop(owned, None)
        for task, delivery in self._in_hand.items():
            if delivery.owned is owned:
                task.cancel()

    def sent(self, actor: str) -> None:
        """This process has stored an envelope for `actor`, or withdrawn one."""
        self._look_at(actor.partition("/")[0], line_of(actor))

    def notified(self, notice: str | None) -> None:
        """The store has sent a notice. None says that it has begun to, and some may be lost."""
        self._pacer.is_notified = True
        type, _, line = (notice or "").partition(" ")
        if line.isdecimal():
            self._look_at(type, int(line))
        elif notice is None or type in self._dispatcher.types:
            self._review_now()
            self.changed.set()

    async def drain(self, seconds: float) -> None:
        """Claim no more, give the handlers that long to finish, and cancel the rest."""
        self.is_draining = True
        try:
            async with asyncio.timeout(seconds):
                async with self._claiming:  # a claim that is under way has handlers too
                    tasks = list(self._in_hand)
                if tasks:
                    await asyncio.wait(tasks)
        except TimeoutError:
            pass
        finally:
            for task in self._in_hand:
                task.cancel()

    @property
    def tasks(self) -> list[asyncio.Task[None]]:
        """The handlers in hand."""
        return list(self._in_hand)

    async def keep_claiming(self) -> None:
        """Claim whatever can be, as soon as it can."""
        while True:
            is_time_to_look = await self._pacer.pause()
            try:
                async with self._claiming:
                    await self._claim(is_time_to_look)
            except StoreError as error:
                log.warning("%s", error)
                await asyncio.sleep(_REVIEW_SECONDS)

    async def _claim(self, is_time_to_look: bool) -> None:
        is_time_to_review = time.monotonic() >= self._review_at
        if is_time_to_review:
            self._review_at = time.monotonic() + _REVIEW_SECONDS
        if is_time_to_look or is_time_to_review:
            with_mail = await self._shards.with_mail(self._worker)
            self._due.update({self.owned[id]: None for id in with_mail if id in self.owned})
            is_idle = not (with_mail or self._in_hand or self._freed)
            if is_time_to_review and not is_idle:
                await self._review()
        if self._freed:
            await self._deliver_again()
        for owned in list(self._due):
            if not self._is_ours(owned):
                self._due.pop(owned, None)
            elif room := self._room(owned):
                del self._due[owned]
                with owned.claiming():
                    await self._claim_next(owned, room)

    def _is_ours(self, owned: Owned) -> bool:
        """While a claim waits for the store, a shard can be lost, and even taken anew."""
        return self.owned.get(owned.shard.id) is owned

    def _room(self, owned: Owned) -> int:
        if self.is_draining or not self._is_ours(owned):
            return 0
        room = min(self._capacity.room, MAX_IN_HAND - self._count_by_type[owned.shard.type], _MOST_IN_ONE_CLAIM)
        return max(int(room), 0)

    async def _claim_next(self, owned: Owned, room: int) -> None:
        shard = owned.shard
        lines = range(owned.cursor, shard.high)
        claimed = await self._mail.claim_next(shard.id, shard.epoch, shard.type, lines, room)
        is_cut_short = len(claimed) == room
        owned.cursor = max(one.line for one in claimed) + 1 if is_cut_short else shard.low
        if is_cut_short or lines.start != shard.low:
            self._due[owned] = None
            self._pacer.wake()
        for stored in claimed:
            await self._start(owned, stored)

    async def _review(self) -> None:
        """Cancel the handlers whose envelopes were withdrawn or taken, and find those envelopes that have none."""
        in_hand = {(one.envelope.id, one.envelope.attempt): task for task, one in self._in_hand.items()}
        held = await self._mail.held_for(self._worker)
        ours = {(one.id, one.attempts): one for one in held if one.holder != FREED}
        for claim in in_hand.keys() - ours.keys():
            self._cancel(in_hand[claim])
        if dropped := [ours[claim] for claim in ours.keys() - in_hand.keys()]:
            await self._mail.free(dropped)  # the store failed their handlers, or their claims
        self._freed = [*dropped, *(one for one in held if one.holder == FREED)]

    async def _deliver_again(self) -> None:
        """An envelope that has seen several workers die may be what kills them, so such suspects start one by one.

        The one with the most deliveries goes first. So the culprit soon dies alone, and only it runs out of attempts.
        """
        random.shuffle(self._freed)
        self._freed.sort(key=lambda one: one.deliveries, reverse=True)
        chosen: dict[Owned, list[Held]] = {}
        waiting, suspect = [], None
        is_suspects_turn = not self._suspect or time.monotonic() >= self._next_suspect_at
        for one in self._freed:
            owned = next((owned for owned in self.owned.values() if owned.covers(one.type, one.line)), None)
            if not owned:
                continue
            is_suspect = one.deliveries >= max(self._dispatcher.types[one.type].max_attempts // 3, 1)
            if is_suspect and is_suspects_turn:
                suspect, is_suspects_turn = one, False
            if is_suspect and one is not suspect:
                waiting.append(one)
            else:
                chosen.setdefault(owned, []).append(one)
        self._freed = waiting
        for owned, held in chosen.items():
            room = self._room(owned)
            self._freed += held[room:]
            ids = [one.id for one in held[:room]]
            with owned.claiming():
                for stored in await self._mail.claim_freed(owned.shard.id, owned.shard.epoch, ids) if ids else ():
                    task = await self._start(owned, stored)
                    if suspect and stored.id == suspect.id:
                        self._suspect, self._next_suspect_at = task, time.monotonic() + _SUSPECT_SECONDS

    async def _start(self, owned: Owned, stored: StoredEnvelope) -> asyncio.Task[None] | None:
        self._pacer.found_something()
        try:
            envelope = Envelope.read(stored)
            if envelope.to.type != owned.shard.type or line_of(str(envelope.to)) != stored.line:
                raise ValueError(f'it is addressed to "{envelope.to}"')
        except (ValueError, LookupError, TypeError, RecursionError) as problem:
            error = ActorError(f'The stored message "{stored.id}" can\'t be read: {problem!r:.200}.', "bad-message")
            log.error("%s", error)
            await self._mail.answer([Answer(stored.id, stored.attempts, Receipt(error=error).text(), failed=True)])
            self._look_at(owned.shard.type, stored.line)
            return None
        if overtaken := self._latest_of_line.get(stored.line):  # or the line would not have been free
            self._cancel(overtaken)
        task = asyncio.create_task(self._deliver(envelope), context=contextvars.Context())
        self._in_hand[task], self._latest_of_line[stored.line] = _Delivery(envelope, owned, stored.line), task
        self._count_by_type[envelope.to.type] += 1
        self._capacity.add(envelope)
        owned.work += 1
        task.add_done_callback(self._ended)
        return task

    async def _deliver(self, envelope: Envelope) -> None:
        async with self._dispatcher.instances.hold(envelope.to) as instance:
            with tracing.probes.incoming(envelope.trace or {}):
                await self._dispatcher.handle(instance, envelope)
        self._receipts.written(envelope.id)

    def _cancel(self, task: asyncio.Task[None]) -> None:
        delivery = self._in_hand.get(task)
        if delivery and not delivery.envelope.is_handled and not task.cancelling():
            task.cancel()

    def _ended(self, task: asyncio.Task[None]) -> None:
        delivery = self._in_hand.pop(task)
        envelope = delivery.envelope
        if self._latest_of_line.get(delivery.line) is task:
            del self._latest_of_line[delivery.line]
        if task is self._suspect:
            self._suspect = None
        self._count_by_type[envelope.to.type] -= 1
        self._capacity.remove(envelope)
        delivery.owned.work -= 1
        self._look_at(envelope.to.type, delivery.line)
        if delivery.owned.shard.retired and not delivery.owned.work:
            self.changed.set()
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, Superseded | RunLocked):
            log.warning("%s will be delivered again.", envelope.what, exc_info=error)

    def _look_at(self, type: str, line: int) -> None:
        for owned in self.owned.values():
            if owned.covers(type, line):
                self._due[owned] = None
                self._pacer.wake()

    def _review_now(self) -> None:
        self._review_at = 0
        self._pacer.wake()
