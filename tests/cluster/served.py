"""What the workers of these tests serve. Each worker's folder is its test's."""

import asyncio
import faulthandler
import os
import signal
from dataclasses import dataclass, field
from pathlib import Path

from folkmoot import Actor, Agent, Chat, handler, step


@dataclass
class Entry:
    """If `signal` is set, the first worker to handle this sends it to itself, halfway through."""

    sender: str
    number: int = 0
    signal: int = 0
    wait_for: str = ""


@dataclass
class Read:
    pass


@dataclass
class Upload:
    data: str


@dataclass
class Charge:
    pass


@dataclass
class Poison:
    pass


@dataclass
class Book:
    entries: dict[str, list[int]] = field(default_factory=dict)


def note(file, text):
    with open(file, "a") as log:
        print(text, file=log)


def first_time(name):
    try:
        Path(name).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


@step
def charge_card() -> str:
    note("charges", os.getpid())
    return "charged"


class Ledger(Actor[Book]):
    @handler
    async def enter(self, entry: Entry) -> int:
        numbers = self.state.entries.setdefault(entry.sender, [])
        numbers.append(entry.number)
        note("deliveries", os.getpid())
        if entry.signal and first_time(self.idempotency_key):
            os.kill(os.getpid(), entry.signal)
            note("woke", os.getpid())
            return -1  # with no await in between, so it goes straight on to commit
        while entry.wait_for and not Path(entry.wait_for).exists():
            await asyncio.sleep(0.05)
        await asyncio.sleep(0.01)
        return len(numbers)

    @handler
    async def read(self, message: Read) -> Book:
        return self.state

    @handler
    async def upload(self, message: Upload) -> Upload:
        return Upload(message.data[::-1])

    @handler
    async def charge(self, message: Charge) -> str:
        receipt = await charge_card()
        await self.runtime.send(Entry("charge"), self.id._replace(key="accounts"))
        if first_time("charged"):
            os.kill(os.getpid(), signal.SIGKILL)
        return receipt

    @handler
    async def poison(self, message: Poison) -> None:
        os.kill(os.getpid(), signal.SIGKILL)


@dataclass
class Tick:
    """A sender's numbered message. With `relay`, its handler takes a step: it posts it on to the actor's twin."""

    sender: str
    number: int
    seconds: float = 0
    relay: bool = False


@dataclass
class Counts:
    of: dict[str, int] = field(default_factory=dict)
    out_of_turn: list[str] = field(default_factory=list)


class Auditor(Actor[Counts]):
    @handler
    async def tick(self, tick: Tick) -> int:
        expected = self.state.of.get(tick.sender, 0)
        if tick.number != expected:
            self.state.out_of_turn.append(f"{tick.sender} {tick.number} came in place of {expected}")
        self.state.of[tick.sender] = expected + 1
        if tick.relay:
            await self.runtime.post(Tick(tick.sender, tick.number), self.id._replace(key=f"twin of {self.id.key}"))
        await asyncio.sleep(tick.seconds)
        return expected

    @handler
    async def read(self, message: Read) -> Counts:
        return self.state


async def auditing(runtime):
    """SIGUSR1 logs every thread's stack, even in a deadlock."""
    faulthandler.register(signal.SIGUSR1)
    await runtime.register("auditor", Auditor)


async def delicate(runtime):
    await runtime.register("ledger", Ledger, max_attempts=2)


async def fragile(runtime):
    await runtime.register("ledger", Ledger, max_attempts=1)


team = Chat([Agent("writer", "openai:gpt-6-luna"), Agent("critic", "openai:gpt-6-luna")], max_turns=6)
