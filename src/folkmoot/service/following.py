"""Following a run as it goes, in this process or another.

Nothing is queued for a client. Each has only its place in the shared journal, so a slow one costs the run nothing, and
one that comes back gets exactly what it missed.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

from folkmoot.events import Event
from folkmoot.service.logs import SharedLog
from folkmoot.service.refusals import Refused
from folkmoot.service.runner import ActiveRun, Runner

KEEP_ALIVE_SECONDS = 15
_TICK_SECONDS = 0.05
_EVENTS_PER_BATCH = 50


@dataclass(frozen=True, slots=True)
class Preview:
    """More of a reply that is arriving: `text` belongs at `offset` in the reply at `step`."""

    step: str
    speaker: str
    text: str
    offset: int


Update = Event | Preview


class Follower:
    """One client's place in a run. `after` is the `seq` of the last event that it has had."""

    def __init__(self, runner: Runner, shared: SharedLog, after: int) -> None:
        self.log = shared.log
        self.after = after
        self._runner = runner
        self._shared = shared
        self._previewed: dict[int, tuple[int, int]] = {}  # pieces and characters sent, by the seq of their call

    async def updates(self) -> AsyncIterator[Sequence[Update]]:
        """What happens, in batches, until the run is not running. `log.info` then has its status.

        An empty batch comes when nothing has happened for a while, so that a connection can be kept alive.
        """
        log, last_batch, is_behind = self.log, time.monotonic(), False
        while not self._runner.is_stopping:
            active = self._runner.active.get(log.info.id)
            may_have_news = not active or active.seq > len(log.events)
            if may_have_news and not is_behind:
                await self._shared.refresh()
            if not active and log.info.status != "running" and self.after >= len(log.events):
                return
            batch: Sequence[Update] = log.events[self.after : self.after + _EVENTS_PER_BATCH]
            self.after += len(batch)
            is_behind = self.after < len(log.events)
            if active and not is_behind:
                batch = [*batch, *self._previews(active)]
            if batch or time.monotonic() - last_batch > KEEP_ALIVE_SECONDS:
                yield batch
                last_batch = time.monotonic()
            if is_behind:
                continue
            if active:
                await asyncio.wait([active.task], timeout=_TICK_SECONDS)
            elif log.info.status == "running":
                await log.store.wait_for_entries(log.info)
        raise Refused("unavailable", "The server is stopping. Try again when it is back, and the run will go on.")

    def _previews(self, active: ActiveRun) -> list[Preview]:
        """What is new in each draft whose call the client has heard of."""
        previews = []
        for step, draft in active.drafts.items():
            pieces, offset = self._previewed.get(draft.call.seq, (0, 0))
            text = "".join(draft.pieces[pieces:])
            if text and draft.call.seq <= self.after:
                self._previewed[draft.call.seq] = len(draft.pieces), offset + len(text)
                previews.append(Preview(step, draft.call.agent, text, offset))
        return previews
