"""The counters of `actors`, across processes. AutoGen's code runs on its own packages, or on folkmoot's Core layer."""

import asyncio
import os
import statistics
import sys
import time
from contextlib import suppress

import psutil

from benchmarks.probes.actors import Add, Die, Total, Wait, folkmoot_counter, register_autogen_counter


def cpu_seconds(pids):
    """Of these processes and their children."""
    total = 0
    for parent in map(psutil.Process, pids):
        total += sum(parent.cpu_times()[:4])  # with the children that have ended
        for child in parent.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                total += sum(child.cpu_times()[:2])
    return total


async def _throughput(send, keys, each, pids):
    async def to_one(key, count):
        times = []
        for number in range(count):
            started = time.perf_counter()
            assert (await send(Add(1), key)).total == number + 1
            times.append(time.perf_counter() - started)
        return times

    await asyncio.gather(*(to_one(f"warm {key}", 5) for key in range(keys)))
    pids = {"sender": [os.getpid()], **pids}
    at_first = sum(map(cpu_seconds, pids.values()))
    alone = await to_one("alone", 100)
    before, started = {part: cpu_seconds(own) for part, own in pids.items()}, time.perf_counter()
    await asyncio.gather(*(to_one(str(key), each) for key in range(keys)))
    seconds, count = time.perf_counter() - started, keys * each
    cpu_ms = {part: (cpu_seconds(own) - before[part]) * 1000 / count for part, own in pids.items()}
    cpu_ms["alone"] = (sum(before.values()) - at_first) * 1000 / len(alone)
    return {"per_second": count / seconds, "median_ms": statistics.median(alone) * 1000, **cpu_ms}


def _say_ready():
    print("ready", file=sys.__stdout__, flush=True)


async def folkmoot_worker(address, store, types=1, concurrency=None):
    from folkmoot import Runtime

    async with Runtime(address, store=store, concurrency=concurrency) as runtime:
        for number in range(types):
            await runtime.register(f"counter{number or ''}", folkmoot_counter())
        _say_ready()
        await runtime.serve()


async def until_shared(store, workers):
    """Wait until each of the workers has a shard of every type."""
    from folkmoot.store import open_store
    from folkmoot.store.shards import Shards

    async with open_store(store) as opened, asyncio.timeout(120):
        while True:
            types = [one.type for one in await Shards(opened).status()]
            owners = {
                (one.type, one.worker) for one in await Shards(opened).of(types) if one.worker and not one.retired
            }
            if len(owners) == workers * len(types):
                return
            await asyncio.sleep(0.1)


async def folkmoot_sender(address, store, keys, each, pids):
    from folkmoot import ActorId, Runtime

    async with Runtime(address, store=store) as runtime:
        return await _throughput(lambda message, key: runtime.send(message, ActorId("counter", key)), keys, each, pids)


async def waiting_handlers(address, store, keys, seconds, pids):
    from folkmoot import ActorId, Runtime

    async with Runtime(address, store=store, timeout=None) as runtime:
        await asyncio.gather(*(runtime.send(Wait(0), ActorId("counter", f"warm {key}")) for key in range(100)))
        everyone = [os.getpid(), *(pid for own in pids.values() for pid in own)]
        before, started = cpu_seconds(everyone), time.perf_counter()
        await asyncio.gather(*(runtime.send(Wait(seconds), ActorId("counter", str(key))) for key in range(keys)))
        per_second = keys / (time.perf_counter() - started)
        return {"per_second": per_second, "cpu_ms": (cpu_seconds(everyone) - before) * 1000 / keys}


async def takeover(address, store, marker, pids):
    from folkmoot import ActorId, Runtime

    async with Runtime(address, store=store) as runtime:
        return {"seconds": await runtime.send(Die(marker), ActorId("counter"))}


def idle(address, store, seconds, pids):
    time.sleep(2)
    before = cpu_seconds(pids["workers"])
    time.sleep(seconds)
    return {"percent": (cpu_seconds(pids["workers"]) - before) / seconds * 100}


def _on_folkmoot(environment):
    if environment:
        from folkmoot.compat import install

        os.environ.update(environment)
        install()


async def _autogen_runtime(address, environment):
    _on_folkmoot(environment)
    from autogen_core import try_get_known_serializers_for_type
    from autogen_ext.runtimes.grpc import GrpcWorkerAgentRuntime

    runtime = GrpcWorkerAgentRuntime(address)
    for message in (Add, Total):
        runtime.add_message_serializer(try_get_known_serializers_for_type(message))
    await runtime.start()
    return runtime


async def autogen_host(address, environment):
    _on_folkmoot(environment)
    from autogen_ext.runtimes.grpc import GrpcWorkerAgentRuntimeHost

    (host := GrpcWorkerAgentRuntimeHost(address)).start()
    await asyncio.sleep(0.5)
    _say_ready()
    await host.stop_when_signal()


async def autogen_worker(address, environment):
    await register_autogen_counter(runtime := await _autogen_runtime(address, environment))
    _say_ready()
    await runtime.stop_when_signal()


async def autogen_sender(address, environment, keys, each, pids):
    runtime = await _autogen_runtime(address, environment)
    from autogen_core import AgentId

    def send(message, key):
        return runtime.send_message(message, AgentId("counter", key))

    figures = await _throughput(send, keys, each, pids)
    await runtime.stop()
    return figures
