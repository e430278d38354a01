"""A counter for each key, in folkmoot and in autogen-core."""

import asyncio
import gc
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Add:
    amount: int


@dataclass
class Total:
    total: int = 0


@dataclass
class Die:
    marker: str


@dataclass
class Wait:
    seconds: float


def folkmoot_counter():
    from folkmoot import Actor, handler

    class Counter(Actor[Total]):
        @handler
        async def add(self, message: Add) -> Total:
            self.state.total += message.amount
            return self.state

        @handler
        async def wait(self, message: Wait) -> None:
            await asyncio.sleep(message.seconds)

        @handler
        async def die(self, message: Die) -> float:
            """The first worker to get this is killed. The next replies with the time since."""
            if not (marker := Path(message.marker)).exists():
                marker.write_text(str(time.time()))
                os.kill(os.getpid(), signal.SIGKILL)
            return time.time() - float(marker.read_text())

    return Counter


async def register_autogen_counter(runtime):
    from autogen_core import MessageContext, RoutedAgent, message_handler

    class Counter(RoutedAgent):
        total = 0

        @message_handler
        async def add(self, message: Add, ctx: MessageContext) -> Total:
            self.total += message.amount
            return Total(self.total)

    await Counter.register(runtime, "counter", lambda: Counter("Counts."))


async def _cpu_rate(send, count):
    for _ in range(200):
        await send(Add(0), "one")
    started = time.process_time()
    for _ in range(count):
        reply = await send(Add(1), "one")
    assert reply == Total(count)
    return {"per_cpu_second": count / (time.process_time() - started)}


async def folkmoot_round_trips(count, store=None):
    from folkmoot import ActorId, Runtime

    async with Runtime(store=store) as runtime:
        await runtime.register("counter", folkmoot_counter())
        return await _cpu_rate(lambda message, key: runtime.send(message, ActorId("counter", key)), count)


async def autogen_round_trips(count):
    from autogen_core import AgentId, SingleThreadedAgentRuntime

    await register_autogen_counter(runtime := SingleThreadedAgentRuntime())
    runtime.start()
    figures = await _cpu_rate(lambda message, key: runtime.send_message(message, AgentId("counter", key)), count)
    await runtime.stop()
    return figures


async def idle_keys(store, counts):
    import psutil

    from folkmoot import ActorId, Runtime

    sizes = {}
    async with Runtime(store=store) as runtime:
        await runtime.register("counter", folkmoot_counter())
        for number in range(1, max(counts) + 1):
            await runtime.send(Add(1), ActorId("counter", str(number)))
            if number in counts:
                gc.collect()
                sizes[str(number)] = psutil.Process().memory_info().rss / 1e6
        assert await runtime.send(Add(1), ActorId("counter", "1")) == Total(2)
    return sizes
