"""A run's turn in a conversation: one message at a time, in the order that they came, across processes.

A message's run is created at once, so the runs of a conversation are its queue.
"""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Awaitable, Callable, Collection
from dataclasses import replace
from weakref import WeakValueDictionary

from folkmoot.errors import ConfigError, InputNeeded
from folkmoot.journal.log import Log
from folkmoot.journal.past import Past
from folkmoot.messages import Message, clip
from folkmoot.result import UNFINISHED
from folkmoot.run import lease
from folkmoot.store import RunInfo, Store
from folkmoot.store.base import removal
from folkmoot.store.conversations import StoredConversation, StoredPart
from folkmoot.store.runs import RunFilter
from folkmoot.store.sql import Script, Sql

_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.01, 0.2

_doors: WeakValueDictionary[tuple[object, str], asyncio.Lock] = WeakValueDictionary()


def door(conversation_id: str) -> asyncio.Lock:
    """Held while a run is created, so that messages sent together from one event loop queue in their order."""
    return _doors.setdefault((asyncio.get_running_loop(), conversation_id), asyncio.Lock())


class ConversationTurn:
    """The place of the run of `log` in its conversation."""

    def __init__(self, log: Log, conversation_id: str) -> None:
        self.log, self.store, self.id = log, log.store, conversation_id
        self.stored = StoredConversation(log.store, conversation_id)
        self.place: int | None = None  # set while this run is the one that may add to the conversation
        self.before: RunInfo | None = None  # the run that it follows, if it has just joined
        self._left_before: StoredPart | None = None  # by an earlier attempt

    async def take(self, carry_on: Callable[[Log], Awaitable[None]], check_cancel: Callable[[], None]) -> None:
        """Wait for the run's turn, and give the log its past. A run that crashed before it is given to `carry_on`."""
        wait, carried_on = _FIRST_WAIT_SECONDS, set[str]()
        while True:
            parts = await self.stored.parts()
            if self._return_to_own_place(parts):
                return
            before = await self.store.find(parts[-1].run_id) if parts else None
            if (before and lease.is_live(before)) or await self._has_queue_ahead():
                await asyncio.sleep(wait)
                wait = min(wait * 2, _LONGEST_WAIT_SECONDS)
                check_cancel()
            elif before and before.status == "running" and before.id not in carried_on:
                carried_on.add(before.id)
                await carry_on(await read_with_past(self.store, before))
            elif before and before.status == "waiting":
                raise await self._still_waiting(before)
            elif await self._join(parts, before):
                return

    def _return_to_own_place(self, parts: list[StoredPart]) -> bool:
        own = next((index for index, part in enumerate(parts) if part.run_id == self.log.info.id), None)
        if own is None:
            return False
        is_latest, ended = own == len(parts) - 1, self.log.ended
        if not is_latest and (not ended or ended.reason in UNFINISHED):
            raise ConfigError(
                f'The conversation "{self.id}" has gone on since the run "{self.log.info.id}", which can no longer '
                "resume. Send a new message, or fork that run."
            )
        self.place = parts[own].place if is_latest else None
        self.log.past, self._left_before = _put_together(parts[:own]), parts[own]
        return True

    async def _has_queue_ahead(self) -> bool:
        running = RunFilter(conversation_id=self.id, statuses=["running"])
        return any(map(lease.is_live, await self.store.runs(running, before=self.log.info.key)))

    async def _join(self, parts: list[StoredPart], before: RunInfo | None) -> bool:
        place = parts[-1].place + 1 if parts else 0
        if before and before.status == "running":  # it crashed, and today's team can't carry it on
            left = Past((await read_with_past(self.store, before)).own_messages())
            await self.stored.fill_in(place - 1, before, left.dump())
        if not await self.stored.take_turn(place, self.log.info, before):
            return False
        # Read again, since the run before may have ended between our two looks.
        earlier = [part for part in await self.stored.parts() if part.place < place] if parts else []
        self.place, self.before, self.log.past = place, before, _put_together(earlier)
        return True

    async def _still_waiting(self, run: RunInfo) -> InputNeeded:
        result = (await read_with_past(self.store, run)).result()
        asked = " ".join(clip(question.prompt, 400) for question in result.pending[:1])
        error = InputNeeded(
            f'The conversation "{self.id}" takes no message while its run "{run.id}" is waiting for a person. {asked}\n'
            "Resume that run with an answer, or cancel it, and then send this message again."
        )
        error.result = result
        return error

    async def leave(self, added: Past, *, has_written: bool) -> None:
        """Store the run's part: `added`, and the messages that its journal has.

        An attempt that wrote nothing may have been refused before it had rebuilt the floor and the views.
        """
        if self.place is None:
            return
        added.messages = self.log.own_messages()
        if has_written or not self._has_left(added.messages):
            await self.stored.fill_in(self.place, self.log.info, added.dump())

    def _has_left(self, messages: list[Message]) -> bool:
        """Compared as they are stored, since `==` leaves out their tool calls."""
        before = self._left_before
        if not (before and before.data):
            return False
        return Past(_put_together([before]).messages).dump() == Past(messages).dump()

    async def give_up(self) -> None:
        """The run was refused before it began, so it has no part."""
        if self.place is not None:
            await self.store.transact(self.stored.removal([self.place]))


def _put_together(parts: list[StoredPart]) -> Past:
    return Past.load(part.data for part in parts if part.data)


async def read_with_past(store: Store, run: RunInfo) -> Log:
    """A run's journal, and all that its conversation held before it."""
    log = Log(store, run)
    await log.refresh()
    if run.tags.conversation_id is not None:
        parts = await StoredConversation(store, run.tags.conversation_id).parts()
        own = next((index for index, part in enumerate(parts) if part.run_id == run.id), len(parts))
        log.past = _put_together(parts[:own])
    return log


async def recent_past(store: Store, run: RunInfo, runs: int) -> Past:
    """What the few runs before this one added to its conversation. It takes no longer as the conversation grows."""
    conversation_id = run.tags.conversation_id
    assert conversation_id is not None
    earlier = await store.runs(RunFilter(conversation_id=conversation_id), before=run.key, limit=runs)
    parts = await StoredConversation(store, conversation_id).parts_of([one.id for one in earlier])
    return _put_together(sorted(parts, key=lambda part: part.place))


async def read_conversation(store: Store, conversation_id: str) -> Past:
    """All that a conversation holds, with what its latest run has said so far."""
    parts = await StoredConversation(store, conversation_id).parts()
    latest = await store.find(parts[-1].run_id) if parts else None
    if not latest or latest.status != "running":
        return _put_together(parts)
    past, log = _put_together(parts[:-1]), Log(store, latest)
    await log.refresh()
    past.messages += log.own_messages()
    return past


async def prune_conversation(store: Store, conversation_id: str, is_idle: Callable[[RunInfo], bool]) -> list[str]:
    """Remove it if all its runs are idle, and return their ids.

    An unfinished run that a later message has followed can't resume, so it counts as finished.
    """
    runs = await store.runs(RunFilter(conversation_id=conversation_id), limit=sys.maxsize)
    if not all(map(is_idle, [*runs[:1], *(replace(run, status="done") for run in runs[1:])])):
        return []
    no_new_message = Sql(
        "SELECT 1 WHERE (SELECT count(*) FROM runs WHERE conversation_id = ?) = ?", [(conversation_id, len(runs))], True
    )
    removals = [statement for run in runs for statement in removal(run)]
    whole = StoredConversation(store, conversation_id).removal()
    done = await store.transact(*map(store.fenced, runs), no_new_message, *removals, whole)
    return [] if done is None else [run.id for run in runs]


def forget_parts(stored: StoredConversation, run_ids: Collection[str]) -> Script[list[str]]:
    """Take these runs out of a conversation, and return the ids of those that followed them and remain.

    Their parts lose their cut views, which could quote what is gone, and which the next run makes afresh.
    """
    parts = [StoredPart(*row) for row in (yield stored.reading())]
    gone = [part.place for part in parts if part.run_id in run_ids]
    later = [part for part in parts if gone and part.place > gone[0] and part.run_id not in run_ids]
    yield stored.removal(gone)
    for part in later:
        added = _put_together([part])
        yield stored.filling(part.place, Past(added.messages, floor=added.floor).dump())
    return [part.run_id for part in later]
