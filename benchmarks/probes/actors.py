"""A counter for each key, in folkmoot and in autogen-core, in one process and across several."""

import asyncio
import gc
import os
import signal
import statistics
import sys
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


def folkmoot_counter():
    from folkmoot import Actor, handler

    class Counter(Actor[Total]):
        @handler
        async def add(self, message: Add) -> Total:
            self.state.total += message.amount
            return self.state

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


async def _throughput(send, keys, each):
    async def to_one(key, count):
        times = []
        for number in range(count):
            started = time.perf_counter()
            assert (await send(Add(1), key)).total == number + 1
            times.append(time.perf_counter() - started)
        return times

    alone = await to_one("alone", 20)
    started = time.perf_counter()
    await asyncio.gather(*(to_one(str(key), each) for key in range(keys)))
    return {"per_second": keys * each / (time.perf_counter() - started), "median_ms": statistics.median(alone) * 1000}


def _say_ready():
    print("ready", file=sys.__stdout__, flush=True)


async def folkmoot_worker(address, store):
    from folkmoot import Runtime

    async with Runtime(address, store=store) as runtime:
        await runtime.register("counter", folkmoot_counter())
        _say_ready()
        await runtime.serve()


async def folkmoot_sender(address, store, keys, each):
    from folkmoot import ActorId, Runtime

    async with Runtime(address, store=store) as runtime:
        return await _throughput(lambda message, key: runtime.send(message, ActorId("counter", key)), keys, each)


async def takeover(address, store, marker):
    from folkmoot import ActorId, Runtime

    async with Runtime(address, store=store) as runtime:
        return {"seconds": await runtime.send(Die(marker), ActorId("counter"))}


async def _autogen_runtime(address):
    from autogen_core import try_get_known_serializers_for_type
    from autogen_ext.runtimes.grpc import GrpcWorkerAgentRuntime

    runtime = GrpcWorkerAgentRuntime(address)
    for message in (Add, Total):
        runtime.add_message_serializer(try_get_known_serializers_for_type(message))
    await runtime.start()
    return runtime


async def autogen_host(address):
    from autogen_ext.runtimes.grpc import GrpcWorkerAgentRuntimeHost

    (host := GrpcWorkerAgentRuntimeHost(address)).start()
    await asyncio.sleep(0.5)
    _say_ready()
    await host.stop_when_signal()


async def autogen_worker(address):
    await register_autogen_counter(runtime := await _autogen_runtime(address))
    _say_ready()
    await runtime.stop_when_signal()


async def autogen_sender(address, keys, each):
    from autogen_core import AgentId

    runtime = await _autogen_runtime(address)
    figures = await _throughput(lambda message, key: runtime.send_message(message, AgentId("counter", key)), keys, each)
    await runtime.stop()
    return figures
