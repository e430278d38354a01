"""Actors and messages that several tests use."""

import asyncio
from dataclasses import dataclass, field

from pydantic import BaseModel

from folkmoot import Actor, ActorId, handler

ALICE, BOB = ActorId("counter", "alice"), ActorId("counter", "bob")


class Add(BaseModel):
    amount: int


@dataclass
class Read:
    pass


@dataclass
class Tally:
    total: int = 0
    amounts: list[int] = field(default_factory=list)


class Counter(Actor[Tally]):
    @handler
    async def add(self, message: Add) -> int:
        total = self.state.total
        await asyncio.sleep(0)  # a second handler at once would lose an update here
        self.state.total = total + message.amount
        self.state.amounts.append(message.amount)
        if message.amount < 0:
            raise ValueError("bad sku")
        return self.state.total

    @handler
    async def read(self, message: Read) -> Tally:
        return self.state


def acting(act):
    """An actor class whose handler for text is `await act(self, text)`."""

    class Acting(Counter):
        @handler
        async def hear(self, message: str):
            return await act(self, message)

    return Acting


async def until(condition, seconds=120):
    async with asyncio.timeout(seconds):
        while not condition():
            await asyncio.sleep(0.01)
