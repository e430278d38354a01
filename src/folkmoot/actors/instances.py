"""The actor types that this process serves, and those of their instances that are in memory."""

from __future__ import annotations

import asyncio
import inspect
import time
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

from folkmoot.actors.addresses import ActorId
from folkmoot.actors.agents import AgentActor
from folkmoot.actors.handlers import ActorBase, Handler, handlers_of
from folkmoot.agent.conversational import Conversational
from folkmoot.errors import ConfigError
from folkmoot.run.runnable import Runnable
from folkmoot.run.steps import Step
from folkmoot.values import name_of

Factory = Callable[..., Any] | Runnable[Any, Any]


class ActorType:
    """`handlers` are those of its instances, once they are known. A `runnable` also takes submitted runs."""

    def __init__(self, name: str, factory: Factory, max_attempts: int) -> None:
        self.name, self.max_attempts = name, max_attempts
        self.handlers: Mapping[str, Handler] = {}
        self.runnable: Runnable[Any, Any] | Step[..., Any, Any] | None = None
        self.make: Callable[[ActorId], Any] | None = None
        if isinstance(factory, Runnable | Step):
            self.runnable = factory
            if isinstance(factory, Conversational):
                self.make, self.handlers = lambda _: factory, AgentActor(factory)._handlers()
        elif isinstance(factory, type) and issubclass(factory, ActorBase) and _takes(factory):
            self.make, self.handlers = lambda _: factory(), handlers_of(factory)
        elif callable(factory) and not isinstance(factory, type) and (_takes(factory) or _takes(factory, None)):
            self.make = (lambda _: factory()) if _takes(factory) else factory
        else:
            raise ConfigError(
                f'{name_of(factory)} can\'t make the actors of "{name}". Give an Actor class that takes no arguments, '
                "a function (of nothing, or of the ActorId) that returns an actor, or an Agent or Chat."
            )

    async def new_actor(self, id: ActorId) -> ActorBase[Any]:
        """Call the factory."""
        assert self.make
        made = self.make(id)
        if inspect.isawaitable(made):
            made = await made
        if isinstance(made, Conversational):
            return AgentActor(made)
        if not isinstance(made, ActorBase):
            raise ConfigError(
                f'The factory of "{self.name}" returned {type(made).__name__}, not an Actor, Agent or Chat.'
            )
        return made


def _takes(function: Callable[..., Any], *args: object) -> bool:
    try:
        inspect.signature(function).bind(*args)
    except TypeError:
        return False
    return True


class Instance:
    """One key's place in memory. Entering it waits for those who came earlier, in order.

    `saved` is the state as last committed, at `version`. A handler that fails is undone by going back to it.
    """

    __slots__ = ("_home", "_id", "_lock", "_shorter", "actor", "left_at", "saved", "users", "version")

    def __init__(self, home: InstanceCache, id: ActorId) -> None:
        self._home, self._id, self._lock = home, id, asyncio.Lock()
        self.actor: ActorBase[Any] | None = None
        self._shorter: asyncio.Event | None = None
        self.saved = b""
        self.version = 0
        self.users = 0
        self.left_at = 0.0

    async def __aenter__(self) -> Instance:
        self.users += 1
        try:
            await self._lock.acquire()
        except BaseException:
            self._leave()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self._lock.release()
        self._leave()

    async def until_fewer_than(self, most: int, timeout: float | None) -> None:
        """Wait until its line is that short, or raise `TimeoutError`."""
        if self.users >= most:
            async with asyncio.timeout(timeout):
                while self.users >= most:
                    self._shorter = self._shorter or asyncio.Event()
                    await self._shorter.wait()

    def _leave(self) -> None:
        self.users -= 1
        if self._shorter:
            self._shorter.set()
            self._shorter = None
        if not self.users:
            self._home.rest(self._id, self)


class InstanceCache:
    """Keeps at most `most_idle` instances that have nothing to do, and drops the longest idle first."""

    def __init__(self, most_idle: int | None = 0) -> None:
        self._most_idle = most_idle
        self._busy: dict[ActorId, Instance] = {}
        self._idle: OrderedDict[ActorId, Instance] = OrderedDict()

    def __len__(self) -> int:
        return len(self._busy) + len(self._idle)

    def busy(self, id: ActorId) -> Instance | None:
        """The instance, if anyone holds it or waits for it."""
        return self._busy.get(id)

    def find(self, id: ActorId) -> ActorBase[Any] | None:
        """The actor, if it is in memory."""
        instance = self._busy.get(id) or self._idle.get(id)
        return instance.actor if instance else None

    def hold(self, id: ActorId) -> Instance:
        """Enter it at once, with no `await` in between."""
        instance = self._busy[id] = self._busy.get(id) or self._idle.pop(id, None) or Instance(self, id)
        return instance

    def rest(self, id: ActorId, instance: Instance) -> None:
        """Its last user has left."""
        del self._busy[id]
        if instance.actor is not None:
            instance.left_at, self._idle[id] = time.monotonic(), instance
            if self._most_idle is not None and len(self._idle) > self._most_idle:
                self._idle.popitem(last=False)

    async def keep_evicting(self, idle_seconds: float) -> None:
        """Drop each instance once it has been idle for that long."""
        while True:
            oldest = next((instance.left_at for instance in self._idle.values()), time.monotonic())
            if (wait := oldest + idle_seconds - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            else:
                self._idle.popitem(last=False)
