"""What AutoGen's host knows: who serves each type, and who hears each topic. Here it is one record in the store."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

from pydantic import BaseModel, Field

from folkmoot.compat.autogen_core import Subscription, TypePrefixSubscription, TypeSubscription
from folkmoot.compat.autogen_core._subscription import Subscriptions
from folkmoot.store import Store

from ._limits import Limits

T = TypeVar("T")


class Claim(BaseModel):
    worker: str
    limits: Limits
    since: float = Field(default_factory=time.time)


class _Interest(BaseModel):
    worker: str
    topic: str
    is_prefix: bool
    agent_type: str


class _Wait(BaseModel):
    worker: str
    waiter: str
    target: str


class Directory(BaseModel):
    """Each entry names the worker that made it, and goes when that worker does."""

    host: Limits | None = None  # until the host has started
    types: dict[str, Claim] = {}
    interests: dict[str, _Interest] = {}
    waits: dict[str, _Wait] = {}

    @property
    def subscriptions(self) -> Subscriptions:
        return Subscriptions(
            (TypePrefixSubscription if one.is_prefix else TypeSubscription)(one.topic, one.agent_type, id)
            for id, one in self.interests.items()
        )

    def subscribe(self, worker: str, subscription: Subscription) -> None:
        if isinstance(subscription, TypeSubscription):
            topic, is_prefix = subscription.topic_type, False
        elif isinstance(subscription, TypePrefixSubscription):
            topic, is_prefix = subscription.topic_type_prefix, True
        else:
            raise ValueError(
                f"Other processes can't follow a {type(subscription).__name__}. "
                "Use TypeSubscription or TypePrefixSubscription."
            )
        self.subscriptions.add(subscription)
        self.interests[subscription.id] = _Interest(
            worker=worker, topic=topic, is_prefix=is_prefix, agent_type=subscription.agent_type
        )

    def unsubscribe(self, id: str) -> None:
        self.subscriptions.remove(id)
        del self.interests[id]

    def wait(self, id: str, worker: str, waiter: str, target: str) -> bool:
        """Note that one agent's handler waits for another agent. False if that agent in turn waits for this one."""
        reached, last = {target}, {target}
        while last := {one.target for one in self.waits.values() if one.waiter in last} - reached:
            reached |= last
        if waiter not in reached:
            self.waits[id] = _Wait(worker=worker, waiter=waiter, target=target)
        return id in self.waits

    def forget(self, worker: str) -> None:
        self.types = {key: one for key, one in self.types.items() if one.worker != worker}
        self.interests = {key: one for key, one in self.interests.items() if one.worker != worker}
        self.waits = {key: one for key, one in self.waits.items() if one.worker != worker}


class SharedDirectory:
    def __init__(self, store: Store, session_id: str) -> None:
        self._store, self._key = store, f"autogen:{session_id}"

    async def read(self) -> Directory:
        return Directory.model_validate_json((await self._store.load(self._key))[1] or "{}")

    async def host_limits(self) -> Limits:
        """Wait for them. The host can note them only once its server is up, and a worker may see that first."""
        while not (limits := (await self.read()).host):  # noqa: ASYNC110 - another process writes them
            await asyncio.sleep(0.05)
        return limits

    async def change(self, edit: Callable[[Directory], T]) -> T:
        while True:
            version, text = await self._store.load(self._key)
            outcome = edit(directory := Directory.model_validate_json(text or "{}"))
            if await self._store.save({self._key: (version, directory.model_dump_json())}):
                return outcome
