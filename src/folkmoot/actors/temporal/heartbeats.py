"""Telling Temporal that this worker still owns its shards.

A thread does it, so that a handler which blocks the event loop, as a slow import does, costs no paid call.
"""

from __future__ import annotations

import asyncio
import threading
import time
from contextlib import suppress

from temporalio.client import AsyncActivityCancelledError, Client
from temporalio.service import RPCError, RPCStatusCode

LONGEST_BLOCK_SECONDS = 60
_BEAT_SECONDS = 1
_RPC_SECONDS = 2


class Heartbeats:
    """Keeps the activities of shards open. Make it on the event loop whose health it vouches for."""

    def __init__(self, client: Client) -> None:
        self._client, self._loop = client, asyncio.get_running_loop()
        self._tokens: dict[str, bytes] = {}  # by shard. Only the event loop changes it
        self._loop_ran_at = time.monotonic()
        self._stopped = threading.Event()
        threading.Thread(target=lambda: asyncio.run(self._keep_beating()), daemon=True).start()

    @property
    def watched(self) -> list[str]:
        """The shards that Temporal, as far as we know, would give to another worker if we died."""
        return list(self._tokens)

    def begin(self, shard: str, token: bytes) -> None:
        """Beat for the activity with this task token."""
        self._tokens[shard] = token

    def drop(self, shard: str) -> None:
        """Fall silent for a shard."""
        self._tokens.pop(shard, None)

    async def complete(self, shard: str) -> None:
        """Close the workflow of a shard that has ended. If this fails, its next owner finds nothing to own."""
        if token := self._tokens.pop(shard, None):
            with suppress(RPCError, TimeoutError):
                async with asyncio.timeout(_RPC_SECONDS):
                    await self._client.get_async_activity_handle(task_token=token).complete(True)

    def stop(self) -> None:
        """Fall silent for good."""
        self._stopped.set()

    async def _keep_beating(self) -> None:
        pause: float = _BEAT_SECONDS
        while not self._stopped.wait(pause):
            began = time.monotonic()
            try:
                self._loop.call_soon_threadsafe(self._note_that_loop_runs)
            except RuntimeError:  # it has been closed
                return
            if began < self._loop_ran_at + LONGEST_BLOCK_SECONDS:
                await asyncio.gather(*(self._beat(*owned) for owned in self._tokens.copy().items()))
            pause = max(began + _BEAT_SECONDS - time.monotonic(), 0)

    def _note_that_loop_runs(self) -> None:
        self._loop_ran_at = time.monotonic()

    async def _beat(self, shard: str, token: bytes) -> None:
        try:
            async with asyncio.timeout(_RPC_SECONDS):
                await self._client.get_async_activity_handle(task_token=token).heartbeat()
        except TimeoutError:
            pass
        except (RPCError, AsyncActivityCancelledError) as error:
            is_given_up = not isinstance(error, RPCError) or error.status == RPCStatusCode.NOT_FOUND
            if is_given_up and not self._stopped.is_set():
                self._loop.call_soon_threadsafe(self._given_up, shard, token)

    def _given_up(self, shard: str, token: bytes) -> None:
        if self._tokens.get(shard) == token:
            del self._tokens[shard]
