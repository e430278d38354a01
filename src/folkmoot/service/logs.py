"""The journals that clients are reading, decoded once however many read them.

They come from the store, even for our own runs. An event that is not stored yet could be lost in a crash and its
number used again, so no client may see it.
"""

from __future__ import annotations

import asyncio
from collections import deque
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from folkmoot.errors import StoreError
from folkmoot.events import Event, Recorded, Setup
from folkmoot.journal.log import Log
from folkmoot.run import lease
from folkmoot.run.conversations import recent_past
from folkmoot.run.manage import as_listed, recounted
from folkmoot.service.refusals import Refused, logger
from folkmoot.store import RunInfo, Store
from folkmoot.views.questions import LEAD_UP, OpenQuestion, open_questions

RECENT_RUNS_KEPT = 8
CRASHED_TOTALS_KEPT = 1000
WAITING_RUNS_KEPT = 1000


class _WithoutSetups(Log):
    """A journal as a customer reads it. What the models were told is the team's own business."""

    def _index(self, event: Event) -> None:
        if isinstance(event, Setup):
            event.instructions, event.tools, event.output, event.parts = "", (), None, {}
        elif isinstance(event, Recorded) and event.name == "instructions":
            event.value = ""
        super()._index(event)


@dataclass(eq=False)
class SharedLog:
    """A run's journal. It doesn't change while `lock` is held, so another thread may then read it."""

    log: Log
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def refresh(self) -> RunInfo:
        """Read what is new. The status is read first, so a run that is not running has all of its events."""
        log = self.log
        async with self.lock:
            stored = await log.store.find(log.info.id)
            if not stored or stored.created != log.info.created:
                raise Refused("not_found", "The run has been deleted.")
            info = lease.as_seen(stored)
            await log.refresh()
            log.info = recounted(info, log) if info.status == "crashed" else info
            return log.info


class Logs:
    """A cache of journals: those in use, and the last few that were."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._in_use: WeakValueDictionary[tuple[str, float, bool], SharedLog] = WeakValueDictionary()
        self._recent: deque[SharedLog] = deque(maxlen=RECENT_RUNS_KEPT)
        self._crashed: dict[tuple[str, float, int], RunInfo] = {}
        self._questions: dict[tuple[str, float, int, bool], list[OpenQuestion]] = {}

    def share(self, info: RunInfo, *, for_staff: bool) -> SharedLog:
        """The run stays decoded for as long as the caller keeps this."""
        key = info.id, info.created, for_staff  # an id can be pruned and used again
        shared = self._in_use.get(key)
        if not shared:
            kind = Log if for_staff else _WithoutSetups
            shared = self._in_use[key] = SharedLog(kind(self._store, info))
        if shared not in self._recent:
            self._recent.append(shared)
        return shared

    def forget(self) -> None:
        """Keep no journal that isn't in use, since some have been deleted."""
        self._recent.clear()
        self._crashed.clear()
        self._questions.clear()

    async def questions(self, run: RunInfo, *, for_staff: bool) -> list[OpenQuestion]:
        """Clients poll, and a waiting run changes only once its lease is taken again, so its journal is read once."""
        key = run.id, run.created, run.fence, for_staff
        found = self._questions.pop(key, None)
        if found is None:
            log = (Log if for_staff else _WithoutSetups)(self._store, run)
            try:
                await log.refresh()
                if run.tags.conversation_id is not None:
                    log.past = await recent_past(self._store, run, LEAD_UP)
            except StoreError as error:  # one damaged run must not hide the others, and showing it reports the damage
                logger.warning("Can't read the questions of the run %r: %s", run.id, error)
                return []
            found = open_questions(log)
        if run.status == "waiting":
            self._questions[key] = found
        if len(self._questions) > WAITING_RUNS_KEPT:
            del self._questions[next(iter(self._questions))]  # the one that was asked for longest ago
        return found

    async def listed(self, stored: RunInfo) -> RunInfo:
        """Clients poll, and counting what a crashed run spent takes its whole journal, so that is done once."""
        if lease.as_seen(stored).status != "crashed":
            return stored
        key = stored.id, stored.created, stored.fence
        info = self._crashed.pop(key, None) or await as_listed(self._store, stored)
        self._crashed[key] = info
        if len(self._crashed) > CRASHED_TOTALS_KEPT:
            del self._crashed[next(iter(self._crashed))]  # the one that was asked for longest ago
        return info
