"""The journals that clients are reading, decoded once however many read them.

They come from the store, even for our own runs. An event that is not stored yet could be lost in a crash and its
number used again, so no client may see it.
"""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from fastapi import HTTPException

from folkmoot.journal.log import Log
from folkmoot.run import lease
from folkmoot.run.manage import as_listed, recounted
from folkmoot.run.options import check_run_id
from folkmoot.store import RunInfo, Store

RECENT_RUNS_KEPT = 8


@dataclass(eq=False)
class Shared:
    log: Log
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class Logs:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._in_use: WeakValueDictionary[tuple[str, float], Shared] = WeakValueDictionary()
        self._recent: deque[Shared] = deque(maxlen=RECENT_RUNS_KEPT)
        self._crashed: dict[RunInfo, RunInfo] = {}

    async def _stored(self, run_id: str) -> RunInfo:
        check_run_id(run_id)
        if not (info := await self._store.find(run_id)):
            raise HTTPException(404, f'There is no run "{run_id}".')
        return info

    async def info(self, run_id: str) -> RunInfo:
        return await self.listed(await self._stored(run_id))

    async def listed(self, stored: RunInfo) -> RunInfo:
        """Clients poll, and counting what a crashed run spent takes its whole journal, so that is done once."""
        info = self._crashed.get(stored) or await as_listed(self._store, stored)
        if info.status == "crashed":
            self._crashed[stored] = info
        return info

    async def share(self, run_id: str) -> Shared:
        """The run stays decoded for as long as the caller keeps this."""
        info = await self._stored(run_id)
        key = info.id, info.created  # an id can be pruned and used again
        shared = self._in_use.get(key) or self._in_use.setdefault(key, Shared(Log(self._store, info)))
        if shared not in self._recent:
            self._recent.append(shared)
        return shared

    async def refresh(self, shared: Shared) -> RunInfo:
        """The status is read first, so a run that is not running has all of its events."""
        async with shared.lock:
            info = lease.as_seen(await self._stored(shared.log.info.id))
            if info.created != shared.log.info.created:
                raise HTTPException(404, f'The run "{info.id}" has been deleted.')
            await shared.log.refresh()
            shared.log.info = recounted(info, shared.log) if info.status == "crashed" else info
            return shared.log.info

    @asynccontextmanager
    async def reading(self, run_id: str) -> AsyncIterator[Log]:
        """The run, up to date. It doesn't change within the block, so another thread may read it."""
        await self.refresh(shared := await self.share(run_id))
        async with shared.lock:
            yield shared.log
